//! Which namespaces get a copy.

use super::*;

#[test]
fn targets_are_the_union_of_the_including_rules_less_the_excluded() {
    let (c, id) = (Stage::new(&[]), unique("union"));
    let at = |suffix: &str| format!("{id}-{suffix}");
    let selected = ("group", id.as_str());
    for (suffix, labels) in [
        ("injected", &[INJECT][..]),
        ("labelled", &[selected]),
        ("named", &[]),
        ("team-a-dev", &[]),
        ("team-a-prod", &[]),
        ("team-banned-dev", &[INJECT, selected]),
        ("unrelated", &[("podshare.dev/inject", "disabled")]),
    ] {
        c.namespace_named(&at(suffix), labels);
    }
    let mut targets = merged(only(&[&at("named"), &at("team-*-dev"), &at("team-banned-dev")]), group(&id));
    targets["injectedNamespaces"] = true.into();
    targets["excludedNamespaces"] = json!({"list": [{"name": "*-banned-*"}]});
    c.apply_ready(share(&id, inline("1", targets)));
    assert_eq!(holders(&c, MAP, &id), ["injected", "labelled", "named", "team-a-dev"].map(at));

    c.namespace_named(&at("team-b-dev"), &[]);
    c.label_namespace(&at("injected"), INJECT.0, None);
    eventually_eq("the holders", ["labelled", "named", "team-a-dev", "team-b-dev"].map(at), || holders(&c, MAP, &id));
    wait_counts(&c, &id, [4, 4, 0]);
}

#[test]
fn all_namespaces_means_system_ones_too_and_an_empty_selector_none() {
    let (c, id) = (Stage::new(&[]), unique("all"));
    let spec = merged(inline("1", json!({"namespaceLabelSelector": {}})), json!({"copy": {"name": id}}));
    assert_eq!(c.apply_ready(share(&id, spec))["status"]["desired"], 0);

    amend(&c, &id, "targets: {allNamespaces: true, excludedNamespaces: {list: [{name: kube-public}]}}");
    c.wait_ready(&id);
    let all = c.list("Namespace", "", "");
    let live = all.iter().filter(|it| it["status"]["phase"] == "Active").map(name).filter(|it| *it != "kube-public");
    let (live, holders) = (live.collect::<std::collections::BTreeSet<_>>(), holders(&c, MAP, &id));
    assert!(live.contains("kube-system") && live.contains(NAMESPACE));
    assert_eq!(holders, Vec::from_iter(live));
}

#[test]
fn a_named_namespace_counts_as_failed_whenever_it_is_missing() {
    let (c, id) = (Cluster::shared(), unique("missing"));
    c.apply(share(&id, inline("1", only(&[&id, &format!("{id}-*")]))));
    assert_has(failure(&c.wait_unready(&id, "NamespaceMissing")), &["create it", "createNamespaces"]);
    wait_counts(&c, &id, [1, 0, 1]);

    c.namespace_named(&id, &[]);
    wait_counts(&c, &id, [1, 1, 0]);
    assert_eq!(c.data(MAP, &id, "env"), json!({"A": "1"}));

    c.delete("Namespace", "", &id);
    c.wait_unready(&id, "NamespaceMissing");
}

#[test]
fn missing_namespaces_are_created_on_request_and_never_deleted() {
    let (c, id) = (Cluster::shared(), unique("created"));
    let (existing, excluded) = (c.namespace("existing", &[]), format!("{id}-excluded"));
    let rest =
        json!({"createNamespaces": {"labels": {"made": "yes"}}, "excludedNamespaces": {"list": [{"name": excluded}]}});
    c.apply_ready(share(&id, inline("1", merged(only(&[&id, &existing, &excluded, &format!("{id}-*")]), rest))));
    assert_eq!(holders(&c, MAP, &id), [id.clone(), existing.clone()]);
    let label = |namespace| c.get("Namespace", "", namespace)["metadata"]["labels"]["made"].clone();
    assert_eq!((label(&id), label(&existing)), (json!("yes"), Value::Null));
    assert!(!c.exists("Namespace", "", &excluded));

    c.delete("Share", "", &id);
    c.wait_gone(MAP, &id, "env");
    assert_eq!(c.get("Namespace", "", &id)["status"]["phase"], "Active");
}

