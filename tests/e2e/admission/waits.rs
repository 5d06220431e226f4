//! A Pod is not admitted ahead of its objects, and waits no more than it must.

use std::thread;

use super::*;

fn count(c: &Cluster, metric: &str, labels: &[&str]) -> u64 {
    // A series that does not exist would also count as zero.
    assert_has(&ok(c.webhook().metrics()), &[&[&*format!("\n{metric}")], labels].concat());
    ok(c.webhook().metric(metric, labels)) as u64
}

fn waits(c: &Cluster, outcome: &str) -> u64 {
    count(c, "podshare_copy_waits_total", &[outcome])
}

#[test]
fn pods_wait_for_copies_that_are_coming_and_for_no_others() {
    // The wait is so long that a slow machine cannot be taken for a lost copy.
    let setup = Cluster::own().values("webhook: {timeoutSeconds: 30}").webhook_flags(&["--copy-wait=25s"]);
    // That plugin waits for a new namespace's ServiceAccount, which would hide the race.
    let c = setup.api_server_flags(&["--disable-admission-plugins=ServiceAccount"]).start();
    a_namespace_and_its_pod_made_back_to_back_find_their_copies(&c);
    a_share_whose_source_never_existed_is_skipped_without_a_wait(&c);
    the_steady_state_costs_no_api_call(&c);
    assert_eq!(waits(&c, "timed_out"), 0);
}

fn a_namespace_and_its_pod_made_back_to_back_find_their_copies(c: &Cluster) {
    let first = c.namespace("race", &[INJECT]);
    ready(c, &first, "env", inline("ConfigMap", "race-*", "env", "envFrom: {}"));
    ready(c, &first, "pull", inline("Secret", "race-*", "pull", "imagePullSecret: {}"));
    for _ in 0..200 {
        let ns = unique("race");
        c.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns, "labels": map(&[INJECT])}}));
        let Reply { object: pod, warnings } = c.create(bare(&ns));
        assert!(c.exists("ConfigMap", &ns, "env") && c.exists("Secret", &ns, "pull"), "in {ns}: {warnings:?}");
        assert_eq!((env_from(app(&pod)), &pod["spec"]["imagePullSecrets"]), (vec!["env"], &json!([{"name": "pull"}])));
    }
}

fn a_share_whose_source_never_existed_is_skipped_without_a_wait(c: &Cluster) {
    let ns = c.namespace("typo", &[INJECT]);
    let spec = "{source: {kind: Secret, namespace: default, name: typo}, inject: {envFrom: {}, imagePullSecret: {}}}";
    c.apply(share("typo", merged(json!({"targets": only(&[&ns])}), spec)));
    c.wait_unready("typo", "SourceMissing");
    seen_by_webhook(c, &ns, "typo");

    let before = count(c, "podshare_copy_waits_total", &[]);
    let Reply { object: pod, warnings } = c.create(bare(&ns));
    assert_eq!((env_from(app(&pod)), &pod["spec"]["imagePullSecrets"]), (vec![], &json!([{"name": "typo"}])));
    assert_has(&warnings.concat(), &["skipped Share typo", "check its source"]);
    assert_has(text(&record(&pod, "podshare.dev/skipped")["typo"]), &["NoRevision"]);
    assert_eq!(count(c, "podshare_copy_waits_total", &[]), before);
}

fn the_steady_state_costs_no_api_call(c: &Cluster) {
    let ns = c.namespace("steady", &[INJECT]);
    ready(c, &ns, "steady", inline("ConfigMap", &ns, "env", "envFrom: {}"));
    let reads_for_ten_pods = |expected: &[&str]| {
        let before = count(c, "podshare_admission_api_reads_total", &[]);
        (0..10).for_each(|_| assert_eq!(env_from(app(&c.dry_run(bare(&ns)).object)), expected));
        count(c, "podshare_admission_api_reads_total", &[]) - before
    };
    eventually_eq("the reads with a copy", 0, || reads_for_ten_pods(&["env"]));

    c.create(config_map(&ns, "own", &[]));
    c.apply(share("steady-own", inline("ConfigMap", &ns, "own", "envFrom: {}")));
    seen_by_webhook(c, &ns, "steady-own");
    eventually_eq("the reads with the namespace's own object", 0, || reads_for_ten_pods(&["env"]));
}

#[test]
fn without_a_syncer_a_namespace_waits_once_and_holds_up_no_other() {
    let c = Cluster::own().without_syncer().start();
    let (ns, other) = (c.namespace("stuck", &[INJECT]), c.namespace("other", &[INJECT]));
    c.create(config_map(&other, "env", &[]));
    c.apply(share(
        "env",
        merged(inline("ConfigMap", &ns, "env", "envFrom: {}"), json!({"targets": only(&[&ns, &other])})),
    ));
    seen_by_webhook(&c, &other, "env");

    (0..20).for_each(|index| drop(c.create(workload("Deployment", &ns, &format!("web-{index}")))));
    c.create(workload("Deployment", &other, "web"));
    let pods = eventually("every Pod", || c.list("Pod", "", "app"), |pods| pods.len() >= 21);
    assert!(pods.iter().all(|pod| (env_from(app(pod)) == ["env"]) == (pod["metadata"]["namespace"] == *ns)));
    // Those that the controller's five workers had in hand during the one wait.
    let waited = waits(&c, "timed_out");
    assert!((1..=5).contains(&waited), "{waited} Pods waited");
    assert_has(&c.create(bare(&ns)).warnings.concat(), &["ConfigMap env does not exist yet", "podshare status env"]);
    assert_eq!(waits(&c, "timed_out"), waited);

    once_a_wait_has_run_out_only_two_pods_wait_at_a_time(&c);
    a_share_that_cannot_be_decoded_affects_no_other(&c, &other);
}

