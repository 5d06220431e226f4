//! What a Pod gets from Shares whose copies exist.

use super::*;

#[test]
fn shares_come_in_a_fixed_order_before_the_containers_own_environment() {
    let c = Cluster::shared();
    let ns = c.namespace("order", &[INJECT]);
    ready(&c, &ns, &format!("{ns}-c"), inline("ConfigMap", &ns, "third", "envFrom: {}"));
    ready(&c, &ns, &format!("{ns}-b"), inline("ConfigMap", &ns, "second", "envFrom: {}"));
    let first = inline("Secret", &ns, "first", "{envFrom: {prefix: APP_, optional: true}, priority: -1}");
    let first = ready(&c, &ns, &format!("{ns}-z"), first);

    let Reply { object: pod, warnings } = c.create(with_app(&ns, "envFrom: [{configMapRef: {name: own}}]"));
    assert_eq!(env_from(app(&pod)), ["first", "second", "third", "own"]);
    assert_eq!(app(&pod)["envFrom"][0], "{prefix: APP_, secretRef: {name: first, optional: true}}".value());
    assert_eq!(warnings, [""; 0]);
    assert_eq!(pod["metadata"]["labels"]["podshare.dev/injected"], "true");
    let digest = &c.get("Secret", &ns, "first")["metadata"]["annotations"]["podshare.dev/digest"];
    assert_eq!(injected(&pod)[first], json!({"kind": "Secret", "name": "first", "digest": digest}));
}

#[test]
fn a_variable_whose_key_is_missing_is_left_out_and_a_working_one_is_guarded() {
    let c = Cluster::shared();
    let ns = c.namespace("env", &[INJECT]);
    let env = "env: [{name: TYPO, key: a}, {name: KEY, key: A}, {name: FIXED, value: $(HOME)}, {name: OWN, value: x}]";
    c.apply(share(&ns, inline("Secret", &ns, "env", env)));
    let status = c.wait_share(&ns, |it| it["status"]["succeeded"] == 1);
    assert_has(text(&condition(&status, "Ready")["message"]), &["\"a\" is missing", "TYPO"]);

    let admit = || c.dry_run(with_app(&ns, "env: [{name: OWN, value: own}]"));
    let is_skipped = |it: &Reply| text(&skipped(&it.object)[&ns]).starts_with("UnusableContent");
    let Reply { object: pod, warnings } = eventually("the skip", admit, is_skipped);
    let expected = "
        - {name: KEY, valueFrom: {secretKeyRef: {name: env, key: A, optional: true}}}
        - {name: FIXED, value: $$(HOME)}
        - {name: OWN, value: own}";
    assert_eq!((&app(&pod)["env"], warnings.len()), (&expected.value(), 1));

    c.patch("Share", "", &ns, "spec: {resource: {data: {A: null, B: b25l}}}");
    c.wait_share(&ns, |it| text(&condition(it, "Ready")["message"]).contains("not rolled out: key \"A\" is missing"));
    assert_eq!(c.data("Secret", &ns, "env"), json!({"A": "one"}));
}

#[test]
fn pull_secrets_follow_the_service_accounts_and_keep_to_their_registries() {
    let c = Cluster::shared();
    let ns = c.namespace("pull", &[INJECT]);
    c.patch("ServiceAccount", &ns, "default", "imagePullSecrets: [{name: account}]");
    ready(&c, &ns, &format!("{ns}-all"), inline("Secret", &ns, "all", "imagePullSecret: {}"));
    ready(
        &c,
        &ns,
        &format!("{ns}-quay"),
        inline("Secret", &ns, "quay", "imagePullSecret: {registries: [quay.io, '*.ecr.*.com']}"),
    );
    let secrets = |pod: Value| -> Vec<String> {
        items(&c.dry_run(pod).object["spec"]["imagePullSecrets"]).iter().map(|it| text(&it["name"]).into()).collect()
    };

    eventually_eq("the pull secrets", ["account", "all"], || secrets(bare(&ns)));
    assert_eq!(secrets(with_app(&ns, "image: quay.io/team/app")), ["account", "all", "quay"]);
    assert_eq!(secrets(with_app(&ns, "image: 1.ecr.eu.com/app")), ["account", "all", "quay"]);
    assert_eq!(secrets(merged(bare(&ns), "spec: {imagePullSecrets: [{name: all}, {name: own}]}")), ["all", "own"]);
}

#[test]
fn sidecars_are_covered_and_nothing_else_in_the_pod_changes() {
    let c = Cluster::shared();
    let ns = c.namespace("sidecar", &[INJECT]);
    let pod = merged(
        pod(&ns, "web"),
        "spec: {automountServiceAccountToken: false, initContainers: [{name: log, image: log, restartPolicy: Always}]}",
    );
    let mut expected = c.dry_run(&pod).object["spec"].clone();
    ready(&c, &ns, &ns, inline("ConfigMap", &ns, "env", "envFrom: {}"));

    for list in ["initContainers", "containers"] {
        expected[list][0]["envFrom"] = json!([{"configMapRef": {"name": "env"}}]);
    }
    assert_eq!(c.create(&pod).object["spec"], expected);
}

