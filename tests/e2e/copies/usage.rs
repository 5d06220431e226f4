//! What keeps an unwanted copy, what finding that out costs, and how status and the commands tell of it.

use super::*;

const GATEWAYS: &str = "
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: gateways.gateway.networking.k8s.io, annotations: {api-approved.kubernetes.io: unapproved}}
    spec:
      group: gateway.networking.k8s.io
      scope: Namespaced
      names: {kind: Gateway, plural: gateways}
      versions:
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}";

/// Objects that name the Secret `it`, and make no Pod.
fn users() -> Vec<Value> {
    let pod = merged(pod("", "user")["spec"].clone(), "imagePullSecrets: [{name: it}]");
    let idle = |kind| merged(workload(kind, "", "user"), json!({"spec": {"replicas": 0, "template": {"spec": pod}}}));
    let job = json!({"suspend": true, "template": {"spec": merged(pod.clone(), "restartPolicy: Never")}});
    let ingress = "{tls: [{secretName: it}], defaultBackend: {service: {name: web, port: {number: 80}}}}";
    let gateway = "listeners: [{tls: {certificateRefs: [{name: it}]}}]";
    vec![
        idle("Deployment"),
        idle("StatefulSet"),
        idle("ReplicaSet"),
        merged(idle("DaemonSet"), "spec: {replicas: null}"),
        merged(idle("ReplicationController"), "{apiVersion: v1, spec: {selector: null}}"),
        json!({"apiVersion": "batch/v1", "kind": "Job", "spec": job}),
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "spec": {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job}}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "imagePullSecrets": [{"name": "it"}]}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "secrets": [{"name": "it"}]}),
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "spec": ingress.value()}),
        json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "spec": gateway.value()}),
    ]
}

#[test]
fn whatever_names_a_copy_keeps_it_through_a_selector_typo_also_in_a_confined_install() {
    let namespaces: Vec<_> = (0..=users().len()).map(|index| format!("team-{index:02}")).collect();
    let setup = Cluster::own().values(json!({"watchNamespaces": namespaces})).without_webhook();
    let c = setup.flags(&["--watch-namespaces", &namespaces.join(",")]).start();
    c.apply(GATEWAYS);
    for (user, namespace) in users().into_iter().zip(&namespaces) {
        let user = merged(user, json!({"metadata": {"namespace": namespace, "name": "user"}}));
        eventually("its kind", || c.try_create(&user), Result::is_ok).unwrap();
    }
    c.apply_ready(share("tls", inline_secret(only(&["team-*"]))));
    let (unused, used) = namespaces.split_last().unwrap();
    let plan = c.podshare(&["plan", "--delete", "tls"]);
    let parts =
        ["prune Secret it in team-11\n", "keep Secret it in team-09: Ingress user uses it", "11 copies would stay"];
    assert_has(&plan.stdout, &parts);
    assert_eq!(plan.code, 1);

    amend(&c, "tls", json!({"targets": only(&["taem-*"])}));
    c.wait_gone(SECRET, unused, "it");
    let ready = condition(&wait_retained(&c, "tls", used.len()), "Ready").clone();
    assert_eq!([&ready["status"], &ready["reason"]], ["True", "NoTargets"]);
    let is_warning = |event: &Value| event["type"] == "Warning" && event["reason"] == "NoTargets";
    eventually("a Warning", || c.list("Event", "default", ""), |events| events.iter().any(is_warning));
    assert_eq!(stays("the copies", QUIET, || holders(&c, SECRET, "tls")), used);
    assert_has(&c.podshare(&["status", "tls"]).ok(), &["NoTargets", "11 unwanted copies"]);
    let told = ["Secret it, of Share tls: CronJob user uses it", "kubectl delete secret it -n team-06"];
    assert_has(&c.podshare(&["explain", "ns/team-06"]).ok(), &told);

    a_refused_list_keeps_the_copy_and_status_says_so(&c, &used[0]);
    c.delete("Share", "", "tls");
    assert_has(&c.podshare(&["explain", "ns/team-09"]).ok(), &["its Share is gone, and Ingress user uses it"]);
    c.delete("Ingress", "team-09", "user");
    c.wait_gone(SECRET, "team-09", "it");
    assert_eq!(holders(&c, SECRET, "tls").len(), used.len() - 2);
}

