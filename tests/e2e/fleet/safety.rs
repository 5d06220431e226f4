//! A mistake on the hub takes nothing that is in use, and a team cannot label its way to a Secret.

use super::*;

#[test]
fn a_copy_in_use_in_a_member_outlives_a_selector_typo_and_the_fleet_share() {
    let f = Fleet::new("in-use");
    f.register_both();
    f.declare("a", "{}");
    f.wait_ready(2);
    eventually_eq("injection", "env", || injected(f.eu, &f.name));
    f.eu.create(pod(&f.name, "web"));
    assert_has(&f.hub.podshare(&["plan", "--delete", &f.name]).exited(1), &["prune ConfigMap env in eu, us"]);

    let typo = || f.declare("a", "clusterSelector: {matchLabels: {fleet: typo}}");
    for mistake in [&typo as &dyn Fn(), &|| f.hub.delete("FleetShare", "", &f.name)] {
        f.declare("a", "{}");
        f.wait_ready(2);
        mistake();
        f.eu.wait_gone("Share", "", &f.name);
        f.us.wait_gone("ConfigMap", &f.name, "env");
        assert_eq!(stays("the copy in use", secs(2), || f.value(f.eu)), "a");
    }
    f.eu.delete("Pod", &f.name, "web");
    f.eu.wait_gone("ConfigMap", &f.name, "env");
}

#[test]
fn a_typo_in_the_source_of_a_hub_that_is_its_own_member_leaves_the_real_one_alone() {
    let f = Fleet::new("hub-typo");
    let source = f.hub.create(config_map(&f.name, "env", &[("VALUE", "a")])).object;
    f.register_hub();
    for namespace in [&*f.name, "typo"] {
        let at = json!({"kind": "ConfigMap", "namespace": namespace, "name": "env"});
        f.declare("", json!({"share": {"resource": null, "source": at, "copy": {"onConflict": "Overwrite"}}}));
        f.wait(|it| it["status"]["succeeded"] == 1);
    }
    assert_eq!(stays("the source", secs(3), || f.hub.get("ConfigMap", &f.name, "env")), source);
}

#[test]
fn a_teams_own_argo_cd_cluster_is_served_only_if_its_project_is_named() {
    let f = Fleet::new("project");
    let register = |name: &str, member: &Cluster, project: &str| {
        let config = with_token(member, &token(member)).to_string();
        let data = [("name", name), ("server", member.api.url()), ("config", &config), ("project", project)];
        f.register_secret(name, ("argocd.argoproj.io/secret-type", "cluster"), &data);
    };
    register("eu", f.eu, "team-a");
    register("us", f.us, "platform");
    let waves = json!({"rollout": {"waves": [{"name": "all-sites", "soak": "0s", "selector": {"matchLabels": {"fleet": f.name}}}]}});
    f.declare("a", &waves);
    assert_has(&f.wait_failure("eu", "ProjectNotAllowed"), &["team-a", "fleet.argoProjects"]);
    f.wait_value(f.us, "a");

    // It holds up neither a wave nor the deletion.
    f.declare("b", &waves);
    f.wait(|it| it["status"]["rollout"]["stableRevision"] == 2);
    assert!(f.eu.share(&f.name).is_null() && f.contents(f.eu, "ConfigMap").is_empty());
    f.hub.delete("FleetShare", "", &f.name);
    f.hub.wait_gone("FleetShare", "", &f.name);
}
