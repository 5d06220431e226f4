//! Immutable copies with hashed names, compared with the real kustomize.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::rig::{QUIET, Rig};
use crate::harness::*;

type Files = Vec<(&'static str, Vec<u8>)>;

/// The name of the ConfigMap that kustomize generates from each set of files, in their order.
fn kustomized(cases: &[(String, Files)]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let generator = |(name, files): &(String, Files)| {
        let file = |(key, content): &(&str, Vec<u8>)| {
            fs::write(folder.path().join(format!("{name}-{key}")), content).unwrap();
            format!("{key}={name}-{key}")
        };
        json!({"name": name, "files": files.iter().map(file).collect::<Vec<_>>()})
    };
    let generators: Vec<_> = cases.iter().map(generator).collect();
    let kustomization = json!({"configMapGenerator": generators, "sortOptions": {"order": "fifo"}});
    fs::write(folder.path().join("kustomization.yaml"), kustomization.to_string()).unwrap();
    let built = run(tool("kustomize").arg("build").arg(folder.path())).ok();
    // Only the names are read: the data in the cluster is to come from the files, not from kustomize.
    let names = built.lines().filter_map(|line| line.strip_prefix("  name: "));
    names.map(str::to_owned).collect()
}

fn version_of(share: &str, value: &str) -> String {
    kustomized(&[(share.into(), vec![("VALUE", value.into())])]).remove(0)
}

#[test]
fn a_version_has_the_name_that_kustomize_gives_the_same_data() {
    let binary = |length: usize| (0..length).map(|at| 0xff - at as u8).collect::<Vec<_>>();
    let one = |content: &str| vec![("key", content.as_bytes().to_vec())];
    let mut cases: Vec<Files> = vec![
        vec![],
        one(""),
        one("żółć 日本語 🦀 \u{feff}\u{fffd}\u{a0}"),
        one("<a href=\"x\">&amp;</a> \\ / '"),
        one("a\u{2028}b\u{2029}c"),
        // kustomize itself fails on DEL.
        one("tab\t bell\u{7} backspace\u{8} feed\u{c} escape\u{1b} null\0"),
        one("two\r\nlines\n\n"),
        one(&"long text ".repeat(40)),
        vec![
            ("b", "true".into()),
            ("B", "007".into()),
            ("a.b", "null".into()),
            ("a-b", "1e3".into()),
            ("_", "~".into()),
        ],
        vec![("text", "a".into()), ("bytes", binary(3)), ("Bytes", binary(4))],
    ];
    // Around the lengths at which base64 fills one line, and two.
    cases.extend([1, 51, 52, 105, 106, 4000].map(|length| vec![("key", binary(length))]));
    let cases: Vec<_> = cases.into_iter().map(|files| (unique("hashed"), files)).collect();

    let c = Cluster::shared();
    let ns = c.namespace("versions", &[]);
    for (name, files) in &cases {
        let mut resource = json!({"kind": "ConfigMap", "metadata": {"name": name}});
        for (key, content) in files {
            match std::str::from_utf8(content) {
                Ok(text) => resource["data"][key] = text.into(),
                Err(_) => resource["binaryData"][key] = BASE64_STANDARD.encode(content).into(),
            }
        }
        c.create(share(name, json!({"resource": resource, "targets": only(&[&ns]), "copy": {"versioned": true}})));
    }
    let wanted = kustomized(&cases);
    assert_eq!(wanted.len(), cases.len());
    for ((share, files), wanted) in cases.iter().zip(wanted) {
        let plain = c.wait("ConfigMap", &ns, share, |_| true);
        let digest = text(&plain["metadata"]["annotations"]["podshare.dev/digest"]);
        assert_eq!(format!("{share}-{digest}"), wanted, "{files:?}");
        let version = c.get("ConfigMap", &ns, &wanted);
        assert_eq!(version["immutable"], true);
        assert_eq!([&version["data"], &version["binaryData"]], [&plain["data"], &plain["binaryData"]]);
        c.delete("Share", "", share);
    }
}

#[test]
fn pods_that_name_the_plain_copy_get_the_version_which_stays_until_they_are_gone() {
    let c = Cluster::own().syncer_flags(&["--prune-grace=1s"]).start();
    let rig = Rig::new(&c, "copy: {versioned: true}");
    let ns = rig.namespace("apps");
    let env = json!([{"name": "VALUE", "valueFrom": {"configMapKeyRef": {"name": rig.name, "key": "VALUE"}}}]);
    let container = json!({"name": "app", "image": "app", "env": env});
    let web =
        rig.deploy("Deployment", &ns, "web", json!({"spec": {"template": {"spec": {"containers": [container]}}}}));
    let references = |pod: &Value| {
        let container = &pod["spec"]["containers"][0];
        (container["env"][0]["valueFrom"]["configMapKeyRef"]["name"].clone(), container["envFrom"].clone())
    };
    let to = |version: &str| (json!(version), json!([{"configMapRef": {"name": version}}]));
    let (old, first, second) = (web.pods().remove(0), version_of(&rig.name, "one"), version_of(&rig.name, "two"));
    assert_eq!(references(&old), to(&first));

    rig.set("two");
    rig.wait_value(&ns, "two");
    assert_eq!(c.data("ConfigMap", &ns, &second), json!({"VALUE": "two"}), "the version is written first");
    assert_eq!(stays("the old version", QUIET, || c.data("ConfigMap", &ns, &first)), json!({"VALUE": "one"}));

    rig.edit("rollout: {restart: true, settle: 500ms}");
    web.wait_running("two");
    assert_eq!(references(&web.pods()[0]), to(&second));
    c.wait_gone("ConfigMap", &ns, &first);

    let metadata = json!({"annotations": old["metadata"]["annotations"]});
    let clone = c.create(merged(pod(&ns, "restored"), json!({"metadata": metadata, "spec": old["spec"]}))).object;
    assert_eq!(references(&clone), to(&second), "a clone of the old Pod refers to the current version, once");
}
