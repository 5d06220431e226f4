//! etcd is restored from a snapshot under processes that keep running.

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
