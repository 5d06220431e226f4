//! What is read from Pods and workloads as the API server sends them.

use serde_json::{Value, from_value, json};

use super::*;

#[test]
fn a_pod_belongs_to_the_deployment_that_its_replica_set_is_named_after() {
    for (api_version, kind, name, wanted) in [
        ("apps/v1", "ReplicaSet", "my-web-5d8f", owner("Deployment", "my-web")),
        ("apps/v1", "ReplicaSet", "by-hand", owner("ReplicaSet", "by-hand")),
        ("apps/v1", "StatefulSet", "db-5d8f", owner("StatefulSet", "db-5d8f")),
        ("apps.kruise.io/v1beta1", "StatefulSet", "db", owner("apps.kruise.io/v1beta1/StatefulSet", "db")),
    ] {
        let reference = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": "1", "controller": true});
        let metadata = json!({"labels": {"pod-template-hash": "5d8f"}, "ownerReferences": [reference]});
        assert_eq!(from_value::<Pod>(json!({"metadata": metadata})).unwrap().owner, wanted);
    }
}

#[test]
fn a_skip_is_recorded_unless_no_restart_cures_it_and_a_damaged_record_is_none() {
    let skipped = json!({"a": "NoRevision: none yet", "b": "MountPathTaken: by a"}).to_string();
    let annotations = json!({"podshare.dev/skipped": skipped, "podshare.dev/injected-shares": "{"});
    let pod: Pod = from_value(json!({"metadata": {"annotations": annotations}})).unwrap();
    assert_eq!([pod.digest("a"), pod.digest("b")], [Some(None), None]);
}

#[test]
fn a_pod_is_starting_until_its_readiness_has_changed() {
    for (status, changed, starting) in
        [("False", 10, true), ("False", 11, true), ("False", 30, false), ("True", 10, false)]
    {
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": at(changed).to_string()});
        let pod = json!({"metadata": {}, "status": {"startTime": at(10).to_string(), "conditions": [ready]}});
        assert_eq!(from_value::<Pod>(pod).unwrap().starting, starting, "{status} {changed}");
    }
}

#[test]
fn a_workload_is_rolled_out_when_every_replica_is_new_and_ready() {
    let rolled_out = |spec: Value, status: Value| {
        from_value::<Workload>(json!({"metadata": {"generation": 2}, "spec": spec, "status": status}))
            .unwrap()
            .rolled_out
    };
    let deployment = json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 3, "readyReplicas": 3});
    let daemon_set = json!({"observedGeneration": 2, "desiredNumberScheduled": 3, "currentNumberScheduled": 3, "updatedNumberScheduled": 3, "numberReady": 3});
    for (mut spec, status) in [(json!({"replicas": 3}), deployment), (json!({}), daemon_set)] {
        assert!(rolled_out(spec.clone(), status.clone()));
        for field in status.as_object().unwrap().keys() {
            let mut behind = status.clone();
            behind[field] = json!(1);
            assert!(!rolled_out(spec.clone(), behind), "{field}");
        }
        spec["minReadySeconds"] = json!(30);
        assert!(!rolled_out(spec, status));
    }
}
