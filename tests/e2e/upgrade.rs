//! Today's podshare takes over what an earlier release stored.

use std::collections::BTreeMap;

use crate::harness::*;

const RELEASE_0_1: &str = include_str!("../fixtures/cluster-0.1.0.yaml");

/// Stores the objects of a fixture, with the UIDs that this cluster gives its Shares. Returns those in namespaces.
fn load(c: &Client, fixture: &str) -> Vec<Value> {
    let is = |kind: &'static str| move |object: &Value| object["kind"] == kind;
    let store = |object: Value| {
        let created = c.create(merged(object.clone(), "{metadata: {uid: null}, status: null}")).object;
        if object["status"].is_object() {
            let (kind, namespace) = (text(&object["kind"]), text(&object["metadata"]["namespace"]));
            c.patch(kind, namespace, &format!("{}/status", name(&object)), json!({"status": object["status"]}));
        }
        created
    };
    let namespaces: Vec<_> = fixture.documents().into_iter().filter(is("Namespace")).collect();
    // Their labels come last, since no webhook is there to admit the Pods.
    namespaces.iter().map(name).filter(|it| !c.exists("Namespace", "", it)).for_each(|it| c.namespace_named(it, &[]));
    let shares = fixture.documents().into_iter().filter(is("Share"));
    let fixture = shares.fold(fixture.to_owned(), |text, share| text.replace(uid(&share), uid(&store(share.clone()))));
    let rest = fixture.documents().into_iter().filter(|it| it["metadata"]["namespace"].is_string());
    let stored = rest.map(store).collect();
    namespaces.iter().for_each(|namespace| drop(c.apply(namespace)));
    stored
}

/// What an upgrade must not change: each object's identity, content and digest, and each workload's template.
fn essentials(c: &Client, objects: &[Value]) -> BTreeMap<String, Value> {
    let mut all = BTreeMap::new();
    for object in objects {
        let (kind, namespace) = (text(&object["kind"]), text(&object["metadata"]["namespace"]));
        let now = c.get(kind, namespace, name(object));
        // The certificate's successor may join it in its Secret.
        let data = if name(object) == "podshare-tls" { &now["data"]["tls.crt"] } else { &now["data"] };
        let digest = &now["metadata"]["annotations"]["podshare.dev/digest"];
        all.insert(format!("{kind} {namespace}/{}", name(object)), json!([uid(&now), data, digest, now["spec"]]));
    }
    all
}

#[test]
fn what_release_0_1_stored_is_taken_over_with_no_rewrite_no_restart_and_the_same_history() {
    let c = Cluster::own().without_webhook().without_syncer().start();
    // These are older than the copy and name it themselves. They have no record, or one of a Share since renamed.
    let stale = json!({"former": {"kind": "ConfigMap", "name": "settings", "digest": "gggggggggg"}}).to_string();
    let mut objects = Vec::new();
    c.namespace_named("canary", &[]);
    for (name, annotations) in [("bare", json!({})), ("renamed", json!({"podshare.dev/injected-shares": stale}))] {
        let container = json!({"name": "app", "image": "app", "envFrom": [{"configMapRef": {"name": "settings"}}]});
        let template = json!({"metadata": {"annotations": annotations}, "spec": {"containers": [container]}});
        objects.push(
            c.create(merged(workload("Deployment", "canary", name), json!({"spec": {"template": template}}))).object,
        );
        let pods = eventually("its Pod", || c.list("Pod", "canary", &format!("app={name}")), |pods| pods.len() == 1);
        let running =
            "{phase: Running, startTime: '2020-01-01T00:00:00Z', conditions: [{type: Ready, status: 'True'}]}";
        c.patch(
            "Pod",
            "canary",
            &format!("{}/status", crate::harness::name(&pods[0])),
            json!({"status": running.value()}),
        );
    }
    objects.extend(load(&c, RELEASE_0_1));
    for namespace in ["canary", "shop"] {
        c.wait("Deployment", namespace, "web", |it| it["status"]["readyReplicas"] == 1);
    }
    let before = essentials(&c, &objects);

    let (webhook, syncer) = (c.spawn_webhook(&[]), c.spawn_syncer(&["--prune-grace=0s"]));
    ok(webhook.wait_ready());
    ok(c.install().wait_for_admission());
    for (share, source_kind) in [("settings", "ConfigMap"), ("db", "Secret")] {
        let version = c.get(source_kind, "infra", share)["metadata"]["resourceVersion"].clone();
        let is_migrated = |it: &Value| it["status"]["sourceVersion"] == version && it["status"]["history"].is_array();
        let status = c.wait_share(share, is_migrated)["status"].clone();
        assert_eq!(status["revision"], 2);
        let history = c.podshare(&["rollout", "history", share, "-o", "json"]).ok().value();
        assert_eq!(items(&history["items"]).len(), 2, "{history:#}");
        let outcomes: Vec<_> = items(&status["history"]).iter().map(|it| text(&it["outcome"])).collect();
        assert_eq!(outcomes, [if share == "db" { "Complete" } else { "Pending" }, "Complete"]);
    }
    let records = c.list("Secret", NAMESPACE, "podshare.dev/revision-of-name");
    assert_eq!(records.iter().filter(|it| name(it).ends_with("-record")).count(), 4);
    assert_eq!(stays("the stored objects", secs(8), || essentials(&c, &objects)), before);
    let copies = ["ConfigMap", "Secret"].map(|kind| c.list(kind, "", "podshare.dev/share")).concat();
    assert!(!copies.is_empty());
    assert!(
        copies.iter().all(|copy| copy["metadata"]["ownerReferences"].is_null()),
        "a deletion would take {copies:#?}"
    );
    let settings = c.share("settings");
    assert_eq!(settings["status"]["consumers"], json!({"total": 4, "outdated": 3, "unhealthy": 0}));
    assert_eq!(settings["status"]["rollout"]["phase"], "AwaitingApproval");
    assert_eq!(["podshare_restarts_total", "podshare_revisions_total"].map(|it| ok(syncer.metric(it, &[]))), [0.0; 2]);

    let current = text(&c.get("Secret", "shop", "db")["metadata"]["annotations"]["podshare.dev/digest"]).to_owned();
    let uses = record(&c.dry_run(pod("shop", "new")).object, "podshare.dev/injected-shares");
    assert_eq!(uses["db"]["name"], format!("db-{current}"));

    c.podshare(&["rollout", "approve", "settings"]).ok();
    eventually_eq("the last wave", json!({"VALUE": "second"}), || c.data("ConfigMap", "shop", "settings"));
    c.wait("Deployment", "shop", "web", |it| it["metadata"]["generation"] == 2);
    // A Pod from before the upgrade records no injection, and is restarted for an edit of it all the same.
    c.patch("Share", "", "settings", "spec: {inject: {envFrom: {prefix: NEW_}}}");
    c.wait("Deployment", "canary", "web", |it| it["metadata"]["generation"] == 2);
    c.podshare(&["rollout", "undo", "db"]).ok();
    eventually_eq("the first revision", json!({"PASSWORD": "first"}), || c.data("Secret", "shop", "db"));
}
