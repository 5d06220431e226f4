//! `inject` and `copy.name` are part of a revision, and go where it goes.

use super::rig::*;
use crate::harness::*;

/// The prefix, the object and the mount path that a new Pod gets.
fn given(rig: &Rig<'_>, namespace: &str) -> [String; 3] {
    let container = rig.next_container(namespace);
    let mount = items(&container["volumeMounts"]).iter().find(|it| text(&it["name"]).starts_with("podshare-"));
    let entry = &container["envFrom"][0];
    [&entry["prefix"], &entry["configMapRef"]["name"], &mount.unwrap_or(&Value::Null)["mountPath"]]
        .map(|it| text(it).into())
}

#[test]
fn a_mistyped_source_changes_nothing_but_status() {
    let c = Cluster::shared();
    let (rig, home) = Rig::following(&c, "copy: {prune: Immediately}");
    c.label_namespace(&home, "rig", Some(&rig.name));
    c.label_namespace(&home, INJECT.0, Some(INJECT.1));
    let shop = rig.namespace("shop");
    let version = rig.version(&shop);

    rig.edit("{source: {name: setings}, inject: {envFrom: {prefix: NEW_}}}");
    c.wait_unready(&rig.name, "SourceMissing");
    let later = rig.namespace("later");
    let now = || [&shop, &later, &home].map(|namespace| given(&rig, namespace));
    assert_eq!(stays("what Pods get", QUIET, now), [["", &rig.name, ""]; 3]);
    assert_eq!((rig.version(&shop), c.exists("ConfigMap", &shop, "setings")), (version, false));

    let spec = c.share(&rig.name)["spec"].take();
    c.delete_with("Share", "", &rig.name, Propagation::Orphan);
    c.wait_gone("Share", "", &rig.name);
    c.apply(share(&rig.name, spec));
    c.wait_unready(&rig.name, "SourceMissing");
    eventually_eq("what Pods get after a restore", ["NEW_", &rig.name, ""], || given(&rig, &shop));
}

#[test]
fn an_edit_of_inject_and_of_the_name_goes_through_the_waves_and_a_pin_undoes_it() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, "{inject: {volume: {mountPath: /old}}, copy: {prune: Immediately}}");
    let (canary, rest) = (rig.namespace("canary"), rig.namespace("rest"));
    let (old, new) = (["", &rig.name, "/old"], ["NEW_", "renamed", "/new"]);
    rig.gate();
    rig.edit("{inject: {envFrom: {prefix: NEW_}, volume: {mountPath: /new}}, copy: {name: renamed}, resource: {data: {VALUE: two}}}");
    rig.wait_rollout("{phase: AwaitingApproval, revision: 2}");
    eventually_eq("the canary's Pods", new, || given(&rig, &canary));
    assert_eq!(c.data("ConfigMap", &canary, "renamed")["VALUE"], "two");
    let later = rig.namespace("later");
    assert_eq!(stays("the other Pods", QUIET, || [&rest, &later].map(|it| given(&rig, it))), [old; 2]);
    assert_eq!((rig.value(&rest), c.exists("ConfigMap", &rest, "renamed")), ("one".into(), false));

    rig.approve("2/canary");
    eventually_eq("the last wave's Pods", new, || given(&rig, &rest));
    c.wait_gone("ConfigMap", &rest, &rig.name);
    rig.edit("rollout: {pinnedRevision: 1}");
    eventually_eq("what Pods get", [old; 2], || [&canary, &rest].map(|it| given(&rig, it)));
    rig.wait_value(&rest, "one");

    rig.edit("inject: null");
    eventually_eq("what Pods get", [[""; 3]; 2], || [&canary, &rest].map(|it| given(&rig, it)));
}

#[test]
fn an_edit_of_inject_restarts_the_workloads_that_it_changes_and_so_does_its_undoing() {
    let c = Cluster::shared();
    let rig = Rig::restarting(&c, "{}");
    let shop = rig.namespace("shop");
    let (web, batch) = (rig.web(&shop), rig.deploy("Deployment", &shop, "batch", "{}"));
    let prefixes = |app: &App<'_>| -> Vec<_> {
        app.pods().iter().map(|pod| pod["spec"]["containers"][0]["envFrom"][0]["prefix"].clone()).collect()
    };
    rig.edit("inject: {envFrom: {prefix: A_}}");
    [&web, &batch].iter().for_each(|app| eventually_eq("the prefix", ["A_"], || prefixes(app)));
    rig.wait_rollout("{phase: Complete, revision: 2}");

    rig.edit("inject: {podSelector: {matchLabels: {app: web}}}");
    eventually_eq("the prefix", [Value::Null], || prefixes(&batch));
    rig.wait_rollout("{phase: Complete, revision: 3}");
    assert_eq!([web.restarts(), batch.restarts()], [1, 2]);

    rig.edit("rollout: {pinnedRevision: 1}");
    eventually_eq("the prefix", [Value::Null], || prefixes(&web));
    eventually(
        "the Share to be back",
        || batch.pods(),
        |pods| pods.iter().all(|pod| pod["spec"]["containers"][0]["envFrom"].is_array()),
    );
    rig.wait_restarts(0, 0, 0);
    assert_eq!(stays("the restarts", QUIET, || [web.restarts(), batch.restarts()]), [2, 3]);
}

