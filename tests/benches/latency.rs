//! Pod creation through the API server: with no admission, through an in-process policy, and through podshare.

use podshare_sandbox::{Options, wait_for};

use crate::support::*;

const SIDES: [&str; 3] = ["no admission", "MutatingAdmissionPolicy", "podshare"];

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    let flags =
        ["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"];
    let stage = Stage::start_with(Options { api_server_flags: flags.map(String::from).into(), ..Options::default() })?;
    let pods = ["plain", "policy", "podshare"].map(|group| pod(&namespace_name(group, 0)));
    for group in ["plain", "policy"] {
        let mut namespace = namespace(group, 0);
        namespace["metadata"]["labels"] = json!({"group": group});
        stage.api.create(&namespace)?;
    }
    stage.namespaces("podshare", 0..1)?;
    stage.shares(two_shares("podshare"), 1)?;

    let change = |pod: &Value| stage.api.dry_run(pod).map(|reply| change_in(&reply.object));
    let wanted = change(&pods[2])?;
    ensure!(wanted != change(&pods[0])?, "podshare injected nothing");
    policy(&wanted).iter().try_for_each(|object| stage.api.create(object).map(drop))?;
    wait_for("the policy to make podshare's change", || {
        let made = change(&pods[1])?;
        ensure!(made == wanted, "it made {made}, not {wanted}");
        Ok(())
    })?;

    let api_reads = || stage.webhook.metric("podshare_admission_api_reads_total", &[]);
    let (mut samples, reads_before) = (<[Samples; 3]>::default(), api_reads()?);
    let warm_up = scale.of(200);
    for round in 0..warm_up + scale.of(3000) {
        for side in in_turn(round, SIDES.len()) {
            let latency = timed(|| stage.api.create(&pods[side]))?;
            samples[side].0.extend((round >= warm_up).then_some(latency));
        }
    }
    samples.iter().zip(SIDES).for_each(|(samples, side)| samples.print(&format!("Pod create, {side}"), "ms"));
    let [plain, policy, podshare] = samples;
    figure("Pod create, podshare / no admission, median", podshare.median() / plain.median(), "x");
    report.target("Pod create, podshare / policy, median", podshare.median() / policy.median(), 1.0, "x");
    report.target("Pod create, podshare / policy, p99", podshare.p99() / policy.p99(), 1.1, "x");
    report.target("API calls of the webhook during those creates", api_reads()? - reads_before, 0.0, "");
    Ok(())
}

/// The fields that podshare sets, by their paths.
fn change_in(pod: &Value) -> Value {
    let paths = ["/spec/imagePullSecrets", "/spec/containers/0/envFrom", "/metadata/labels", "/metadata/annotations"];
    paths.into_iter().map(|path| (path, pod.pointer(path).cloned())).collect()
}

/// A policy and binding that make that change as a fixed patch, which is the least that a policy can do.
fn policy(change: &Value) -> [Value; 2] {
    let annotations = &change["/metadata/annotations"];
    let expression = format!(
        r#"[JSONPatch{{op: "add", path: "/spec/imagePullSecrets", value: [{{"name": "pull"}}]}},
            JSONPatch{{op: "add", path: "/spec/containers/0/envFrom", value: [{{"secretRef": {{"name": "env"}}}}]}},
            JSONPatch{{op: "add", path: "/metadata/labels/podshare.dev~1injected", value: "true"}},
            JSONPatch{{op: "add", path: "/metadata/annotations", value: {annotations}}}]"#
    );
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1beta1", "kind": kind, "metadata": {"name": "same"}, "spec": spec});
    let policy = json!({
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"group": "policy"}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        },
        "reinvocationPolicy": "IfNeeded",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}],
    });
    [object("MutatingAdmissionPolicy", policy), object("MutatingAdmissionPolicyBinding", json!({"policyName": "same"}))]
}
