//! The syncer's CPU for one more namespace: in a cluster ten times the size, and with patterns in place of names.

use crate::support::*;

const ROUNDS: usize = 5;
const PER_ROUND: usize = 10;

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    let stages = [Stage::start()?, Stage::start()?];
    let sizes = [200, 2000].map(|full| scale.of(full));
    for (stage, namespaces) in stages.iter().zip(sizes) {
        stage.namespaces("app", 0..namespaces)?;
        stage.shares((0..5).map(|index| share(&format!("share-{index}"), "app", json!({}))), namespaces)?;
    }
    let [small, large] = compare(&stages, "app", sizes[1], 5)?;
    small.print(&format!("CPU for a new namespace among {}, five Shares", sizes[0]), "ms");
    large.print(&format!("CPU for a new namespace among {}, five Shares", sizes[1]), "ms");
    report.target("A new namespace, against a tenth of the cluster", large.median() / small.median(), 2.0, "x");

    let (stages, namespaces) = ([Stage::start()?, Stage::start()?], scale.of(1000));
    for (stage, end) in stages.iter().zip(["", "*"]) {
        stage.namespaces("app", 0..namespaces)?;
        let list = Value::from_iter((0..10_000).map(|index| json!({"name": format!("other-{index}{end}")})));
        stage.shares([share("list", "app", json!({"targets": {"excludedNamespaces": {"list": list}}}))], namespaces)?;
    }
    let [names, patterns] = compare(&stages, "app", namespaces, 1)?;
    names.print("CPU for a new namespace, a list of 10,000 names", "ms");
    patterns.print("CPU for a new namespace, a list of 10,000 patterns", "ms");
    report.target("A new namespace, patterns / names", patterns.median() / names.median(), 5.0, "x");
    Ok(())
}

/// Makes namespaces one by one, each once the last has its copies. Status is written for some of them.
fn compare(stages: &[Stage; 2], group: &str, first: usize, shares: usize) -> Result<[Samples; 2]> {
    let mut samples = <[Samples; 2]>::default();
    for round in 0..ROUNDS {
        for side in in_turn(round, 2) {
            let stage = &stages[side];
            let (arrivals, before) = (stage.arrivals("podshare.dev/share")?, cpu_time(&stage.syncer)?);
            for index in 0..PER_ROUND {
                stage.api.create(&namespace(group, first + round * PER_ROUND + index))?;
                arrivals.last_of(shares)?;
                std::thread::sleep(Duration::from_millis(100));
            }
            stage.settle()?;
            samples[side].0.push(millis(cpu_time(&stage.syncer)? - before) / PER_ROUND as f64);
        }
    }
    Ok(samples)
}
