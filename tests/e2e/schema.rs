//! What the CRDs refuse at apply, and what they must not.

use crate::harness::*;

#[test]
fn an_invalid_share_is_refused_with_the_field_and_the_cure() {
    let c = Cluster::shared();
    for fleet in [false, true] {
        c.dry_run(valid_share(fleet));
    }
    let mut wrong = Vec::new();
    for invalid in invalid_shares() {
        let verdict =
            c.api.dry_run(&invalid.manifest).map_or_else(|refusal| refusal.to_string(), |_| "accepted".into());
        if !verdict.contains(&invalid.field) || !verdict.contains(&invalid.cure) {
            wrong.push(format!("{}: {verdict}", invalid.case));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_kind_cannot_change_but_the_object_may_move_to_a_source() {
    let c = Cluster::shared();
    let name = unique("kind");
    c.apply(share(&name, json!({"resource": config_map("", "env", &[]), "targets": only(&[&name])})));
    let source = |kind| json!({"spec": {"resource": null, "source": {"kind": kind, "namespace": name, "name": "env"}}});
    let refusal = c.try_patch("Share", "", &name, source("Secret")).unwrap_err();
    assert_has(&refusal, &["the kind cannot change", "make a new Share"]);
    c.patch("Share", "", &name, source("ConfigMap"));
    c.delete("Share", "", &name);
}

#[test]
fn the_selector_of_a_v1beta1_resource_distribution_selects() {
    let (c, team) = (Cluster::shared(), unique("beta"));
    let ns = c.namespace("beta", &[("team", &team)]);
    let targets = json!({"namespaceSelector": {"matchLabels": {"team": team}}});
    let ready = c.apply_ready(share(&team, json!({"resource": config_map("", "env", &[]), "targets": targets})));
    assert_eq!(ready["status"]["desired"], 1);
    assert!(c.exists("ConfigMap", &ns, "env"));
}

#[test]
fn a_share_at_its_limits_is_within_the_budget_of_the_rules_and_policies() {
    let keys = |count| (0..count).map(|n| (format!("KEY_{n}"), "x")).collect::<Value>();
    let names: Vec<_> = (0..10_000).map(|n| json!({"name": format!("team-{n}")})).collect();
    let from = json!({"namespace": "infra", "name": "a".repeat(253)});
    let overlay = json!({"selector": {"matchLabels": keys(64)}, "from": from, "data": keys(1024)});
    let wave = |n| json!({"name": format!("wave-{n}"), "selector": {"matchLabels": keys(64)}});
    let variable = |n| json!({"name": format!("{n:V>253}"), "value": "x".repeat(4096)});
    let mount = |n| json!({"mountPath": format!("/{n:x>4095}"), "subPath": "k"});
    let [env, mounts]: [Value; 2] = [(0..64).map(variable).collect(), (0..16).map(mount).collect()];
    let spec = json!({
        "inject": {"env": env, "volume": mount(16), "volumeMounts": mounts},
        "resource": {"data": keys(9_999)},
        "targets": {"includedNamespaces": {"list": names}},
        "overlays": vec![&overlay; 16],
        "rollout": {"waves": (0..16).map(wave).collect::<Value>()},
    });
    let c = Cluster::shared();
    c.dry_run(merged(valid_share(false), json!({"spec": spec})));
    c.dry_run(merged(valid_share(true), json!({"spec": {"share": spec, "overlays": vec![&overlay; 16]}})));
}