#[test]
fn share_namespace_and_source_give_the_same_copy_in_every_order() {
    let c = Cluster::shared();
    let home = c.namespace("home", &[]);
    let orders = ["SNO", "SON", "NSO", "NOS", "OSN", "ONS"].map(|order| (order, unique("order")));
    for step in 0..3 {
        for (order, id) in &orders {
            match order.as_bytes()[step] {
                b'S' => drop(c.apply(share(id, following(SECRET, &home, id, only(&[id]))))),
                b'N' => c.namespace_named(id, &[]),
                _ => drop(c.create(secret(&home, id, &[("A", "1")]))),
            }
        }
        // Each Share takes in this step before the next is made.
        for (_, id) in orders.iter().filter(|(order, _)| order[..=step].contains('S')) {
            c.wait_share(id, |_| true);
        }
    }
    for (order, id) in &orders {
        assert_eq!(wait_revision(&c, id, 1)["status"]["succeeded"], 1, "{order}");
        assert_eq!(c.data(SECRET, id, id), json!({"A": "1"}), "{order}");
    }
}

#[test]
fn deleted_and_terminating_namespaces_leave_the_other_copies_alone() {
    let (c, id) = (Cluster::shared(), unique("leaving"));
    let [kept, deleted, stuck] = members(&c, &id, 3).try_into().unwrap();
    c.create(merged(config_map(&stuck, "anchor", &[]), "metadata: {finalizers: [example.com/hold]}"));
    c.apply_ready(share(&id, inline("1", group(&id))));
    let before = c.get(MAP, &kept, "env");

    c.delete("Namespace", "", &deleted);
    c.delete("Namespace", "", &stuck);
    wait_counts(&c, &id, [1, 1, 0]);
    c.wait_gone("Namespace", "", &deleted);
    c.wait_gone(MAP, &stuck, "env");
    assert_untouched(&c, MAP, &before);

    amend(&c, &id, "resource: {data: {A: '2'}}");
    assert_eq!(wait_revision(&c, &id, 2)["status"]["desired"], 1);
    assert_eq!(uid(&wait_data(&c, MAP, &kept, "env", json!({"A": "2"}))), uid(&before));
    assert_eq!(c.get("Namespace", "", &stuck)["status"]["phase"], "Terminating");
    assert_eq!(writes_in(&c, &stuck).len(), 1, "only the first copy is written there");
}

#[test]
fn the_source_is_never_written_whether_its_namespace_is_selected_or_not() {
    let (c, id) = (Cluster::shared(), unique("own"));
    let [home, other] = members(&c, &id, 2).try_into().unwrap();
    let source = c.create(secret(&home, "login", &[("A", "1")])).object;
    let copy = "copy: {onConflict: Overwrite, prune: Immediately, labels: {a: b}}";
    c.apply(share(&id, merged(following(SECRET, &home, "login", group(&id)), copy)));
    wait_counts(&c, &id, [2, 2, 0]);

    c.label_namespace(&home, "group", None);
    wait_counts(&c, &id, [1, 1, 0]);
    c.delete("Share", "", &id);
    c.wait_gone(SECRET, &other, "login");
    assert_untouched(&c, SECRET, &source);
    assert_eq!(writes_in(&c, &home), [] as [Value; 0]);
}

#[test]
fn a_copy_that_becomes_the_source_outlives_its_share() {
    let (c, id) = (Cluster::shared(), unique("promoted"));
    let [home, other] = members(&c, &id, 2).try_into().unwrap();
    c.apply_ready(share(&id, merged(inline("1", group(&id)), "copy: {prune: Immediately}")));
    amend(&c, &id, json!({"resource": null, "source": {"kind": MAP, "namespace": home, "name": "env"}}));
    c.wait(MAP, &home, "env", |source| owners(source).is_empty());

    c.patch(MAP, &home, "env", "data: {A: '2'}");
    wait_data(&c, MAP, &other, "env", json!({"A": "2"}));
    c.delete("Share", "", &id);
    c.wait_gone(MAP, &other, "env");
    assert_eq!(c.data(MAP, &home, "env"), json!({"A": "2"}));
}
