//! Waves and restarts, judged by containers that really run or crash.

use std::collections::BTreeSet;

use crate::harness::*;
use crate::node::{Installed, on_a_node};

const SHARE: &str = "greeting";

/// A namespace with a Deployment `web` and a StatefulSet `db`.
struct Ring<'a> {
    c: &'a Installed,
    namespace: &'static str,
    web_replicas: usize,
}

impl<'a> Ring<'a> {
    fn create(c: &'a Installed, namespace: &'static str, web_replicas: usize) -> Self {
        c.namespace_named(namespace, &[INJECT, ("ring", namespace)]);
        c.wait("ConfigMap", namespace, SHARE, |_| true);
        for (kind, name, replicas) in [("Deployment", "web", web_replicas), ("StatefulSet", "db", 1)] {
            let pod = json!({"containers": [{"name": "app", "image": c.image}], "terminationGracePeriodSeconds": 1});
            c.create(merged(
                workload(kind, namespace, name),
                json!({"spec": {"replicas": replicas, "template": {"spec": pod}}}),
            ));
        }
        Self { c, namespace, web_replicas }
    }

    fn pods(&self) -> Vec<Value> {
        self.c.list("Pod", self.namespace, "")
    }

    fn pod_uids(&self) -> BTreeSet<String> {
        self.pods().iter().map(|pod| pod["metadata"]["uid"].to_string()).collect()
    }

    /// How often each workload has been rolled: nothing else changes their specs.
    fn restarts(&self) -> [u64; 2] {
        [("Deployment", "web"), ("StatefulSet", "db")]
            .map(|(kind, name)| self.c.get(kind, self.namespace, name)["metadata"]["generation"].as_u64().unwrap() - 1)
    }

    fn greeting(&self) -> Value {
        self.c.data("ConfigMap", self.namespace, SHARE)["GREETING"].clone()
    }

    /// Waits until it has all its Pods and no other, each made for the present copy, and each printing `greeting`.
    #[track_caller]
    fn wait_running(&self, greeting: &str) {
        let wanted = vec![(true, format!("GREETING={greeting}")); self.web_replicas + 1];
        eventually_eq(&format!("the Pods of {}", self.namespace), wanted, || {
            let copy = self.c.get("ConfigMap", self.namespace, SHARE);
            let is_current = |pod: &Value| {
                let record = text(&pod["metadata"]["annotations"]["podshare.dev/injected-shares"]).value();
                record[SHARE]["digest"] == copy["metadata"]["annotations"]["podshare.dev/digest"]
            };
            self.pods()
                .iter()
                .map(|pod| (is_current(pod), self.c.printed(self.namespace, name(pod), "app")))
                .collect::<Vec<_>>()
        });
        self.c.wait_rolled_out("Deployment", self.namespace, "web");
        self.c.wait_rolled_out("StatefulSet", self.namespace, "db");
    }
}

fn set(c: &Installed, greeting: &str, progress_deadline: &str) {
    let spec = json!({
        "resource": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": SHARE}, "data": {"GREETING": greeting}},
        "targets": {"injectedNamespaces": true},
        "inject": {"envFrom": {}},
        "rollout": {
            "restart": true, "settle": "1s", "progressDeadline": progress_deadline, "onFailure": "Rollback",
            "waves": [{"name": "canary", "selector": {"matchLabels": {"ring": "canary"}}, "soak": "5s"}],
        },
    });
    c.apply(share(SHARE, spec));
}

#[test]
fn a_good_value_spreads_wave_by_wave_and_a_crashing_one_is_rolled_back_from_the_canary() {
    on_a_node(|c| {
        set(c, "first", "10m");
        let (canary, rest) = (Ring::create(c, "canary", 3), Ring::create(c, "production", 1));
        canary.wait_running("first");
        rest.wait_running("first");
        a_good_value_spreads(c, &canary, &rest);
        a_crashing_value_is_rolled_back(c, &canary, &rest);
    });
}

fn a_good_value_spreads(c: &Installed, canary: &Ring, rest: &Ring) {
    let old_canaries = canary.pod_uids();
    set(c, "second", "10m");
    eventually_eq("the last wave's copy", "second", || rest.greeting());
    let alive: Vec<_> =
        canary.pods().into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).collect();
    assert!(!alive.is_empty(), "the canary has no Pod");
    for pod in alive {
        assert!(!old_canaries.contains(&pod["metadata"]["uid"].to_string()), "the canary was not done: {pod:#}");
        assert_eq!(c.printed(canary.namespace, name(&pod), "app"), "GREETING=second");
    }
    canary.wait_running("second");
    rest.wait_running("second");
    c.wait_share(SHARE, |share| share["status"]["rollout"]["phase"] == "Complete");
    assert_eq!([canary.restarts(), rest.restarts()], [[1, 1], [1, 1]]);
}

fn a_crashing_value_is_rolled_back(c: &Installed, canary: &Ring, rest: &Ring) {
    let untouched = || (c.get("ConfigMap", rest.namespace, SHARE), rest.pod_uids(), rest.restarts());
    let before = untouched();
    set(c, "crash", "20s");
    let share = c.wait_share(SHARE, |share| share["status"]["rollout"]["phase"] == "RolledBack");
    assert_eq!([&share["status"]["revision"], &share["status"]["rollout"]["stableRevision"]], [3, 2]);
    canary.wait_running("second");
    assert_eq!(canary.restarts(), [3, 3], "each workload is rolled to the bad value, and back");
    assert_eq!(untouched(), before);
}
