//! No Share writes or deletes an object that a Share reads, by its spec or by a stored revision.

use super::*;

/// Waits until a Share reports a conflict in this namespace, and returns the message.
#[track_caller]
fn wait_conflict(c: &Client, share: &str, namespace: &str) -> String {
    let is_it = |failure: &&Value| failure["namespace"] == namespace && failure["reason"] == "Conflict";
    let find =
        |it: &Value| items(&it["status"]["failures"]).iter().find(is_it).map(|it| text(&it["message"]).to_owned());
    find(&c.wait_share(share, |it| find(it).is_some())).unwrap()
}

#[test]
fn a_typo_in_the_name_of_a_source_leaves_the_real_one_alone_also_under_a_new_leader() {
    let c = Stage::new(&[]);
    let cases = [
        ("copy: {onConflict: Overwrite, keys: [{key: A}]}", "source: {namespace: infar}"),
        ("copy: {onConflict: AdoptIfIdentical}", "source: {namespace: infar}"),
        (
            "{source: {namespace: default, name: base}, copy: {name: db, onConflict: Overwrite}, overlays: [FROM]}",
            "overlays: [TYPO]",
        ),
    ];
    c.apply(secret("default", "base", &[("C", "3")]));
    let cases = cases.map(|(spec, typo)| {
        let id = c.namespace("infra", &[]);
        let source = c.create(secret(&id, "db", &[("A", "1"), ("B", "2")])).object;
        let from = |name| format!("{{from: {{namespace: {id}, name: {name}}}}}");
        c.apply_ready(share(
            &id,
            merged(following(SECRET, &id, "db", only(&[&id])), spec.replace("FROM", &from("db"))),
        ));
        amend(&c, &id, typo.replace("TYPO", &from("bd")));
        wait_conflict(&c, &id, &id);
        (id, source)
    });
    // From here on, only an old revision that is not even served says that it was a source.
    let home = c.namespace("home", &[]);
    c.create(secret(&home, "db", &[("A", "1"), ("B", "2")]));
    for (id, _) in &cases {
        amend(&c, id, json!({"source": {"namespace": home, "name": "db"}, "overlays": null}));
        c.wait_share(id, |it| it["status"]["rollout"]["stableRevision"] == 2);
    }
    c.while_down(|| cases.iter().for_each(|(id, _)| amend(&c, id, "copy: {labels: {new: leader}}")));
    for (id, _) in &cases {
        assert_has(&wait_conflict(&c, id, id), &[&format!("is a source of a stored revision of Share {id}")]);
        amend(&c, id, json!({"targets": only(&[])}));
        wait_counts(&c, id, [0, 0, 0]);
        c.delete("Share", "", id);
    }
    stays("the sources", QUIET, || cases.iter().for_each(|(_, source)| assert_untouched(&c, SECRET, source)));
}

#[test]
fn another_shares_source_is_not_overwritten_even_if_that_share_comes_second_in_one_apply() {
    let (c, id) = (Stage::new(&[]), unique("sources"));
    let [a, b, target] = members(&c, &id, 3).try_into().unwrap();
    let sources = [&a, &b].map(|namespace| c.create(secret(namespace, "db", &[("password", namespace)])).object);
    let first = share(&a, merged(following(SECRET, &a, "db", only(&[&b])), "copy: {onConflict: Overwrite}"));
    c.apply(&first);
    c.apply_ready(share(&b, following(SECRET, &b, "db", only(&[&target]))));
    assert_has(&wait_conflict(&c, &a, &b), &[&format!("is a source of Share {b}")]);
    assert_has(&c.plan(&first, 0), &["Conflict", "is a source of"]);
    assert_eq!(c.data(SECRET, &target, "db"), json!({"password": b}));
    sources.iter().for_each(|source| assert_untouched(&c, SECRET, source));
}

