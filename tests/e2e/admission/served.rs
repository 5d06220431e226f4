//! A Pod gets what its Shares serve and nothing else, and `explain` and `preview` say what admission does.

use super::*;

/// Waits until a new Pod skips this Share for this reason, and returns that Pod.
#[track_caller]
fn wait_skipped(c: &Client, pod: &Value, share: &str, reason: &str) -> Value {
    eventually("a skip", || c.dry_run(pod).object, |pod| text(&skipped(pod)[share]).starts_with(reason))
}

/// What `explain` says of a Deployment that makes this Pod, and what `preview` says of the Pod beside these objects.
fn told(c: &Client, pod: &Value, objects: &[Value]) -> [String; 2] {
    let (ns, name) = (text(&pod["metadata"]["namespace"]), unique("web"));
    let template =
        json!({"metadata": {"annotations": pod["metadata"]["annotations"].as_object()}, "spec": pod["spec"]});
    c.create(merged(workload("Deployment", ns, &name), json!({"spec": {"replicas": 0, "template": template}})));
    let input = [&[c.get("Namespace", "", ns), pod.clone()], objects].concat();
    let input = json!({"apiVersion": "v1", "kind": "List", "items": input}).to_string();
    let previewed = run_with_input(tool("podshare").args(["preview", "-f", "-"]), input);
    [c.podshare(&["explain", &format!("deploy/{name}"), "-n", ns]).ok(), previewed.stdout + &previewed.stderr]
}

#[test]
fn a_namespaces_own_object_of_the_copys_name_reaches_only_the_pods_that_name_it() {
    let c = Cluster::shared();
    let ns = c.namespace("own", &[INJECT]);
    let own = secret(&ns, "db", &[("ROOT_PASSWORD", "root")]);
    let ours = share(&ns, inline("Secret", &ns, "db", "{envFrom: {}, volume: {mountPath: /db}, imagePullSecret: {}}"));
    c.create(&own);
    c.apply(&ours);
    let pod = wait_skipped(&c, &bare(&ns), &ns, "NameTaken");
    assert!(env_from(app(&pod)).is_empty() && !pod["spec"]["volumes"].to_string().contains("secretName"));
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "db"}]));
    let naming = c.dry_run(with_app(&ns, "envFrom: [{prefix: MY_, secretRef: {name: db}}]")).object;
    assert_eq!(app(&naming)["envFrom"], json!([{"prefix": "MY_", "secretRef": {"name": "db"}}]));
    told(&c, &bare(&ns), &[own, ours]).iter().for_each(|text| assert_has(text, &["skipped: NameTaken"]));
}

#[test]
fn a_source_is_injected_in_its_own_namespace_only_while_a_copy_would_equal_it() {
    let c = Cluster::shared();
    let ns = c.namespace("infra", &[INJECT]);
    let source = secret(&ns, "root-ca", &[("ca.crt", "public"), ("ca.key", "private")]);
    c.create(&source);
    let at = json!({"kind": "Secret", "namespace": ns, "name": "root-ca"});
    let whole = json!({"source": at, "targets": only(&[&ns]), "inject": {"volume": {"mountPath": "/ca"}}});
    ready(&c, &ns, &ns, whole.clone());
    let mounts = |pod: &Value| pod["spec"]["volumes"].to_string().contains("secretName");
    assert!(mounts(&c.dry_run(bare(&ns)).object));
    c.delete("Secret", &ns, "root-ca");
    assert!(!mounts(&wait_skipped(&c, &bare(&ns), &ns, "NoCopy")));
    c.create(&source);

    let filtered = share(&ns, merged(whole, "copy: {keys: [{key: ca.crt}]}"));
    c.apply_ready(&filtered);
    assert!(!mounts(&wait_skipped(&c, &bare(&ns), &ns, "NameTaken")));
    told(&c, &bare(&ns), &[source, filtered]).iter().for_each(|text| assert_has(text, &["skipped: NameTaken"]));
    assert_has(&c.podshare(&["explain", &format!("ns/{ns}")]).ok(), &["new Pods skip it: NameTaken"]);
}

#[test]
fn a_deleted_source_is_no_longer_injected_once_its_share_reports_it_missing() {
    let c = Cluster::shared();
    let (ns, other) = (c.namespace("gone", &[INJECT]), c.namespace("gone-other", &[INJECT]));
    c.create(config_map(&ns, "env", &[("A", "1")]));
    let source = json!({"kind": "ConfigMap", "namespace": ns, "name": "env"});
    ready(&c, &ns, &ns, json!({"source": source, "targets": only(&[&ns]), "inject": {"envFrom": {}}}));
    // This Pod makes the webhook remember the source, which it does not watch, for ten seconds.
    assert_eq!(env_from(app(&c.dry_run(bare(&ns)).object)), ["env"]);

    c.delete("ConfigMap", &ns, "env");
    c.wait_unready(&ns, "SourceMissing");
    // Shares come by one watch, so a webhook that knows of a later Share has also seen that status.
    ready(&c, &other, &other, inline("ConfigMap", &other, "later", "envFrom: {}"));
    let pod = c.dry_run(bare(&ns)).object;
    assert_eq!(env_from(app(&pod)), [""; 0]);
    assert_has(text(&skipped(&pod)[&ns]), &["NoCopy", "SourceMissing"]);
}

