//! What a copy holds: its keys, type and metadata, and the sources that are refused.

use super::*;

/// A Share of the object `it` in one new namespace, for another. Returns the Share's name, which is the target's too.
fn share_of(c: &Client, source: impl Fn(&str) -> Value, rest: impl Manifest) -> (String, String) {
    let (home, id) = (c.namespace("home", &[]), c.namespace("content", &[]));
    let source = c.create(source(&home)).object;
    c.apply(share(&id, merged(following(text(&source["kind"]), &home, name(&source), only(&[&id])), rest)));
    (home, id)
}

fn keys(map: &Value) -> Vec<&str> {
    let mut keys: Vec<_> = map.as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect();
    keys.sort_unstable();
    keys
}

#[test]
fn nothing_of_a_sources_metadata_reaches_a_copy() {
    let c = Cluster::shared();
    let owner = c.get("Namespace", "", "default");
    let metadata = json!({"immutable": true, "metadata": {
        "labels": {"app.kubernetes.io/managed-by": "Helm", "kustomize.toolkit.fluxcd.io/name": "infra"},
        "annotations": {
            "argocd.argoproj.io/tracking-id": "infra:/Secret:infra/it",
            "kubectl.kubernetes.io/last-applied-configuration": "{}",
        },
        "ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": uid(&owner)}],
        "finalizers": ["example.com/hold"],
    }});
    let (_, id) = share_of(&c, |home| merged(secret(home, "it", &[("A", "1")]), &metadata), json!({}));
    c.wait_ready(&id);
    let copy = c.get(SECRET, &id, "it");

    let metadata = &copy["metadata"];
    assert_eq!(metadata["labels"], json!({"podshare.dev/share": id}));
    assert_eq!(keys(&metadata["annotations"]), ["podshare.dev/copy", "podshare.dev/digest"]);
    assert_eq!(metadata["annotations"]["podshare.dev/copy"], format!("{id}/{id}/it"));
    assert!(metadata["ownerReferences"].is_null());
    assert!(metadata["finalizers"].is_null() && copy["immutable"].is_null());
}

#[test]
fn an_exported_secret_does_not_bring_its_values_along_in_an_annotation() {
    let c = Cluster::shared();
    let id = c.namespace("exported", &[]);
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "note": "kept"});
    let resource = json!({"kind": "Secret", "metadata": {"name": "it", "annotations": annotations}});
    c.apply_ready(share(&id, json!({"resource": resource, "targets": only(&[&id])})));
    let copy = c.get(SECRET, &id, "it");
    assert!(copy["metadata"]["annotations"]["note"] == "kept" && !copy.to_string().contains("hunter2"), "{copy}");
}

#[test]
fn a_copy_holds_exactly_the_sources_bytes_through_every_change() {
    let (c, long) = (Cluster::shared(), "n".repeat(253));
    let (home, id) = share_of(&c, |home| config_map(home, &long, &[("A", "1"), ("B", "2")]), json!({}));
    let first = wait_data(&c, MAP, &id, &long, json!({"A": "1", "B": "2"}));
    for content in [
        json!({"data": {"A": "1"}}),
        json!({"data": {"text": "\u{feff}é <&> {{namespace.name}}\r\n\0", "empty": ""}, "binaryData": {"raw": "AP+A"}}),
        json!({"binaryData": {"A": "MQ==", "empty": ""}}),
        json!({}),
        json!({"data": {"A": "x".repeat(1 << 20)}}),
    ] {
        let source = c.replace(merged(config_map(&home, &long, &[]), content)).object;
        let is_same = |copy: &Value| ["data", "binaryData"].iter().all(|field| copy[field] == source[field]);
        assert_eq!(uid(&c.wait(MAP, &id, &long, is_same)), uid(&first));
    }
    wait_revision(&c, &id, 6);
    assert_eq!(writes_in(&c, &id).len(), 6, "one write for each revision");
}

