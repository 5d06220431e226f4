//! Large content, of which the syncer keeps only an outline between writes.

use super::*;

fn large(letter: &str) -> String {
    letter.repeat(50_000)
}

#[test]
fn large_values_reach_new_namespaces_repairs_and_new_overlays_whole_also_after_a_restart() {
    let (c, id) = (Stage::new(&[]), unique("large"));
    let (home, first) = (c.namespace("home", &[]), members(&c, &id, 1).remove(0));
    c.create(secret(&home, "it", &[("A", &large("a")), ("B", "1")]));
    c.create(secret(&home, "more", &[("B", &large("2"))]));
    let overlay = json!({"selector": {"matchLabels": {"more": "yes"}}, "from": {"namespace": home, "name": "more"}});
    let checked = json!({"overlays": [overlay], "validations": [{"key": "A", "pattern": "[ab]+"}, {"key": "B", "pattern": "[0-9]+"}]});
    c.apply_ready(share(&id, merged(following(SECRET, &home, "it", group(&id)), checked)));
    let copy = wait_data(&c, SECRET, &first, "it", json!({"A": large("a"), "B": "1"}));

    c.while_down(|| {});
    let second = c.namespace("more", &[("group", &id), ("more", "yes")]);
    wait_data(&c, SECRET, &second, "it", json!({"A": large("a"), "B": large("2")}));
    assert_eq!(wait_counts(&c, &id, [2, 2, 0])["status"]["revision"], 1);
    assert_untouched(&c, SECRET, &copy);
    c.delete(SECRET, &first, "it");
    wait_data(&c, SECRET, &first, "it", json!({"A": large("a"), "B": "1"}));

    c.apply(secret(&home, "more", &[("B", &large("x"))]));
    c.wait_unready(&id, "InvalidContent");
    c.apply(secret(&home, "more", &[("B", &large("3"))]));
    wait_data(&c, SECRET, &second, "it", json!({"A": large("a"), "B": large("3")}));
}

#[test]
fn a_large_revision_that_is_deleted_is_made_again_when_a_write_needs_it() {
    let (c, id) = (Cluster::shared(), unique("lost"));
    let home = c.namespace("home", &[]);
    members(&c, &id, 1);
    c.create(config_map(&home, "it", &[("A", &large("a"))]));
    let share = c.apply_ready(share(&id, following(MAP, &home, "it", group(&id))));
    c.delete(SECRET, NAMESPACE, &format!("podshare-{}-1-0", uid(&share)));

    let late = c.namespace("late", &[("group", &id)]);
    wait_data(&c, MAP, &late, "it", json!({"A": large("a")}));
    wait_revision(&c, &id, 2);
}