fn a_refused_list_keeps_the_copy_and_status_says_so(c: &Cluster, namespace: &str) {
    let rules = c.get("Role", namespace, "podshare")["rules"].clone();
    let fewer: Vec<_> = items(&rules).iter().filter(|rule| rule["resources"][0] != "ingresses").collect();
    c.patch("Role", namespace, "podshare", json!({"rules": fewer}));
    let account = c.service_account(NAMESPACE, "podshare");
    let refusal = eventually("the right to be gone", || account.api.list("Ingress", namespace, ""), Result::is_err);
    assert_has(&format!("{:#}", refusal.unwrap_err()), &["forbidden", "ingresses"]);
    c.delete("Deployment", namespace, "user");
    let says = |share: &Value| text(&condition(share, "Ready")["message"]).contains("stays: cannot list ingresses in");
    c.wait_share("tls", says);
    assert!(c.exists(SECRET, namespace, "it"));
    c.patch("Role", namespace, "podshare", json!({"rules": rules}));
    c.wait_gone(SECRET, namespace, "it");
    c.wait_share("tls", |share| !says(share));
}

#[test]
fn checks_for_use_cost_calls_only_while_a_copy_is_unwanted_and_few_while_it_stays() {
    let (c, id) = (Cluster::shared(), unique("cost"));
    let namespaces = members(&c, &id, 20);
    let is_list = |it: &Value| it["verb"] == "list" && text(&it["objectRef"]["namespace"]).starts_with(&id);
    let lists = || requests(&c).into_iter().filter(is_list).collect::<Vec<_>>();
    for namespace in &namespaces {
        c.create(merged(users().remove(9), json!({"metadata": {"namespace": namespace, "name": "user"}})));
    }
    c.apply_ready(share(&id, inline_secret(group(&id))));
    assert_eq!(lists().len(), 0);

    amend(&c, &id, "targets: {namespaceLabelSelector: null}");
    let of =
        |resource: &str| lists().iter().filter(|it| it["objectRef"]["resource"] == resource).map(received).collect();
    let mut checks: Vec<_> = eventually("a second look at each", || of("ingresses"), |all: &Vec<_>| all.len() >= 40);
    checks.sort();
    assert!(checks[39].duration_since(checks[0]).unwrap() >= secs(5));
    assert_eq!(of("pods").len(), 20, "a second look begins with the kind that kept the copy");

    amend(&c, &id, json!({"targets": group(&id)}));
    wait_retained(&c, &id, 0);
    stays("the lists", secs(6), || lists().len());
}

#[test]
fn a_pod_on_a_version_keeps_the_plain_copy_and_an_unused_version_makes_room_under_a_quota() {
    let c = Stage::new(&["--prune-grace=1s"]);
    let id = c.namespace("versions", &[]);
    let quota = json!({"metadata": {"namespace": id, "name": "few"}, "spec": {"hard": {"secrets": "3"}}});
    c.create(merged(quota, "{apiVersion: v1, kind: ResourceQuota}"));
    c.wait("ResourceQuota", &id, "few", |quota| quota["status"]["used"]["secrets"] == "0");
    c.apply_ready(share(&id, merged(inline_secret(only(&[&id])), "{copy: {versioned: true}, inject: {envFrom: {}}}")));
    let current =
        || format!("it-{}", text(&c.get(SECRET, &id, "it")["metadata"]["annotations"]["podshare.dev/digest"]));
    let run = |name: &str| {
        c.create(merged(
            pod(&id, name),
            json!({"spec": {"volumes": [{"name": "v", "secret": {"secretName": current()}}]}}),
        ))
    };
    run("first");
    let first = current();
    amend(&c, &id, "resource: {stringData: {A: '2'}}");
    wait_revision(&c, &id, 2);
    amend(&c, &id, "resource: {stringData: {A: '3'}}");
    assert_has(failure(&c.wait_unready(&id, "Refused")), &["exceeded quota"]);
    let served = || (c.exists(SECRET, &id, &first), c.data(SECRET, &id, &current()));
    assert_eq!(stays("the versions", QUIET, served), (true, json!({"A": "2"})));

    c.delete("Pod", &id, "first");
    wait_revision(&c, &id, 3);
    run("third");
    amend(&c, &id, json!({"targets": only(&[])}));
    eventually_eq("the copies", 2, || holders(&c, SECRET, &id).len());
    assert_eq!(stays("the copies", secs(3), served), (false, json!({"A": "3"})));
}
