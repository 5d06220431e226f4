//! `podshare migrate`, from objects as each tool leaves them and in the manual's order of steps.

use std::collections::BTreeMap;

use super::*;

const MIRRORS: &str = "tests/fixtures/migrate/reflector.yaml";
const DISTRIBUTIONS: &str = "tests/fixtures/migrate/distributions.yaml";

/// OpenKruise's kind, in one version.
fn kruise_crd(version: &str) -> String {
    format!(
        "
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {{name: resourcedistributions.apps.kruise.io}}
        spec:
          group: apps.kruise.io
          scope: Cluster
          names: {{kind: ResourceDistribution, plural: resourcedistributions}}
          versions:
            - name: {version}
              served: true
              storage: true
              schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}"
    )
}

/// The Secrets and ConfigMaps of these names, by `NAMESPACE/NAME`.
fn objects(c: &Client, names: &[&str]) -> BTreeMap<String, Value> {
    let all = ["Secret", "ConfigMap"].into_iter().flat_map(|kind| c.list(kind, "", ""));
    let placed = |it: Value| (format!("{}/{}", text(&it["metadata"]["namespace"]), name(&it)), it);
    all.filter(|it| names.contains(&name(it))).map(placed).collect()
}

/// Asserts that the same objects stand in the same places with the same content, and which of them are copies now.
#[track_caller]
fn assert_adopted(before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>, copies: &[&str]) {
    let essence = |all: &BTreeMap<String, Value>| {
        Vec::from_iter(all.iter().map(|(at, it)| json!([at, uid(it), it["type"], it["data"], it["binaryData"]])))
    };
    assert_eq!(essence(after), essence(before));
    let adopted = after.iter().filter(|(_, it)| it["metadata"]["labels"]["podshare.dev/share"].is_string());
    assert_eq!(Vec::from_iter(adopted.map(|(at, _)| at.as_str())), copies);
}

/// Runs `migrate` as a user who may only list, applies what it prints, and returns its warnings.
fn migrate_and_apply(c: &Cluster, tool: &str) -> String {
    let resources = ["namespaces", "secrets", "configmaps", "shares", "resourcedistributions"];
    c.grant("reader", "", json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["list"]}]));
    let ran = eventually("the rights", || c.user("reader").podshare(&["migrate", tool]), |it| it.code == 0);
    let shares = json!(Vec::from_iter(ran.stdout.documents().into_iter().filter(|it| it["kind"] == "Share")));
    for value in ["hunter2", "aHVudGVyMg"] {
        assert!(!shares.to_string().contains(value) && !ran.stderr.contains(value), "{ran:?}");
    }
    let file = c.file("shares.yaml", &ran.stdout);
    assert_line(&c.podshare(&["plan", "-f", &file]).exited(1), &["0 to create", "0 to prune"]);
    c.kubectl(&["apply", "--server-side", "-f", &file]).ok();

    let again = c.podshare(&["migrate", tool]);
    assert_has(&again.stderr, &["makes these copies already"]);
    assert_eq!(again.ok(), "");
    ran.stderr
}

fn wait_all_ready(c: &Client) {
    c.list("Share", "", "").iter().for_each(|share| drop(c.wait_ready(name(share))));
}

#[test]
fn reflectors_mirrors_are_adopted_in_place_and_nothing_else_is() {
    let c = Cluster::own().without_webhook().start();
    c.kubectl(&["apply", "-f", MIRRORS]).ok();
    let names = ["db", "login", "settings"];
    let before = objects(&c, &names);

    let warnings = migrate_and_apply(&c, "reflector");
    assert_line(&warnings, &["Secret infra/db", "team-own: excluded"]);
    assert_line(&warnings, &["Secret infra/db", "outsider/login", "does not allow"]);
    assert_line(&warnings, &["ConfigMap infra/settings", "team-[0-9]+", "(team-1)"]);
    wait_all_ready(&c);
    let marks = ["reflects", "auto-reflects", "reflected-version", "reflected-at"];
    let marks = marks.map(|key| format!("reflector.v1.k8s.emberstack.com/{key}-"));
    run(c.command("kubectl").args(["annotate", "secrets,configmaps", "-A", "-l", "podshare.dev/share"]).args(marks))
        .ok();

    let after = objects(&c, &names);
    assert_adopted(&before, &after, &["team-1/db", "team-1/settings", "web/db", "web/login"]);
    assert!(!after["web/db"]["metadata"]["annotations"].to_string().contains("reflector"));
    c.namespace_named("team-2", &[]);
    c.patch("Secret", "infra", "db", "stringData: {password: new}");
    for (namespace, name) in [("team-2", "db"), ("web", "login")] {
        c.wait("Secret", namespace, name, |it| data(it) == json!({"password": "new"}));
    }
}

