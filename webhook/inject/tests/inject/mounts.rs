//! A mount that the kubelet could not make is left out of that container.

use podshare_api::Kind;
use podshare_inject::{Rule, Skip, Verdict};
use serde_json::{Value, json};

use crate::{NEW, admit, app, copies_at, items, pod, rule};

const TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn folder(path: &str) -> Value {
    json!({"mountPath": path})
}

fn file(path: &str) -> Value {
    json!({"mountPath": path, "subPath": "key"})
}

fn read_only(path: &str) -> Value {
    json!({"mountPath": path, "readOnly": true})
}

fn mounting(share: &str, volume: Value) -> Rule {
    rule(share, Kind::ConfigMap, json!({"volume": volume}))
}

/// Whether a Share is mounted beside the container's own mounts, each given with its volume's source.
fn fits(wanted: Value, own: &[(Value, Value)]) -> bool {
    let named = |at: usize, part: &Value| {
        let mut part = part.clone();
        part["name"] = format!("own-{at}").into();
        part
    };
    let mut pod =
        pod(json!({"volumeMounts": own.iter().enumerate().map(|(at, it)| named(at, &it.0)).collect::<Value>()}));
    pod["spec"]["volumes"] = own.iter().enumerate().map(|(at, it)| named(at, &it.1)).collect();
    let admitted = admit(&pod, &[mounting("a", wanted)], copies_at(NEW));
    let is_mounted = items(&app(&admitted.pod)["volumeMounts"]).len() > own.len();
    let is_recorded = matches!(admitted.verdicts[0], Verdict::Skipped { why: Skip::MountPathTaken { .. }, .. });
    assert_ne!(is_mounted, is_recorded);
    assert_eq!(items(&admitted.pod["spec"]["volumes"]).len() > own.len(), is_mounted);
    is_mounted
}

#[test]
fn a_mount_is_made_only_where_its_mount_point_can_be() {
    let (map, empty) = (json!({"configMap": {"name": "own"}}), json!({"emptyDir": {}}));
    let (secret, projected) = (json!({"secret": {"secretName": "own"}}), json!({"projected": {}}));
    let claim = |read_only: bool| json!({"persistentVolumeClaim": {"claimName": "own", "readOnly": read_only}});
    for (wanted, own, source, expected) in [
        (file("/etc/ssl/certs/corp.crt"), folder("/etc/ssl/certs"), &map, false),
        (file("/etc/ssl/certs/corp.crt"), folder("/etc//ssl/"), &secret, false),
        (file("/etc/ssl/certs/corp.crt"), folder("etc/ssl"), &projected, false),
        (file("/a/b"), folder("/a"), &json!({"downwardAPI": {}}), false),
        (file("/a/b"), folder("/a"), &empty, true),
        (file("/ab"), folder("/a"), &map, true),
        (folder("/a/b"), folder("/a"), &map, true),
        (folder("/a/b"), read_only("/a"), &secret, true),
        (folder("/a/b"), read_only("/a"), &empty, false),
        (folder("/a/b"), folder("/a"), &claim(true), false),
        (folder("/a/b"), folder("/a"), &claim(false), true),
        (folder("/a/b"), file("/a"), &map, false),
        (folder("/a"), file("/a/b"), &map, false),
        (folder("/a"), folder("/a/b.sock"), &json!({"hostPath": {"path": "/b.sock"}}), false),
        (folder("/a"), folder("/a/b"), &json!({"hostPath": {"path": "/b", "type": "Directory"}}), true),
        (folder("/a"), folder("/a/b"), &empty, true),
        (file("/a"), folder("/a/b"), &empty, false),
        (folder("/run/secrets"), read_only(TOKEN), &projected, false),
        (folder("/run/secrets/kubernetes.io/serviceaccount"), read_only(TOKEN), &projected, false),
        (folder("/run/secrets/app"), read_only(TOKEN), &projected, true),
        (folder("/var/run/secrets"), read_only(TOKEN), &projected, true),
        (folder("/run/secrets"), folder("/data"), &empty, true),
        (folder("/etc"), folder("/data"), &empty, false),
        (file("/etc/hosts"), folder("/data"), &empty, true),
    ] {
        assert_eq!(
            fits(wanted.clone(), &[(own.clone(), source.clone())]),
            expected,
            "{wanted} beside {own} of {source}"
        );
    }
    assert!(fits(file("/a/b/c"), &[(folder("/a"), map), (folder("/a/b"), empty)]), "only the innermost counts");
}

#[test]
fn of_a_file_and_the_folder_around_it_the_later_share_is_mounted() {
    for (folder_share, file_share) in [("a", "b"), ("b", "a")] {
        let rules = [mounting(folder_share, folder("/certs")), mounting(file_share, file("/certs/corp.crt"))];
        let admitted = admit(&pod(json!({})), &rules, copies_at(NEW));
        assert!(
            items(&app(&admitted.pod)["volumeMounts"]).iter().map(|mount| &mount["name"]).eq(["podshare-b"].iter())
        );
        let why = Skip::MountPathTaken { by: "Share b".into() };
        assert_eq!(admitted.verdicts[0], Verdict::Skipped { why, used: None });
    }
}
