//! `podshare plan`, against what applying then does.

use super::*;

#[test]
fn it_names_what_would_be_created_changed_pruned_restarted_and_in_conflict_and_writes_nothing() {
    let c = Cluster::shared();
    let [kept, dropped, added, taken] = ["kept", "dropped", "added", "taken"].map(|name| c.namespace(name, &[INJECT]));
    let spec = |namespaces: &[&str], level| {
        merged(env_spec(namespaces, &[("LEVEL", level), ("SAME", "x")]), "rollout: {restart: true, settle: 0s}")
    };
    let first = share(&kept, spec(&[&kept, &dropped], "info"));
    assert_has(&c.plan(&first, 1), &[": new", &format!("+ create ConfigMap env in {dropped}, {kept}"), "2 to create"]);
    assert!(!c.exists("Share", "", &kept));

    c.apply_ready(&first);
    c.create(config_map(&taken, "env", &[]));
    c.create(workload("Deployment", &kept, "web"));
    c.create(pod(&kept, "bare"));
    eventually_eq("the Pods", 2, || c.list("Pod", &kept, "podshare.dev/injected").len());
    assert_has(&c.plan(&first, 0), &[": unchanged", "Nothing would change."]);

    let second = share(&kept, spec(&[&kept, &added, &taken, "absent"], "debug"));
    let state =
        || (c.share(&kept)["spec"].clone(), c.get("ConfigMap", &kept, "env"), c.exists("ConfigMap", &added, "env"));
    let (before, shown) = (state(), c.plan(&second, 1));
    assert_eq!(state(), before);
    for line in [
        format!("+ create ConfigMap env in {added}"),
        format!("~ update ConfigMap env in {kept}"),
        format!("- prune ConfigMap env in {dropped}, once nothing uses it"),
        format!("! Conflict in {taken}"),
        format!("~ restart Deployment web in {kept}"),
        format!("so their variables stay: Pod {kept}/bare"),
    ] {
        assert_has(&shown, &[&line]);
    }
    assert_has(&shown, &["NamespaceMissing in absent", "-   LEVEL: info", "+   LEVEL: debug"]);
    assert_has(&shown, &["1 to create, 1 to change, 1 to prune, 1 to restart. 2 targets cannot be served."]);

    c.apply(&second);
    c.wait_share(&kept, |it| it["status"]["succeeded"] == 2 && it["status"]["failed"] == 2);
    c.wait("Deployment", &kept, "web", |it| it["spec"]["template"]["metadata"]["annotations"].is_object());
    assert_eq!(c.data("ConfigMap", &added, "env")["LEVEL"], "debug");
    c.delete("Share", "", &kept);
}

#[test]
fn an_edit_of_a_secret_shows_which_keys_change_and_no_value() {
    let c = Cluster::shared();
    let ns = c.namespace("plan-secret", &[]);
    let login = |password| secret(&ns, "login", &[("password", password), ("user", "hunter-user")]);
    c.create(login("hunter2"));
    let spec = |extra| {
        json!({
            "source": {"kind": "Secret", "namespace": ns, "name": "login"}, "copy": {"name": "copy"},
            "targets": only(&[&ns]), "overlays": [{"data": {"extra": extra}}],
        })
    };
    c.apply_ready(share(&ns, spec("hunter4")));
    c.plan(&login("hunter2"), 0);
    for (manifest, key) in [(login("hunter3"), "password"), (share(&ns, spec("hunter5")), "extra")] {
        let shown = c.plan(&manifest, 1);
        assert_line(&shown, &["+", key, "[hidden, after]"]);
        assert!(!shown.contains("hunter") && !shown.contains("aHVudGVy") && !shown.contains("user"), "{shown}");
    }

    c.create(merged(secret(&ns, "theirs", &[]), "metadata: {annotations: {kapp.k14s.io/original: hunter6}}"));
    let adopting = share(&ns, merged(spec("hunter4"), "copy: {name: theirs, onConflict: Overwrite}"));
    let shown = run_with_input(c.command("podshare").args(["plan", "-ojson", "-f-"]), adopting.to_string()).exited(1);
    assert!(shown.contains("kapp.k14s.io/original") && !shown.contains("hunter"), "{shown}");
}

