//! What a Share reports, and how often.

use super::*;

/// Ready, Reconciling and Stalled.
fn conditions(share: &Value) -> [&str; 3] {
    ["Ready", "Reconciling", "Stalled"].map(|kind| text(&condition(share, kind)["status"]))
}

#[test]
fn conditions_and_kubectls_columns_tell_how_a_share_stands() {
    let c = Cluster::shared();
    let id = c.namespace("columns", &[]);
    let missing: Vec<_> = (10..70).rev().map(|number| format!("{id}-{number}")).collect();
    let names: Vec<_> = missing.iter().chain([&id]).map(String::as_str).collect();
    c.apply(share(&id, inline("1", only(&names))));
    let stalled = c.wait_share(&id, |share| conditions(share) == ["False", "False", "True"]);
    let failures = items(&stalled["status"]["failures"]).iter().map(|failure| text(&failure["namespace"]));
    assert!(failures.eq(missing.iter().rev().take(50)), "the first 50, sorted: {stalled:#}");

    let table = c.kubectl(&["get", "shares", &id]).ok();
    let cells: Vec<_> = table.split_whitespace().collect();
    assert_eq!(cells[..9], ["NAME", "KIND", "READY", "DESIRED", "SUCCEEDED", "FAILED", "REVISION", "REASON", "AGE"]);
    assert_eq!(cells[9..17], [&id, MAP, "False", "61", "1", "60", "1", "NamespaceMissing"]);

    amend(&c, &id, json!({"targets": only(&[&id])}));
    c.kubectl(&["wait", "--for=condition=Ready", "--timeout=60s", &format!("share/{id}")]).ok();
    let ready = c.wait_share(&id, |share| conditions(share) == ["True", "False", "False"]);
    assert!(ready["status"]["failures"].is_null());
    for condition in items(&ready["status"]["conditions"]) {
        assert_eq!(condition["observedGeneration"], 2);
        assert!(!text(&condition["reason"]).is_empty());
        humantime::parse_rfc3339(text(&condition["lastTransitionTime"])).unwrap();
    }
}

#[test]
fn status_is_written_at_most_once_a_second() {
    let (c, id) = (Cluster::shared(), unique("busy"));
    let (home, target) = (c.namespace("home", &[]), c.namespace(&id, &[]));
    c.create(config_map(&home, "it", &[]));
    c.apply(share(&id, following(MAP, &home, "it", only(&[&target]))));
    let mut reported = std::collections::BTreeSet::new();
    let edit = || {
        c.patch(MAP, &home, "it", json!({"data": {"A": unique("edit")}}));
        reported.insert(c.share(&id)["status"]["revision"].as_u64());
        reported.len()
    };
    eventually("several reports under constant edits", edit, |count| *count > 3);

    let is_ours = |it: &Value| it["objectRef"]["name"] == id && is_write(it) && it["responseStatus"]["code"] == 200;
    let writes = || requests(&c).into_iter().filter(is_ours).map(|write| received(&write)).collect::<Vec<_>>();
    for pair in eventually("the writes in the audit log", writes, |writes| writes.len() >= 3).windows(2) {
        assert!(pair[1].duration_since(pair[0]).unwrap() >= secs(1), "{pair:?}");
    }
}

#[test]
fn a_stored_share_that_cannot_be_decoded_is_told_so_and_holds_up_no_other() {
    let c = Stage::new(&[]);
    let [broken, sound] = ["broken", "sound"].map(|prefix| c.namespace(prefix, &[]));
    c.apply_ready(share(&broken, inline("1", only(&[&broken]))));
    let copy = c.get(MAP, &broken, "env");

    // As a newer release's CRD might have it.
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/copy/properties/prune/enum/-";
    c.patch(
        "CustomResourceDefinition",
        "",
        "shares.podshare.dev",
        json!([{"op": "add", "path": path, "value": "Later"}]),
    );
    let store = || c.try_patch("Share", "", &broken, "spec: {copy: {prune: Later}}");
    eventually("the wider schema", store, Result::is_ok).unwrap();
    c.wait_unready(&broken, "InvalidSpec");

    c.while_down(|| drop(c.apply(share(&sound, inline("1", only(&[&sound]))))));
    c.wait_ready(&sound);
    assert_untouched(&c, MAP, &copy);
    amend(&c, &broken, "copy: null");
    wait_revision(&c, &broken, 1);
}
