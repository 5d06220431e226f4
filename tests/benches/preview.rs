//! The time and memory of `preview` and `plan`, as their input grows.

use std::{process::Command, sync::Arc};

use podshare_sandbox::{Process, Workdir};

use crate::support::*;

const MIB: f64 = (1 << 20) as f64;

/// What one run took.
struct Cost {
    seconds: f64,
    memory: f64,
    /// Of its input and output, in MiB.
    size: f64,
}

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    let stage = Stage::start()?;
    stage.namespaces("app", 0..5)?;
    let run = |verb: &str, text: &str| {
        measure(stage.cluster.workdir(), stage.api.command(env!("CARGO_BIN_EXE_podshare")), verb, text)
    };
    let mut growth = |what: &str, verb: &str, [small, large]: [String; 2]| {
        let [small, large] = [run(verb, &small)?, run(verb, &large)?].map(|cost| cost.seconds);
        figure(&format!("CPU of {verb}, {what}"), small, "s");
        figure("and ten times as many", large, "s");
        report.target(&format!("CPU of {verb}, ten times {what}"), large / small, 15.0, "x");
        anyhow::Ok(())
    };
    for verb in ["preview", "plan"] {
        growth("40 Shares", verb, [40, 400].map(|shares| manifests(shares, 5)))?;
    }
    growth("2,000 keys", "preview", [2000, 20_000].map(removed_keys))?;

    let smallest = run("preview", &manifests(1, 1))?.memory;
    let list = format!("apiVersion: example.com/v1\nkind: Other\nitems:\n{}", "- 1\n".repeat(scale.of(7_500_000)));
    for (what, text) in [
        ("5 Shares into 10,000 namespaces", manifests(5, scale.of(10_000))),
        ("10 Shares into 10,000 namespaces", manifests(10, scale.of(10_000))),
        ("a list of 7,500,000 numbers", list),
    ] {
        let Cost { memory, size, .. } = run("preview", &text)?;
        figure(&format!("Peak memory of preview, {what}"), memory, "MiB");
        report.target(&format!("Memory / input and output, {what}"), (memory - smallest) / size, 20.0, "x");
    }
    Ok(())
}

fn yaml(objects: impl IntoIterator<Item = Value>) -> String {
    objects.into_iter().map(|object| format!("---\n{object}\n")).collect()
}

fn manifests(shares: usize, namespaces: usize) -> String {
    let bare = |index| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace_name("app", index), "labels": {"group": "app"}}});
    yaml((0..shares).map(|index| share(&format!("share-{index}"), "app", json!({}))).chain((0..namespaces).map(bare)))
}

/// A source of which an overlay removes all keys but one, and a template, so that each namespace is rendered anew.
fn removed_keys(keys: usize) -> String {
    let names = Vec::from_iter((0..keys).map(|index| format!("KEY_{index}")));
    let mut source = secret("default", "source", 1);
    source["stringData"] = names.iter().map(|name| (name, "x")).collect();
    let overlay = json!({"remove": names[1..], "template": {"NAME": "{{namespace.name}}"}});
    let more = json!({"resource": null, "source": {"kind": "Secret", "namespace": "default", "name": "source"}, "overlays": [overlay]});
    yaml([source, share("keys", "app", more)]) + &manifests(0, 10)
}

/// Runs a command on a file. `/proc` is read until the process ends, so the last millisecond is missed.
fn measure(workdir: &Arc<Workdir>, mut command: Command, verb: &str, text: &str) -> Result<Cost> {
    command.args([verb, "-f"]).arg(workdir.write("input.yaml", text)?);
    let (process, mut cost) = (Process::spawn(workdir, verb, command)?, Cost { seconds: 0.0, memory: 0.0, size: 0.0 });
    while process.exit_status().is_none() {
        cost.memory = memory(&process, "VmHWM").unwrap_or(cost.memory);
        cost.seconds = cpu_time(&process).unwrap_or_default().as_secs_f64().max(cost.seconds);
        std::thread::sleep(Duration::from_millis(1));
    }
    let output = process.log();
    ensure!(!output.contains("error:"), "{}", process.log_file().tail(5));
    Ok(Cost { size: (text.len() + output.len()) as f64 / MIB, ..cost })
}