#[test]
fn it_knows_of_waves_and_of_a_pin_that_an_apply_would_keep() {
    let c = Cluster::shared();
    let (canary, rest) = (c.namespace("plan-canary", &[("ring", "canary")]), c.namespace("plan-rest", &[]));
    let version = |value, ring| {
        let waves = json!({"rollout": {"waves": [{"name": "first", "soak": "0s", "selector": {"matchLabels": {"ring": ring}}}]}});
        share(&canary, merged(env_spec(&[&canary, &rest], &[("A", value)]), waves))
    };
    c.apply_ready(version("1", "canary"));
    assert_has(&c.plan(&version("2", "canary"), 1), &[&format!("in waves: first ({canary}), then rest ({rest})")]);
    assert_has(&c.plan(&version("2", "typo"), 1), &["wave first has no target"]);
    let taken = c.namespace("plan-taken", &[("ring", "taken")]);
    c.create(config_map(&taken, "env", &[]));
    let conflict = merged(version("2", "taken"), json!({"spec": {"targets": only(&[&canary, &rest, &taken])}}));
    assert_has(&c.plan(&conflict, 1), &["wave first has no target that can get a copy"]);
    c.apply_ready(version("2", "canary"));
    c.podshare(&["rollout", "undo", &canary]).ok();
    c.wait_ready(&canary);
    assert_has(&c.plan(&version("3", "canary"), 1), &["revision 1 is pinned", "0 to change"]);
}

#[test]
fn a_label_that_leaves_the_manifest_is_a_change_and_one_set_by_hand_is_not() {
    let c = Cluster::shared();
    for how in ["--server-side=false", "--server-side=true"] {
        let ns = c.namespace("plan-label", &[]);
        let bare = merged(share(&ns, env_spec(&[&ns], &[])), "metadata: {labels: {tier: web}}");
        let labelled = merged(bare.clone(), "metadata: {labels: {team: shop}}");
        let apply =
            |it: &Value| run_with_input(c.command("kubectl").args(["apply", how, "-f", "-"]), it.to_string()).ok();
        apply(&labelled);
        c.kubectl(&["label", "share", &ns, "by=hand"]).ok();
        c.wait_ready(&ns);
        c.plan(&labelled, 0);
        assert_line(&c.plan(&bare, 1), &["-", "team: shop"]);
        apply(&bare);
        assert_eq!(c.share(&ns)["metadata"]["labels"], json!({"by": "hand", "tier": "web"}));
        c.plan(&bare, 0);
    }
}

#[test]
fn an_error_exits_with_2_and_a_reader_may_plan_too() {
    let c = Cluster::shared();
    let ns = c.namespace("plan-error", &[]);
    let valid = share(&ns, env_spec(&[&ns], &[]));
    c.apply_ready(&valid);
    assert_has(&c.plan(&merged(valid.clone(), "spec: {resource: {kind: Secret}}"), 2), &["the kind cannot change"]);
    assert_has(&c.plan(&merged(valid.clone(), "spec: {inject: {envFrom: null}}"), 2), &["<stdin>:1: ", "spec.inject"]);
    assert_has(&c.plan(&pod(&ns, "web"), 2), &["holds no Share"]);

    let reader = c.user(&ns);
    c.grant(
        &ns,
        "",
        "[{apiGroups: ['', podshare.dev], resources: [namespaces, configmaps, shares], verbs: [get, list]}]",
    );
    assert_has(&reader.plan(&valid, 0), &["you may not write", "Nothing would change."]);
}

#[test]
fn a_deletion_is_planned_with_what_goes_what_stays_and_whose_next_pods_lose_it() {
    let c = Cluster::shared();
    let [running, idle, naming] = ["running", "idle", "naming"].map(|prefix| c.namespace(prefix, &[INJECT]));
    c.apply_ready(share(&running, env_spec(&[&running, &idle, &naming], &[("A", "1")])));
    let uses = || record(&c.dry_run(pod(&running, "web")).object, "podshare.dev/injected-shares");
    eventually("injection", uses, Value::is_object);
    c.create(pod(&running, "bare"));
    c.create(merged(workload("Deployment", &idle, "injected"), "spec: {replicas: 0}"));
    let own = "spec: {replicas: 0, template: {spec: {containers: [{name: a, image: a, envFrom: [{configMapRef: {name: env}}]}]}}}";
    c.create(merged(workload("Deployment", &naming, "own"), own));

    let planned = c.podshare(&["plan", "--delete", &running]);
    assert_eq!(planned.code, 1, "{}", planned.stderr);
    assert_line(&planned.stdout, &["- prune ConfigMap env in", &idle]);
    assert_line(&planned.stdout, &["= keep", &running, "Pod bare uses it"]);
    assert_line(&planned.stdout, &["= keep", &naming, "Deployment own uses it"]);
    let report = parsed(&c.podshare(&["plan", "--delete", &running, "-o", "json"]).exited(1))["items"][0].clone();
    assert_eq!(report["losing"], json!([{"namespace": idle, "workload": "Deployment injected"}]));
    assert!(c.exists("Share", "", &running) && c.exists("ConfigMap", &idle, "env"));
    let absent = c.podshare(&["plan", "--delete", "absent"]);
    assert_has(&absent.stderr, &["there is no", "absent"]);
    absent.exited(2);
}