#[test]
fn pods_and_containers_opt_out_and_selectors_choose() {
    let c = Cluster::shared();
    let (ns, off) = (c.namespace("opt", &[INJECT]), c.namespace("opt-off", &[]));
    let spec = inline("ConfigMap", &ns, "all", "{envFrom: {}, skipContainers: [proxy]}");
    let all = ready(&c, &ns, &format!("{ns}-all"), merged(spec, json!({"targets": only(&[&ns, &off])})));
    let jvm = inline("ConfigMap", &ns, "jvm", "{envFrom: {}, podSelector: {matchLabels: {runtime: jvm}}}");
    ready(&c, &ns, &format!("{ns}-jvm"), jvm);
    let gets = |pod: Value| env_from(app(&c.dry_run(pod).object)).join(",");

    assert_eq!(gets(bare(&off)), "");
    for (change, expected) in [
        ("{}", "all"),
        ("metadata: {labels: {runtime: jvm}}", "all,jvm"),
        ("metadata: {labels: {runtime: jvm, podshare.dev/inject: disabled}}", ""),
        (
            &format!("metadata: {{labels: {{runtime: jvm}}, annotations: {{podshare.dev/skip-shares: 'x, {all}'}}}}"),
            "jvm",
        ),
        ("metadata: {annotations: {podshare.dev/skip-containers: app}}", ""),
        ("spec: {containers: [{name: proxy, image: proxy}]}", ""),
        ("spec: {containers: [{name: istio-proxy, image: proxy}]}", ""),
        ("spec: {priorityClassName: system-cluster-critical}", ""),
    ] {
        assert_eq!(gets(merged(bare(&ns), change)), expected, "with {change}");
    }
}

#[test]
fn volumes_are_valid_whatever_the_shares_are_called_and_wherever_they_clash() {
    let c = Cluster::shared();
    let ns = c.namespace("volume", &[INJECT]);
    let volume = |object: &str, path: &str| inline("ConfigMap", &ns, object, json!({"volume": {"mountPath": path}}));
    ready(&c, &ns, &format!("{ns}.example.com"), volume("dotted", "/dotted"));
    ready(&c, &ns, &format!("{ns:x<63}"), volume("long", "/long"));
    let loser = ready(&c, &ns, &format!("{ns}-a"), volume("loser", "/file"));
    let file = inline("Secret", &ns, "file", "volume: {mountPath: /file, subPath: A}");
    let winner = ready(&c, &ns, &format!("{ns}-b"), file);

    let taken = format!("podshare-{winner}");
    let pod = with_app(&ns, json!({"volumeMounts": [{"name": taken, "mountPath": "/own"}]}));
    let own = json!({"spec": {"automountServiceAccountToken": false, "volumes": [{"name": taken, "emptyDir": {}}]}});
    let Reply { object: pod, warnings } = c.create(merged(pod, own));

    let mounted = |path: &str| {
        let mount = items(&app(&pod)["volumeMounts"]).iter().find(|mount| mount["mountPath"] == path).unwrap();
        (mount, items(&pod["spec"]["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap())
    };
    assert_eq!(mounted("/dotted").1["configMap"]["name"], "dotted");
    assert_eq!(mounted("/long").1["configMap"]["name"], "long");
    assert_eq!(mounted("/own").1["emptyDir"], json!({}));
    let (mount, volume) = mounted("/file");
    assert_eq!(
        json!([mount["subPath"], mount["readOnly"], volume["secret"]["secretName"]]),
        json!(["A", true, "file"])
    );
    assert_has(text(&record(&pod, "podshare.dev/skipped")[&loser]), &["MountPathTaken", &winner]);
    assert_has(&warnings.concat(), &[&loser, "is in the way"]);
}

#[test]
fn a_pod_at_the_annotation_limit_is_injected_without_a_record() {
    let c = Cluster::shared();
    let ns = c.namespace("full", &[INJECT]);
    ready(&c, &ns, &ns, inline("ConfigMap", &ns, "env", "envFrom: {}"));

    let full = json!({"metadata": {"annotations": {"k": "<".repeat(256 * 1024 - 1)}}});
    let Reply { object: pod, warnings } = c.dry_run(merged(bare(&ns), full));
    assert_eq!((env_from(app(&pod)), injected(&pod)), (vec!["env"], Value::Null));
    assert_has(&warnings.concat(), &["no room for its record"]);
}

#[test]
fn a_pod_from_before_a_share_is_updated_untouched() {
    let c = Cluster::shared();
    let ns = c.namespace("old", &[INJECT]);
    let old = c.create(merged(pod(&ns, "old"), "metadata: {finalizers: [example.com/keep]}")).object;
    ready(&c, &ns, &ns, inline("Secret", &ns, "late", "{envFrom: {}, imagePullSecret: {}}"));

    let updated = c.patch("Pod", &ns, "old", "metadata: {finalizers: null, labels: {new: label}}");
    assert_eq!((&updated["spec"], &updated["metadata"]["labels"]), (&old["spec"], &json!({"new": "label"})));
}

#[test]
fn a_share_that_is_being_deleted_is_not_injected() {
    let c = Cluster::shared();
    let ns = c.namespace("deleting", &[INJECT]);
    ready(&c, &ns, &ns, inline("ConfigMap", &ns, "env", "envFrom: {}"));
    c.patch("Share", "", &ns, "metadata: {finalizers: [example.com/keep]}");

    c.delete("Share", "", &ns);
    eventually_eq("the entries", 0, || env_from(app(&c.dry_run(bare(&ns)).object)).len());
    assert!(c.exists("Share", "", &ns) && c.exists("ConfigMap", &ns, "env"));
    c.patch("Share", "", &ns, "metadata: {finalizers: null}");
}
