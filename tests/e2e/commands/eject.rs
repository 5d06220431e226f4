//! `podshare eject`, with its patches applied by kubectl and by kustomize.

use super::*;

const TEMPLATE: &str = "
    automountServiceAccountToken: false
    initContainers: [{name: istio-init, image: mesh}, {name: first, image: app}, {name: linkerd-init, image: mesh}]
    containers:
      - {name: istio-proxy, image: mesh}
      - name: app
        image: app
        env: [{name: OWN, value: own}, {name: OPTS, value: $(OPTS) $(OWN)}, {name: KEY, value: $(KEY)!}, {name: LAST}]
        envFrom: [{configMapRef: {name: own}}]
        volumeMounts: [{name: own, mountPath: /own}, {name: own, mountPath: /two}]
    volumes: [{name: own, emptyDir: {}}]";

fn eject(c: &Cluster, arguments: &[&str]) -> Ran {
    c.podshare(&[&["eject"], arguments].concat())
}

/// Applies each patch as the manual does.
fn apply(c: &Cluster, patches: &str) {
    for patch in patches.split("---\n") {
        let file = c.file("patch.yaml", patch);
        c.kubectl(&["patch", "-f", &file, "--patch-file", &file]).ok();
    }
}

/// A template's Pod, as admitted in a namespace.
fn next_pod(c: &Cluster, namespace: &str, workload: &Value) -> Value {
    let template = workload.pointer("/spec/jobTemplate/spec/template").unwrap_or(&workload["spec"]["template"]);
    c.dry_run(merged(pod(namespace, "next"), json!({"spec": template["spec"]}))).object["spec"].take()
}

#[test]
fn patched_workloads_have_what_injection_gave_them_and_no_longer_depend_on_it() {
    let c = Cluster::shared();
    let (ns, plain) = (c.namespace("eject", &[INJECT]), c.namespace("eject-plain", &[]));
    c.patch("ServiceAccount", &ns, "default", "imagePullSecrets: [{name: inherited}]");
    let inject = "
        env: [{name: OPTS, value: -x $y}, {name: KEY, key: A}, {name: NEW, value: 'yes'}, {name: LAST, value: lost}]
        volumeMounts: [{mountPath: /one, subPath: A}, {mountPath: /two}]";
    let spec = merged(env_spec(&[&ns], &[("A", "1")]), json!({"inject": inject.value(), "copy": {"versioned": true}}));
    c.apply_ready(share(&ns, spec));
    let pull =
        "resource: {kind: Secret, metadata: {name: pull}, type: kubernetes.io/dockercfg, data: {.dockercfg: e30=}}";
    let pull = merged(json!({"targets": only(&[&ns]), "inject": {"imagePullSecret": {}}}), pull);
    c.apply_ready(share(&format!("{ns}-pull"), pull));

    let web = json!({"spec": {"replicas": 0, "template": {"spec": TEMPLATE.value()}}});
    let web = merged(workload("Deployment", &ns, "web"), web);
    let template = json!({"spec": merged(TEMPLATE.value(), "restartPolicy: Never")});
    let job = json!({"schedule": "@yearly", "suspend": true, "jobTemplate": {"spec": {"template": template}}});
    let job =
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "job", "namespace": ns}, "spec": job});
    let opted_out = "spec: {replicas: 0, template: {metadata: {labels: {podshare.dev/inject: disabled}}}}";
    c.create(merged(workload("StatefulSet", &ns, "alone"), opted_out));
    let workloads = [web, job].map(|it| (c.create(&it), it).1);

    let has_all = |spec: &Value| items(&spec["imagePullSecrets"]).len() == 2 && items(&spec["volumes"]).len() == 2;
    let version =
        format!("env-{}", text(&c.get("ConfigMap", &ns, "env")["metadata"]["annotations"]["podshare.dev/digest"]));
    let expected = workloads.each_ref().map(|it| {
        let spec =
            eventually("injection", || next_pod(&c, &ns, it), |it| has_all(it) && it.to_string().contains(&version));
        let mut spec = parsed(&spec.to_string().replace(&version, "env"));
        // One name cannot stand twice in a patch, so the container's own values take in the Share's.
        spec["containers"][1]["env"] = "
            - {name: PODSHARE_KEY, valueFrom: {configMapKeyRef: {name: env, key: A, optional: true}}}
            - {name: NEW, value: 'yes'}
            - {name: OWN, value: own}
            - {name: OPTS, value: -x $$y $(OWN)}
            - {name: KEY, value: $(PODSHARE_KEY)!}
            - {name: LAST}"
            .value();
        spec
    });

    [ns.clone(), format!("{ns}-pull")]
        .iter()
        .for_each(|it| drop(c.wait_share(it, |it| it["status"]["rollout"]["phase"] == "Complete")));
    let ran = eject(&c, &["-n", &ns]);
    assert_eq!((ran.code, ran.stdout.documents().len(), &*ran.stderr), (1, 2, ""));
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "ejected.yaml", &ran.stdout);
    write(folder.path(), "base.yaml", format!("---\n{}\n---\n{}", workloads[0], workloads[1]));
    write(folder.path(), "kustomization.yaml", "{resources: [base.yaml], patches: [{path: ejected.yaml}]}");
    let built = run(tool("kustomize").arg("build").arg(folder.path())).ok().documents();
    apply(&c, &ran.stdout);
    for (original, expected) in workloads.iter().zip(expected) {
        let live = c.get(text(&original["kind"]), &ns, name(original));
        assert_eq!(next_pod(&c, &plain, &live), expected, "by kubectl");
        let built = built.iter().find(|it| it["kind"] == original["kind"]).unwrap();
        assert_eq!(next_pod(&c, &plain, built), expected, "by kustomize");
        assert_eq!(
            next_pod(&c, &ns, &live).to_string().replace(&version, "env"),
            expected.to_string(),
            "injected again"
        );
    }
    assert_eq!(eject(&c, &["-n", &ns]).ok(), "");
}