#[test]
fn a_deletions_plan_counts_only_on_a_successor_that_works() {
    let c = Cluster::shared();
    let [ns, new] = ["old", "new"].map(|prefix| c.namespace(prefix, &[]));
    c.apply_ready(share(&ns, env_spec(&[&ns], &[("A", "1")])));
    let source = json!({"kind": "ConfigMap", "namespace": new, "name": "env"});
    c.apply(share(&new, json!({"source": source, "targets": only(&[&ns])})));
    c.kubectl(&["annotate", "namespace", &ns, &format!("podshare.dev/require={ns}")]).ok();
    let planned = || c.podshare(&["plan", "--delete", &ns]).exited(1);
    assert_has(&planned(), &["- prune ConfigMap env", "new Pods there would be refused"]);
    c.create(config_map(&new, "env", &[("A", "2")]));
    assert_has(&planned(), &["hand over ConfigMap env", "0 to prune"]);
}

#[test]
fn a_deletion_prunes_a_copy_that_is_still_owned_and_keeps_one_that_is_no_longer_watched() {
    let c = Cluster::own().without_webhook().start();
    let [inside, outside] = ["inside", "outside"].map(|prefix| c.namespace(prefix, &[]));
    c.apply_ready(share("plain", env_spec(&[&inside, &outside], &[])));
    c.apply_ready(share("owner", merged(env_spec(&[&inside], &[]), "copy: {name: owned, prune: Immediately}")));
    let planned = |name| c.podshare(&["plan", "--delete", name]).exited(1);

    // With no syncer to take the owner reference off, the garbage collector would delete the copy.
    ok(c.syncer().terminate());
    c.patch("Share", "", "owner", "spec: {copy: {prune: Never}}");
    assert_line(&planned("owner"), &["- prune ConfigMap owned in", &inside]);
    c.patch("ConfigMap", &inside, "owned", "metadata: {ownerReferences: null}");
    assert_line(&planned("owner"), &["= keep ConfigMap owned in", &inside, "copy.prune is Never"]);

    assert_has(&planned("plain"), &["2 to prune"]);
    ok(c.install().upgrade(&json!({"watchNamespaces": [inside]})));
    let confined = planned("plain");
    assert_line(&confined, &["= keep ConfigMap env in", &outside, "podshare does not watch the namespace"]);
    assert_line(&confined, &["- prune ConfigMap env in", &inside]);
}

#[test]
fn a_source_in_the_files_that_stands_at_a_copys_name_is_a_conflict() {
    let c = Cluster::shared();
    let [home, other] = ["home", "other"].map(|prefix| c.namespace(prefix, &[]));
    let source = json!({"kind": "ConfigMap", "namespace": home, "name": "env"});
    let writer = share(&home, merged(env_spec(&[&home], &[("A", "1")]), "copy: {onConflict: Overwrite}"));
    let reader = share(&other, json!({"source": source, "targets": only(&[&other])}));
    assert_has(&c.plan(&writer, 1), &[&format!("+ create ConfigMap env in {home}")]);

    let files =
        json!({"apiVersion": "v1", "kind": "List", "items": [writer, reader, config_map(&home, "env", &[("A", "2")])]});
    let shown = c.plan(&files, 1);
    assert_line(&shown, &[&format!("! Conflict in {home}"), &format!("Share {other}")]);
    assert_has(&shown, &[&format!("+ create ConfigMap env in {other}"), "A: \"2\"", "1 to create"]);
}

