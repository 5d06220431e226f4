//! Replicas that stop, leaders that die, rights that are missing, and upgrades.

use std::time::Instant;

use super::{load::Load, relay::Relay, *};

#[test]
fn a_rolling_restart_fails_no_pod_and_an_outage_spares_exempt_ones() {
    let service = Relay::start(&[]);
    let c = Cluster::own().values(json!({"webhook": {"url": service.url("/mutate")}})).without_webhook().start();
    let ns = c.namespace("rolling", &[INJECT]);
    c.apply_ready(env_share("1"));
    let start = || {
        let replica = c.spawn_other_webhook(&["--drain-delay", "2s"]);
        ok(replica.wait_ready());
        replica
    };
    let mut replicas = vec![start(), start()];
    let route = |ready: &[Replica]| service.route(&Vec::from_iter(ready.iter().filter_map(Replica::address)));
    route(&replicas);
    let load = Load::start(&c, &ns);
    for _ in 0..3 {
        replicas.push(start());
        let old = replicas.remove(0);
        ok(old.begin_termination());
        // As in a cluster, the Service stops sending to a replica only after the replica got its signal.
        wait_unready(&old, &["shutting down"]);
        route(&replicas);
        assert!(eventually("an exit", || old.exit_status(), Option::is_some).unwrap().success());
        load.let_run();
    }
    load.finish();

    replicas.iter().for_each(|replica| replica.kill());
    assert_has(&c.try_create(pod(&ns, "ordinary")).unwrap_err(), &["failed calling webhook", "podshare"]);
    c.create(merged(pod(&ns, "opted-out"), "metadata: {labels: {podshare.dev/inject: disabled}}"));
    c.create(merged(pod(&ns, "critical"), "spec: {priorityClassName: system-node-critical}"));
    c.create(pod(&c.namespace("unlabelled", &[]), "web"));
    for exempt in ["kube-system", NAMESPACE] {
        c.label_namespace(exempt, INJECT.0, Some(INJECT.1));
        ok(c.api.wait_for_namespace(exempt));
        assert!(stays("admission", secs(1), || c.api.dry_run(&pod(exempt, "system")).is_ok()));
    }
}

fn leads(syncer: &Replica) -> bool {
    ok(syncer.metric("podshare_leader", &[])) == 1.0
}

#[test]
fn a_thawed_leader_writes_no_more_and_a_dead_one_is_replaced() {
    let c = Cluster::own().without_webhook().syncer_flags(&["--lease-duration", "3s"]).start();
    let ns = c.namespace("leader", &[INJECT]);
    c.apply_ready(env_share("1"));
    let (first, second) = (c.syncer(), c.spawn_syncer(&[]));
    ok(second.wait_ready());

    ok(first.freeze());
    eventually_eq("the standby to lead", true, || leads(&second));
    c.apply_ready(env_share("2"));

    // The killed syncer's Lease lasts 15 s more, so any write in that time would come from the thawed one.
    second.kill();
    c.apply(env_share("3"));
    c.delete("ConfigMap", &ns, "env");
    let state = || (env_value(&c, &ns), c.share("env")["status"].clone(), uids(&c.list("Secret", NAMESPACE, "")));
    let before = state();
    ok(first.thaw());
    let standing_by = Instant::now();
    assert_eq!(stays("what a leader writes", secs(3), state), before);
    assert!(!leads(first));
    ok(first.wait_ready());

    eventually_within(secs(20).saturating_sub(standing_by.elapsed()), "a new leader", || leads(first), |leads| *leads);
    eventually_eq("the copy", "3", || env_value(&c, &ns));

    assert!(ok(first.terminate()).success());
    assert_eq!(c.get("Lease", NAMESPACE, "podshare")["spec"]["holderIdentity"], Value::Null, "it was not released");
}

#[test]
fn a_lease_that_is_deleted_or_emptied_makes_no_second_leader_and_no_copy_goes_back() {
    let c = Cluster::own().without_webhook().start();
    let ns = c.namespace("lease", &[INJECT]);
    c.apply_ready(env_share("0"));
    let second = c.spawn_syncer(&[]);
    ok(second.wait_ready());
    let (mut newest, mut was_shared) = (0, false);
    for edit in 1..=80 {
        match edit % 20 {
            0 => {
                // The Lease that was deleted ten edits ago may not be back yet.
                if let Err(error) = c.try_patch("Lease", NAMESPACE, "podshare", "spec: {holderIdentity: null}") {
                    assert_has(&error, &["not found"]);
                }
            }
            10 => c.delete("Lease", NAMESPACE, "podshare"),
            _ => {}
        }
        c.apply(env_share(&edit.to_string()));
        std::thread::sleep(Duration::from_millis(100));
        let held: u32 = text(&env_value(&c, &ns)).parse().unwrap();
        // The old leader may learn of a new one a moment after the new one does.
        let is_shared = leads(c.syncer()) && leads(&second);
        assert!(
            held >= newest && !(is_shared && was_shared),
            "at edit {edit}: {held} after {newest}; two lead: {is_shared}"
        );
        (newest, was_shared) = (held, is_shared);
    }
    eventually_eq("the copy", "80", || env_value(&c, &ns));
}

