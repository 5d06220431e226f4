//! Types the commands of the tutorial and the recipes, as their reader would.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use podshare_api::glob;

use crate::harness::*;

/// Runs each `sh` block of a page in one folder, after the line `setup`.
///
/// A block must succeed, unless a `text` block follows it. Then it is repeated until it prints those lines, in their
/// order, with `...` for any text. That stands in for the moment that a person takes to type.
pub fn follow(page: &str, setup: &str) {
    let folder = tempfile::tempdir().unwrap();
    let blocks: Vec<_> = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')).collect();
    assert!(blocks.iter().any(|(language, _)| *language == "text"), "the page shows no output");
    for (at, (_, commands)) in blocks.iter().enumerate().filter(|(_, (language, _))| *language == "sh") {
        let mut bash = Command::new("bash");
        bash.current_dir(&folder).env("HOME", folder.path());
        bash.args(["-euo", "pipefail", "-c", &format!("{setup}\nexec 2>&1\n{commands}")]);
        match blocks.get(at + 1) {
            Some(("text", wanted)) => drop(eventually(wanted, || run(&mut bash).stdout, |seen| shows(seen, wanted))),
            _ => drop(run(&mut bash).ok()),
        }
    }
}

fn shows(seen: &str, wanted: &str) -> bool {
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut seen = seen.lines().map(words);
    wanted.lines().all(|line| seen.any(|it| glob(&words(line).replace("...", "*"), &it)))
}

#[test]
fn the_recipes_work() {
    let c = Cluster::own().syncer_flags(&["--prune-grace=1s"]).values("fleet: {member: {enabled: true}}").start();
    for (namespace, labels) in [("infra", &[][..]), ("shop", &[INJECT]), ("billing", &[INJECT])] {
        c.namespace_named(namespace, labels);
    }
    // What cert-manager and External Secrets would write.
    let pair = rcgen::generate_simple_self_signed(["*.apps.example.com".to_owned()]).unwrap();
    let (certificate, key) = (pair.cert.pem(), pair.signing_key.serialize_pem());
    let tls = secret("infra", "wildcard-tls", &[("tls.crt", &certificate), ("tls.key", &key)]);
    c.create(merged(tls, "type: kubernetes.io/tls"));
    c.create(secret("infra", "payments", &[("API_KEY", "example")]));
    c.create(merged(workload("Deployment", "shop", "web"), "spec: {replicas: 0}"));

    let programs = ["podshare", "kubectl"].map(|program| Path::new(tool(program).get_program()).to_owned());
    let [podshare, kubectl] = programs.each_ref().map(|program| program.parent().unwrap().display());
    let setup = format!(
        "export KUBECONFIG='{}' PATH='{podshare}:{kubectl}':\"$PATH\"; cp '{}' corporate-root.crt",
        c.api.kubeconfig().display(),
        c.file("root.crt", certificate),
    );
    follow(include_str!("../../docs/recipes.md"), &setup);

    // A token with no end is one that no cloud can shorten.
    let token = c.data("Secret", NAMESPACE, "podshare-hub")["token"].clone();
    let claims = BASE64_URL_SAFE_NO_PAD.decode(text(&token).split('.').nth(1).unwrap()).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&claims).unwrap().get("exp"), None);
}
