//! A syncer that starts on many Shares, on large ones, and on many combinations of overlays.

use podshare_runtime::Resource;

use crate::support::*;

const SOURCE_NAMESPACES: usize = 10;

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    start_on(report, scale.of(1000), 100)?;
    start_on(report, scale.of(50), 900_000)?;
    combinations(scale, report)
}

/// Each Share has a source of its own and two targets. The syncer starts on new Shares, and then on served ones.
fn start_on(report: &mut Report, count: usize, bytes: usize) -> Result<()> {
    let (stage, what) = (Stage::start()?, format!("{count} Shares of {bytes} bytes"));
    stage.namespaces("home", 0..SOURCE_NAMESPACES)?;
    stage.namespaces("app", 0..2)?;
    stage.syncer.terminate()?;
    let place = |index: usize| (namespace_name("home", index % SOURCE_NAMESPACES), format!("share-{index}"));
    stage.create_all(Resource::SECRET, (0..count).map(place).map(|(home, name)| secret(&home, &name, bytes)))?;
    let following = |(home, name): (String, String)| {
        share(&name, "app", json!({"resource": null, "source": {"kind": "Secret", "namespace": home, "name": name}}))
    };
    stage.create_all(Resource::SHARE, (0..count).map(place).map(following))?;

    let (arrivals, start) = (stage.arrivals("podshare.dev/share")?, Instant::now());
    let (served, open) = with_most_descriptors(&stage.syncer, || {
        let arrivals = arrivals;
        stage.syncer.respawn()?;
        let served = arrivals.last_of(2 * count)?;
        (0..count).try_for_each(|index| stage.wait_for_copies(&place(index).1, 2)).map(|()| served)
    })?;
    figure(&format!("{what}: until the last copy"), (served - start).as_secs_f64(), "s");
    report.target(&format!("{what}: the syncer's descriptors"), open as f64, 99.0, "");
    report.target(&format!("{what}: its peak memory"), memory(&stage.syncer, "VmHWM")?, 64.0, "MiB");
    figure(&format!("{what}: the webhook's peak memory"), memory(&stage.webhook, "VmHWM")?, "MiB");
    stage.restart()?;
    report.target(&format!("{what}: its peak after a restart"), memory(&stage.syncer, "VmHWM")?, 64.0, "MiB");
    report.target(
        &format!("{what}: Leases lost"),
        stage.syncer.log().matches("lost the Lease").count() as f64,
        0.0,
        "",
    );
    Ok(())
}

/// Eight overlays of 100 KB, each for a label of its own. The same number of namespaces has two combinations, then all different ones.
fn combinations(scale: Scale, report: &mut Report) -> Result<()> {
    let (stage, namespaces, mut peaks) = (Stage::start()?, scale.of(250), Vec::new());
    let overlay = |bit: usize| json!({"selector": {"matchLabels": {format!("bit-{bit}"): "1"}}, "data": {format!("K{bit}"): "x".repeat(100_000)}});
    for (group, combination) in
        [("few", (|index| 0b111_1111 << (index % 2)) as fn(usize) -> usize), ("many", |index| index)]
    {
        let labelled = |index| {
            let mut namespace = namespace(group, index);
            for bit in 0..8 {
                namespace["metadata"]["labels"][format!("bit-{bit}")] =
                    (combination(index) >> bit & 1).to_string().into();
            }
            namespace
        };
        stage.create_all(Resource::NAMESPACE, (0..namespaces).map(labelled))?;
        stage.restart()?;
        stage.shares([share(group, group, json!({"overlays": Value::from_iter((0..8).map(overlay))}))], namespaces)?;
        peaks.push(memory(&stage.syncer, "VmHWM")?);
        figure(&format!("The syncer's peak memory, {group} combinations of overlays"), peaks[peaks.len() - 1], "MiB");
    }
    report.target("The syncer's peak memory, many combinations / few", peaks[1] / peaks[0], 1.3, "x");
    Ok(())
}
