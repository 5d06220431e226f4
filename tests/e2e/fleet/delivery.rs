//! What members get, how it is healed, and when it goes.

use super::*;

#[test]
fn a_registered_cluster_gets_its_copies_and_injection_with_no_other_step() {
    let f = Fleet::new("join");
    f.declare("a", "{}");
    f.wait_ready(0);
    f.register_both();
    f.register_hub();
    let values = || [f.eu, f.us, f.hub].map(|cluster| f.value(cluster));
    eventually_within(secs(10), "the copies", values, |values| *values == ["a"; 3]);

    let ready = f.wait_ready(3);
    let entries: Value = ["eu", "hub", "us"].map(|name| json!({"name": name, "ready": true, "revision": 1})).into();
    assert_eq!(ready["status"]["clusters"], entries);
    for cluster in [f.eu, f.us, f.hub] {
        eventually_eq("a new Pod's envFrom", "env", || injected(cluster, &f.name));
    }
    assert_eq!(ok(f.hub.syncer().metric("podshare_fleet_members", &[r#"state="connected""#])), 3.0);

    f.hub.delete("FleetShare", "", &f.name);
    f.hub.wait_gone("FleetShare", "", &f.name);
    for cluster in [f.eu, f.us, f.hub] {
        assert!(cluster.share(&f.name).is_null() && f.contents(cluster, "ConfigMap").is_empty());
        cluster.wait_gone("ConfigMap", &f.name, "env");
    }
}

#[test]
fn a_hub_that_is_its_own_member_by_any_address_never_writes_the_source() {
    let f = Fleet::new("home");
    let other = f.hub.namespace("home-other", &[("test", &f.name)]);
    let source = f.hub.create(config_map(&f.name, "env", &[("VALUE", "a")])).object;
    let at = json!({"kind": "ConfigMap", "namespace": f.name, "name": "env"});
    let as_admin = std::fs::read_to_string(f.hub.api.kubeconfig()).unwrap();
    let by_url = || f.register_secret("hub", ("podshare.dev/cluster", "true"), &[("kubeconfig", &as_admin)]);
    for register in [&by_url as &dyn Fn(), &|| f.register_hub()] {
        register();
        f.register("eu", f.eu);
        f.declare("", json!({"share": {"resource": null, "source": at, "copy": {"onConflict": "Overwrite"}}}));
        f.wait_ready(2);
        assert_eq!([&f.value(f.eu), &f.hub.data("ConfigMap", &other, "env")["VALUE"]], ["a", "a"]);

        f.hub.delete("FleetShare", "", &f.name);
        f.hub.wait_gone("FleetShare", "", &f.name);
        f.hub.wait_gone("ConfigMap", &other, "env");
        assert_eq!(f.hub.get("ConfigMap", &f.name, "env"), source);
        f.unregister("hub");
    }
}

#[test]
fn nor_does_it_prune_a_copy_that_is_named_as_the_source_or_take_a_source_for_a_version() {
    let f = Fleet::new("home-copy");
    let at = |name: &str| json!({"kind": "ConfigMap", "namespace": f.name, "name": name});
    f.register_hub();
    f.declare("a", "{}");
    f.wait_ready(1);
    f.declare("", json!({"share": {"resource": null, "source": at("env")}}));
    f.wait_failure("hub", "SourceIsCopy");
    assert_eq!(stays("the source", secs(2), || f.value(f.hub)), "a");

    let generated = f.hub.create(config_map(&f.name, "env-89g4tffbfk", &[("A", "1")])).object;
    let copy = json!({"name": "env", "versioned": true, "onConflict": "Overwrite"});
    f.declare("", json!({"share": {"resource": null, "source": at(name(&generated)), "copy": copy}}));
    f.wait_ready(1);
    assert_eq!(f.hub.get("ConfigMap", &f.name, name(&generated)), generated);
}

#[test]
fn a_secret_is_made_for_each_cluster_and_namespace_and_never_stands_in_a_share() {
    let (f, values) = (Fleet::new("secret"), ["base-pw", "left-out", "eu-pw", "overlay-pw", "template-pw", "site-pw"]);
    let ns = &f.name;
    f.hub.apply(secret(ns, "db", &[("a", "base-pw"), ("b", "swapped"), ("private", "left-out")]));
    f.hub.apply(secret(ns, "db-eu", &[("a", "eu-pw"), ("private", "left-out")]));
    f.register_both();
    f.declare(
        "",
        format!(
            "
        share:
          resource: null
          source: {{kind: Secret, namespace: {ns}, name: db}}
          copy:
            keys: [{{key: a, as: b}}, {{key: b, as: a}}]
            labels: {{site: '{{{{cluster.labels.site}}}}'}}
          overlays: [{{data: {{c: overlay-pw}}, template: {{url: 'template-pw/{{{{namespace.name}}}}'}}}}]
        overlays:
          - {{selector: {{matchLabels: {{site: eu}}}}, from: {{namespace: {ns}, name: db-eu}}}}
          - {{template: {{d: 'site-pw@{{{{cluster.name}}}}'}}}}"
        ),
    );
    f.wait_ready(2);

    for (member, site, password) in [(f.eu, "eu", "eu-pw"), (f.us, "us", "base-pw")] {
        let (copy, d, url) = (member.get("Secret", ns, "db"), format!("site-pw@{site}"), format!("template-pw/{ns}"));
        assert_eq!(data(&copy), json!({"a": "swapped", "b": password, "c": "overlay-pw", "d": d, "url": url}));
        assert_eq!(copy["metadata"]["labels"]["site"], site);
        let share = member.share(ns).to_string();
        assert!(values.iter().all(|it| !share.contains(it) && !share.contains(&BASE64_STANDARD.encode(it))), "{share}");
        let contents = f.contents(member, "Secret");
        assert!(contents.len() == 2 && contents.iter().all(|content| content["immutable"] == true));
        assert!(contents.iter().all(|content| !data(content).to_string().contains("left-out")));
    }
    f.assert_hidden(&values);

    let unchanged = f.eu.share(ns)["metadata"]["generation"].clone();
    f.hub.patch("Secret", ns, "db", "stringData: {a: rotated}");
    eventually_eq("the new password", "rotated", || f.us.data("Secret", ns, "db")["b"].clone());
    f.wait(|it| entry(it, "eu")["revision"] == 2);
    assert_eq!(f.eu.share(ns)["metadata"]["generation"], unchanged, "its overlay hides the change");
    eventually_eq("the content objects, less the old one,", 2, || f.contents(f.us, "Secret").len());
}

#[test]
fn an_inline_objects_name_metadata_type_and_immutability_reach_the_copies() {
    let f = Fleet::new("inline");
    f.register("eu", f.eu);
    f.declare(
        "",
        "
        share:
          resource:
            kind: Secret
            type: kubernetes.io/basic-auth
            immutable: true
            metadata: {labels: {team: a, both: inline}, annotations: {note: '{{as is}}'}}
            data: null
            stringData: {password: inline-pw}
          copy: {name: login, labels: {both: copy}}",
    );
    f.wait_ready(1);
    let copy = f.eu.get("Secret", &f.name, "login");
    assert_eq!(data(&copy), json!({"password": "inline-pw"}));
    assert_eq!((text(&copy["type"]), &copy["immutable"]), ("kubernetes.io/basic-auth", &json!(true)));
    let (labels, annotations) = (&copy["metadata"]["labels"], &copy["metadata"]["annotations"]);
    assert_eq!([&labels["team"], &labels["both"], &annotations["note"]], ["a", "copy", "{{as is}}"]);
    let share = f.eu.share(&f.name).to_string();
    assert!(!share.contains("inline-pw") && !share.contains(&BASE64_STANDARD.encode("inline-pw")), "{share}");
}

#[test]
fn what_is_changed_in_a_member_is_put_right() {
    let f = Fleet::new("heal");
    f.register("eu", f.eu);
    f.declare("a", "share: {overlays: [{data: {MORE: b}}]}");
    f.wait_ready(1);
    let original = f.eu.share(&f.name);

    let contents = f.contents(f.eu, "ConfigMap");
    assert!(!contents.is_empty());
    for content in contents {
        let healed = |it: &Value| data(it) == data(&content) && it["immutable"] == true;
        f.eu.delete("ConfigMap", NAMESPACE, name(&content));
        f.eu.wait("ConfigMap", NAMESPACE, name(&content), healed);
        f.eu.wait_ready(&f.name);

        // With its syncer frozen, the member never sees the object missing, only replaced.
        ok(f.eu.syncer().freeze());
        let impostor = config_map(NAMESPACE, name(&content), &[("VALUE", "wrong")]);
        let impostor = merged(impostor, "metadata: {labels: {podshare.dev/shareable: 'true'}}");
        let replace = || (f.eu.delete("ConfigMap", NAMESPACE, name(&content)), f.eu.try_create(&impostor).err()).1;
        eventually("the replacement", replace, Option::is_none);
        ok(f.eu.syncer().thaw());
        f.eu.wait("ConfigMap", NAMESPACE, name(&content), healed);
    }
    eventually_eq("the copy", json!({"VALUE": "a", "MORE": "b"}), || f.eu.data("ConfigMap", &f.name, "env"));

    f.eu.patch("Share", "", &f.name, "{metadata: {annotations: {theirs: stays}}, spec: {inject: null}}");
    let healed = f.eu.wait("Share", "", &f.name, |it| it["spec"] == original["spec"]);
    assert_eq!(healed["metadata"]["annotations"]["theirs"], "stays");

    f.eu.delete("Share", "", &f.name);
    f.eu.wait("Share", "", &f.name, |it| uid(it) != uid(&original));
    f.wait_value(f.eu, "a");
}

#[test]
fn a_members_own_share_and_another_hubs_are_untouched_and_reported() {
    let f = Fleet::new("foreign");
    let own = share(&f.name, json!({"resource": config_map("", "own", &[]), "targets": only(&[&f.name])}));
    let marks =
        json!({"labels": {"podshare.dev/fleet-share": f.name}, "annotations": {"podshare.dev/hub": "other/us"}});
    f.eu.apply_ready(&own);
    f.us.apply_ready(merged(own, json!({"metadata": marks})));
    let shares =
        || [f.eu, f.us].map(|member| member.share(&f.name)).map(|it| (uid(&it).to_owned(), it["spec"].clone()));
    let before = shares();

    f.register_both();
    f.declare("a", "{}");
    assert_has(&f.wait_failure("eu", "Conflict"), &["of its own", "delete it"]);
    assert_has(&f.wait_failure("us", "Conflict"), &["another hub", "podshare.dev/hub"]);
    f.hub.delete("FleetShare", "", &f.name);
    f.hub.wait_gone("FleetShare", "", &f.name);
    assert_eq!(shares(), before);
    assert!(f.contents(f.eu, "ConfigMap").is_empty());

    f.declare("a", "{}");
    f.wait_failure("eu", "Conflict");
    f.eu.delete("Share", "", &f.name);
    f.us.patch("Share", "", &f.name, "metadata: {annotations: {podshare.dev/hub: null}}");
    f.wait_ready(2);
    assert_eq!(uid(&f.us.share(&f.name)), before[1].0);
}

#[test]
fn a_member_that_stops_matching_loses_its_share_and_one_that_is_unregistered_keeps_it() {
    let f = Fleet::new("leave");
    f.register_both();
    f.register_hub();
    f.declare("a", "{}");
    f.wait_ready(3);

    f.edit_registration("hub", "metadata: {labels: {fleet: null}}");
    f.hub.wait_gone("ConfigMap", &f.name, "env");
    f.while_hub_is_down(|| {
        f.edit_registration("eu", "metadata: {labels: {fleet: null}}");
        f.unregister("us");
    });
    f.eu.wait_gone("ConfigMap", &f.name, "env");
    assert!(f.wait_ready(0)["status"]["clusters"].is_null());
    assert!(f.eu.share(&f.name).is_null() && f.contents(f.eu, "ConfigMap").is_empty());
    assert_eq!((f.value(f.us), f.contents(f.us, "ConfigMap").len()), (json!("a"), 1));
}

#[test]
fn an_orphaning_delete_keeps_the_members_shares_even_if_the_hub_is_down_for_it() {
    let f = Fleet::new("orphan");
    let orphan = || f.hub.delete_with("FleetShare", "", &f.name, Propagation::Orphan);
    f.register("eu", f.eu);
    f.declare("a", "{}");
    f.wait_ready(1);
    let before = f.eu.share(&f.name);
    orphan();
    f.hub.wait_gone("FleetShare", "", &f.name);

    f.declare("b", "{}");
    f.wait_ready(1);
    f.while_hub_is_down(|| {
        orphan();
        f.hub.wait("FleetShare", "", &f.name, |it| it["metadata"]["finalizers"] == json!(["podshare.dev/members"]));
    });
    f.hub.wait_gone("FleetShare", "", &f.name);
    assert_eq!((uid(&f.eu.share(&f.name)), f.value(f.eu)), (uid(&before), json!("b")));

    f.declare("c", "{}");
    f.wait_ready(1);
    f.hub.delete_with("FleetShare", "", &f.name, Propagation::Foreground);
    f.hub.wait_gone("FleetShare", "", &f.name);
    assert!(f.eu.share(&f.name).is_null());
}

#[test]
fn a_cluster_that_is_registered_twice_is_not_fought_over() {
    let f = Fleet::new("twice");
    f.register("eu", f.eu);
    f.declare("a", "{}");
    f.wait_ready(1);
    f.register("alias", f.eu);
    f.wait_ready(2);

    f.declare("a", "overlays: [{template: {VALUE: '{{cluster.name}}'}}]");
    f.wait_value(f.eu, "eu");
    assert_has(&f.wait_failure("alias", "DuplicateCluster"), &["same cluster as eu"]);
    let before = f.eu.share(&f.name);
    f.edit_registration("alias", "metadata: {labels: {fleet: null}}");
    f.wait_ready(1);
    let after = f.eu.share(&f.name);
    assert_eq!((uid(&after), &after["metadata"]["generation"]), (uid(&before), &before["metadata"]["generation"]));

    f.register("later", f.us);
    f.edit_registration("later", "stringData: {name: eu}");
    assert_has(&f.wait_failure("eu (Secret argocd/cluster-later)", "DuplicateName"), &["argocd/cluster-eu"]);
    f.wait(|it| entry(it, "eu")["ready"] == true);
}
