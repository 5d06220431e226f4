//! `podshare explain`: what happened, and why.

use super::*;

#[test]
fn a_pod_is_told_what_it_got_what_it_did_not_and_which_entry_wins() {
    let c = Cluster::shared();
    let ns = c.namespace("explain", &[INJECT]);
    let named = |name: &str, patch: Value| {
        let spec = merged(env_spec(&[&ns], &[("A", "1"), ("B", "1"), ("C", "1")]), json!({"copy": {"name": name}}));
        share(&format!("{ns}-{name}"), merged(spec, patch))
    };
    c.apply_ready(named("base", json!({})));
    c.apply_ready(named("top", json!({"inject": {"priority": 1}, "resource": {"data": {"C": null}}})));
    c.apply_ready(named("jvm", "inject: {podSelector: {matchLabels: {runtime: jvm}}}".value()));
    c.apply_ready(named("except", json!({"targets": {"excludedNamespaces": {"list": [{"name": ns}]}}})));
    c.apply(named(
        "typo",
        json!({"resource": null, "source": {"kind": "ConfigMap", "namespace": ns, "name": "absent"}}),
    ));
    c.wait_unready(&format!("{ns}-typo"), "SourceMissing");
    let web =
        merged(pod(&ns, "web"), "spec: {containers: [{name: app, image: app, env: [{name: A, value: hunter2}]}]}");
    eventually(
        "the webhook to see the typo",
        || c.dry_run(&web).object,
        |it| it["metadata"]["annotations"]["podshare.dev/skipped"].is_string(),
    );
    c.create(&web);
    c.apply_ready(named("late", json!({})));
    c.apply_ready(named("base", "resource: {data: {C: '2'}}".value()));

    let shown = c.podshare(&["explain", "pod/web", "-n", &ns]).ok();
    for (share, parts) in [
        ("top", ["✓", "ConfigMap top, by envFrom"]),
        ("base", ["!", "the content has changed"]),
        ("typo", ["!", "skipped: NoRevision"]),
        ("late", ["!", "a new Pod gets it"]),
        ("jvm", ["-", "do not match inject.podSelector"]),
        ("except", ["-", "excludedNamespaces names"]),
    ] {
        assert_line(&shown, &[&format!("{} {ns}-{share} ", parts[0]), parts[1]]);
    }
    assert!(!shown.contains("hunter2"), "{shown}");
    let variables =
        &parsed(&c.podshare(&["-n", &ns, "explain", "po", "web", "-o", "json"]).ok())["containers"][0]["variables"];
    let [base, top] = ["base", "top"].map(|name| format!("Share {ns}-{name}"));
    assert_eq!(variables["A"], json!({"from": "the container's env", "overrides": [top, base]}));
    assert_eq!((&variables["B"]["from"], &variables["C"]["from"]), (&json!(top), &json!(base)));

    c.create(workload("Deployment", &ns, "api"));
    assert_line(
        &c.podshare(&["explain", "deploy/api", "-n", &ns]).ok(),
        &[&format!("✓ {ns}-late"), "injected as ConfigMap late"],
    );
    let shown = c.podshare(&["explain", &format!("namespace/{ns}")]).ok();
    assert_has(&shown, &["Injection is on.", "ConfigMap top, for Pods as envFrom", "it has no content"]);

    let tenant = c.user(&ns);
    c.grant(&ns, &ns, "[{apiGroups: [''], resources: [pods], verbs: [get]}]");
    let shown = tenant.podshare(&["explain", "pod/web", "-n", &ns]).ok();
    assert_has(&shown, &["You may not list Shares", "ConfigMap top, by envFrom", "skipped: NoRevision"]);
    ["base", "top", "jvm", "except", "typo", "late"]
        .iter()
        .for_each(|name| c.delete("Share", "", &format!("{ns}-{name}")));
}