#[test]
fn readiness_names_a_missing_permission_or_crd_and_returns_with_it() {
    let c = Cluster::own().syncer_flags(&["--lease-duration", "2s"]).start();
    let both = [c.webhook(), c.syncer()];
    let mut role = c.get("ClusterRole", "", "podshare");
    let rules = role["rules"].clone();
    role["rules"].as_array_mut().unwrap().retain(|rule| !items(&rule["resources"]).contains(&json!("namespaces")));
    c.replace(role);
    let account = c.service_account(NAMESPACE, "podshare");
    let refusal = || account.api.list("Namespace", "", "").err().map(|error| format!("{error:#}")).unwrap_or_default();
    eventually("the right to be gone", refusal, |refusal| refusal.contains("namespaces is forbidden"));
    both.iter().for_each(|replica| ok(replica.respawn()));
    let pids = both.map(|replica| replica.pid());
    both.iter().for_each(|replica| wait_unready(replica, &["cannot list namespaces", "forbidden"]));
    c.patch("ClusterRole", "", "podshare", json!({"rules": rules}));
    both.iter().for_each(|replica| ok(replica.wait_ready()));

    c.delete("CustomResourceDefinition", "", "shares.podshare.dev");
    both.iter().for_each(|replica| wait_unready(replica, &["the CRD shares.podshare.dev is not installed"]));
    c.delete("RoleBinding", NAMESPACE, "podshare-lease");
    wait_unready(c.syncer(), &["Lease podshare-system/podshare", "forbidden"]);
    both.iter().for_each(|replica| assert_eq!(ok(replica.fetch("/healthz")).0, 200));

    ok(c.install().upgrade(&json!({})));
    both.iter().for_each(|replica| ok(replica.wait_ready()));
    let ns = c.namespace("back", &[INJECT]);
    c.apply_ready(env_share("1"));
    wait_injected(&c, &ns);
    assert_eq!(both.map(|replica| replica.pid()), pids);
}

#[test]
fn shares_and_copies_outlive_an_upgrade_and_a_reinstall_and_copies_an_uninstall() {
    let c = Cluster::own().start();
    let ns = c.namespace("kept", &[INJECT]);
    c.create(secret("default", "token", &[("token", "t0ken")]));
    c.apply_ready(env_share("1"));
    let source = json!({"kind": "Secret", "namespace": "default", "name": "token"});
    c.apply_ready(share("token", json!({"source": source, "targets": only(&[&ns]), "copy": {"prune": "Immediately"}})));
    let state = || (uids(&c.list("Share", "", "")), c.get("ConfigMap", &ns, "env"), c.get("Secret", &ns, "token"));
    let before = state();

    let load = Load::start(&c, &ns);
    ok(c.install().upgrade(&json!({"webhook": {"timeoutSeconds": 12}})));
    load.finish();
    assert_eq!(state(), before);

    c.helm(&["uninstall", "podshare", "--namespace", NAMESPACE]).ok();
    [c.webhook(), c.syncer()].iter().for_each(|replica| replica.kill());
    eventually("a Pod without podshare", || c.try_create(pod(&ns, "plain")), Result::is_ok).unwrap();
    assert_eq!(stays("what was shared", secs(1), state), before);

    ok(c.install().upgrade(&json!({})));
    c.delete("Lease", NAMESPACE, "podshare");
    [c.webhook(), c.syncer()].iter().for_each(|replica| ok(replica.restart_with(&[])));
    wait_injected(&c, &ns);
    let later = c.namespace("later", &[INJECT]);
    eventually_eq("a new copy", "1", || env_value(&c, &later));
    assert_eq!(stays("what was shared", secs(1), state), before);

    c.helm(&["uninstall", "podshare", "--namespace", NAMESPACE]).ok();
    [c.webhook(), c.syncer()].iter().for_each(|replica| replica.kill());
    let manual = std::fs::read_to_string(repository().join("docs/operations.md")).unwrap();
    let steps =
        manual.split_once("This removes all but the copies:\n\n```sh\n").unwrap().1.split_once("```").unwrap().0;
    steps.lines().for_each(|step| drop(c.kubectl(&step.split(' ').skip(1).collect::<Vec<_>>()).ok()));
    assert!(c.list("Secret", NAMESPACE, "").is_empty());
    let copies = || [c.get("ConfigMap", &ns, "env"), c.get("Secret", &ns, "token")].map(|copy| copy["data"].clone());
    assert_eq!(stays("the copies", secs(2), copies), [&before.1, &before.2].map(|copy| copy["data"].clone()));
}
