//! Objects in a copy's way, and namespaces that refuse one.

use super::*;

#[test]
fn anothers_object_is_reported_and_left_alone_until_it_goes() {
    let (c, id) = (Cluster::shared(), unique("conflict"));
    let [taken, free] = members(&c, &id, 2).try_into().unwrap();
    let theirs = c.create(config_map(&taken, "env", &[("A", "1")])).object;
    c.apply(share(&id, merged(inline("1", group(&id)), "copy: {prune: Immediately}")));
    let reported = wait_counts(&c, &id, [2, 1, 1]);
    assert_eq!(reported["status"]["failures"][0]["namespace"], taken);
    assert_has(failure(&c.wait_unready(&id, "Conflict")), &["ConfigMap env", "onConflict"]);

    c.label_namespace(&taken, "group", None);
    wait_counts(&c, &id, [1, 1, 0]);
    c.label_namespace(&taken, "group", Some(&id));
    wait_counts(&c, &id, [2, 1, 1]);
    assert_untouched(&c, MAP, &theirs);

    c.delete(MAP, &taken, "env");
    eventually_within(secs(30), "the copy", || holders(&c, MAP, &id), |all| *all == [&*taken, &*free]);
    c.wait_ready(&id);
}

#[test]
fn each_conflict_mode_takes_what_it_says_and_nothing_with_a_controller() {
    let (c, id) = (Cluster::shared(), unique("modes"));
    let namespaces = members(&c, &id, 3);
    let home = c.get("Namespace", "", "default");
    let controller =
        json!({"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": uid(&home), "controller": true});
    let [controlled, different, same] = [
        merged(
            config_map(&namespaces[0], "env", &[("A", "1")]),
            json!({"metadata": {"ownerReferences": [controller]}}),
        ),
        config_map(&namespaces[1], "env", &[("A", "1"), ("extra", "2")]),
        merged(config_map(&namespaces[2], "env", &[("A", "1")]), "metadata: {labels: {theirs: kept}}"),
    ]
    .map(|object| c.create(object).object);
    c.apply(share(&id, inline("1", group(&id))));
    wait_counts(&c, &id, [3, 0, 3]);
    assert_untouched(&c, MAP, &same);

    amend(&c, &id, "copy: {onConflict: AdoptIfIdentical}");
    let share = wait_counts(&c, &id, [3, 1, 2]);
    let adopted = c.get(MAP, &namespaces[2], "env");
    assert_eq!((uid(&adopted), owner(&adopted)), (uid(&same), &*id));
    assert_eq!(adopted["metadata"]["labels"]["theirs"], "kept");
    assert_has(text(&share["status"]["failures"][1]["message"]), &["other content", "Overwrite"]);
    assert_untouched(&c, MAP, &different);

    amend(&c, &id, "copy: {onConflict: Overwrite}");
    assert_has(failure(&wait_counts(&c, &id, [3, 2, 1])), &["controlled by Namespace default", "--cascade=orphan"]);
    let overwritten = c.get(MAP, &namespaces[1], "env");
    assert_eq!((uid(&overwritten), data(&overwritten)), (uid(&different), json!({"A": "1"})));
    assert_untouched(&c, MAP, &controlled);
}

#[test]
fn of_two_shares_that_overwrite_one_name_the_first_keeps_it() {
    let c = Cluster::shared();
    let (id, rival) = (c.namespace("first", &[]), unique("second"));
    let spec = |value| merged(inline(value, only(&[&id])), "copy: {onConflict: Overwrite}");
    c.apply_ready(share(&id, spec("first")));
    c.apply(share(&rival, spec("second")));
    assert_has(failure(&c.wait_unready(&rival, "Conflict")), &[&format!("copy of Share {id}"), "copy.name"]);
    assert_eq!(data(&stays("the copy", QUIET, || c.get(MAP, &id, "env"))), json!({"A": "first"}));
    assert_eq!(writes_in(&c, &id).len(), 1);
}

#[test]
fn versions_do_not_pile_up_behind_a_conflict() {
    let c = Cluster::shared();
    let id = c.namespace("pile", &[]);
    c.create(config_map(&id, "env", &[]));
    for value in ["1", "2", "3"] {
        c.apply(share(&id, merged(inline(value, only(&[&id])), "copy: {versioned: true}")));
        c.wait_unready(&id, "Conflict");
    }
    assert!(holders(&c, MAP, &id).len() <= 1, "at most the version that was written before the conflict was met");
}

/// Puts a quota on Secrets in force, without the controller that would count them.
fn limit_secrets(c: &Client, namespace: &str, used: u32, hard: u32) {
    let (used, hard) = (json!({"secrets": used.to_string()}), json!({"secrets": hard.to_string()}));
    let metadata = json!({"namespace": namespace, "name": "few"});
    c.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}}));
    c.patch("ResourceQuota", namespace, "few/status", json!({"status": {"hard": hard, "used": used}}));
    let probe = || c.api.dry_run(&secret(namespace, "probe", &[])).err().map(|error| error.to_string());
    eventually("the quota", probe, |error| error.as_ref().is_some_and(|error| error.contains("exceeded quota")));
}

#[test]
fn a_namespace_that_refuses_is_named_retried_ever_more_slowly_and_holds_up_no_other() {
    let (c, id) = (Cluster::shared(), unique("quota"));
    let [full, free] = members(&c, &id, 2).try_into().unwrap();
    limit_secrets(&c, &full, 0, 0);
    c.apply(share(&id, inline_secret(group(&id))));
    assert_has(failure(&c.wait_unready(&id, "Refused")), &[&full, "exceeded quota: few"]);
    eventually_eq("the holders", [free.as_str()], || holders(&c, SECRET, &id));

    let attempts = eventually("five attempts", || writes_in(&c, &full), |attempts| attempts.len() >= 5);
    let pause = received(&attempts[4]).duration_since(received(&attempts[3])).unwrap();
    assert!(pause >= Duration::from_millis(700), "the fourth pause was {pause:?}");

    c.delete("ResourceQuota", &full, "few");
    wait_counts(&c, &id, [2, 2, 0]);
}

#[test]
fn a_copy_is_not_deleted_for_a_successor_that_an_overdrawn_quota_would_refuse() {
    let c = Cluster::shared();
    let id = c.namespace("overdrawn", &[]);
    c.apply_ready(share(&id, inline_secret(only(&[&id]))));
    let copy = c.get(SECRET, &id, "it");
    limit_secrets(&c, &id, 1, 0);
    amend(&c, &id, "copy: {type: example.com/other}");
    assert_has(failure(&c.wait_unready(&id, "Refused")), &["exceeded quota"]);
    assert_untouched(&c, SECRET, &copy);
}
