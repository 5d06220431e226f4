//! No Secret value leaves podshare, whatever goes wrong.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

/// Every value starts with this. Its length is a multiple of three, so their base64 forms share a prefix too.
const MARK: &str = "s3cr3tv4lu3x";

/// A policy that refuses Secrets in namespaces labelled `strict`, and is careless enough to quote them.
const QUOTING_POLICY: &str = r#"
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: quoting}
    spec:
      matchConstraints:
        namespaceSelector: {matchLabels: {strict: "true"}}
        resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE]}]
      validations: [{expression: "false", messageExpression: "'too weak: ' + (oldObject == null ? object : oldObject).data.password"}]
    ---
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: quoting}
    spec: {policyName: quoting, validationActions: [Deny]}"#;

#[test]
fn no_secret_value_reaches_logs_events_status_or_metrics() {
    let c = Cluster::own().flags(&["--log-level", "trace", "--log-format", "json"]).start();
    let (ns, strict) = (c.namespace("app", &[INJECT]), c.namespace("strict", &[("strict", "true")]));
    let later = c.namespace("later", &[]);
    let value = |suffix: &str| format!("{MARK}-{suffix}");
    let password = |namespace, name, suffix| secret(namespace, name, &[("password", &value(suffix))]);
    c.apply(QUOTING_POLICY);
    let quoted = || c.api.dry_run(&password(&strict, "probe", "probe")).err().map(|error| format!("{error:#}"));
    assert_has(&eventually("the policy", quoted, Option::is_some).unwrap(), &[&BASE64_STANDARD.encode(MARK)]);

    // `kubectl apply` also leaves the values in an annotation.
    c.kubectl(&["apply", "-f", &c.file("source.json", password("default", "source", "first").to_string())]).ok();
    let source = json!({"source": {"kind": "Secret", "namespace": "default", "name": "source"}});
    let inline = |name, content: Value| json!({"resource": merged(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}), content)});
    let spec = |name: &str, origin: &Value, rest: Value| {
        share(name, merged(merged(json!({"targets": only(&[&ns]), "copy": {"name": name}}), origin), rest))
    };

    let injected = json!({"inject": {"envFrom": {}}, "overlays": [{"data": {"extra": value("overlay")}}]});
    c.apply_ready(spec("good", &source, injected));
    c.apply_ready(spec("inline", &inline("inline", json!({"stringData": {"a": value("inline")}})), json!({})));
    c.apply(password("default", "source", "second"));
    eventually_eq("the change", value("second"), || c.data("Secret", &ns, "good")["password"].clone());
    c.patch("Secret", &ns, "good", json!({"stringData": {"password": value("tampered")}}));
    eventually_eq("the repair", value("second"), || c.data("Secret", &ns, "good")["password"].clone());
    let container = json!({"name": "app", "image": "app", "env": [{"name": "A", "value": value("pod")}]});
    c.create(merged(pod(&ns, "web"), json!({"spec": {"containers": [container]}})));

    c.create(password(&ns, "taken", "foreign"));
    let pull_secret =
        json!({"type": "kubernetes.io/dockerconfigjson", "keys": [{"key": "password", "as": ".dockerconfigjson"}]});
    let broken = [
        spec("taken", &source, json!({})),
        spec("refused", &source, json!({"targets": only(&[&strict])})),
        spec("not-json", &source, json!({"copy": pull_secret})),
        spec("no-key", &source, json!({"copy": {"keys": [{"key": "absent"}]}})),
        spec("not-base64", &inline("not-base64", json!({"data": {"a": value("!")}})), json!({})),
        spec("no-label", &source, json!({"overlays": [{"template": {"a": value("{{namespace.labels.absent}}")}}]})),
        spec("unclosed", &source, json!({"overlays": [{"template": {"a": value("{{")}}]})),
        spec("unknown", &source, json!({"overlays": [{"template": {"a": format!("{{{{{MARK}}}}}")}}]})),
    ];
    for share in &broken {
        // Some are refused at apply, which tells their author and nobody else.
        if let Err(refusal) = c.try_apply(share) {
            assert_has(&refusal, &[name(share), "is invalid"]);
            continue;
        }
        c.wait_share(name(share), |share| {
            condition(share, "Stalled")["status"] == "True" || share["status"]["failed"] == 1
        });
    }
    assert_has(&c.share("refused")["status"].to_string(), &["ValidatingAdmissionPolicy 'quoting'"]);
    // The policy now quotes the copy's old value, which the syncer no longer knows.
    c.apply_ready(spec("outgrown", &source, json!({"targets": only(&[&later])})));
    c.label_namespace(&later, "strict", Some("true"));
    let update = || c.try_patch("Secret", &later, "outgrown", json!({"metadata": {"labels": {"probe": unique("a")}}}));
    eventually("the policy", update, |reply| reply.as_ref().is_err_and(|error| error.contains("too weak")))
        .unwrap_err();
    c.apply(password("default", "source", "\"third\""));
    c.wait_unready("outgrown", "Refused");
    let events = || c.list("Event", "", "").into_iter().filter(|event| event["involvedObject"]["kind"] == "Share");
    eventually(
        "an Event of the refusal",
        || Vec::from_iter(events()),
        |events| events.iter().any(|event| event["involvedObject"]["name"] == "refused" && event["type"] == "Warning"),
    );

    let mut shown = Vec::from_iter(events().map(|event| event.to_string()));
    shown.extend(c.list("Share", "", "").iter().map(|share| share["status"].to_string()));
    shown.extend([c.get("Pod", &ns, "web"), c.get("Secret", &ns, "good")].map(|it| it["metadata"].to_string()));
    shown.extend([&["status"][..], &["status", "outgrown"]].map(|command| c.podshare(command).ok()));
    for replica in [c.webhook(), c.syncer()] {
        shown.extend([ok(replica.metrics()), ok(replica.fetch("/readyz")).1]);
        ok(replica.begin_termination());
    }
    for replica in [c.webhook(), c.syncer()] {
        eventually("an exit", || replica.exit_status(), Option::is_some);
        let log = replica.log();
        let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
        assert!(lines.iter().any(|line| line["level"] == "TRACE"));
        shown.push(log);
    }
    let own_secrets = c.list("Secret", NAMESPACE, "!owner");
    let own_values = own_secrets.iter().flat_map(|secret| secret["data"].as_object().unwrap().values()).map(text);
    let mut forbidden = vec![MARK.to_owned(), BASE64_STANDARD.encode(MARK), "PRIVATE KEY".to_owned()];
    forbidden.push(format!("{:?}", MARK.as_bytes()).trim_matches(['[', ']']).to_owned());
    forbidden.extend(own_values.filter(|value| value.len() > 16).map(str::to_owned));
    for line in shown.iter().flat_map(|text| text.lines()) {
        assert!(!forbidden.iter().any(|value| line.contains(value)), "a Secret value shows in: {line}");
    }
}
