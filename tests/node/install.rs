//! podshare as users run it: from its image and chart, behind its Service.

use std::collections::BTreeSet;

use crate::harness::*;
use crate::node::{Installed, on_a_node};

#[test]
fn bare_pods_pull_private_images_and_are_served_through_a_rolling_restart() {
    on_a_node(|c| {
        let labelled = c.namespace("labelled", &[INJECT]);
        let spec = "
            resource: {apiVersion: v1, kind: ConfigMap, metadata: {name: common-env}, data: {GREETING: hello}}
            targets: {injectedNamespaces: true}
            inject: {envFrom: {}}";
        c.apply_ready(share("common-env", spec));
        only_a_labelled_namespace_runs_the_private_image(c, &labelled);
        a_rolling_restart_fails_no_pod_create(c, &labelled);
    });
}

fn only_a_labelled_namespace_runs_the_private_image(c: &Installed, labelled: &str) {
    let bare =
        |namespace| merged(pod(namespace, "app"), json!({"spec": {"containers": [{"name": "app", "image": c.image}]}}));
    c.create(bare(labelled));
    eventually_eq("the Pod's output", "GREETING=hello", || c.printed(labelled, "app", "app"));

    let unlabelled = c.namespace("unlabelled", &[]);
    c.create(bare(&unlabelled));
    // The Pod's status soon moves on to ImagePullBackOff; the events stay.
    let messages = || c.list("Event", &unlabelled, "").iter().map(|it| text(&it["message"])).collect::<String>();
    assert_has(&eventually("a failed pull", messages, |all| all.contains("ErrImagePull")), &["401 Unauthorized"]);
}

fn a_rolling_restart_fails_no_pod_create(c: &Installed, namespace: &str) {
    let replicas = || c.list("Pod", NAMESPACE, "").iter().map(|pod| name(pod).to_owned()).collect::<BTreeSet<_>>();
    let before = replicas();
    assert_eq!(before.len(), 2);
    let created: u32 = std::thread::scope(|scope| {
        let restart = scope.spawn(|| {
            c.kubectl(&["rollout", "restart", "deployment/podshare", "--namespace", NAMESPACE]).ok();
            c.wait_rolled_out("Deployment", NAMESPACE, "podshare");
            eventually("the old replicas to end", replicas, |now| now.is_disjoint(&before));
        });
        let rounds = std::iter::repeat_with(|| create_pods_at_once(c, namespace));
        rounds.take_while(|_| !restart.is_finished()).sum()
    });
    assert!(created >= 50, "{created} Pods are too few to count as load");
}

/// Creates a few Pods side by side, asserts that each is injected, and returns how many.
fn create_pods_at_once(c: &Installed, namespace: &str) -> u32 {
    const PODS: u32 = 4;
    std::thread::scope(|scope| {
        for _ in 0..PODS {
            // No scheduler has this name, so the node is spared.
            scope.spawn(|| {
                let pod = c.create(merged(pod(namespace, &unique("load")), "spec: {schedulerName: none}")).object;
                assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "registry"}]));
                assert_eq!(pod["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"], "common-env");
            });
        }
        std::thread::sleep(Duration::from_millis(50));
    });
    PODS
}