#[test]
fn one_share_is_ejected_with_only_those_that_must_go_on_winning() {
    let c = Cluster::shared();
    let ns = c.namespace("eject-one", &[INJECT]);
    for (name, key) in [("a", "LEVEL"), ("b", "LEVEL"), ("c", "OTHER"), ("d", "LEVEL")] {
        let spec = merged(env_spec(&[&ns], &[(key, name)]), json!({"copy": {"name": name}}));
        c.apply_ready(share(&format!("{ns}-{name}"), spec));
    }
    c.create(merged(workload("Deployment", &ns, "web"), "spec: {replicas: 0}"));

    let ran = eject(&c, &[&format!("{ns}-b")]);
    let entries = "[{configMapRef: {name: b}}, {configMapRef: {name: d}}]".value();
    assert_eq!(
        ran.stdout.value()["spec"]["template"]["spec"],
        json!({"containers": [{"name": "app", "envFrom": entries}]})
    );
    assert_line(&ran.stderr, &["Deployment", &format!("{ns}-d too")]);
    apply(&c, &ran.stdout);
    assert_eq!([eject(&c, &[&format!("{ns}-b")]).code, eject(&c, &["-n", &ns]).code], [0, 1]);
    for typo in [&["no-such-share"][..], &["-n", "no-such-namespace"]] {
        let ran = eject(&c, typo);
        assert!(ran.code == 2 && ran.stderr.contains("there is no"), "{ran:?}");
    }
}

#[test]
fn what_no_patch_can_reach_is_named_and_still_depends_on_injection() {
    let c = Cluster::shared();
    let ns = c.namespace("eject-hand", &[INJECT]);
    c.apply_ready(share(&ns, env_spec(&[&ns], &[("A", "1")])));
    eventually("injection", || c.dry_run(pod(&ns, "bare")).object, |it| it["metadata"]["labels"].is_object());
    c.create(pod(&ns, "bare"));
    assert_eq!(eject(&c, &["-n", &ns]).ok(), "");

    let owner = c.create(config_map(&ns, "operator", &[])).object;
    let owner =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "uid": uid(&owner), "controller": true});
    c.create(merged(pod(&ns, "owned"), json!({"metadata": {"ownerReferences": [owner]}})));
    let template = json!({"spec": merged(pod(&ns, "")["spec"].take(), "restartPolicy: Never")});
    let job = json!({"suspend": true, "template": template});
    c.create(
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once", "namespace": ns}, "spec": job}),
    );
    let ran = eject(&c, &["-n", &ns]);
    assert_eq!((ran.code, &*ran.stdout), (1, ""));
    assert_line(&ran.stderr, &["Job", "once", "cannot be patched"]);
    assert_line(&ran.stderr, &["the Pods of", "ConfigMap operator", "by hand"]);
}

