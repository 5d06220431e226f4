//! etcd is restored from a snapshot under processes that keep running.

use std::time::Instant;

use super::*;

#[test]
fn both_processes_follow_a_cluster_whose_etcd_went_back_in_time() {
    // The Lease is not renewed during the test, so it is the watches that must notice.
    let c = Cluster::own().syncer_flags(&["--lease-duration=1h"]).start();
    let ns = c.namespace("restored", &[INJECT]);
    let earlier = |value| merged(env_share(value), "{metadata: {name: old}, spec: {copy: {name: old}, inject: null}}");
    c.apply_ready(earlier("1"));
    let snapshot = ok(c.control_plane().snapshot());
    (0..300).for_each(|write| drop(c.apply(config_map("default", "filler", &[("A", &write.to_string())]))));
    c.apply_ready(earlier("2"));
    let gone = c.namespace("gone", &[INJECT]);
    c.wait("ConfigMap", &gone, "old", |_| true);

    ok(c.control_plane().restore(&snapshot));
    c.apply(env_share("1"));
    let state = || (env_value(&c, &ns), c.api.dry_run(&pod(&ns, "web")).is_ok_and(|reply| has_env(&reply.object)));
    eventually_within(secs(60), "the new Share", state, |state| *state == (json!("1"), true));

    // The syncer has forgotten the revision that the restore took away, and stores the same content anew.
    let share = c.apply_ready(earlier("2"));
    assert!(c.exists("Secret", NAMESPACE, &format!("podshare-{}-2", uid(&share))));
    assert_eq!((c.data("ConfigMap", &ns, "old")["A"].clone(), &share["status"]["desired"]), (json!("2"), &json!(1)));
}

#[test]
fn a_webhook_that_was_frozen_throughout_a_restore_follows_it_although_the_versions_have_caught_up() {
    let c = Cluster::own().start();
    let ns = c.namespace("frozen", &[INJECT]);
    let injects = || c.api.dry_run(&pod(&ns, "web")).is_ok_and(|reply| has_env(&reply.object));
    let fill =
        |writes| (0..writes).for_each(|n| drop(c.apply(config_map("default", "filler", &[("A", &n.to_string())]))));
    c.apply_ready(env_share("1"));
    // With no syncer, no later write of the Share can tell the webhook what it missed.
    c.syncer().kill();
    let snapshot = ok(c.control_plane().snapshot());
    fill(100);
    c.delete("Share", "", "env");
    eventually_eq("the Share to be gone for the webhook", false, injects);

    ok(c.webhook().freeze());
    let frozen = Instant::now();
    ok(c.control_plane().restore(&snapshot));
    fill(500);
    std::thread::sleep(secs(70).saturating_sub(frozen.elapsed()));
    ok(c.webhook().thaw());
    eventually_eq("the restored Share", true, injects);
}
