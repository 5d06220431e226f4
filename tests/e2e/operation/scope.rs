//! Installs that inject by default, or are narrowed or confined to some namespaces.

use super::*;

#[test]
fn inject_by_default_covers_all_but_disabled_excluded_and_system_namespaces() {
    let c = Cluster::own()
        .values("{injectByDefault: true, excludedNamespaces: [excluded]}")
        .flags(&["--inject-by-default", "--excluded-namespaces", "excluded"])
        .start();
    let (plain, disabled) = (c.namespace("plain", &[]), c.namespace("off", &[(INJECT.0, "disabled")]));
    c.namespace_named("excluded", &[INJECT]);
    c.apply_ready(env_share("1"));
    wait_injected(&c, &plain);
    assert_eq!(env_value(&c, &plain), "1");
    for namespace in [&disabled, "excluded", "kube-system", NAMESPACE] {
        ok(c.api.wait_for_namespace(namespace));
        assert!(!has_env(&c.create(pod(namespace, "web")).object), "injected in {namespace}");
        assert!(!c.exists("ConfigMap", namespace, "env"), "copied to {namespace}");
    }

    c.label_namespace(&plain, INJECT.0, Some("disabled"));
    c.wait_gone("ConfigMap", &plain, "env");
}

#[test]
fn a_namespace_that_the_webhooks_selector_leaves_out_gets_no_copy_unless_it_is_named() {
    let values = "
        syncer: {requireShareable: true}
        webhook: {namespaceSelector: {matchExpressions: [
            {key: kubernetes.io/metadata.name, operator: In, values: [default, a, b]},
            {key: ring, operator: NotIn, values: [system]},
            {key: kubernetes.io/metadata.name, operator: Exists}]}}";
    let c = Cluster::own().values(values).without_syncer().start();
    let sidecar = c.get("Deployment", NAMESPACE, "podshare")["spec"]["template"]["spec"]["containers"][1].clone();
    let selector = items(&sidecar["args"]).iter().map(text).find(|it| it.starts_with("--namespace-selector="));
    let _syncer = c.spawn_syncer(&[selector.unwrap()]);
    c.namespace_named("a", &[INJECT]);
    c.namespace_named("b", &[INJECT, ("ring", "system")]);
    c.namespace_named("c", &[INJECT]);
    assert_has(&c.plan(&env_share("1"), 1), &["create ConfigMap env in a\n", "1 to create"]);
    assert_eq!(c.apply_ready(env_share("1"))["status"]["desired"], 1);
    wait_injected(&c, "a");
    assert_has(&c.podshare(&["explain", "ns/b"]).ok(), &["namespaceSelector", "ring notin (system)"]);

    let named = merged(env_share("1"), json!({"spec": {"targets": only(&["c"])}}));
    assert_has(&c.plan(&named, 1), &["create ConfigMap env in c\n", "1 to create, 0 to change, 0 to prune"]);
    assert_eq!(c.apply_ready(named)["status"]["succeeded"], 2);
    assert!(c.exists("ConfigMap", "c", "env") && !c.exists("ConfigMap", "b", "env"));

    let source = json!({"kind": "ConfigMap", "namespace": "a", "name": "origin"});
    let followed = share("followed", json!({"source": source, "targets": only(&["b"])}));
    c.create(config_map("a", "origin", &[]));
    assert_has(&c.plan(&followed, 1), &["lacks the label podshare.dev/shareable=true", "0 to create"]);
    c.patch("ConfigMap", "a", "origin", "metadata: {labels: {podshare.dev/shareable: 'true'}}");
    assert_has(&c.plan(&followed, 1), &["1 to create"]);
}

#[test]
fn a_source_that_can_no_longer_be_followed_is_reported_until_it_can() {
    let values = "watchNamespaces: [a, b]";
    let c = Cluster::own().values(values).flags(&["--watch-namespaces", "a,b"]).start();
    c.create(config_map("b", "env", &[("A", "1")]));
    let source = json!({"kind": "ConfigMap", "namespace": "b", "name": "env"});
    c.apply_ready(share("env", json!({"source": source, "targets": only(&["a"])})));

    c.delete("RoleBinding", "b", "podshare");
    assert_has(
        text(&condition(&c.wait_unready("env", "SourceUnreadable"), "Ready")["message"]),
        &["b/env", "forbidden"],
    );
    c.delete("ConfigMap", "a", "env");
    c.wait("ConfigMap", "a", "env", |copy| copy["data"]["A"] == "1");
    ok(c.install().upgrade(&values.value()));
    assert_eq!(c.wait_ready("env")["status"]["revision"], 1);
}

