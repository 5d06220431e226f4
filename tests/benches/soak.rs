//! Ten minutes in which namespaces, Pods and content come and go. Memory in the last minute is held against the second.

use podshare_sandbox::Propagation;

use crate::support::*;

/// Each step makes a namespace with its Pods, and deletes an earlier one.
const STEP: Duration = Duration::from_millis(500);
const LIVING_NAMESPACES: usize = 20;
const STEPS_PER_EDIT: usize = 4;

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    let stage = Stage::start()?;
    let versioned = |content: usize| {
        let resource = json!({"stringData": {"KEY": content.to_string()}});
        let more = json!({"resource": resource, "copy": {"versioned": true}, "inject": {"envFrom": {}}, "rollout": {"restart": true}});
        share("versioned", "app", more)
    };
    stage.shares(two_shares("app").into_iter().chain([versioned(0)]), 0)?;

    let (mut minutes, mut step) = (Vec::new(), 0);
    for minute in 1..=10 {
        let (start, mut resident) = (Instant::now(), Samples::default());
        while start.elapsed() < scale.seconds(60) {
            let next = Instant::now() + STEP;
            churn(&stage, step)?;
            if step % STEPS_PER_EDIT == 0 {
                stage.api.apply(&versioned(step))?;
            }
            resident.0.push(stage.memory("VmRSS")?);
            step += 1;
            std::thread::sleep(next.saturating_duration_since(Instant::now()));
        }
        resident.print(&format!("Resident memory, minute {minute}"), "MiB");
        minutes.push(resident.median());
    }
    // "Flat" allows for the allocator, which does not give every page back.
    report.target("Memory under churn, tenth / second minute", minutes[9] / minutes[1], 1.1, "x");
    Ok(())
}

fn churn(stage: &Stage, step: usize) -> Result<()> {
    let name = namespace_name("app", step);
    stage.api.create(&namespace("app", step))?;
    stage.api.wait_for_namespace(&name)?;
    (0..5).try_for_each(|_| stage.api.create(&pod(&name)).map(drop))?;
    if let Some(old) = step.checked_sub(LIVING_NAMESPACES) {
        stage.api.delete("Namespace", "", &namespace_name("app", old), Propagation::Background)?;
    }
    Ok(())
}