#[test]
fn a_pod_that_got_nothing_is_told_why_and_its_text_is_escaped() {
    let c = Cluster::shared();
    let ns = c.namespace("unlabelled", &[("podshare.dev/inject", "true")]);
    let forged = json!({"podshare.dev/skipped": json!({"x\u{1b}[2J": "\u{9b}2J\nfake line"}).to_string()});
    c.create(merged(
        pod(&ns, "web"),
        json!({"metadata": {"annotations": forged, "labels": {"podshare.dev/inject": "disabled"}}}),
    ));
    let explain = |format: &[&str]| c.podshare(&[&["explain", "web", "-n", &ns], format].concat()).ok();
    assert_has(
        &explain(&[]),
        &["podshare.dev/inject=true, not enabled", "The Pod is left alone", r"\u{9b}2J\nfake line"],
    );
    for format in [&[][..], &["-o", "json"], &["-o", "yaml"]] {
        assert!(!explain(format).contains(['\u{1b}', '\u{9b}']), "{format:?}");
    }
    assert_has(&c.podshare(&["explain", "pod/absent", "-n", &ns]).failed(), &[&format!("there is no Pod {ns}/absent")]);
    assert_has(&c.podshare(&["explain", "service/web"]).failed(), &["give pod/NAME"]);
}

#[test]
fn a_shares_env_beats_the_pods_own_env_from_and_loses_to_its_env() {
    let c = Cluster::shared();
    let ns = c.namespace("explain-env", &[INJECT]);
    c.create(config_map(&ns, "own", &[("FIRST", "own")]));
    let env = "inject: {envFrom: null, env: [{name: FIRST, value: x}, {name: SECOND, value: x}]}";
    c.apply_ready(share(&ns, merged(env_spec(&[&ns], &[]), env)));
    let own = "containers: [{name: app, image: app, envFrom: [{configMapRef: {name: own}}], env: [{name: SECOND}]}]";
    let pod = merged(pod(&ns, "web"), json!({"spec": own.value()}));
    eventually("injection", || c.dry_run(&pod).object, |it| it["metadata"]["labels"].is_object());
    c.create(pod);

    let report = parsed(&c.podshare(&["explain", "pod/web", "-n", &ns, "-o", "json"]).ok());
    let shared = format!("Share {ns}'s env");
    let expected = json!({
        "FIRST": {"from": shared, "overrides": ["ConfigMap own"]},
        "SECOND": {"from": "the container's env", "overrides": [shared]},
    });
    assert_eq!(report["containers"][0]["variables"], expected);
}

/// Waits until the webhook's record on a new Pod names a Share, or no longer does.
fn wait_for_webhook(c: &Client, ns: &str, share: &str, is_given: bool) {
    let given = || record(&c.dry_run(pod(ns, "probe")).object, "podshare.dev/injected-shares")[share].is_object();
    eventually_eq("the webhook", is_given, given);
}

#[test]
fn a_tick_is_only_for_what_a_pod_has_and_a_new_one_would_get() {
    let c = Cluster::shared();
    let ns = c.namespace("explain-tick", &[INJECT]);
    let explain = |subject: &str| c.podshare(&["explain", subject, "-n", &ns]).ok();
    let (tick, alert) = (format!("✓ {ns} "), format!("! {ns} "));
    c.apply_ready(share(&ns, merged(env_spec(&[&ns], &[("A", "1")]), "inject: {volume: {mountPath: /etc/company}}")));
    wait_for_webhook(&c, &ns, &ns, true);
    c.create(pod(&ns, "web"));
    let shown = explain("pod/web");
    assert_line(&shown, &[&tick, "by envFrom, volume"]);
    assert_line(&shown, &["/etc/company", &format!("Share {ns}")]);

    c.delete("Share", "", &ns);
    assert_line(&explain("pod/web"), &[&alert, "its Share is gone"]);
    c.delete("ConfigMap", &ns, "env");
    assert_line(&explain("pod/web"), &[&alert, "that object does not exist"]);
}

