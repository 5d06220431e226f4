//! Memory must follow neither the cluster's other Secrets nor the size of the copies.

use podshare_runtime::Resource;

use crate::support::*;

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    let (stage, namespaces, secrets) = (Stage::start()?, scale.of(500), scale.of(2000));
    stage.namespaces("app", 0..namespaces)?;
    stage.shares(two_shares("app"), namespaces)?;
    let without = peak_after_restart(&stage, "small copies only")?;

    let unrelated = |index| secret(&namespace_name("app", index % namespaces), &format!("other-{index}"), 100_000);
    stage.create_all(Resource::SECRET, (0..secrets).map(unrelated))?;
    let with = stage.memory("VmHWM")?.max(peak_after_restart(&stage, "unrelated Secrets")?);
    report.target(&format!("More memory for {secrets} unrelated Secrets of 100 KB"), with - without, 2.0, "MiB");

    stage.api.create(&secret("default", "large", 300_000))?;
    let source = json!({"resource": null, "source": {"kind": "Secret", "namespace": "default", "name": "large"}});
    stage.shares([share("large", "app", source)], namespaces)?;
    let with = peak_after_restart(&stage, "large copies")?;
    report.target(
        &format!("More memory for a restart with {namespaces} copies of 300 KB"),
        with - without,
        32.0,
        "MiB",
    );
    Ok(())
}

fn peak_after_restart(stage: &Stage, with: &str) -> Result<f64> {
    let mut peaks = Samples::default();
    for _ in 0..3 {
        stage.restart()?;
        peaks.0.push(stage.memory("VmHWM")?);
    }
    peaks.print(&format!("Peak memory after a restart, {with}"), "MiB");
    Ok(peaks.median())
}
