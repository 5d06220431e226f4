//! The Helm chart, and the manifests that are rendered from it. `UPDATE=1` rewrites those.

use std::collections::{BTreeMap, HashSet};
use std::{env, fs};

use crate::harness::*;

/// Each case of `tests/fixtures/chart-values.yaml`.
fn cases() -> Vec<Value> {
    items(&include_str!("../fixtures/chart-values.yaml").value()).to_vec()
}

fn template(values: impl Manifest, more: &[&str]) -> Ran {
    let mut helm = tool("helm");
    helm.args(["template", "podshare", "manifests/chart", "--namespace", NAMESPACE, "--values", "-"]).args(more);
    run_with_input(&mut helm, values.value().to_string())
}

/// The chart's objects, less the CRDs, by `KIND/NAME`, or `KIND/NAME@NAMESPACE` outside podshare's own.
pub fn render(values: impl Manifest) -> BTreeMap<String, Value> {
    let key = |object: &Value| match text(&object["metadata"]["namespace"]) {
        "" | NAMESPACE => format!("{}/{}", text(&object["kind"]), name(object)),
        other => format!("{}/{}@{other}", text(&object["kind"]), name(object)),
    };
    let objects = template(values, &["--set", "crds.enabled=false"]).ok().documents();
    objects.into_iter().map(|object| (key(&object), object)).collect()
}

/// Whether `whole` has every field of `part`, and in a list a match for each entry. Null stands for absence.
fn holds(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(fields) => whole.is_object() && fields.iter().all(|(key, part)| holds(&whole[key], part)),
        Value::Array(parts) => parts.iter().all(|part| items(whole).iter().any(|entry| holds(entry, part))),
        _ => whole == part,
    }
}

fn pod_templates<'a>(objects: impl IntoIterator<Item = &'a Value>) -> impl Iterator<Item = &'a Value> {
    objects.into_iter().filter(|object| object["kind"] == "Deployment").map(|object| &object["spec"]["template"])
}

#[test]
fn the_committed_manifests_are_what_the_chart_renders() {
    for (file, values, only) in [
        ("crds.yaml", "{}", &["--show-only", "templates/crds.yaml"][..]),
        ("install.yaml", "crds: {enabled: false}", &[]),
        ("member/rbac.yaml", "fleet: {member: {enabled: true}}", &["--show-only", "templates/member.yaml"]),
    ] {
        let path = repository().join("manifests").join(file);
        let rendered = template(values, only).ok();
        let command = "UPDATE=1 cargo test --test e2e chart::the_committed";
        if env::var_os("UPDATE").is_some() {
            fs::write(&path, format!("# Rendered from the chart by `{command}`.\n{rendered}")).unwrap();
        }
        // Compared as objects, since releases of Helm differ in blank lines and order.
        let objects = |yaml: String| yaml.documents().into_iter().collect::<HashSet<_>>();
        assert!(objects(fs::read_to_string(path).unwrap()) == objects(rendered), "{file} is out of date: {command}");
    }
}

#[test]
fn rendering_twice_gives_the_same_bytes() {
    let values = cases().iter().fold(json!({}), |all, case| merged(all, &case["values"]));
    assert!(template(&values, &[]).ok() == template(&values, &[]).ok());
}

