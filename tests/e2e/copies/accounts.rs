//! `spec.serviceAccounts`.

use crate::harness::*;

fn pull_secret(copy: &str, namespaces: &[&str], accounts: &[&str]) -> Value {
    let resource = "{kind: Secret, type: kubernetes.io/dockercfg, data: {.dockercfg: e30=}}".value();
    let resource = merged(resource, json!({"metadata": {"name": copy}}));
    json!({"resource": resource, "targets": only(namespaces), "serviceAccounts": accounts})
}

fn add_account(c: &Cluster, namespace: &str, name: &str, secrets: &[&str]) {
    let secrets = Value::from_iter(secrets.iter().map(|name| json!({"name": name})));
    let metadata = json!({"namespace": namespace, "name": name});
    c.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "imagePullSecrets": secrets}));
}

fn listed(c: &Cluster, namespace: &str, account: &str) -> String {
    let account = c.get("ServiceAccount", namespace, account);
    Vec::from_iter(items(&account["imagePullSecrets"]).iter().map(|it| text(&it["name"]))).join(",")
}

#[test]
fn without_the_chart_value_the_share_says_so_and_serves_its_copies() {
    let c = Cluster::shared();
    let ns = c.namespace("accounts", &[]);
    c.apply(share(&ns, pull_secret("pull", &[&ns], &["default"])));
    let share = c.wait_unready(&ns, "ServiceAccountsDisabled");
    assert_has(text(&condition(&share, "Ready")["message"]), &["syncer.serviceAccounts"]);
    assert_eq!((c.exists("Secret", &ns, "pull"), listed(&c, &ns, "default")), (true, String::new()));
    c.patch("Share", "", &ns, "spec: {serviceAccounts: null}");
    c.wait_ready(&ns);
}

#[test]
fn entries_follow_the_share_and_the_accounts_and_only_podshares_own_go() {
    let c = Cluster::own().without_syncer().start();
    let syncer = c.spawn_syncer(&["--service-accounts"]);
    ["a", "b"].iter().for_each(|name| c.namespace_named(name, &[]));
    add_account(&c, "a", "builder-own", &["own", "pull"]);
    add_account(&c, "a", "other", &[]);
    c.apply(share("pull", pull_secret("pull", &["a", "b"], &["default", "builder-*"])));
    // The flag alone grants no right, and must stop nothing else.
    c.wait_unready("pull", "ServiceAccountsDisabled");
    ok(c.install().upgrade(&json!({"syncer": {"serviceAccounts": true}})));
    eventually_eq("the entry", "pull", || listed(&c, "b", "default"));
    c.wait_ready("pull");

    let rivals = ["r1", "r2", "r3"];
    rivals.iter().for_each(|name| drop(c.apply(share(name, pull_secret(name, &["a"], &["builder-new"])))));
    add_account(&c, "a", "builder-new", &["own"]);
    let all = eventually("an entry of each Share", || listed(&c, "a", "builder-new"), |it| it.split(',').count() == 5);
    assert!(all.starts_with("own,") && all.contains("pull"), "{all}");
    assert_eq!(["default", "builder-own", "other"].map(|it| listed(&c, "a", it)), ["pull", "own,pull", ""]);
    rivals.iter().for_each(|name| c.delete("Share", "", name));

    a_tool_that_removes_the_entry_is_not_fought_at_full_speed(&c);
    a_workload_that_inherits_the_entry_depends_on_it(&c);

    let declared = "{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: a, name: default}, imagePullSecrets: [{name: pull}]}";
    c.apply(declared);
    c.patch("Share", "", "pull", json!({"spec": {"targets": only(&["a"])}}));
    c.wait_gone("Secret", "b", "pull");
    eventually_eq("the entry", "", || listed(&c, "b", "default"));
    assert_eq!(c.get("ServiceAccount", "b", "default")["metadata"]["annotations"], Value::Null);

    ok(syncer.terminate());
    c.delete("Share", "", "pull");
    let _successor = c.spawn_syncer(&["--service-accounts"]);
    eventually_eq("the entries", ["pull", "own", "own,pull"], || {
        ["default", "builder-new", "builder-own"].map(|it| listed(&c, "a", it))
    });
    assert!(c.exists("Secret", "a", "pull"), "an account's own entry is a use");
}

fn a_tool_that_removes_the_entry_is_not_fought_at_full_speed(c: &Cluster) {
    add_account(c, "a", "builder-git", &[]);
    let remove = || {
        c.patch("ServiceAccount", "a", "builder-git", "imagePullSecrets: []");
        condition(&c.share("pull"), "Ready")["reason"].clone()
    };
    eventually_eq("the reason", "ServiceAccountContested", remove);
    eventually_eq("the entry", "pull", || listed(c, "a", "builder-git"));
    c.wait_ready("pull");
}

fn a_workload_that_inherits_the_entry_depends_on_it(c: &Cluster) {
    c.create(merged(workload("Deployment", "a", "web"), "spec: {replicas: 0}"));
    assert_has(&c.podshare(&["plan", "--delete", "pull"]).stdout, &["Deployment web in a lose it"]);
    assert_has(&c.podshare(&["explain", "deploy/web", "-n", "a"]).ok(), &["Secret pull, from ServiceAccount default"]);
    let typo = c.plan(&share("pull", pull_secret("pull", &["a", "b"], &["defualt", "builder-*"])), 1);
    assert_has(&typo, &["lose the pull secret: a/default", "of this name: defualt"]);
    let patch = c.podshare(&["eject", "pull"]).stdout.value();
    assert_eq!(patch["spec"], "template: {spec: {imagePullSecrets: [{name: pull}]}}".value());
}
