//! From a new namespace to its copy, against one bare create: on an idle cluster, and during a fan-out.

use std::thread;

use crate::support::*;

const FAN_OUTS: usize = 3;

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    let (stage, bulk) = (Stage::start()?, scale.of(10_000));
    stage.namespaces("bulk", 0..bulk)?;
    stage.namespaces("new", 0..1)?;
    stage.shares([share("urgent", "new", json!({}))], 1)?;
    let copy = stage.api.get("Secret", &namespace_name("new", 0), "urgent")?.context("no copy")?;
    let (arrivals, mut index) = (stage.arrivals("podshare.dev/share=urgent")?, 0);

    // The clock starts when the namespace's create returns, and stops when a watch sees the copy.
    let mut sample = |[podshare, bare]: &mut [Samples; 2]| -> Result<()> {
        index += 1;
        stage.api.create(&namespace("new", index))?;
        let created = Instant::now();
        podshare.0.push(millis(arrivals.last_of(1)?.saturating_duration_since(created)));
        let object = lookalike(&copy, &namespace_name("new", index), "bare")?;
        bare.0.push(timed(|| stage.api.create(&object))?);
        Ok(())
    };

    let mut idle = Default::default();
    (0..scale.of(1000)).try_for_each(|_| sample(&mut idle))?;
    judge(report, "idle", &idle);

    let mut loaded = Default::default();
    for name in (0..FAN_OUTS).map(|round| format!("bulk-{round}")) {
        let fan_out = stage.arrivals(&format!("podshare.dev/share={name}"))?;
        stage.api.create(&share(&name, "bulk", json!({})))?;
        fan_out.last_of(1)?;
        thread::scope(|scope| {
            let rest = scope.spawn(move || fan_out.last_of(bulk - 1));
            while !rest.is_finished() {
                sample(&mut loaded)?;
            }
            rest.join().ok().context("the watch failed")?
        })?;
    }
    judge(report, "during a fan-out", &loaded);
    Ok(())
}

fn judge(report: &mut Report, when: &str, [podshare, bare]: &[Samples; 2]) {
    bare.print(&format!("One bare create, {when}"), "ms");
    podshare.print(&format!("New namespace to its copy, {when}"), "ms");
    report.target(
        &format!("New namespace to its copy / bare create, p99, {when}"),
        podshare.p99() / bare.p99(),
        4.0,
        "x",
    );
}