#[test]
fn it_names_the_workloads_whose_next_pods_change_or_lack_a_key_and_says_when_nothing_is_selected() {
    let c = Cluster::shared();
    let id = c.namespace("next", &[INJECT]);
    let spec = env_spec(&[&id], &[("DB_HOST", "db"), ("PORT", "1")]);
    c.apply_ready(share(&id, &spec));
    let env = json!([{"name": "H", "valueFrom": {"configMapKeyRef": {"name": "env", "key": "DB_HOST"}}}]);
    let template = json!({"metadata": {"labels": {"podshare.dev/inject": "disabled"}}, "spec": {"containers": [{"name": "app", "image": "app", "env": env}]}});
    c.create(merged(workload("Deployment", &id, "reader"), json!({"spec": {"replicas": 0, "template": template}})));
    c.create(merged(workload("Deployment", &id, "web"), "spec: {replicas: 0}"));
    let plan = |edit: &str| c.plan(&share(&id, merged(spec.clone(), edit)), 1);

    let prefixed = plan("inject: {envFrom: {prefix: APP_}}");
    assert_line(&prefixed, &["next Pods of Deployment web", &id, "change"]);
    assert!(!prefixed.contains("reader"), "{prefixed}");
    assert_line(&plan("resource: {data: {DB_HOST: null}}"), &["next Pods of Deployment reader", "lack: DB_HOST"]);
    assert!(!plan("copy: {labels: {a: b}}").contains("next Pods"));
    assert_line(
        &plan("targets: {includedNamespaces: null, namespaceLabelSelector: {matchLabels: {tier: none}}}"),
        &["selects no namespace", "tier=none"],
    );
    let unusable = share(&id, merged(spec.clone(), "inject: {volume: {mountPath: /etc/x, subPath: x}}"));
    assert_has(&c.plan(&unusable, 2), &["would not be Ready", "key \"x\" is missing"]);
}

#[test]
fn a_namespace_alone_shows_what_it_gains_and_loses_by_its_labels() {
    let c = Cluster::shared();
    let ns = c.namespace("plan-labels", &[INJECT]);
    let by_label = format!("{ns}-by-label");
    c.kubectl(&["label", "namespace", &ns, &format!("team={ns}")]).ok();
    c.apply_ready(share(&ns, env_spec(&[&ns], &[("A", "1")])));
    let targets = json!({"includedNamespaces": null, "namespaceLabelSelector": {"matchLabels": {"team": ns}}});
    c.apply_ready(share(
        &by_label,
        merged(env_spec(&[], &[]), json!({"copy": {"name": "team"}, "targets": targets, "inject": null})),
    ));
    c.create(merged(workload("Deployment", &ns, "web"), "spec: {replicas: 0}"));
    let labelled = |labels: &[_]| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns, "labels": map(labels)}});

    // An apply keeps the label that was set by hand.
    assert_eq!(c.plan(&labelled(&[INJECT]), 0), "Nothing would change.\n");
    let shown = c.plan(&labelled(&[(INJECT.0, "disabled")]), 1);
    assert_has(
        &shown,
        &[&format!("new Pods in {ns} lose it"), &format!("the next Pods of Deployment web in {ns} lose it")],
    );
    assert!(!shown.contains("prune ConfigMap"), "{shown}");
    assert_has(&c.plan(&labelled(&[INJECT, ("team", "other")]), 1), &[&format!("- prune ConfigMap team in {ns}")]);
    c.label_namespace(&ns, INJECT.0, None);
    assert_has(&c.plan(&labelled(&[INJECT]), 1), &[&format!("new Pods in {ns} get it"), "Deployment web"]);
    [ns, by_label].iter().for_each(|name| c.delete("Share", "", name));
}

#[test]
fn plan_and_preview_follow_a_chain_of_shares_whatever_their_names() {
    let c = Cluster::shared();
    let [first, second, third] = ["chain"; 3].map(|name| c.namespace(name, &[]));
    let link = |from: &str, to: &str| json!({"source": {"kind": "ConfigMap", "namespace": from, "name": "env"}, "targets": only(&[to])});
    let specs = [("c", env_spec(&[&first], &[("A", "1")])), ("b", link(&first, &second)), ("a", link(&second, &third))];
    let shares = specs.map(|(name, spec)| share(&format!("{first}-{name}"), spec));
    let input = json!({"apiVersion": "v1", "kind": "List", "items": shares});
    let previewed = piped(&["preview", "-f", "-"], input.to_string());
    assert!(!previewed.stderr.contains("not in the input"), "{previewed:?}");
    assert_has(&previewed.ok(), &["3 Shares, 3 copies"]);
    assert_has(&c.plan(&input, 1), &["3 to create"]);
}
