//! `podshare status`: what is wrong, on one screen.

use super::*;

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
fn a_pin_and_every_other_fact_of_the_text_is_in_the_json() {
    let c = Cluster::shared();
    let ns = c.namespace("status-pin", &[("ring", "canary")]);
    let rollout = "rollout: {waves: [{name: canary, soak: 0s, selector: {matchLabels: {ring: canary}}}]}";
    for value in ["1", "2"] {
        c.apply_ready(share(&ns, merged(env_spec(&[&ns], &[("A", value)]), rollout)));
    }
    c.patch("Share", "", &ns, "spec: {rollout: {pinnedRevision: 1}}");
    c.wait_share(&ns, |it| {
        condition(it, "Ready")["reason"] == "Pinned" && it["status"]["rollout"]["phase"] == "Complete"
    });
    let next = format!("podshare rollout resume --unpin {ns}");
    assert_has(&c.podshare(&["status", &ns]).ok(), &["1 (pinned; newest 2)", &format!("next: {next}")]);

    let one = parsed(&c.podshare(&["status", &ns, "-o", "json"]).ok());
    let all = parsed(&c.podshare(&["status", "-o", "json"]).ok());
    let copy = json!({"kind": "ConfigMap", "name": "env", "source": null, "versioned": false});
    let expected = json!([1, "Pinned", next, copy, only(&[&ns]), {"envFrom": {}}]);
    for report in [&one, items(&all["items"]).iter().find(|it| it["name"] == ns).unwrap()] {
        let fields = ["pinnedRevision", "state", "next", "copy", "targets", "inject"];
        assert_eq!(json!(fields.map(|field| &report[field])), expected);
    }
    assert_eq!(one["waves"][0], json!({"name": "canary", "targets": 1, "gates": "", "state": "done"}));
    c.delete("Share", "", &ns);
}

/// What `status` prints, which must fit a screen.
#[track_caller]
fn screen(c: &Client, arguments: &[&str]) -> String {
    let shown = c.podshare(&[&["status"], arguments].concat()).ok();
    assert!(shown.lines().count() <= 45, "{shown}");
    shown
}

#[test]
fn hundreds_of_targets_clusters_or_shares_fit_a_screen_that_leads_with_what_is_wrong() {
    let c = Cluster::own().without_webhook().without_syncer().start();
    let syncer = c.spawn_syncer(&[]);
    let teams: Vec<_> = (0..70).map(|number| format!("team-{number:02}")).collect();
    for team in &teams {
        c.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}}));
    }
    teams[..55].iter().for_each(|team| drop(c.create(config_map(team, "many", &[]))));
    c.create(config_map("team-42", "one", &[]));
    let absent: Vec<_> = (0..300).map(|number| format!("absent-{number:03}")).collect();
    let absent = Vec::from_iter(absent.iter().map(String::as_str));
    for (name, targets, failed, succeeded) in
        [("one", &["team-*"][..], 1, 69), ("many", &["team-*"], 55, 15), ("absent", &absent, 300, 0)]
    {
        c.apply(share(name, merged(env_spec(targets, &[("A", "1")]), json!({"copy": {"name": name}}))));
        c.wait_share(name, |it| {
            (&it["status"]["failed"], &it["status"]["succeeded"]) == (&json!(failed), &json!(succeeded))
                && condition(it, "Stalled")["status"] == "True"
        });
    }

    let shown = screen(&c, &["one"]);
    let lines = Vec::from_iter(shown.lines());
    assert_eq!(lines[0], "Share one: Conflict, 1 of 70 targets failed", "{shown}");
    assert!(lines[1].starts_with("  ! Conflict in team-42: ") && lines[2].contains("next: "), "{shown}");
    assert_line(&shown, &["69 more", "revision 1"]);
    assert!(!shown.contains("team-41"), "{shown}");
    assert_line(&c.podshare(&["status", "one", "--all"]).ok(), &["team-41", "revision 1"]);

    assert_line(&screen(&c, &["many"]), &["15 more", "revision 1"]);
    let last = screen(&c, &["many", "-n", "team-54"]);
    assert_line(&last, &["! Conflict in team-54: ", "onConflict"]);
    assert!(!last.contains("team-00"), "{last}");
    assert_line(&screen(&c, &["many", "-n", "team-55"]), &["team-55", "revision 1"]);
    assert_line(&c.podshare(&["explain", "ns/team-54"]).ok(), &["! many", "not this Share's copy"]);
    let report = parsed(&c.podshare(&["status", "many", "-o", "json"]).ok());
    assert_eq!([items(&report["failures"]).len(), items(&report["namespaces"]).len()], [55, 70]);
    assert_line(&screen(&c, &["absent"]), &["! NamespaceMissing in absent-000", "and 294 more"]);
    assert_has(&c.podshare(&["status", "absent", "--all"]).ok(), &["absent-299"]);

    let member = |n: usize| json!({"name": format!("edge-{n:03}"), "ready": n != 250, "revision": 1});
    let fleet = json!({"allClusters": true, "share": env_spec(&["team-00"], &[])});
    c.apply(merged(share("fleet", fleet), "kind: FleetShare"));
    c.patch(
        "FleetShare",
        "",
        "fleet/status",
        json!({"status": {"failed": 1, "clusters": Value::from_iter((0..300).map(member))}}),
    );
    let shown = screen(&c, &["fleet"]);
    assert_line(&shown, &["edge-250", "no"]);
    assert_line(&shown, &["299 more clusters", "yes"]);
    assert_has(&shown, &["1 more cluster failed"]);

    drop(syncer);
    (0..60).for_each(|n| drop(c.create(share(&format!("more-{n}"), env_spec(&["team-00"], &[])))));
    c.patch("Lease", NAMESPACE, "podshare", "spec: {renewTime: '2026-01-01T00:00:00.000000Z'}");
    // They run side by side, since each waits to see whether the Lease is renewed.
    let c: &Client = &c;
    let [all, one, json] = std::thread::scope(|scope| {
        let runs = [&[][..], &["one"], &["-o", "json"]]
            .map(|it| scope.spawn(move || c.podshare(&[&["status"], it].concat()).ok()));
        runs.map(|run| run.join().unwrap())
    });
    assert!(all.starts_with("! no syncer leads") && one.starts_with("! no syncer leads"), "{all}{one}");
    assert!(all.lines().count() <= 45, "{all}");
    assert_line(&all, &["! one: 1 of 70 targets failed"]);
    assert_has(text(&parsed(&json)["warnings"][0]), &["no syncer leads"]);
    assert_eq!(items(&parsed(&json)["items"]).len(), 64);
}
