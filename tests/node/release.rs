//! What `release/build` makes. Every test on a node installs its image and chart.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use podshare_sandbox::node::Isolation;

use crate::harness::*;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The release that `PODSHARE_RELEASE` names, or else one of the binary that was built for the tests.
pub fn folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(made) = env::var_os("PODSHARE_RELEASE") {
            return repository().join(made);
        }
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("release");
        if Isolation::current().is_none() {
            let _ = fs::remove_dir_all(&folder);
            build(&folder, &["--binary", BINARY, "registry.example.com/podshare"]).ok();
        }
        folder
    });
    &FOLDER
}

pub fn chart() -> PathBuf {
    folder().join(format!("podshare-{VERSION}.tgz"))
}

fn build(out: &Path, arguments: &[&str]) -> Ran {
    run(Command::new(repository().join("release/build")).arg("--out").arg(out).args(arguments))
}

/// Runs a script in a release's folder, with the programs that made it, and with a new folder as `$HOME`.
fn shell(release: &Path, script: &str) -> String {
    let (tools, home) = (run(&mut Command::new(repository().join("release/tools"))).ok(), tempfile::tempdir().unwrap());
    let mut bash = Command::new("bash");
    bash.env("PATH", format!("{}:{}", tools.trim(), env::var("PATH").unwrap())).env("HOME", home.path());
    run(bash.current_dir(release).args(["-euo", "pipefail", "-c", script])).ok()
}

#[test]
fn the_checksums_cover_every_file_and_krew_installs_the_archive() {
    let checked = shell(folder(), "sha256sum --check SHA256SUMS");
    assert_eq!(checked.lines().count() + 1, fs::read_dir(folder()).unwrap().count(), "{checked}");
    let install = "kubectl-krew install --manifest krew.yaml --archive *-$(dpkg --print-architecture).tar.gz
        ~/.krew/bin/kubectl-podshare --version";
    assert_eq!(shell(folder(), install).trim(), format!("podshare {VERSION}"));
}

#[test]
fn the_sbom_names_the_crates_and_the_c_library() {
    let names = shell(folder(), "jq -c '[.packages[].name]' *.spdx.json");
    assert_has(&names, &[r#""rustls""#, r#""kube""#, r#""libc6""#]);
}

#[test]
fn a_merged_release_has_the_same_image_and_its_chart_and_manifests_name_that() {
    let (out, image) = (tempfile::tempdir().unwrap(), "127.0.0.1:5000/team/podshare");
    build(out.path(), &["--merge", folder().to_str().unwrap(), "--url", "https://example.com/a b/", image]).ok();
    let digests = "skopeo inspect --raw oci-archive:$(echo *-image.tar) | jq -e '.manifests[] | .digest, .platform'";
    assert_eq!(shell(out.path(), digests), shell(folder(), digests));
    for manifests in ["cat install.yaml", "helm template *.tgz"] {
        let images = shell(out.path(), &format!("{manifests} | yq '.spec.template.spec.containers[].image' -N"));
        assert_eq!(images, format!("{image}:{VERSION}\n").repeat(2));
    }
    assert_has(&shell(out.path(), "yq .spec.platforms[0].uri krew.yaml"), &["https://example.com/a b/podshare-"]);
}

#[test]
fn a_bad_image_name_and_a_merge_of_one_architecture_twice_are_refused_and_make_nothing() {
    let (out, made) = (tempfile::tempdir().unwrap(), folder().to_str().unwrap());
    for image in ["registry.example.com/podshare:1", "registry.example.com/-x..y"] {
        assert_has(&build(out.path(), &[image]).failed(), &["is no image name"]);
    }
    assert_has(&build(out.path(), &["--merge", made, "--merge", made, "podshare"]).failed(), &["two of the releases"]);
    assert_eq!(fs::read_dir(out.path()).unwrap().count(), 0);
}

/// Helm is the validator here: it checks a chart's values against any JSON schema.
#[test]
fn the_schemas_take_the_examples_and_refuse_a_misspelt_field() {
    let chart = tempfile::tempdir().unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: validator, version: 1.0.0}").unwrap();
    let validate = |object: &Value| {
        let schema = format!("{}_v1alpha1.json", text(&object["kind"]).to_lowercase());
        fs::copy(folder().join(schema), chart.path().join("values.schema.json")).unwrap();
        run_with_input(tool("helm").arg("template").arg(chart.path()).args(["--values", "-"]), object.to_string())
    };
    for example in ["overlays-and-waves", "corporate-ca", "common-env", "fleet/fleetshare"] {
        let yaml = fs::read_to_string(repository().join(format!("manifests/examples/{example}.yaml"))).unwrap();
        let share = yaml.documents().into_iter().find(|it| text(&it["kind"]).ends_with("Share")).unwrap();
        validate(&share).ok();
        let misspelt = merged(share, "spec: {rollout: {waves: [{name: canary, selector: {matchLabel: {a: b}}}]}}");
        assert_has(&validate(&misspelt).failed(), &["'matchLabel' not allowed"]);
    }
}
