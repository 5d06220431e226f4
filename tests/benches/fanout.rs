//! A new Share into every namespace, against a bare client that writes the same objects.

use podshare_runtime::Resource;

use crate::support::*;

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    let stage = Stage::start()?;
    let (mut points, mut ratios) = (Vec::<(usize, f64)>::new(), Vec::new());
    for (namespaces, rounds) in [(scale.of(1_000), 7), (scale.of(10_000), 3)] {
        stage.namespaces("app", points.last().map_or(0, |(made, _)| *made)..namespaces)?;
        let (mut samples, mut copy) = (<[Samples; 2]>::default(), Value::Null);
        for round in 0..rounds {
            let name = format!("round-{namespaces}-{round}");
            // podshare goes first in the first round, and so gives the object for the bare client to write.
            for side in in_turn(round, 2) {
                let took = if side == 0 {
                    podshare(&stage, &name, namespaces)?
                } else {
                    bare(&stage, &copy, &name, namespaces)?
                };
                samples[side].0.push(took);
                if copy.is_null() {
                    copy = stage.api.get("Secret", &namespace_name("app", 0), &name)?.context("no copy")?;
                }
                stage.settle()?;
            }
        }
        let [podshare, bare] = samples;
        bare.print(&format!("{namespaces} namespaces, bare client, {IN_FLIGHT} at a time"), "ms");
        podshare.print(&format!("{namespaces} namespaces, podshare"), "ms");
        points.push((namespaces, podshare.median() * 1e3 / namespaces as f64));
        ratios.push(podshare.median() / bare.median());
    }
    let [(few, few_cost), (many, many_cost)] = [points[0], points[1]];
    report.target(&format!("Fan-out to {few}, podshare / bare client"), ratios[0], 1.1, "x");
    report.target(&format!("Fan-out to {many}, podshare / bare client"), ratios[1], 1.1, "x");
    report.target(&format!("Fan-out per copy, {many} / {few} namespaces"), many_cost / few_cost, 1.2, "x");
    report.curves.push(Curve { cost: "Fan-out time per copy, µs", size: "namespaces", points });
    Ok(())
}

fn podshare(stage: &Stage, name: &str, namespaces: usize) -> Result<f64> {
    let create = || stage.api.create(&share(name, "app", json!({}))).map(drop);
    until_all_seen(stage, &format!("podshare.dev/share={name}"), namespaces, create)
}

fn bare(stage: &Stage, copy: &Value, name: &str, namespaces: usize) -> Result<f64> {
    let name = format!("bare-{name}");
    let objects = (0..namespaces).map(|index| lookalike(copy, &namespace_name("app", index), &name));
    let objects = objects.collect::<Result<Vec<_>>>()?;
    until_all_seen(stage, &format!("baseline.dev/share={name}"), namespaces, || {
        stage.create_all(Resource::SECRET, objects)
    })
}

/// Milliseconds from the first request until a watch has seen the last object.
fn until_all_seen(stage: &Stage, label: &str, count: usize, write: impl FnOnce() -> Result<()>) -> Result<f64> {
    let (arrivals, start) = (stage.arrivals(label)?, Instant::now());
    write()?;
    Ok(millis(arrivals.last_of(count)? - start))
}