#[test]
fn a_template_that_a_patch_would_get_wrong_has_none_and_a_stuck_rollout_still_depends() {
    let c = Cluster::shared();
    let ns = c.namespace("eject-wrong", &[INJECT]);
    c.apply_ready(share(&ns, merged(env_spec(&[&ns], &[]), "inject: {env: [{name: A, value: a}]}")));
    let stored =
        eventually("injection", || c.dry_run(pod(&ns, "bare")).object, |it| it["metadata"]["labels"].is_object());
    let deploy = |name: &str, replicas: u32, template: Value| {
        c.create(merged(
            workload("Deployment", &ns, name),
            json!({"spec": {"replicas": replicas, "template": template}}),
        ));
    };
    let app = |fields: &str| json!({"spec": {"containers": [merged(json!({"name": "app", "image": "app"}), fields)]}});
    deploy(
        "copied",
        0,
        json!({"metadata": {"annotations": stored["metadata"]["annotations"]}, "spec": stored["spec"]}),
    );
    deploy("twice", 0, app("env: [{name: L, value: a}, {name: X, value: $(L)}, {name: L, value: b}]"));
    deploy("stuck", 1, app("envFrom: [{configMapRef: {name: own-89g4tffbfk}}]"));
    let old = eventually("the Pod", || c.list("Pod", &ns, ""), |pods| pods.len() == 1).remove(0);
    let ready = "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}";
    c.patch("Pod", &ns, &format!("{}/status", name(&old)), ready);

    let ran = eject(&c, &["-n", &ns]);
    assert_eq!(name(&ran.stdout.value()), "stuck");
    assert_line(&ran.stderr, &["Deployment copied", "copied from a Pod"]);
    assert_line(&ran.stderr, &["Deployment twice", "one variable twice"]);
    assert_line(&ran.stderr, &["Deployment stuck", "own-89g4tffbfk", "take the hash off"]);
    apply(&c, &ran.stdout);
    ["copied", "twice"].iter().for_each(|name| c.delete("Deployment", &ns, name));
    let ran = eject(&c, &["-n", &ns]);
    assert_line(&ran.stderr, &["the Pods of Deployment stuck", "let its rollout finish"]);
    assert_eq!(ran.exited(1), "");

    let user = unique("tenant");
    c.grant(&user, "", "[{apiGroups: ['', podshare.dev], resources: [namespaces, shares], verbs: [list, get]}]");
    let blind = c.user(&user).podshare(&["eject", "-n", &ns]);
    assert!(blind.code == 2 && blind.stderr.contains("MutatingWebhookConfiguration"), "{blind:?}");
}

#[test]
fn a_ready_pod_still_depends_on_a_share_that_its_successor_would_skip() {
    let c = Cluster::shared();
    let ns = c.namespace("eject-skip", &[INJECT]);
    c.create(config_map(&ns, "env", &[("A", "a")]));
    let spec = json!({"source": {"kind": "ConfigMap", "namespace": ns, "name": "env"}, "targets": only(&[&ns])});
    c.apply_ready(share(&ns, merged(spec, "inject: {env: [{name: A, key: A}]}")));
    eventually("injection", || c.dry_run(pod(&ns, "bare")).object, |it| it["spec"]["containers"][0]["env"].is_array());
    c.create(workload("Deployment", &ns, "web"));
    let old = eventually("the Pod", || c.list("Pod", &ns, ""), |pods| pods.len() == 1).remove(0);
    let ready = "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}";
    c.patch("Pod", &ns, &format!("{}/status", name(&old)), ready);
    c.patch("ConfigMap", &ns, "env", "data: {A: null, B: b}");
    c.wait_unready(&ns, "InvalidContent");

    let ran = eject(&c, &["-n", &ns]);
    assert_line(&ran.stderr, &["no patch gives Deployment web", "what it skips", "NameTaken"]);
    assert_line(&ran.stderr, &["the Pods of Deployment web", "by hand"]);
    assert_eq!(ran.exited(1), "");
}