#[test]
fn a_confined_install_serves_its_namespaces_with_roles_alone() {
    let c = Cluster::own().values("watchNamespaces: [a, b]").flags(&["--watch-namespaces", "a,b"]).audit().start();
    c.namespace_named("outside", &[INJECT]);
    let account = c.service_account(NAMESPACE, "podshare");
    let refusal = account.api.list("Secret", "outside", "").unwrap_err();
    assert_has(&format!("{refusal:#}"), &["forbidden"]);
    let earlier_requests = c.audit().len();

    let from = |namespace: &str| {
        let source = json!({"kind": "ConfigMap", "namespace": namespace, "name": "origin"});
        let rest = "{targets: {allNamespaces: true}, copy: {name: env}, inject: {envFrom: {}}}";
        merged(json!({"source": source, "rollout": {"restart": true, "settle": "1s"}}), rest)
    };
    c.label_namespace("b", INJECT.0, Some(INJECT.1));
    c.create(config_map("a", "origin", &[("A", "1")]));
    c.apply_ready(share("env", from("a")));
    wait_injected(&c, "b");
    assert!(!has_env(&c.create(pod("outside", "web")).object));
    assert!(!c.exists("ConfigMap", "outside", "env"));

    c.create(workload("Deployment", "b", "web"));
    eventually("its Pod", || c.list("Pod", "b", "app=web"), |pods| pods.iter().any(has_env));
    c.apply(config_map("a", "origin", &[("A", "2")]));
    eventually_eq("the copy", "2", || env_value(&c, "b"));
    c.wait("Deployment", "b", "web", |web| web["metadata"]["generation"] == 2);

    c.create(config_map("outside", "origin", &[("A", "1")]));
    let foreign = share("foreign", merged(from("outside"), "copy: {name: foreign}"));
    assert_has(&c.plan(&foreign, 1), &["is outside --watch-namespaces", "0 to create"]);
    c.apply(foreign);
    let foreign = c.wait_share("foreign", |share| condition(share, "Ready")["status"] == "False");
    assert_has(text(&condition(&foreign, "Ready")["message"]), &["outside", "watch"]);

    let is_ours = |request: &&Value| text(&request["userAgent"]).starts_with("podshare/");
    let audit = c.audit();
    let (refused, allowed): (Vec<_>, Vec<_>) =
        audit[earlier_requests..].iter().filter(is_ours).partition(|request| request["responseStatus"]["code"] == 403);
    assert!(refused.is_empty() && !allowed.is_empty(), "{refused:#?}");
    [c.webhook(), c.syncer()].iter().for_each(|replica| ok(replica.wait_ready()));
}

#[test]
fn a_confined_install_outlives_one_of_its_namespaces() {
    let values = "watchNamespaces: [a, b]";
    let c = Cluster::own().values(values).flags(&["--watch-namespaces", "a,b"]).start();
    c.label_namespace("a", INJECT.0, Some(INJECT.1));
    c.apply_ready(merged(env_share("1"), "spec: {rollout: {restart: true}}"));
    c.delete("Namespace", "", "b");
    c.wait_gone("Namespace", "", "b");

    for replica in [c.webhook(), c.syncer()] {
        ok(replica.terminate());
        ok(replica.restart());
        ok(replica.wait_ready());
    }
    c.apply_ready(merged(env_share("2"), "spec: {rollout: {restart: true}}"));
    wait_injected(&c, "a");
    assert_eq!(env_value(&c, "a"), "2");

    c.namespace_named("b", &[INJECT]);
    let share = c.wait_unready("env", "Refused");
    assert_has(&share["status"]["failures"].to_string(), &[r#""namespace":"b""#, "forbidden"]);

    // With copies but no sight of the workloads, a wave must not pass as healthy.
    let rules = "[{apiGroups: [''], resources: [configmaps, secrets], verbs: ['*']}]";
    c.grant(&format!("system:serviceaccount:{NAMESPACE}:podshare"), "b", rules);
    c.apply(merged(env_share("3"), "spec: {rollout: {restart: true}}"));
    c.wait_share("env", |share| text(&share["status"]["rollout"]["message"]).contains("may not list"));
    ok(c.install().upgrade(&values.value()));
    c.wait_ready("env");
    assert_eq!(env_value(&c, "b"), "3");
}