#[test]
fn a_share_that_cannot_be_copied_stops_no_pod_also_past_the_failures_that_status_lists() {
    let (c, id) = (Cluster::shared(), unique("typo"));
    let namespaces: Vec<_> = (0..52).map(|_| c.namespace(&id, &[INJECT])).collect();
    let spec = inline("ConfigMap", &format!("{id}-*"), "env", "envFrom: {}");
    let typo = share(&id, merged(spec, "overlays: [{template: {B: '{{namespace.labels.taem}}'}}]"));
    c.apply(&typo);
    c.wait_share(&id, |it| it["status"]["failed"] == 52);
    for ns in [&namespaces[0], &namespaces[51]] {
        assert!(env_from(app(&wait_skipped(&c, &bare(ns), &id, "NoCopy"))).is_empty());
        told(&c, &bare(ns), std::slice::from_ref(&typo)).iter().for_each(|text| assert_has(text, &["skipped: NoCopy"]));
    }

    let full = &namespaces[1];
    let quota = json!({"metadata": {"namespace": full, "name": "none"}, "spec": {"hard": {"configmaps": "0"}}});
    c.create(merged(quota, "{apiVersion: v1, kind: ResourceQuota}"));
    let probe = || c.api.dry_run(&config_map(full, "probe", &[])).err().map(|error| format!("{error:#}"));
    eventually("the quota", probe, |error| error.as_ref().is_some_and(|error| error.contains("exceeded quota")));
    c.patch("Share", "", &id, "spec: {overlays: null}");
    c.wait_share(&id, |it| it["status"]["succeeded"] == 51 && it["status"]["failed"] == 1);
    wait_skipped(&c, &bare(full), &id, "NoCopy: the namespace cannot get its copy (Refused)");
    assert_eq!(env_from(app(&c.dry_run(bare(&namespaces[51])).object)), ["env"]);
}

#[test]
fn a_mount_that_the_kubelet_could_not_make_is_left_out_of_that_container_alone() {
    let c = Cluster::shared();
    let ns = c.namespace("mounts", &[INJECT]);
    let shares = [("file", "{mountPath: /etc/ssl/certs/corp.crt, subPath: A}"), ("token", "{mountPath: /run/secrets}")]
        .map(|(name, volume)| {
            share(&format!("{ns}-{name}"), inline("ConfigMap", &ns, name, format!("volume: {volume}")))
        });
    let [file, token] = shares.each_ref().map(|it| ready(&c, &ns, name(it), it["spec"].clone()));
    let spec = "
        containers: [{name: app, image: app, volumeMounts: [{name: own, mountPath: /etc/ssl/certs}]}, {name: log, image: app}]
        volumes: [{name: own, configMap: {name: own}}]";
    let nested = merged(bare(&ns), json!({"spec": spec.value()}));
    let mounts =
        |pod: &Value, at: usize, share: &str| pod["spec"]["containers"][at]["volumeMounts"].to_string().contains(share);

    let pod = wait_skipped(&c, &nested, &file, "MountPathTaken: the container's /etc/ssl/certs");
    assert_eq!([mounts(&pod, 0, &file), mounts(&pod, 1, &file), mounts(&pod, 1, &token)], [false, true, false]);
    let causes = ["MountPathTaken: the container's /etc/ssl/certs", "MountPathTaken: the container's /var/run/secrets"];
    told(&c, &nested, &shares).iter().for_each(|text| assert_has(text, &causes));
    assert!(mounts(&c.dry_run(merged(bare(&ns), "spec: {automountServiceAccountToken: false}")).object, 0, &token));
}

#[test]
fn a_pod_that_requires_a_share_is_refused_until_it_gets_it() {
    let c = Cluster::shared();
    let ns = c.namespace("require", &[INJECT]);
    let required = json!({"metadata": {"annotations": {"podshare.dev/require": ns}}});
    let (strict, refusal) =
        (merged(bare(&ns), &required), |pod: &Value| c.api.dry_run(pod).err().map(|it| format!("{it:#}")));
    assert_has(&refusal(&strict).unwrap(), &["HTTP 403", &format!("Share {ns} (it does not exist")]);
    told(&c, &strict, &[])
        .iter()
        .for_each(|text| assert_has(text, &["podshare.dev/require does not let this Pod run"]));

    c.patch("Namespace", "", &ns, &required);
    let demanded = eventually("the namespace's demand", || refusal(&bare(&ns)), Option::is_some).unwrap();
    assert_has(&demanded, &["HTTP 403", &format!("Share {ns} (it does not exist")]);
    c.create(merged(bare(&ns), json!({"metadata": {"annotations": {"podshare.dev/skip-shares": ns}}})));
    c.create(config_map(&ns, "env", &[]));
    c.apply(share(&ns, inline("ConfigMap", &ns, "env", "{envFrom: {}, podSelector: {matchLabels: {app: web}}}")));
    let selected = merged(bare(&ns), "metadata: {labels: {app: web}}");
    eventually("the cause", || refusal(&selected), |why| why.as_ref().is_some_and(|why| why.contains("NameTaken")));
    c.create(bare(&ns));

    c.create(workload("Deployment", &ns, "web"));
    assert_eq!(stays("its Pods", secs(1), || c.list("Pod", &ns, "app=web").len()), 0);
    c.delete("ConfigMap", &ns, "env");
    let pods = eventually("its Pod", || c.list("Pod", &ns, "app=web"), |pods| !pods.is_empty());
    assert!(injected(&pods[0])[&ns]["digest"].is_string());
}