#[test]
fn a_target_that_comes_with_an_edit_of_the_keys_gets_no_key_that_the_edit_withholds() {
    let c = Cluster::shared();
    let (home, id) = (c.namespace("home", &[]), unique("keys"));
    let (canary, new) = (c.namespace("canary", &[("ring", "canary")]), c.namespace("new", &[INJECT]));
    c.create(merged(secret(&home, "tls", &[("tls.crt", "public"), ("tls.key", "private")]), "type: kubernetes.io/tls"));
    let spec = json!({
        "source": {"kind": "Secret", "namespace": home, "name": "tls"},
        "targets": only(&[&canary]),
        "inject": {"volume": {"mountPath": "/tls"}},
        "rollout": {"waves": [wave("canary", "approval: Manual")]},
    });
    c.apply_ready(share(&id, &spec));
    c.apply(share(
        &id,
        merged(spec, json!({"copy": {"keys": [{"key": "tls.crt"}]}, "targets": only(&[&canary, &new])})),
    ));
    let waiting = c.wait_share(&id, |it| it["status"]["rollout"]["phase"] == "AwaitingApproval");
    assert_eq!(
        [&waiting["status"]["failures"][0]["namespace"], &waiting["status"]["failures"][0]["reason"]],
        [&new, "AwaitingWave"]
    );
    assert_has(
        text(&record(&c.dry_run(pod(&new, "web")).object, "podshare.dev/skipped")[&id]),
        &["NoCopy", "AwaitingWave"],
    );
    assert!(!c.exists("Secret", &new, "tls"));

    c.podshare(&["rollout", "approve", &id]).ok();
    let copy = c.wait("Secret", &new, "tls", |_| true);
    assert_eq!((data(&copy), &copy["type"]), (json!({"tls.crt": "public"}), &json!("Opaque")));
    c.wait_ready(&id);
}

#[test]
fn a_pod_is_not_given_a_key_that_its_copy_has_yet_to_get() {
    let c = Cluster::shared();
    let names = |key: &str| json!({"inject": {"env": [{"name": "X", "key": key}], "volume": {"mountPath": "/x", "subPath": key}}});
    let rig = Rig::new(&c, names("VALUE"));
    let ns = rig.namespace("prod");
    let frozen = rig.freeze(&ns, "configmaps", &[&rig.name]);
    rig.edit(merged(names("NEW"), "resource: {data: {VALUE: null, NEW: one}}"));
    let admit = || c.dry_run(merged(pod(&ns, "web"), "spec: {automountServiceAccountToken: false}")).object;
    let pod = eventually("the skip", admit, |pod| !record(pod, "podshare.dev/skipped").is_null());
    assert_has(text(&record(&pod, "podshare.dev/skipped")[&rig.name]), &["UnusableContent"]);
    assert!(!pod["spec"].to_string().contains("NEW"), "{pod}");
    drop(frozen);
    eventually_eq("the variable and the mount", 2, || admit()["spec"].to_string().matches("\"NEW\"").count());
}

#[test]
fn a_pod_is_given_the_keys_of_an_adopted_secret_that_was_applied_as_string_data() {
    let c = Cluster::shared();
    let ns = c.namespace("adopted", &[INJECT]);
    let secret = |keys: &str| merged(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "it"}}), keys);
    c.apply(merged(secret("stringData: {A: a}"), json!({"metadata": {"namespace": ns}})));
    let spec = json!({"resource": secret("stringData: {A: a, B: b}"), "targets": only(&[&ns])});
    let more = "{copy: {onConflict: Overwrite}, inject: {env: [{name: A, key: A}, {name: B, key: B}]}}";
    c.apply_ready(share(&ns, merged(spec, more)));
    eventually_eq("the variables", 2, || {
        items(&c.dry_run(pod(&ns, "web")).object["spec"]["containers"][0]["env"]).len()
    });
}