#[test]
fn an_inline_secret_is_stored_as_the_api_server_would_store_it() {
    let c = Cluster::shared();
    let id = c.namespace("inline", &[]);
    let resource = r#"resource: {kind: Secret, metadata: {name: it}, data: {A: "YW\nJj", B: eA==, C: ""}, stringData: {B: y, D: ""}}"#;
    c.apply_ready(share(&id, merged(json!({"targets": only(&[&id])}), resource.replace("B: y", "B: why"))));
    assert_eq!(c.data(SECRET, &id, "it"), json!({"A": "abc", "B": "why", "C": "", "D": ""}));
    assert_eq!(writes_in(&c, &id).len(), 1);

    amend(&c, &id, "resource: {data: {A: 'not base64!'}}");
    let message = condition(&c.wait_unready(&id, "InvalidContent"), "Ready")["message"].to_string();
    assert!(message.contains("is not base64") && !message.contains("not base64!"), "{message}");
}

#[test]
fn another_type_recreates_the_copy() {
    let c = Cluster::shared();
    let (home, id) = share_of(&c, |home| secret(home, "it", &[("username", "me")]), json!({}));
    let first = c.wait(SECRET, &id, "it", |copy| copy["type"] == "Opaque");

    c.delete(SECRET, &home, "it");
    c.create(merged(secret(&home, "it", &[("username", "me")]), "type: kubernetes.io/basic-auth"));
    let second = c.wait(SECRET, &id, "it", |copy| copy["type"] == "kubernetes.io/basic-auth");
    assert_ne!(uid(&second), uid(&first));
    assert_eq!(data(&second), json!({"username": "me"}));

    // This type needs other keys, so the old copy must not go to make room for it.
    amend(&c, &id, "copy: {type: kubernetes.io/tls}");
    assert_has(text(&condition(&c.wait_unready(&id, "InvalidContent"), "Ready")["message"]), &["tls.crt", "missing"]);
    assert_untouched(&c, SECRET, &second);
}

#[test]
fn an_immutable_copy_gets_new_content_only_with_versions() {
    let c = Cluster::shared();
    let id = c.namespace("immutable", &[]);
    c.apply_ready(share(&id, merged(inline("1", only(&[&id])), "resource: {immutable: true}")));
    let first = c.get(MAP, &id, "env");
    amend(&c, &id, "copy: {labels: {a: b}}");
    assert_eq!(uid(&c.wait(MAP, &id, "env", |copy| copy["metadata"]["labels"]["a"] == "b")), uid(&first));
    assert_has(&c.try_patch("Share", "", &id, "spec: {resource: {data: {A: '2'}}}").unwrap_err(), &["copy.versioned"]);
    amend(&c, &id, "overlays: [{data: {A: '2'}}]");
    assert_has(text(&condition(&c.wait_unready(&id, "InvalidContent"), "Ready")["message"]), &["copy.versioned"]);
    amend(&c, &id, "{resource: {data: {A: '2'}}, copy: {versioned: true}}");
    assert_eq!(wait_data(&c, MAP, &id, "env", json!({"A": "2"}))["immutable"], true);
    amend(&c, &id, "resource: {immutable: false}");
    c.wait(MAP, &id, "env", |copy| copy["immutable"].is_null());
}

#[test]
fn keys_are_chosen_and_renamed_in_the_source_and_in_each_overlays() {
    let c = Cluster::shared();
    let tls = |home: &str, name, certificate| {
        merged(secret(home, name, &[("tls.crt", certificate), ("tls.key", "private")]), "type: kubernetes.io/tls")
    };
    let copy = "copy: {name: ca, type: Opaque, keys: [{key: tls.crt, as: ca.crt}]}";
    let (home, id) = share_of(&c, |home| tls(home, "it", "first"), copy);
    assert_eq!(wait_data(&c, SECRET, &id, "ca", json!({"ca.crt": "first"}))["type"], "Opaque");

    c.create(tls(&home, "other", "second"));
    amend(&c, &id, json!({"overlays": [{"from": {"namespace": home, "name": "other"}, "data": {"note": "added"}}]}));
    let last = wait_data(&c, SECRET, &id, "ca", json!({"ca.crt": "second", "note": "added"}));

    amend(&c, &id, "copy: {keys: [{key: tls.cert}]}");
    assert_has(text(&condition(&c.wait_unready(&id, "KeyMissing"), "Ready")["message"]), &["tls.cert"]);
    assert_untouched(&c, SECRET, &last);
}