#[test]
fn a_copy_that_a_quota_keeps_out_or_that_is_not_injected_gets_no_tick() {
    let c = Cluster::shared();
    let (full, off) = (c.namespace("explain-full", &[INJECT]), c.namespace("explain-off", &[]));
    let quota =
        json!({"metadata": {"namespace": full, "name": "none"}, "spec": {"hard": {"configmaps": "0", "secrets": "0"}}});
    c.create(merged(quota, "{apiVersion: v1, kind: ResourceQuota}"));
    let probe = || c.api.dry_run(&config_map(&full, "probe", &[])).err().map(|error| format!("{error:#}"));
    eventually("the quota", probe, |error| error.as_ref().is_some_and(|error| error.contains("exceeded quota")));
    let login = "
        resource: {kind: Secret, metadata: {name: login}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: '{}'}}
        inject: {imagePullSecret: {}}";
    c.apply(share(&full, env_spec(&[&full], &[("A", "1")])));
    c.apply(share(&off, merged(json!({"targets": only(&[&full, &off])}), login)));
    c.wait_unready(&full, "Refused");
    c.wait_share(&off, |it| it["status"]["failed"] == 1 && it["status"]["succeeded"] == 1);
    wait_for_webhook(&c, &full, &off, true);
    c.create(pod(&full, "web"));
    c.create(merged(workload("Deployment", &full, "web"), "spec: {replicas: 0}"));

    for subject in ["pod/web", "deploy/web"] {
        let shown = c.podshare(&["explain", subject, "-n", &full]).ok();
        assert_line(&shown, &[&format!("! {full} ")]);
        assert_line(&shown, &[&format!("! {off} "), "Secret login", "does not exist"]);
    }
    let shown = c.podshare(&["explain", &format!("ns/{off}")]).ok();
    assert_line(&shown, &[&format!("- {off} "), "Secret login is copied, and not injected"]);
    [full, off].iter().for_each(|name| c.delete("Share", "", name));
}

#[test]
fn a_user_with_only_edit_is_told_what_the_webhook_gives_a_dry_run_pod() {
    let c = Cluster::shared();
    let ns = c.namespace("explain-edit", &[INJECT]);
    let bind = |role: &str| {
        let user = format!("{ns}-{role}");
        c.create(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"namespace": ns, "name": role},
            "subjects": [{"kind": "User", "name": user}], "roleRef": {"kind": "ClusterRole", "name": role},
        }));
        let user = c.user(&user);
        eventually("the role", || user.api.list("Pod", &ns, "").is_ok(), |is_allowed| *is_allowed);
        user
    };
    let (editor, viewer) = (bind("edit"), bind("view"));
    let explain = |user: &Client, subject: &str| user.podshare(&["explain", subject, "-n", &ns]).ok();
    c.create(pod(&ns, "old"));
    c.create(merged(workload("Deployment", &ns, "web"), "spec: {replicas: 0}"));
    let claim = "
        replicas: 0
        template: {spec: {containers: [{name: app, image: app, volumeMounts: [{name: data, mountPath: /data}]}]}}
        volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}]";
    c.create(merged(workload("StatefulSet", &ns, "db"), json!({"spec": claim.value()})));
    let shown = explain(&viewer, "deploy/web");
    assert_has(&shown, &["What a new Pod gets is not known", "none that you can see"]);

    c.apply_ready(share(&ns, env_spec(&[&ns], &[("LOG_LEVEL", "info")])));
    wait_for_webhook(&c, &ns, &ns, true);
    c.create(pod(&ns, "new"));
    for subject in ["deploy/web", "sts/db", "pod/new"] {
        let shown = explain(&editor, subject);
        assert_line(&shown, &[&format!("✓ {ns} "), "ConfigMap env, by envFrom"]);
        assert_line(&shown, &["LOG_LEVEL", &format!("Share {ns}")]);
    }
    assert_line(&explain(&editor, "pod/old"), &[&format!("! {ns} "), "a new Pod gets it"]);
    assert_has(&explain(&editor, &format!("ns/{ns}")), &["Injection is on.", &format!("✓ {ns} ")]);
    assert_eq!(c.list("Pod", &ns, "").len(), 2);

    c.patch("Share", "", &ns, "spec: {targets: {excludedNamespaces: {list: [{name: '*'}]}}}");
    wait_for_webhook(&c, &ns, &ns, false);
    assert_line(&explain(&editor, &format!("ns/{ns}")), &[&format!("- {ns} "), "it may be left over"]);
    c.patch("Share", "", &ns, "spec: {targets: {excludedNamespaces: null}}");
    wait_for_webhook(&c, &ns, &ns, true);

    c.label_namespace(&ns, INJECT.0, None);
    wait_for_webhook(&c, &ns, &ns, false);
    assert_line(&explain(&editor, "pod/new"), &[&format!("! {ns} "), "a new Pod would not get it"]);
    assert_has(&explain(&editor, &format!("ns/{ns}")), &["Injection is off: ", "is copied, and not injected"]);
    c.delete("Share", "", &ns);
}
