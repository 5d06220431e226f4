//! What happens when others change a copy, and that nothing happens when they do not.

use super::*;

/// Damages each copy of a new Share in another way, within `during`, and expects all to be put right.
fn damage_is_undone(c: &Cluster, during: impl FnOnce(&dyn Fn())) {
    let id = unique("damage");
    let patches = [
        "data: {A: edited, extra: added}",
        "{data: null, binaryData: {A: MQ==}}",
        "{immutable: true, data: {A: frozen}}",
        "metadata: {labels: null}",
        "metadata: {labels: {podshare.dev/share: another}}",
        "metadata: {annotations: {podshare.dev/digest: gggggggggg}}",
        "metadata: {ownerReferences: null}",
    ];
    let mut namespaces = members(c, &id, patches.len() + 2);
    c.apply_ready(share(&id, inline("1", group(&id))));
    let essence = |namespace: &String| {
        let varying = "metadata: {uid: null, resourceVersion: null, creationTimestamp: null, managedFields: null}";
        merged(merged(c.get(MAP, namespace, "env"), varying), "metadata: {annotations: {podshare.dev/changes: null}}")
    };
    let deselected = namespaces.pop().unwrap();
    let before: Vec<_> = namespaces.iter().map(essence).collect();
    during(&|| {
        for (namespace, patch) in namespaces.iter().zip(patches) {
            c.patch(MAP, namespace, "env", patch);
        }
        c.delete(MAP, &namespaces[patches.len()], "env");
        c.label_namespace(&deselected, "group", None);
    });
    for (namespace, before) in namespaces.iter().zip(before) {
        eventually_eq(namespace, before, || essence(namespace));
    }
    c.wait_gone(MAP, &deselected, "env");
}

#[test]
fn damage_to_copies_is_undone() {
    damage_is_undone(&Cluster::shared(), |damage| damage());
}

#[test]
fn damage_that_was_done_while_the_syncer_was_down_is_undone() {
    let c = Stage::new(&[]);
    damage_is_undone(&c, |damage| c.while_down(damage));
}

#[test]
fn anothers_annotation_causes_no_write_and_survives_a_change() {
    let c = Cluster::shared();
    let id = c.namespace("annotated", &[]);
    c.apply_ready(share(&id, inline("1", only(&[&id]))));
    c.patch(MAP, &id, "env", "metadata: {annotations: {example.com/seen: today}, finalizers: [example.com/hold]}");
    amend(&c, &id, "resource: {data: {A: '2'}}");
    let copy = wait_data(&c, MAP, &id, "env", json!({"A": "2"}));
    assert_eq!(copy["metadata"]["annotations"]["example.com/seen"], "today");
    assert_eq!(copy["metadata"]["finalizers"], json!(["example.com/hold"]));

    let annotated = c.patch(MAP, &id, "env", "metadata: {annotations: {example.com/seen: again}}");
    assert_eq!(stays("the copy", QUIET, || c.get(MAP, &id, "env")), annotated);
}

#[test]
fn a_fight_with_another_controller_slows_down_and_is_won() {
    let c = Cluster::shared();
    let id = c.namespace("fight", &[]);
    c.apply_ready(share(&id, inline("1", only(&[&id]))));
    for _ in 0..11 {
        c.patch(MAP, &id, "env", "data: {A: theirs}");
        wait_data(&c, MAP, &id, "env", json!({"A": "1"}));
    }
    let writes = eventually("every repair in the audit log", || writes_in(&c, &id), |writes| writes.len() >= 12);
    let pauses = writes.windows(2).map(|pair| received(&pair[1]).duration_since(received(&pair[0])).unwrap());
    assert!(pauses.max().unwrap() >= secs(3));
}

#[test]
fn a_syncer_that_restarts_with_nothing_to_do_writes_only_the_lease() {
    let (c, id) = (Stage::new(&[]), unique("idle"));
    let [home, taken, _] = members(&c, &id, 3).try_into().unwrap();
    c.create(secret(&home, "it", &[("A", "1")]));
    c.create(config_map(&taken, "env", &[]));
    let (versioned, unread) = (unique("versioned"), unique("unread"));
    let rest = "{copy: {versioned: true, labels: {a: b}}, overlays: [{template: {B: '{{namespace.name}}'}}]}";
    c.apply_ready(share(&versioned, merged(following(SECRET, &home, "it", group(&id)), rest)));
    c.apply(share(&unread, following(SECRET, &home, "absent", group(&id))));
    c.apply(share(&id, inline("1", merged(group(&id), only(&["absent"])))));
    c.wait_unready(&unread, "SourceMissing");
    for name in [&id, &versioned] {
        c.wait_share(name, |it| it["status"]["rollout"]["phase"] == "Complete");
    }
    let orphaned = unique("orphaned");
    let uid = c.apply_ready(share(&orphaned, inline("1", group(&orphaned))))["metadata"]["uid"].take();
    c.delete_with("Share", "", &orphaned, Propagation::Orphan);
    c.wait_gone(SECRET, NAMESPACE, &format!("podshare-{}-prune", text(&uid)));

    c.stop_syncer();
    let stopped = std::time::SystemTime::now();
    c.start_syncer();
    let since = || requests(&c).into_iter().filter(|request| received(request) > stopped).collect::<Vec<_>>();
    let has_looked = |request: &Value| request["objectRef"]["namespace"] == taken;
    eventually("a look at the conflict", || since().iter().any(has_looked), |looked| *looked);
    let writes = || {
        let writes = since().into_iter().filter(|it| is_write(it) && it["objectRef"]["resource"] != "leases");
        writes.map(|it| format!("{} {}", it["verb"], it["requestURI"])).collect::<Vec<_>>()
    };
    assert_eq!(stays("the writes", QUIET * 2, writes), [] as [&str; 0]);
}
