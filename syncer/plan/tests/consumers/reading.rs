//! What is read from Pods and workloads as the API server sends them.

use serde_json::{Value, from_value};

use super::*;

#[test]
fn a_pod_belongs_to_the_deployment_that_its_replica_set_is_named_after() {
    for (api_version, kind, name, wanted) in [
        ("apps/v1", "ReplicaSet", "my-web-5d8f", Owner::new("Deployment", "my-web")),
        ("apps/v1", "ReplicaSet", "by-hand", Owner::new("ReplicaSet", "by-hand")),
        ("apps/v1", "StatefulSet", "db-5d8f", Owner::new("StatefulSet", "db-5d8f")),
        ("apps.kruise.io/v1beta1", "StatefulSet", "db", Owner::new("apps.kruise.io/v1beta1/StatefulSet", "db")),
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
    assert_eq!((&*pod.skipped, &*pod.uses), (&["a".into()][..], &[][..]));
}

#[test]
fn a_pod_is_starting_until_something_goes_wrong() {
    use Readiness::*;
    let waiting = |reason: &str| json!({"state": {"waiting": {"reason": reason}}});
    let ended = |code: i32| json!({"state": {"terminated": {"exitCode": code}}});
    for (status, changed, container, readiness) in [
        ("False", 11, waiting("ContainerCreating"), Starting),
        ("False", 30, json!({}), Crashed),
        ("True", 30, json!({"restartCount": 9}), Ready),
        ("False", 10, json!({"restartCount": 1}), Crashed),
        ("False", 10, waiting("CreateContainerConfigError"), Crashed),
        ("False", 10, waiting("ImagePullBackOff"), Blocked),
        ("False", 10, ended(1), Crashed),
        ("False", 30, ended(0), Starting),
    ] {
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": at(changed).to_string()});
        let status = json!({"startTime": at(10).to_string(), "conditions": [ready], "containerStatuses": [container]});
        assert_eq!(
            from_value::<Pod>(json!({"metadata": {}, "status": status})).unwrap().readiness,
            readiness,
            "{status}"
        );
    }
}

#[test]
fn every_use_but_a_pull_is_a_reference_and_only_a_whole_mount_is_a_folder() {
    let spec = json!({
        "imagePullSecrets": [{"name": "pull"}],
        "initContainers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "key"}}}]}],
        "containers": [{"volumeMounts": [{"name": "a"}, {"name": "b", "subPath": "x"}]}],
        "volumes": [
            {"name": "a", "projected": {"sources": [{"secret": {"name": "folder"}}]}},
            {"name": "b", "secret": {"secretName": "file"}},
            {"name": "c", "csi": {"nodePublishSecretRef": {"name": "csi"}}},
        ],
    });
    let pod: Pod = from_value(json!({"metadata": {}, "spec": spec})).unwrap();
    let found: Vec<_> = pod.references.iter().map(|it| (&*it.name, it.is_folder)).collect();
    assert_eq!(found, [("csi", false), ("file", false), ("folder", true), ("key", false)]);
    let cron_job = json!({"metadata": {}, "spec": {"jobTemplate": {"spec": {"template": {"spec": spec}}}}});
    assert_eq!(*from_value::<Workload>(cron_job).unwrap().references, *pod.references);
}

#[test]
fn a_mark_as_the_first_release_wrote_it_still_counts() {
    let mark = json!({"at": "2026-01-01T00:00:00.000000Z", "shares": {SHARE: {"digest": digest(1), "copyVersion": "7", "broken": true}}});
    let template = json!({"metadata": {"annotations": {"podshare.dev/restarted": mark.to_string()}}});
    let workload: Workload = from_value(json!({"metadata": {}, "spec": {"template": template}})).unwrap();
    let (entry, at) = workload.marked_for(SHARE).unwrap();
    assert_eq!(
        (entry.digest, entry.broken, at.to_string(), workload.edited),
        (digest(1), true, "2026-01-01T00:00:00Z".into(), None)
    );
}

#[test]
fn a_pod_that_changes_its_owner_or_is_missing_from_a_list_leaves_its_workload() {
    let mut apps = Apps::with("Deployment web", 2);
    let [orphan, other] = [0, 1].map(|index| apps.pods("Deployment web")[index].clone());
    let orphan = Observed::Pod(Pod { owner: "Pod web-0".into(), ..orphan }.into());
    assert_eq!(apps.index.insert(orphan, at(0)), [key("Deployment web"), key("Pod web-0")]);
    apps.index.replace("Pod", Some("elsewhere"), Vec::new(), at(0));
    assert_eq!(apps.index.within("apps").count(), 2);
    apps.index.replace("Pod", None, vec![Observed::Pod(other.clone().into())], at(0));
    assert_eq!((apps.index.within("apps").count(), apps.pods("Deployment web")), (1, &[other][..]));
}

#[test]
fn a_workload_is_rolled_out_when_every_replica_is_new_and_ready() {
    let rolled_out = |spec: Value, status: Value| {
        from_value::<Workload>(json!({"metadata": {"generation": 2}, "spec": spec, "status": status})).unwrap().updated
            == Some(3)
    };
    let deployment = json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 3, "readyReplicas": 3});
    let daemon_set = json!({"observedGeneration": 2, "desiredNumberScheduled": 3, "currentNumberScheduled": 3, "updatedNumberScheduled": 3, "numberReady": 3});
    for (mut spec, status) in [(json!({"replicas": 3}), deployment), (json!({}), daemon_set)] {
        assert!(rolled_out(spec.clone(), status.clone()));
        for field in status.as_object().unwrap().keys() {
            let mut behind = status.clone();
            behind[field] = json!(1);
            assert!(field == "desiredNumberScheduled" || !rolled_out(spec.clone(), behind), "{field}");
        }
        spec["minReadySeconds"] = json!(30);
        assert!(!rolled_out(spec, status));
    }
}

#[test]
fn a_new_leader_takes_neither_later_scaling_for_part_of_a_restart_nor_a_restart_by_hand_for_an_edit() {
    let read = |annotations: Value| -> Workload {
        let template = json!({"metadata": {"annotations": annotations}});
        from_value(json!({"metadata": {}, "spec": {"replicas": 5, "template": template}})).unwrap()
    };
    let mark =
        json!({"at": "2026-01-01T00:00:00.000000Z", "shares": {}, "replicas": 2, "template": read(json!({})).template});
    let annotated = |key: &str| read(json!({"podshare.dev/restarted": mark.to_string(), key: "x"}));
    let (by_hand, edited) = (annotated("kubectl.kubernetes.io/restartedAt"), annotated("checksum"));
    assert_eq!((by_hand.awaited, by_hand.edited.is_some(), edited.edited.is_some()), (Some(2), false, true));
}
