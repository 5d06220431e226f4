//! `podshare preview`, against what a real cluster does with the same manifests.

use super::*;

const FIXTURE: &str = "tests/fixtures/preview";

fn fixture(name: &str) -> String {
    std::fs::read_to_string(repository().join(FIXTURE).join(name)).unwrap()
}

/// A Secret's digest needs the cluster's key, so preview has a stand-in for it.
fn without(digest: &str, value: &Value) -> Value {
    parsed(&value.to_string().replace(digest, "gggggggggg"))
}

#[test]
fn it_gives_the_pods_that_real_admission_gives_and_the_copies_that_the_syncer_writes() {
    let c = Cluster::shared();
    c.apply(fixture("cluster.yaml"));
    ["preview-shop", "preview-dev"].iter().for_each(|ns| ok(c.api.wait_for_namespace(ns)));
    fixture("shares.yaml").documents().iter().for_each(|share| drop(c.apply_ready(share)));
    let harbor = c.get("Secret", "preview-shop", "harbor");
    let digest = text(&harbor["metadata"]["annotations"]["podshare.dev/digest"]);
    let previewed = parsed(&offline(&["preview", "-f", FIXTURE, "-o", "json"]).ok());
    let (pods, copies): (Vec<_>, Vec<_>) = items(&previewed["items"]).iter().partition(|it| it["kind"] == "Pod");

    let real = ["ConfigMap", "Secret"]
        .map(|kind| c.list(kind, "", "podshare.dev/share in (preview-env,preview-harbor,preview-logging)"));
    assert_eq!((copies.len(), real.concat().len(), pods.len()), (7, 7, 3));
    for copy in copies {
        let real = without(digest, &c.get(text(&copy["kind"]), text(&copy["metadata"]["namespace"]), name(copy)));
        let data = (copy["kind"] == "ConfigMap").then_some("/data");
        for field in ["/metadata/labels", "/metadata/annotations", "/type", "/immutable"].into_iter().chain(data) {
            assert_eq!(copy.pointer(field), real.pointer(field), "{field} of {}", name(copy));
        }
    }

    for (previewed, written) in pods.into_iter().zip(fixture("workloads.yaml").documents()) {
        let bare = merged(json!({"apiVersion": "v1", "kind": "Pod", "metadata": written["metadata"]}), {
            written["spec"].get("template").cloned().unwrap_or(json!({"spec": written["spec"]}))
        });
        // Both go through the API server for its defaults, but the previewed one passes the webhook by.
        let admitted = |pod: &Value| {
            let pod = c.dry_run(merged(pod.clone(), "spec: {automountServiceAccountToken: false}")).object;
            let labels = merged(pod["metadata"]["labels"].clone(), "podshare.dev/inject: null");
            without(digest, &json!([labels, pod["metadata"]["annotations"], pod["spec"]]))
        };
        let expected = admitted(&merged(previewed.clone(), "metadata: {labels: {podshare.dev/inject: disabled}}"));
        eventually_eq("the admitted Pod", expected, || admitted(&bare));
    }
}

#[test]
fn its_diff_says_what_each_pod_gains_and_why_not_and_shows_no_secret() {
    let diff = offline(&["preview", "-f", FIXTURE]).ok();
    assert_line(&diff, &["+ create Secret harbor in preview-dev, preview-shop"]);
    assert_line(&diff, &["+ create ConfigMap env-* in preview-dev, preview-shop, as an immutable version"]);
    assert_line(&diff, &["+", "LOG_LEVEL: warn"]);
    assert_has(&diff, &["      envFrom:\n  +   - configMapRef:\n  +       name: env-", "+     prefix: APP_"]);
    assert_line(&diff, &["preview-logging", "do not match inject.podSelector"]);
    assert_line(&diff, &["preview-dev lacks the label podshare.dev/inject=enabled"]);
    assert_has(&diff, &["3 Shares, 7 copies, 2 of 3 Pods injected.", "Skipped: Service."]);
    for shown in [diff, offline(&["preview", "-f", FIXTURE, "-o", "yaml"]).ok()] {
        assert_line(&shown, &[".dockerconfigjson", "[hidden]"]);
        assert!(!shown.contains("hunter2") && !shown.contains("eyJ") && !shown.contains('\x1b'), "{shown}");
    }
}

