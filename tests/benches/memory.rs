//! The peak memory of both processes together, as the copies grow in number.

use podshare_runtime::Resource;

use crate::support::*;

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    let (stage, namespaces) = (Stage::start()?, scale.of(10_000));
    figure("Peak memory, empty cluster", stage.memory("VmHWM")?, "MiB");
    stage.namespaces("app", 0..namespaces)?;
    // With restarts on, the syncer also watches the Pods.
    let more = json!({"inject": {"envFrom": {}}, "rollout": {"restart": true}});
    let mut points = Vec::new();
    for shares in [0..1, 1..3, 3..10] {
        let copies = shares.end * namespaces;
        stage.shares(shares.map(|index| share(&format!("share-{index}"), "app", more.clone())), namespaces)?;
        if points.is_empty() {
            report.target(&format!("Memory as PSS, {copies} copies"), stage.memory("Pss")?, 40.0, "MiB");
        }
        points.push((copies, peak(&stage, &format!("{copies} copies"))?));
    }
    let many = points[2].0;

    stage.create_all(Resource::POD, (0..namespaces).map(|index| pod(&namespace_name("app", index))))?;
    let injected = stage.api.list("Pod", &namespace_name("app", 0), "podshare.dev/injected")?;
    ensure!(!injected.is_empty(), "the Pods were not injected");
    stage.settle()?;
    let running = peak(&stage, "with Pods")?;
    stage.restart()?;
    let highest = running.max(peak(&stage, "with Pods, after a restart")?);
    report.target(&format!("Peak memory, {many} copies and {namespaces} injected Pods"), highest, 160.0, "MiB");
    report.curves.push(Curve { cost: "Peak memory of both processes, MiB", size: "copies", points });
    Ok(())
}

fn peak(stage: &Stage, when: &str) -> Result<f64> {
    figure(&format!("Peak memory of the webhook, {when}"), memory(&stage.webhook, "VmHWM")?, "MiB");
    figure(&format!("Peak memory of the syncer, {when}"), memory(&stage.syncer, "VmHWM")?, "MiB");
    stage.memory("VmHWM")
}