#[test]
fn the_chart_has_the_version_of_the_program() {
    let chart = include_str!("../../manifests/chart/Chart.yaml").value();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[test]
fn each_value_does_what_it_says() {
    let defaults = render("{}");
    for case in cases() {
        let rendered = render(&case["values"]);
        let object = |objects: &BTreeMap<_, Value>, key| objects.get(key).cloned().unwrap_or_default();
        for (key, wanted) in case["gives"].as_object().unwrap() {
            let seen = object(&rendered, key);
            assert!(holds(&seen, wanted), "with {}, {key} lacks {wanted}:\n{seen:#}", case["values"]);
            assert!(!holds(&object(&defaults, key), wanted), "{key} has {wanted} by default");
        }
        let containers: Vec<_> =
            pod_templates(rendered.values()).flat_map(|pod| items(&pod["spec"]["containers"])).collect();
        assert!(!containers.is_empty(), "with {}, no container runs", case["values"]);
        for container in containers {
            // The program checks the arguments that come before --help.
            run(tool("podshare").args(items(&container["args"]).iter().map(text)).arg("--help")).ok();
        }
    }
}

#[test]
fn the_sidecar_cannot_make_the_webhook_unready() {
    let rendered = render("{}");
    let probes = "[{name: webhook, readinessProbe: {httpGet: {path: /readyz}}}, {name: syncer, readinessProbe: null}]";
    assert!(holds(&rendered["Deployment/podshare"]["spec"]["template"]["spec"]["containers"], &probes.value()));
}

#[test]
fn with_watched_namespaces_no_cluster_role_reaches_secrets_or_workloads() {
    let rendered = render("{watchNamespaces: [a], fleet: {enabled: true}}");
    let rules = rendered.values().filter(|it| it["kind"] == "ClusterRole").flat_map(|role| items(&role["rules"]));
    let resources: HashSet<_> = rules.flat_map(|rule| items(&rule["resources"])).map(text).collect();
    let ours = ["shares", "shares/status", "fleetshares", "fleetshares/status", "mutatingwebhookconfigurations"];
    assert_eq!(resources, ours.into_iter().chain(["namespaces", "events"]).collect());
}

#[test]
fn with_cert_manager_podshare_may_not_change_its_webhook_configuration() {
    let rule = "rules: [{resources: [mutatingwebhookconfigurations]}]".value();
    assert!(holds(&render("{}")["ClusterRole/podshare"], &rule));
    assert!(!holds(&render("certManager: {enabled: true}")["ClusterRole/podshare"], &rule));
}

#[test]
fn the_priority_level_lends_most_of_its_seats() {
    let metrics = ok(Cluster::shared().api.read("/metrics"));
    let seats = |name| podshare_sandbox::metric(text(&metrics), name, &[r#"priority_level="podshare""#]);
    assert!(
        seats("apiserver_flowcontrol_lower_limit_seats") * 3.0 < seats("apiserver_flowcontrol_nominal_limit_seats")
    );
}

#[test]
fn helm_waits_for_a_share_that_no_syncer_has_seen_and_upgrades_past_the_enforcer_of_aks() {
    let c = Cluster::own().without_syncer().start();
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("templates")).unwrap();
    fs::write(folder.path().join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}").unwrap();
    let install = |release: &str, fleet: bool, timeout: &str| {
        fs::write(folder.path().join("templates/share.yaml"), valid_share(fleet).to_string()).unwrap();
        c.helm(&["upgrade", "--install", release, folder.path().to_str().unwrap(), "--wait", "--timeout", timeout])
    };
    assert_has(&install("share", false, "3s").failed(), &["Share", "not ready"]);
    assert_has(&install("fleet", true, "3s").failed(), &["FleetShare", "not ready"]);
    let _syncer = c.spawn_syncer(&[]);
    install("share", false, "2m").ok();

    // AKS changes each webhook configuration in this way, unless it has the annotation.
    let configuration = c.get("MutatingWebhookConfiguration", "", "podshare");
    if configuration["metadata"]["annotations"]["admissions.enforcer/disabled"] != "true" {
        let term = json!({"key": "control-plane", "operator": "DoesNotExist"});
        let patch = json!([{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/-", "value": term}]);
        c.patch("MutatingWebhookConfiguration", "", "podshare", patch);
    }
    ok(c.install().upgrade(&json!({})));
}

#[test]
fn a_bad_value_is_refused_by_name() {
    for (values, words) in [
        ("watchNamespace: [a]", "watchNamespace"),
        ("watchNamespaces: 'a,b'", "watchNamespaces"),
        ("excludedNamespaces: ['kube-*']", "excludedNamespaces"),
        ("injectByDefault: 'false'", "injectByDefault"),
        ("replicas: -1", "replicas"),
        ("syncer: {prometheusTokenSecret: reader}", "prometheusUrl"),
        ("image: {name: podshare}", "image"),
        ("imagePullSecrets: [harbor]", "imagePullSecrets"),
        ("webhook: {failurePolicy: Open}", "failurePolicy"),
        ("webhook: {url: 'http://127.0.0.1/mutate'}", "url"),
        ("webhook: {copyWait: 2}", "copyWait"),
        ("webhook: {objectSelector: {matchLabel: {a: b}}}", "matchLabel"),
        ("webhook: {hostNetwork: true, port: 10250}", "the kubelet has port 10250"),
        ("webhook: {adminPort: 8081}", "three different ports"),
        ("syncer: {writeBudget: lots}", "writeBudget"),
    ] {
        assert_has(&template(values, &[]).failed(), &[words]);
    }
    assert_has(&template("{}", &["--kube-version", "1.29.9"]).failed(), &["kubeVersion", "1.30"]);
}

/// No case, each alone, all together, and seeded mixtures.
fn combinations() -> Vec<Value> {
    let singles: Vec<_> = cases().iter().map(|case| case["values"].clone()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut mix = |chance| singles.iter().filter(|_| random.f32() < chance).fold(json!({}), merged);
    let mixtures = [0.0, 1.0, 0.3, 0.3, 0.5, 0.5, 0.5, 0.5, 0.7, 0.7].map(&mut mix);
    [&singles[..], &mixtures].concat()
}

#[test]
fn kustomize_installs_it_and_the_api_server_accepts_combined_values_under_the_restricted_profile() {
    let c = Cluster::own().without_podshare().start();
    c.kubectl(&["apply", "-f", "manifests/namespace.yaml", "-f", "manifests/crds.yaml"]).ok();
    assert_eq!(c.kubectl(&["apply", "--kustomize", "docs/overlays/kubectl"]).stderr, "", "kubectl warned");
    eventually_eq("the number of admitted Pods", 2, || c.list("Pod", NAMESPACE, "").len());
    c.apply(valid_share(false));
    c.kubectl(&["delete", "--kustomize", "docs/overlays/kubectl"]).ok();
    assert!(c.exists("Share", "", "valid") && c.exists("Namespace", "", NAMESPACE));
    assert!(!c.exists("Deployment", NAMESPACE, "podshare"));

    for namespace in ["team-a", "team-b", "argocd"] {
        c.namespace_named(namespace, &[]);
    }
    let objects: HashSet<_> = combinations().iter().flat_map(|values| render(values).into_values()).collect();
    let operators = ["cert-manager.io/v1", "monitoring.coreos.com/v1"];
    for object in objects.iter().filter(|object| !operators.contains(&text(&object["apiVersion"]))) {
        let warnings = c.dry_run(object).warnings;
        if object["spec"]["template"]["spec"]["hostNetwork"] == true {
            assert_has(&warnings.concat(), &[r#"violate PodSecurity "restricted:latest": host namespaces"#]);
        } else {
            assert_eq!(warnings, [""; 0], "{object:#}");
        }
    }
}
