//! The syncer's memory with many workloads, and its CPU for one Pod's event as they grow in number.

use podshare_runtime::Resource;

use crate::support::*;

const PER_NAMESPACE: usize = 10;
const REPLICAS: usize = 3;

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    let (stage, namespaces) = (Stage::start()?, scale.of(1000));
    stage.namespaces("app", 0..namespaces)?;
    let more = json!({"inject": {"envFrom": {}}, "rollout": {"restart": true}});
    stage.shares([share("env", "app", more)], namespaces)?;
    let mut costs = Vec::new();
    for range in [0..namespaces / 10, namespaces / 10..namespaces] {
        let workloads = range.end * PER_NAMESPACE;
        let all = range.flat_map(|namespace| (0..PER_NAMESPACE).map(move |index| deployment(namespace, index)));
        stage.create_all(Resource::DEPLOYMENT, all)?;
        stage.wait_for_status("env", "/consumers/total", workloads)?;
        stage.settle()?;
        let last =
            stage.api.list("Pod", &namespace_name("app", workloads / PER_NAMESPACE - 1), "podshare.dev/injected")?;
        ensure!(last.len() == PER_NAMESPACE * REPLICAS, "the last namespace has {} injected Pods", last.len());
        let cost = cpu_per_event(&stage, scale.of(3000))?;
        figure(&format!("Syncer CPU for one Pod event, {workloads} workloads"), cost, "µs");
        costs.push(cost);
    }
    report.target("One Pod event, against a tenth of the workloads", costs[1] / costs[0], 2.0, "times");
    let running = memory(&stage.syncer, "VmHWM")?;
    stage.restart()?;
    let restarted = memory(&stage.syncer, "VmHWM")?;
    figure("Peak memory of the syncer, while the workloads came", running, "MiB");
    figure("Peak memory of the syncer, after a restart", restarted, "MiB");
    let (workloads, pods) = (namespaces * PER_NAMESPACE, namespaces * PER_NAMESPACE * REPLICAS);
    report.target(
        &format!("Peak memory of the syncer, {workloads} workloads, {pods} Pods"),
        running.max(restarted),
        120.0,
        "MiB",
    );
    Ok(())
}

fn deployment(namespace: usize, index: usize) -> Value {
    let (namespace, name) = (namespace_name("app", namespace), format!("service-{index}"));
    let labels = json!({"app.kubernetes.io/name": name, "app.kubernetes.io/instance": namespace, "app.kubernetes.io/version": "1.2.3"});
    let template = json!({"metadata": {"labels": labels}, "spec": pod(&namespace)["spec"]});
    let spec = json!({"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

/// Makes the Pods of one namespace ready and unready in turn. Each such event also brings one of its Deployment.
fn cpu_per_event(stage: &Stage, events: usize) -> Result<f64> {
    let namespace = namespace_name("app", 0);
    let (pods, before) = (stage.api.list("Pod", &namespace, "")?, cpu_time(&stage.syncer)?);
    for (event, pod) in pods.iter().cycle().take(events).enumerate() {
        let ready = if (event / pods.len()).is_multiple_of(2) { "True" } else { "False" };
        let status = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}});
        stage.api.patch(
            "Pod",
            &namespace,
            &format!("{}/status", pod["metadata"]["name"].as_str().unwrap_or_default()),
            &status,
        )?;
    }
    stage.settle()?;
    Ok((cpu_time(&stage.syncer)? - before).as_secs_f64() * 1e6 / events as f64)
}