#[test]
fn nor_does_it_show_a_secret_that_a_tool_keeps_in_an_annotation() {
    let annotations = json!({"kapp.k14s.io/original": r#"{"stringData": {"A": "hunter2"}}"#});
    let resource = json!({"kind": "Secret", "metadata": {"name": "it", "annotations": annotations}});
    let manifest = share("it", json!({"resource": resource, "targets": only(&["shop"])})).to_string();
    for flags in [&["preview", "-f-"][..], &["preview", "-f-", "-oyaml"]] {
        let shown = piped(flags, &manifest).ok();
        assert!(shown.contains("kapp.k14s.io/original") && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn it_refuses_each_share_that_the_api_server_refuses_with_the_same_field_and_cure() {
    let cases = invalid_shares();
    let lines: String = cases
        .iter()
        .enumerate()
        .map(|(n, case)| {
            let name = format!("{}-{n}", name(&case.manifest));
            format!("{}\n", merged(case.manifest.clone(), json!({"metadata": {"name": name}})))
        })
        .collect();
    let errors = piped(&["preview", "-f", "-"], lines).failed();
    for (n, case) in cases.iter().enumerate() {
        assert_line(&errors, &[&format!("<stdin>:{}: ", n + 1), &case.field, &case.cure]);
    }
    piped(&["preview", "-f", "-"], format!("{}{}", valid_share(false), valid_share(true))).ok();
}

#[test]
fn it_agrees_with_the_api_server_on_metadata_nulls_and_unknown_fields() {
    let c = Cluster::shared();
    for (path, value, cause) in [
        ("/spec/targets/allNamespace", json!(true), Some("did you mean allNamespaces?")),
        ("/spec/targets/allNamespaces", json!("true"), Some("true or false")),
        ("/spec/copy", Value::Null, None),
        ("/spec/overlays", json!([null]), Some("spec.overlays[0]: must be a mapping")),
        ("/spec/resource/data/EMPTY", Value::Null, None),
        ("/spec/resource/metadata/namespace", json!("ignored"), None),
        ("/spec", Value::Null, Some("spec: Required")),
        ("/metadata/name", json!("Bad_Name"), Some("lower-case")),
        ("/metadata/label", json!({}), Some("did you mean labels?")),
        ("/metadata/labels", json!({"a": "b c"}), Some("metadata.labels")),
        ("/metadata/labels", json!({"a b": "c"}), Some("metadata.labels")),
        ("/metadata/annotations", json!({"a b": "c"}), Some("metadata.annotations")),
        ("/status", json!({"desired": 1}), None),
    ] {
        let mut share = valid_share(false);
        *path.split('/').skip(1).fold(&mut share, |value, key| &mut value[key]) = value;
        let server =
            run_with_input(c.command("kubectl").args(["create", "--dry-run=server", "-f-"]), share.to_string());
        let ours = piped(&["preview", "-f", "-"], share.to_string());
        assert_eq!([server.code, ours.code], [i32::from(cause.is_some()); 2], "{path}: {server:?} {ours:?}");
        assert_has(&ours.stderr, cause.as_slice());
    }
}

#[test]
fn a_share_that_would_not_be_ready_fails_it_and_a_source_that_is_elsewhere_does_not() {
    let preview = |patch: &str, more: Value| {
        let share = share("x", merged(env_spec(&["a"], &[("A", "1")]), patch));
        piped(&["preview", "-f", "-"], format!("{share}{more}"))
    };
    assert_has(
        &preview("overlays: [{template: {B: '{{name}}'}}]", pod("a", "web")).failed(),
        &["overlays[0].template.B"],
    );
    let unlabelled = preview("overlays: [{template: {B: '{{namespace.labels.team}}'}}]", pod("a", "web"));
    assert_has(&unlabelled.failed(), &["LabelMissing in a", "\"team\""]);
    assert_has(&preview("{}", config_map("a", "env", &[])).failed(), &["Conflict in a", "onConflict"]);

    let ran = preview("{resource: null, source: {kind: Secret, namespace: infra, name: db}}", pod("a", "web"));
    assert_has(&ran.stderr, &["Secret infra/db is not in the input", "no Namespace for a; assuming"]);
    assert_line(&ran.ok(), &["injected as Secret db"]);
}

#[test]
fn a_fleet_share_is_shown_as_one_member_gets_it() {
    let overlays = "[{selector: {matchLabels: {size: big}}, data: {A: big}}, {template: {AT: 'in {{cluster.name}}'}}]";
    let spec = json!({"clusterSelector": {"matchLabels": {"tier": "prod"}}, "share": env_spec(&["a"], &[("A", "small")]), "overlays": overlays.value()});
    let fleet = merged(share("x", spec), "kind: FleetShare").to_string();
    let preview = |flags: &[&str]| piped(&[&["preview", "-f", "-", "--cluster", "eu-1"], flags].concat(), &fleet).ok();
    assert_has(&preview(&[]), &["A: small", "AT: in eu-1"]);
    assert_has(&preview(&["--cluster-labels", "tier=prod,size=big"]), &["A: big"]);
    assert_has(&preview(&["--cluster-labels", "tier=dev"]), &["clusterSelector does not match", "0 copies"]);
}

#[test]
fn content_that_the_cluster_or_a_check_would_refuse_fails_it_with_the_cause() {
    let secret = |secret_type: &str, data: Value| json!({"resource": {"kind": "Secret", "type": secret_type, "data": null, "stringData": data}});
    let cases = [
        (secret("kubernetes.io/tls", json!({"cert": "hunter2"})), "\"tls.crt\" is missing"),
        (secret("kubernetes.io/dockerconfigjson", json!({".dockerconfigjson": "hunter2"})), "is no JSON"),
        (merged(secret("Opaque", json!({"A": "hunter2"})), "inject: {imagePullSecret: {}}"), "ignores the type Opaque"),
        (
            merged(secret("Opaque", json!({"A": "hunter2"})), "validations: [{key: A, format: JSON}]"),
            "is no valid JSON",
        ),
        (json!({"copy": {"annotations": {"note": "x".repeat(300_000)}}}), "annotations are 300004 bytes"),
    ];
    for (spec, cause) in cases {
        let ran = piped(&["preview", "-f", "-"], merged(valid_share(false), json!({"spec": spec})).to_string());
        assert!(
            ran.code == 1 && ran.stderr.contains(cause) && !format!("{ran:?}").contains("hunter2"),
            "{cause}: {ran:?}"
        );
    }
}

#[test]
fn a_typo_that_makes_a_secrets_value_part_of_a_key_does_not_show_it() {
    let head = "apiVersion: podshare.dev/v1alpha1\nkind: Share\nmetadata: {name: db}\nspec:\n  targets: {allNamespaces: true}\n";
    let source = |data: &str| {
        let secret = format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: db, namespace: a}}\n{data}");
        format!("{secret}\n---\n{head}  source: {{kind: Secret, namespace: a, name: db}}\n")
    };
    let inline = |data: &str| format!("{head}  resource: {{kind: Secret, metadata: {{name: db}}, {data}}}\n");
    for (input, cause) in [
        (source("stringData: {password:hunter2}"), ":4: Secret db: stringData: a key needs"),
        (source("data: {password=hunter2: '?'}"), ":4: Secret db: data: a key needs"),
        (source("stringData: {password:hunter2, password:hunter2}"), ":4: "),
        (inline("stringData: {password:hunter2: 1}"), "spec.resource.stringData.[hidden]: must be a string"),
        (inline("stringData: {a: b}, password:hunter2"), "spec.resource.[hidden]: unknown field"),
    ] {
        let ran = piped(&["preview", "-f", "-"], input);
        assert!(!ran.stdout.contains("hunter2") && !ran.stderr.contains("hunter2"), "{ran:?}");
        assert_has(&ran.failed(), &[cause]);
    }
}