#[test]
fn a_mistyped_key_stops_no_pod_that_is_made_before_a_syncer_has_seen_the_share() {
    let c = Cluster::own().without_syncer().start();
    let ns = c.namespace("unchecked", &[INJECT]);
    c.apply(share("env", inline("ConfigMap", &ns, "env", "env: [{name: GOOD, key: A}, {name: BAD, key: typo}]")));
    seen_by_webhook(&c, &ns, "env");
    c.create(workload("Deployment", &ns, "web"));
    let pods = || c.list("Pod", &ns, "app");
    let first = eventually("a Pod", pods, |pods| !pods.is_empty()).remove(0);
    assert_eq!(app(&first)["env"], json!(null));
    assert_has(text(&record(&first, "podshare.dev/skipped")["env"]), &["NoRevision"]);

    let _syncer = c.spawn_syncer(&[]);
    let good = "[{name: GOOD, valueFrom: {configMapKeyRef: {name: env, key: A, optional: true}}}]".value();
    eventually("the Deployment to be rolled", pods, |pods| pods.iter().any(|pod| app(pod)["env"] == good));
}

#[test]
fn a_key_that_is_renamed_while_no_syncer_runs_stops_no_pod_of_a_new_namespace() {
    let c = Cluster::own().start();
    let first = c.namespace("renamed", &[INJECT]);
    ready(&c, &first, "env", inline("ConfigMap", "renamed-*", "env", "env: [{name: X, key: A}]"));
    ok(c.syncer().terminate());
    c.patch("Share", "", "env", "spec: {resource: {data: {A: null, B: b}}, inject: {env: [{name: X, key: B}]}}");
    let ns = c.namespace("renamed", &[INJECT]);
    let admit = || c.dry_run(bare(&ns)).object;
    let pod = eventually("the skip", admit, |pod| !record(pod, "podshare.dev/skipped").is_null());
    assert_has(text(&record(&pod, "podshare.dev/skipped")["env"]), &["NoRevision"]);
    assert_eq!(app(&pod)["env"], json!(null));
}

fn a_share_that_cannot_be_decoded_affects_no_other(c: &Cluster, ns: &str) {
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let loosen = json!([{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema", "value": anything}]);
    c.patch("CustomResourceDefinition", "", "shares.podshare.dev", loosen);
    eventually("the broken Share", || c.try_create(share("broken", "targets: 3")), Result::is_ok).unwrap();

    c.create(config_map(ns, "later", &[]));
    c.create(share("later", inline("ConfigMap", ns, "later", "envFrom: {}")));
    seen_by_webhook(c, ns, "later");
    ok(c.webhook().restart());
    let pod = eventually("a Pod", || c.try_create(bare(ns)), Result::is_ok).unwrap().object;
    assert_has(&skipped(&pod).to_string(), &["env", "later"]);
}

fn once_a_wait_has_run_out_only_two_pods_wait_at_a_time(c: &Cluster) {
    let (first, ns) = (c.namespace("capped", &[INJECT]), c.namespace("capped", &[INJECT]));
    c.apply(share("capped", inline("ConfigMap", "capped-*", "capped", "envFrom: {}")));
    seen_by_webhook(c, &first, "capped");

    let before = waits(c, "timed_out");
    thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| c.create(bare(&ns))))));
    assert!((1..=2).contains(&(waits(c, "timed_out") - before)));
    assert_eq!(count(c, "podshare_copy_waiters", &[]), 0);
}

#[test]
fn pods_share_the_reads_for_copies_that_are_missing() {
    let c = Cluster::own().without_syncer().start();
    let ns = c.namespace("unserved", &[INJECT]);
    let names = Vec::from_iter((0..20).map(|index| format!("share-{index}")));
    names.iter().for_each(|name| drop(c.apply(share(name, inline("ConfigMap", &ns, name, "envFrom: {}")))));
    let given = || env_from(app(&c.dry_run(bare(&ns)).object)).len();
    eventually_eq("the Shares that a Pod gets", names.len(), given);

    let (before, start) = (count(&c, "podshare_admission_api_reads_total", &[]), std::time::Instant::now());
    (0..20).for_each(|_| assert_eq!(given(), names.len()));
    // What a read has found is believed for ten seconds.
    let (reads, rounds) =
        (count(&c, "podshare_admission_api_reads_total", &[]) - before, 1 + start.elapsed().as_secs() / 10);
    assert!(reads <= rounds * names.len() as u64, "{reads} reads in {:?}", start.elapsed());
}
