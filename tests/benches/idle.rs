//! What podshare writes when nothing changes, and after a restart, by the API server's audit log.

use podshare_sandbox::Options;

use crate::support::*;

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    let (stage, namespaces) = (Stage::start_with(Options { audit: true, ..Options::default() })?, scale.of(1000));
    stage.namespaces("app", 0..namespaces)?;
    stage.shares(two_shares("app"), namespaces)?;
    let mut before = writes(&stage)?.len();
    ensure!(before >= 2 * namespaces, "the audit log lacks the writes of the copies");

    for (when, restart) in [("when idle", false), ("after a restart", true)] {
        if restart {
            stage.restart()?;
        }
        std::thread::sleep(scale.seconds(30));
        let new = writes(&stage)?.split_off(before);
        new.iter().take(10).for_each(|write| println!("  {} {}", write["verb"], write["requestURI"]));
        report.target(&format!("Writes {when}, other than the Lease"), new.len() as f64, 0.0, "");
        before += new.len();
    }
    Ok(())
}

fn writes(stage: &Stage) -> Result<Vec<Value>> {
    let is_write = |event: &Value| {
        !["get", "list", "watch"].iter().any(|verb| event["verb"] == *verb)
            && event["objectRef"]["resource"] != "leases"
    };
    Ok(stage.cluster.audit()?.into_iter().filter(is_write).collect())
}