#[test]
fn two_shares_that_copy_to_each_others_source_make_no_ring() {
    let (c, id) = (Cluster::shared(), unique("ring"));
    let [a, b] = members(&c, &id, 2).try_into().unwrap();
    let original = c.create(config_map(&a, "cfg", &[("x", "1"), ("y", "2")])).object;
    c.create(config_map(&b, "cfg", &[("x", "1"), ("y", "2")]));
    let spec =
        |from, to: &str| merged(following(MAP, from, "cfg", only(&[to])), "copy: {onConflict: AdoptIfIdentical}");
    c.apply_ready(share(&a, spec(&a, &b)));
    c.apply(share(&b, spec(&b, &a)));
    wait_conflict(&c, &b, &a);
    amend(&c, &b, "copy: {onConflict: Overwrite, keys: [{key: x, as: 'y'}, {key: 'y', as: x}]}");
    wait_conflict(&c, &b, &a);
    assert_eq!(stays("the revisions", QUIET, || [&a, &b].map(|it| c.share(it)["status"]["revision"].clone())), [1, 2]);
    c.delete("Share", "", &a);
    amend(&c, &b, "copy: {labels: {look: again}}");
    assert_has(&wait_conflict(&c, &b, &a), &["is a source of the deleted Share"]);
    c.delete("Share", "", &b);
    c.wait_gone(MAP, &b, "cfg");
    stays("the original", QUIET, || assert_untouched(&c, MAP, &original));
}

#[test]
fn a_chain_works_and_its_link_outlives_the_first_share_while_the_second_reads_it() {
    let (c, id) = (Cluster::shared(), unique("chain"));
    let [link, end] = members(&c, &id, 2).try_into().unwrap();
    let first = |name: &str, value| share(name, merged(inline(value, only(&[&link])), "copy: {prune: Immediately}"));
    c.apply(share(&end, following(MAP, &link, "env", only(&[&end]))));
    c.apply_ready(first(&link, "1"));
    wait_data(&c, MAP, &end, "env", json!({"A": "1"}));

    c.apply(first(&id, "1"));
    c.delete("Share", "", &link);
    c.wait_ready(&id);
    c.apply_ready(first(&id, "2"));
    wait_data(&c, MAP, &end, "env", json!({"A": "2"}));

    c.delete("Share", "", &id);
    assert!(stays("the link", QUIET, || c.exists(MAP, &link, "env")));
    c.delete("Share", "", &end);
    [link, end].iter().for_each(|namespace| c.wait_gone(MAP, namespace, "env"));
}

#[test]
fn the_place_of_a_missing_source_stays_free_for_it_and_that_of_a_link_in_a_chain_is_filled_again() {
    let (c, id) = (Stage::new(&[]), unique("missing"));
    let [prod, link, app] = members(&c, &id, 3).try_into().unwrap();
    let original = config_map(&prod, "env", &[("A", "prod")]);
    c.create(&original);
    c.apply_ready(share(&prod, following(MAP, &prod, "env", only(&[&app]))));
    c.apply(share(&id, inline("dev", only(&[&prod, &link]))));
    c.apply_ready(share(&link, following(MAP, &link, "env", only(&[]))));

    c.while_down(|| [&prod, &link].iter().for_each(|namespace| c.delete(MAP, namespace, "env")));
    wait_data(&c, MAP, &link, "env", json!({"A": "dev"}));
    assert!(!stays("the source's place", QUIET, || c.exists(MAP, &prod, "env")));
    assert_has(&wait_conflict(&c, &id, &prod), &[&format!("is a source of Share {prod}")]);
    assert_has(&c.plan(&share(&id, inline("dev", only(&[&prod, &link]))), 0), &["is a source of"]);
    c.create(&original);
    c.wait_ready(&prod);
    assert_eq!(c.data(MAP, &app, "env"), json!({"A": "prod"}));
}

#[test]
fn a_copy_that_becomes_its_shares_source_is_a_copy_until_somebody_edits_it() {
    let (c, id) = (Cluster::shared(), unique("moved"));
    let [home, moved, other] = members(&c, &id, 3).try_into().unwrap();
    c.create(config_map(&home, "env", &[("A", "1")]));
    let read_from = |namespace: &str| share(&id, following(MAP, namespace, "env", only(&[&moved, &other])));
    [&home, &moved, &home].iter().for_each(|namespace| drop(c.apply_ready(read_from(namespace))));
    assert_eq!(holders(&c, MAP, &id).len(), 2);

    c.apply_ready(read_from(&moved));
    c.patch(MAP, &moved, "env", json!({"data": {"A": "2"}}));
    wait_data(&c, MAP, &other, "env", json!({"A": "2"}));
    eventually_eq("the copies", [&*other], || holders(&c, MAP, &id));
    c.apply(read_from(&home));
    wait_conflict(&c, &id, &moved);
    assert_eq!(c.data(MAP, &moved, "env"), json!({"A": "2"}));
}