#[test]
fn the_shares_labels_and_annotations_come_and_go_and_others_stay() {
    let c = Cluster::shared();
    let id = c.namespace("labels", &[]);
    let metadata = "
        resource: {metadata: {labels: {inline: a, both: inline}, annotations: {inline: a}}}
        copy: {labels: {both: copy}, annotations: {copy: b}}";
    c.apply_ready(share(&id, merged(inline("1", only(&[&id])), metadata)));
    let copy = c.patch(MAP, &id, "env", "metadata: {labels: {theirs: c}, annotations: {theirs: c}}");
    let labels = json!({"podshare.dev/share": id, "theirs": "c"});
    assert_eq!(copy["metadata"]["labels"], merged(labels.clone(), "{inline: a, both: copy}"));
    assert_eq!(["inline", "copy"].map(|key| &copy["metadata"]["annotations"][key]), ["a", "b"]);

    amend(&c, &id, "{resource: {metadata: {labels: null, annotations: null}}, copy: null}");
    assert_eq!(c.wait_ready(&id)["status"]["revision"], 1, "metadata is not content");
    let metadata = &c.get(MAP, &id, "env")["metadata"];
    assert_eq!(metadata["labels"], labels);
    assert_eq!(
        keys(&metadata["annotations"]),
        ["podshare.dev/changes", "podshare.dev/copy", "podshare.dev/digest", "theirs"]
    );
}

#[test]
fn token_secrets_are_refused_as_source_as_overlay_and_in_disguise() {
    let c = Cluster::shared();
    for kind in ["kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token"] {
        let rest =
            json!({"type": kind, "metadata": {"annotations": {"kubernetes.io/service-account.name": "default"}}});
        let token = |home: &str| merged(secret(home, "token", &[("token", "t")]), &rest);
        let (home, id) = share_of(&c, token, "copy: {type: Opaque}");
        assert_has(text(&condition(&c.wait_unready(&id, "SourceRefused"), "Ready")["message"]), &[kind]);

        c.create(secret(&home, "plain", &[]));
        amend(
            &c,
            &id,
            json!({"source": {"name": "plain"}, "overlays": [{"from": {"namespace": home, "name": "token"}}]}),
        );
        assert!(c.wait_unready(&id, "SourceRefused")["status"]["revision"].is_null());
        assert!(holders(&c, SECRET, &id).is_empty());
    }
}

#[test]
fn require_shareable_demands_the_label_on_every_source_at_all_times() {
    let c = Stage::new(&["--require-shareable"]);
    let (home, id) = share_of(&c, |home| secret(home, "it", &[("A", "1")]), json!({}));
    let consent = |name, value: Value| {
        c.patch(SECRET, &home, name, json!({"metadata": {"labels": {"podshare.dev/shareable": value}}}))
    };
    let refusal = || condition(&c.wait_unready(&id, "SourceNotShareable"), "Ready")["message"].to_string();
    assert_has(&refusal(), &[&format!("{home}/it"), "podshare.dev/shareable=true"]);
    assert!(!c.exists(SECRET, &id, "it"));
    consent("it", json!("true"));
    wait_revision(&c, &id, 1);

    c.create(secret(&home, "more", &[("B", "2")]));
    amend(&c, &id, json!({"overlays": [{"from": {"namespace": home, "name": "more"}}], "targets": group(&id)}));
    assert_has(&refusal(), &[&format!("{home}/more")]);
    consent("more", json!("true"));
    let copy = wait_data(&c, SECRET, &id, "it", json!({"A": "1", "B": "2"}));

    consent("it", Value::Null);
    eventually("the refusal", refusal, |message| message.contains(&format!("{home}/it")));
    members(&c, &id, 1);
    // The webhook reads from this that no copy is on its way.
    assert_eq!(wait_counts(&c, &id, [2, 0, 1])["status"]["failures"][0]["reason"], "SourceNotShareable");
    c.delete(SECRET, &home, "it");
    assert_eq!(stays("withdrawn consent", secs(2), || holders(&c, SECRET, &id)), [id.as_str()]);
    assert_untouched(&c, SECRET, &copy);
}
