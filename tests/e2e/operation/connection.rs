//! The way to the API server breaks, goes silent, or cuts lists short.

use std::net::SocketAddr;

use super::{relay::Relay, *};

const RECOVERY: Duration = secs(60);

/// Both processes, reaching the API server through a relay.
struct Relayed {
    api_server: SocketAddr,
    relay: Relay,
    webhook: Replica,
    syncer: Replica,
    /// Keeps the kubeconfig that they read.
    _account: podshare_sandbox::Api,
}

impl Relayed {
    fn start(c: &Cluster, syncer_flags: &[&str]) -> Self {
        let api_server = c.api.url().trim_start_matches("https://").parse().unwrap();
        let relay = Relay::start(&[api_server]);
        let account = ok(c.service_account(NAMESPACE, "podshare").api.with_url(&relay.url("")));
        let flags = ["--log-level", "debug", "--kubeconfig", account.kubeconfig().to_str().unwrap()];
        let (webhook, syncer) = (c.spawn_webhook(&flags), c.spawn_syncer(&[&flags, syncer_flags].concat()));
        ok(webhook.wait_ready());
        Self { api_server, relay, webhook, syncer, _account: account }
    }

    #[track_caller]
    fn wait_logged(&self, part: &str) {
        for replica in [&self.webhook, &self.syncer] {
            eventually(&format!("{part:?} in the log"), || replica.log(), |log| log.contains(part));
        }
    }
}

#[test]
fn connections_that_go_silent_are_replaced_within_a_minute() {
    let c = Cluster::own().without_webhook().without_syncer().start();
    let relayed = Relayed::start(&c, &[]);
    let ns = c.namespace("silent", &[INJECT]);
    c.apply_ready(merged(env_share("1"), "spec: {inject: null}"));
    ok(relayed.syncer.wait_ready());

    relayed.relay.go_silent();
    c.apply(env_share("2"));
    let state = || (env_value(&c, &ns), c.api.dry_run(&pod(&ns, "web")).is_ok_and(|reply| has_env(&reply.object)));
    eventually_within(RECOVERY, "the change to arrive", state, |state| *state == (json!("2"), true));
    relayed.wait_logged("did not answer");
}

#[test]
fn an_api_server_restart_and_lists_cut_short_delete_nothing() {
    let c = Cluster::own().without_webhook().without_syncer().start();
    // More than one page of a list, and more bytes than the relay will let through.
    let namespaces = Vec::from_iter((0..40).map(|_| unique("kept")));
    for name in &namespaces {
        let metadata = json!({"name": name, "labels": map(&[INJECT]), "annotations": {"padding": "x".repeat(2000)}});
        c.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    }
    let leaving = c.namespace("leaving", &[INJECT]);
    // A syncer that lost its Lease to a slow restart would start afresh, with no watch to resume.
    let relayed = Relayed::start(&c, &["--lease-duration", "1h"]);
    c.apply_ready(env_share("1"));
    let copies = || uids(&c.list("ConfigMap", "", "podshare.dev/share=env"));
    let mut before = copies();
    assert_eq!(before.len(), namespaces.len() + 1);
    before.pop();

    // What happens now is gone from the restarted server's history, so the watches cannot resume.
    relayed.relay.route(&[]);
    relayed.relay.sever();
    c.label_namespace(&leaving, INJECT.0, None);
    let late = c.namespace("late", &[INJECT]);
    ok(c.control_plane().restart_api_server());
    relayed.relay.break_after(Some(40_000));
    relayed.relay.route(&[relayed.api_server]);
    relayed.wait_logged("listing again");
    relayed.wait_logged("cannot list namespaces");
    assert!(stays("the copies", secs(1), copies).starts_with(&before));

    relayed.relay.break_after(None);
    let state = || (env_value(&c, &late), env_value(&c, &leaving));
    eventually_within(RECOVERY, "the missed changes", state, |state| *state == (json!("1"), Value::Null));
    wait_injected(&c, &late);
    assert!(copies().starts_with(&before));
}

#[test]
fn doctor_names_a_leader_and_a_webhook_that_no_longer_follow_the_cluster() {
    let c = Cluster::own().without_webhook().without_syncer().start();
    let relayed = Relayed::start(&c, &["--lease-duration", "1h"]);
    let ns = c.namespace("behind", &[INJECT]);
    c.apply_ready(env_share("1"));
    wait_injected(&c, &ns);
    // The webhook is right to leave out a Share that is being deleted.
    let held = "{metadata: {name: held, finalizers: [example.com/hold]}, spec: {copy: {name: held}}}";
    c.apply_ready(merged(env_share("1"), held));
    c.delete("Share", "", "held");
    let doctor = || c.podshare(&["doctor"]);
    assert_has(&doctor().stdout, &["podshare works."]);

    relayed.relay.route(&[]);
    relayed.relay.go_silent();
    c.apply(merged(env_share("2"), "{metadata: {name: new}, spec: {copy: {name: new}}}"));
    let report = doctor();
    assert_has(&report.stdout, &["has not seen the last edit of new", "did not get Share new", "2 checks failed"]);
    assert_eq!(report.code, 1);
}
