//! One apply, and a rotated password, judged by what containers really print.

use crate::harness::*;
use crate::node::{Installed, on_a_node};

#[test]
fn one_chart_ends_with_injected_pods_and_a_rotation_ends_when_none_holds_the_old_password() {
    on_a_node(|c| {
        install_a_chart(c);
        rotate_its_password(c);
    });
}

/// What each container in the namespace has printed, those of terminating Pods too.
fn printed(c: &Installed) -> Vec<String> {
    c.list("Pod", "shop", "").iter().map(|pod| c.printed("shop", name(pod), "app")).collect()
}

/// Helm sends the Share last.
fn install_a_chart(c: &Installed) {
    // A slow container goes on running on the old password for a while after its Pod was deleted.
    let container = json!({"name": "app", "image": c.image, "lifecycle": {"preStop": {"sleep": {"seconds": 4}}}});
    let pods = json!({"spec": {"replicas": 2, "template": {"spec": {"containers": [container]}}}});
    let spec = "{source: {kind: Secret, namespace: default, name: db}, inject: {envFrom: {}}}";
    let objects = [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": map(&[INJECT])}}),
        secret("default", "db", &[("GREETING", "old")]),
        merged(workload("Deployment", "shop", "web"), pods),
        share("db", merged(json!({"targets": only(&["shop"])}), spec)),
    ];
    let chart = tempfile::tempdir().unwrap();
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    std::fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}").unwrap();
    for (index, object) in objects.iter().enumerate() {
        std::fs::write(chart.path().join(format!("templates/{index}.yaml")), object.to_string()).unwrap();
    }
    c.helm(&["install", "shop", chart.path().to_str().unwrap()]).ok();
    eventually_eq("what the Pods print", ["GREETING=old"; 2], || printed(c));
}

fn rotate_its_password(c: &Installed) {
    let status = |timeout| c.podshare(&["rollout", "status", "db", "--pods", "--timeout", timeout]);
    status("1m").ok();
    c.patch("Secret", "default", "db", "stringData: {GREETING: new}");
    assert_has(&status("5s").failed(), &["Deployment web in shop"]);
    assert_eq!(printed(c), ["GREETING=old"; 2]);
    c.podshare(&["rollout", "restart", "db"]).ok();
    status("2m").ok();
    assert_eq!(printed(c), ["GREETING=new"; 2]);

    c.patch("Share", "", "db", "spec: {rollout: {restart: true, settle: 1s}}");
    c.patch("Secret", "default", "db", "stringData: {GREETING: newer}");
    status("2m").ok();
    assert_eq!(printed(c), ["GREETING=newer"; 2]);
}
