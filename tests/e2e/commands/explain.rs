//! `podshare explain` and `podshare status`: what happened, and why.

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
fn status_shows_each_namespace_and_who_uses_the_share_but_no_secret() {
    let c = Cluster::shared();
    let [good, taken] = ["status", "status-taken"].map(|name| c.namespace(name, &[INJECT]));
    c.create(secret(&taken, "env", &[]));
    let spec = |password| {
        merged(env_spec(&[&good, &taken], &[]), json!({"resource": {"kind": "Secret", "stringData": {"A": password}}}))
    };
    c.apply(share(&good, spec("hunter2")));
    c.wait_share(&good, |it| it["status"]["succeeded"] == 1 && it["status"]["failed"] == 1);
    c.create(workload("Deployment", &good, "web"));
    eventually_eq("the Pod", 1, || c.list("Pod", &good, "podshare.dev/injected").len());
    c.apply(share(&good, spec("hunter3")));
    eventually_eq("the copy", json!({"A": "hunter3"}), || c.data("Secret", &good, "env"));
    c.wait_share(&good, |it| it["status"]["revision"] == 2 && condition(it, "Stalled")["status"] == "True");

    let [all, one, json] =
        [&["status"][..], &["status", &good], &["status", &good, "-o", "json"]].map(|it| c.podshare(it).ok());
    assert_line(&all, &[&good, "Secret env", "Conflict", "1/2", "envFrom"]);
    assert_line(&one, &[&good, "revision 2", "1 (1 outdated)", "Deployment web"]);
    assert_line(&one, &[&format!("! Conflict in {taken}"), "onConflict"]);
    assert_eq!(parsed(&json)["namespaces"][0]["usedBy"], json!({"Deployment web": {"pods": 1, "outdated": 1}}));
    let history = c.podshare(&["rollout", "history", &good, "--revision", "2"]).ok();
    assert_line(&history, &["+", "A", "[hidden, after]"]);
    let shown = [all, one, json, history].concat();
    assert!(!shown.contains("hunter") && !shown.contains("aHVudGVy"), "{shown}");

    let ran = c.podshare(&["rollout", "status", &good]);
    assert_eq!((ran.code, ran.stdout.contains("Conflict")), (1, true), "{ran:?}");
    assert_has(&c.podshare(&["status", "absent"]).failed(), &["there is no Share or FleetShare absent"]);
    c.delete("Share", "", &good);
}

#[test]
fn a_new_registry_password_outdates_no_pod() {
    let c = Cluster::shared();
    let ns = c.namespace("status-pull", &[INJECT]);
    let login = |password: &str| {
        let config = json!({"auths": {"registry.example.com": {"password": password}}}).to_string();
        let mut resource = secret(&ns, "login", &[(".dockerconfigjson", &config)]);
        (resource["metadata"], resource["type"]) = (json!({"name": "login"}), "kubernetes.io/dockerconfigjson".into());
        share(&ns, json!({"resource": resource, "targets": only(&[&ns])}))
    };
    c.apply_ready(login("old"));
    let web = merged(pod(&ns, "web"), "spec: {imagePullSecrets: [{name: login}]}");
    eventually(
        "the webhook to see the Share",
        || c.dry_run(&web).object,
        |it| it["metadata"]["annotations"].is_object(),
    );
    c.create(&web);
    c.apply_ready(login("new"));
    let status = parsed(&c.podshare(&["status", &ns, "-o", "json"]).ok());
    assert_eq!(status["namespaces"][0]["usedBy"], json!({"Pod web": {"pods": 1, "outdated": 0}}));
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
