//! A rollout's progress, wave by wave.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use podshare_api::{Approval, Labels, Phase, RolloutStatus, Timestamp, Wave};
use podshare_plan::rollout::UNPROVEN;
use serde::Serialize;

use crate::{
    cluster::{Cluster, Install, Tracked, permitted},
    commands::fleet,
    output::{self, Line, Page, Table, Tone},
};

/// How many targets each wave has. It is empty if the user may not see them.
pub type Sizes = BTreeMap<String, usize>;

/// Counts the targets of each wave.
pub async fn sizes(cluster: &Cluster, install: &Install, tracked: &Tracked) -> Result<Sizes> {
    // Such a rollout has no rows, so the list of every namespace would be for nothing.
    if tracked.spec.policy().waves.is_empty() {
        return Ok(Sizes::new());
    }
    let targets: Option<Vec<Labels>> = match tracked.spec.fleet() {
        Some(spec) => permitted(fleet::registered(cluster, install).await)?.map(|members| {
            members.into_iter().map(|member| member.labels).filter(|labels| spec.selects(labels)).collect()
        }),
        None => permitted(cluster.world(install).await)?.map(|world| {
            let targets = world.targets(&tracked.spec.share().targets);
            targets.map(|namespace| namespace.labels.clone()).collect()
        }),
    };
    // A hub that runs outside the cluster may keep its members in a namespace that is not known here.
    let targets = targets.filter(|targets| !targets.is_empty() || tracked.summary().desired == 0);
    let Some(targets) = targets else { return Ok(Sizes::new()) };
    let size = |wave| targets.iter().filter(|labels| tracked.spec.policy().wave_of(labels) == wave).count();
    Ok(tracked.spec.policy().wave_names().map(|wave| (wave.to_owned(), size(wave))).collect())
}

/// Where one wave stands.
#[derive(Serialize)]
pub struct Row<'a> {
    name: &'a str,
    targets: Option<usize>,
    gates: String,
    state: Line,
}

/// One row for each wave; none if there is only `rest`.
pub fn rows<'a>(tracked: &'a Tracked, sizes: &Sizes) -> Vec<Row<'a>> {
    let policy = tracked.spec.policy();
    let row = |name| {
        let wave = policy.wave(name);
        let state = tracked.summary().rollout.as_ref().map_or(Tone::Faint.of("waiting"), |it| state(it, name, wave));
        Row { name, targets: sizes.get(name).copied(), gates: wave.map(gates).unwrap_or_default(), state }
    };
    policy.wave_names().filter(|_| !policy.waves.is_empty()).map(row).collect()
}

/// Those rows as a table.
pub fn table(tracked: &Tracked, rows: &[Row<'_>]) -> Page {
    let targets = format!("{}S", tracked.target_noun().to_uppercase());
    let mut table = Table::new(&["WAVE", &targets, "GATES", "STATE"]);
    for Row { name, targets, gates, state } in rows {
        table.row([name.into(), targets.map(Line::from).unwrap_or_default(), gates.into(), state.clone()]);
    }
    table.into()
}

/// The command with which a rollout goes on, if it waits for one.
pub fn next_step(tracked: &Tracked) -> Option<String> {
    let rollout = tracked.summary().rollout.as_ref()?;
    let run = |verb: &str| format!("podshare rollout {verb} {}", tracked.argument());
    Some(match rollout.phase {
        _ if rollout.newest_at_pin.is_some() => tracked.unpin_command(),
        Phase::AwaitingApproval if rollout.reason == UNPROVEN => format!("{}, or {}", run("restart"), run("approve")),
        Phase::AwaitingApproval => run("approve"),
        Phase::Paused => run("resume"),
        Phase::Halted => format!("remove the cause, or go back with {}", run("undo")),
        Phase::RolledBack => format!("correct the content, or send it everywhere with {}", run("approve --all")),
        Phase::Progressing | Phase::Complete => return None,
    })
}

/// The workloads that are not on the current content yet; empty if there are none.
pub fn restarts(tracked: &Tracked) -> String {
    let restarts = tracked.summary().restarts.unwrap_or_default();
    let counts =
        [(restarts.in_progress, "rolling"), (restarts.pending, "waiting"), (restarts.left_alone, "left alone")];
    counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"))
        .collect::<Vec<_>>()
        .join(", ")
}

/// How many consumers there are, and how many are behind; empty if the Share does not follow them.
pub fn consumers(tracked: &Tracked) -> String {
    let Some(consumers) = &tracked.summary().consumers else { return String::new() };
    let parts = [(consumers.outdated, "outdated"), (consumers.unhealthy, "unhealthy")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    parts.fold(consumers.total.to_string(), |all, (count, what)| format!("{all}, {count} {what}"))
}

fn gates(wave: &Wave) -> String {
    let gates = [
        wave.healthy_query.as_ref().map(|_| "query".to_owned()),
        (!wave.soak().is_zero()).then(|| format!("soak {}", humantime::format_duration(wave.soak()))),
        (wave.approval == Approval::Manual).then(|| "approval".to_owned()),
    ];
    gates.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn state(rollout: &RolloutStatus, name: &str, wave: Option<&Wave>) -> Line {
    let has_passed = rollout.has_passed(name);
    let is_ahead = rollout.wave != name && !has_passed;
    match rollout.phase {
        Phase::Complete => Tone::Good.of("done"),
        _ if is_ahead && rollout.wave == podshare_api::names::REST_WAVE => Tone::Plain.of("released with the rest"),
        Phase::Halted | Phase::RolledBack if is_ahead => Tone::Faint.of("not reached"),
        _ if is_ahead => Tone::Faint.of("waiting"),
        Phase::RolledBack => Tone::Bad.of("rolled back"),
        _ if has_passed => Tone::Good.of("passed"),
        Phase::Halted => Tone::Bad.of("halted"),
        Phase::Paused => Tone::Warning.of("paused"),
        Phase::AwaitingApproval if rollout.reason == UNPROVEN => Tone::Warning.of("unproven"),
        Phase::AwaitingApproval => Tone::Warning.of("awaiting approval"),
        Phase::Progressing => {
            match (&rollout.progress.healthy_since, wave.map(Wave::soak).filter(|soak| !soak.is_zero())) {
                (Some(since), Some(soak)) => soaking(since.0, soak),
                _ => Tone::Warning.of("updating"),
            }
        }
    }
}

fn soaking(since: Timestamp, soak: Duration) -> Line {
    const WIDTH: usize = 20;
    let done = Duration::try_from(Timestamp::now().duration_since(since)).unwrap_or_default().min(soak);
    let filled = (WIDTH as f64 * done.div_duration_f64(soak)) as usize;
    let bar = Tone::Good.of("━".repeat(filled)) + Tone::Faint.of("─".repeat(WIDTH - filled));
    Line::from("soaking ") + bar + format!(" {} left", output::roughly(soak - done))
}