/// Makes a ResourceDistribution's copies as OpenKruise does.
fn distribute(c: &Client, distribution: &Value, namespaces: &[&str]) {
    let owner = json!({
        "apiVersion": distribution["apiVersion"], "kind": distribution["kind"], "name": name(distribution),
        "uid": uid(distribution), "controller": true, "blockOwnerDeletion": true,
    });
    let annotations = json!({
        "kruise.io/resourcedistribution.resource.from": name(distribution),
        "kruise.io/resourcedistribution.resource.hashcode": "5d41402a",
    });
    for namespace in namespaces {
        let metadata = json!({"namespace": namespace, "ownerReferences": [owner], "annotations": annotations});
        c.create(merged(distribution["spec"]["resource"].clone(), json!({"metadata": metadata})));
    }
}

fn distributions_are_adopted_in_place(version: &str, selector: &str) {
    let c = Cluster::own().without_webhook().start();
    assert_has(&c.podshare(&["migrate", "resourcedistribution"]).failed(), &["no kind ResourceDistribution"]);
    c.apply(kruise_crd(version));
    let written = std::fs::read_to_string(repository().join(DISTRIBUTIONS)).unwrap();
    let written = written.replace("v1beta1", version).replace("namespaceSelector", selector).documents();
    let create = |it| eventually("the new kind", || c.try_create(it), Result::is_ok).unwrap().object;
    let (db, game) = (create(&written[0]), create(&written[1]));
    ok(c.control_plane().start_controllers());
    c.namespace_named("shop", &[]);
    c.namespace_named("web", &[("tier", "web")]);
    c.namespace_named("own", &[]);
    distribute(&c, &db, &[NAMESPACE, "shop", "web"]);
    distribute(&c, &game, &["shop", "web"]);
    c.create(merged(db["spec"]["resource"].clone(), "metadata: {namespace: own}"));
    let before = objects(&c, &["db", "game"]);

    let warnings = migrate_and_apply(&c, "resourcedistribution");
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
    assert_line(&warnings, &["ResourceDistribution db", "own: excluded"]);
    let waiting = c.wait_share("db", |it| it["status"]["failed"] == 3);
    assert_has(text(&waiting["status"]["failures"][0]["message"]), &["ResourceDistribution", "--cascade=orphan"]);
    assert_eq!(objects(&c, &["db", "game"]), before);
    c.kubectl(&["delete", "resourcedistributions", "--all", "--cascade=orphan"]).ok();
    wait_all_ready(&c);

    let copies = [&format!("{NAMESPACE}/db"), "shop/db", "shop/game", "web/db", "web/game"];
    assert_adopted(&before, &objects(&c, &["db", "game"]), &copies);
    c.namespace_named("later", &[]);
    let copy = c.wait("Secret", "later", "db", |it| data(it) == json!({"password": "hunter2"}));
    assert_eq!(copy["metadata"]["labels"]["app"], "db");
}

#[test]
fn a_v1alpha1_distributions_copies_are_adopted_in_place() {
    distributions_are_adopted_in_place("v1alpha1", "namespaceLabelSelector");
}

#[test]
fn a_v1beta1_distributions_copies_are_adopted_in_place() {
    distributions_are_adopted_in_place("v1beta1", "namespaceSelector");
}

#[test]
fn files_need_no_cluster_and_give_shares_that_preview_accepts() {
    let printed = offline(&["migrate", "reflector", "-f", MIRRORS]).ok();
    assert_has(&piped(&["preview", "-f", "-", MIRRORS], printed).ok(), &["3 Shares"]);

    let printed = offline(&["migrate", "resourcedistribution", "-f", DISTRIBUTIONS, "-n", "infra", "-o", "json"]).ok();
    assert_has(&piped(&["preview", "-f", "-"], &printed).ok(), &["2 Shares"]);
    assert_eq!(parsed(&printed)["items"][0]["metadata"]["namespace"], "infra");
}

#[test]
fn one_that_cannot_be_migrated_fails_the_command_and_holds_back_no_other() {
    let written = std::fs::read_to_string(repository().join(DISTRIBUTIONS)).unwrap();
    let ran = piped(&["migrate", "resourcedistribution", "-f", "-"], written.replace("stringData", "data"));
    assert_eq!((ran.code, name(&ran.stdout.value())), (1, "game"));
    assert_line(&ran.stderr, &["error: <stdin>:1: ResourceDistribution db gets no Share", "base64"]);
    assert!(!ran.stderr.contains("hunter2"));
}
