//! `podshare status`: where each Share stands, and who uses it.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::Result;
use podshare_api::{Condition, Digest, Namespace, ObjectRef, Revision, names};
use podshare_inject::ShareRules;
use podshare_plan::{
    consumer::Pod,
    status::{NO_TARGETS, PINNED},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::waves;
use crate::{
    cluster::{
        self, Cluster, Flags, Install, Tracked,
        consumers::{self, Consumers},
        permitted,
    },
    model::{World, reasons},
    output::{self, Format, Line, Page, Table, Tone},
};

const EXAMPLES: &str = "\
Examples:
  # Every Share and FleetShare
  podshare status

  # One Share, by wave and namespace; -n shows one namespace only
  podshare status common-env

  # A FleetShare, by cluster
  podshare status fleetshare/common-env -o json";

/// Show where each Share stands, by namespace, wave and cluster, and who uses it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// NAME, share/NAME or fleetshare/NAME [default: all, in brief]
    share: Option<String>,

    /// Output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// One Share in one namespace.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    wave: String,
    state: String,
    #[serde(skip)]
    tone: Tone,
    digest: Option<Digest>,
    /// By workload.
    used_by: BTreeMap<String, Users>,
    /// The workloads with a Pod that would get the Share, and lacks it.
    lacking: Vec<String>,
}

#[derive(Default, Serialize)]
struct Users {
    pods: usize,
    /// How many are not known to hold what the copy does.
    outdated: usize,
}

/// Runs the command.
pub async fn run(args: Args, flags: &Flags) -> Result<ExitCode> {
    let cluster = flags.connect()?;
    let Some(argument) = &args.share else {
        let all = Tracked::all(&cluster).await?;
        match args.output {
            Some(format) => format.print(&json!({"items": all.iter().map(Tracked::brief).collect::<Value>()}))?,
            None => overview(&all).print()?,
        }
        return Ok(ExitCode::SUCCESS);
    };
    if args.output.is_some() {
        // A script must get one object, not sometimes two.
        Tracked::one(&cluster, argument).await?;
    }
    let mut page = Page::default();
    for tracked in Tracked::matching(&cluster, argument).await? {
        let rows = rows(&cluster, &tracked, flags).await?;
        if let Some(format) = args.output {
            let mut report = tracked.brief();
            report["namespaces"] = json!(rows);
            format.print(&report)?;
        } else {
            detail(&mut page, &tracked, &rows, &waves::sizes(&cluster, &tracked).await?);
        }
    }
    page.print()?;
    Ok(ExitCode::SUCCESS)
}

/// `Ready`, or the reason why not.
fn state(tracked: &Tracked) -> Line {
    let is_stalled = tracked.condition(Condition::STALLED).is_some_and(Condition::holds);
    match tracked.condition(Condition::READY) {
        None => Tone::Warning.of("Unobserved"),
        Some(ready) if [NO_TARGETS, PINNED].contains(&&*ready.reason) => Tone::Warning.of(&ready.reason),
        Some(ready) if ready.holds() => Tone::Good.of("Ready"),
        Some(ready) => if is_stalled { Tone::Bad } else { Tone::Warning }.of(&ready.reason),
    }
}

fn message(tracked: &Tracked) -> &str {
    let unobserved = "the syncer has not seen this spec yet; if that lasts, run podshare doctor";
    tracked.condition(Condition::READY).map_or(unobserved, |ready| &ready.message)
}

fn revision(tracked: &Tracked) -> String {
    let newest = tracked.summary().revision.map_or("-".into(), |revision| revision.to_string());
    match (tracked.spec.policy().pinned_revision, tracked.summary().update_revision) {
        (Some(pinned), _) => format!("{pinned} (pinned; newest {newest})"),
        (_, served @ Some(revision)) if served != tracked.summary().revision => {
            format!("{revision} (newest {newest} is refused)")
        }
        _ => newest,
    }
}

fn overview(all: &[Tracked]) -> Page {
    let mut table = Table::new(&["NAME", "COPY", "STATE", "UP TO DATE", "REVISION", "INJECTS", "AGE"]);
    let mut problems = Page::default();
    for tracked in all {
        let (status, spec) = (tracked.summary(), tracked.spec.share());
        let created = tracked.metadata.creation_timestamp.as_ref().map(|time| time.0);
        table.row([
            tracked.argument().into(),
            format!("{} {}", spec.kind(), spec.copy_name()).into(),
            state(tracked),
            format!("{}/{}", status.succeeded, status.desired).into(),
            revision(tracked).into(),
            reasons::injects(spec.inject.as_ref()).into(),
            output::age(created).into(),
        ]);
        if !tracked.condition(Condition::READY).is_some_and(Condition::holds) {
            problems.line(reasons::alert() + format!("{}: {}", tracked.argument(), message(tracked)));
        }
    }
    let mut page = Page::from(table);
    if all.is_empty() {
        page.line("There are no Shares; podshare create prints one.");
    }
    if !problems.is_empty() {
        page.gap();
        page.append(problems);
    }
    page
}

async fn rows(cluster: &Cluster, tracked: &Tracked, flags: &Flags) -> Result<Vec<Row>> {
    let (only, kind) = (flags.namespace.as_deref(), tracked.spec.share().kind());
    let Some(share) = tracked.share() else { return Ok(Vec::new()) };
    let Some(mut world) = permitted(cluster.world(&Install::find(cluster).await?).await)? else {
        output::warn("you may not list namespaces, so they are left out");
        return Ok(Vec::new());
    };
    let copies = cluster::copies(kind, tracked.name()).within(only).metadata_only();
    let sees_copies = permitted(cluster.load(&mut world, kind, copies).await)?.is_some();
    let (copies, mut users) = (consumers::copies(&share, &world, None), Consumers::default());
    let sees_pods = permitted(users.read(cluster, only, &copies, Some((&share, &world))).await)?.is_some();
    if !sees_copies || !sees_pods {
        output::warn(format!("you may not list both {kind}s and Pods, so some columns are left out; try -n"));
    }
    let (rules, sight) = (ShareRules::new(&share), Sight { sees_copies, is_settled: tracked.is_settled(&world) });
    let shown = world.namespaces.values().filter(|namespace| only.is_none_or(|only| *only == *namespace.name));
    Ok(shown.filter_map(|namespace| row(tracked, &rules, &world, namespace, &users, sight)).collect())
}

#[derive(Clone, Copy)]
struct Sight {
    sees_copies: bool,
    is_settled: bool,
}

fn row(
    tracked: &Tracked,
    rules: &ShareRules,
    world: &World,
    namespace: &Namespace,
    consumers: &Consumers,
    Sight { sees_copies, is_settled }: Sight,
) -> Option<Row> {
    let (spec, status) = (tracked.spec.share(), tracked.summary());
    let at = ObjectRef::new(spec.kind(), &namespace.name, &rules.get(namespace).copy_name);
    let marker = names::copy_marker(tracked.name(), &at.namespace, &at.name);
    let copy = world.objects.get(&at).filter(|copy| copy.annotation(names::COPY) == Some(&marker));
    let digest: Option<Digest> = copy.as_ref().and_then(|copy| copy.annotation(names::DIGEST)?.parse().ok());
    let (is_target, wave) =
        (spec.targets.selects(namespace, &world.scope), tracked.spec.policy().wave_of(&namespace.labels));
    let wanted = tracked.wanted();
    let due: Option<Revision> =
        status.rollout.as_ref().map(|rollout| rollout.revision_for(tracked.spec.policy(), namespace.into()));
    let failure = status.failures.iter().find(|failure| failure.namespace == at.namespace);
    let is_past_list = status.failed as usize > status.failures.len()
        && status.failures.last().is_some_and(|last| last.namespace < at.namespace);
    let (tone, state) = match (failure, due) {
        _ if !is_target => copy.map(|_| (Tone::Faint, "no longer a target".into()))?,
        (Some(failure), _) => (Tone::Bad, failure.reason.clone()),
        _ if spec.sources().any(|source| source == at) => (Tone::Good, "holds the source".into()),
        _ if copy.is_none() && sees_copies => (Tone::Warning, "no copy".into()),
        (_, Some(Revision::UNKNOWN)) => (Tone::Plain, "keeps its content".into()),
        (_, Some(due)) if Some(due) != wanted => (Tone::Plain, format!("keeps revision {due}")),
        _ if is_past_list => (Tone::Warning, "unknown".into()),
        (_, Some(due)) if is_settled => (Tone::Good, format!("revision {due}")),
        (_, Some(due)) => (Tone::Good, format!("gets revision {due}")),
        (_, None) => (Tone::Warning, "pending".into()),
    };
    let (mut used_by, mut lacking) = (BTreeMap::<_, Users>::new(), Vec::new());
    for (key, consumer) in consumers.index.within(&namespace.name) {
        let (current, workload) = (consumers.survey.copy(&namespace.name), consumer.workload.as_deref());
        for pod in consumer.pods.iter().filter(|pod| pod.lacks.is_empty()) {
            let holds = current.and_then(|copy| copy.held_by(pod, workload));
            if holds.is_some() || pod.use_of(tracked.name()).is_some() {
                used_by.entry(key.owner.to_string()).or_default().pods += 1;
            }
        }
        let lacks = consumer.pods.iter().filter(|pod| !pod.lacks.is_empty());
        let outdated =
            consumers.survey.finding(key).map_or(0, |it| it.outdated as usize).saturating_sub(lacks.clone().count());
        used_by.entry(key.owner.to_string()).and_modify(|users| users.outdated = outdated);
        lacking.extend(lacks.clone().any(Pod::is_live).then(|| key.owner.to_string()));
    }
    Some(Row { namespace: at.namespace, wave: wave.into(), state, tone, digest, used_by, lacking })
}

fn detail(page: &mut Page, tracked: &Tracked, rows: &[Row], sizes: &waves::Sizes) {
    page.heading(Tone::Strong.of(tracked.address()) + ": " + state(tracked) + format!(", {}", message(tracked)));
    page.indent(facts(tracked));
    let has_waves = !tracked.spec.policy().waves.is_empty();
    let mut namespaces = Table::new(&["NAMESPACE", "WAVE", "COPY", "DIGEST", "PODS", "USED BY"]);
    for Row { namespace, wave, state, tone, digest, used_by, .. } in rows {
        let (pods, outdated) = used_by.values().fold((0, 0), |(all, old), it| (all + it.pods, old + it.outdated));
        let pods = match (pods, outdated) {
            (0, _) => Line::default(),
            (_, 0) => pods.into(),
            _ => Line::from(pods) + Tone::Warning.of(format!(" ({outdated} outdated)")),
        };
        let (wave, digest) = (if has_waves { wave } else { "" }, digest.as_ref().map_or("", Digest::as_str));
        let users = output::some_of(used_by.keys());
        namespaces.row([namespace.into(), wave.into(), tone.of(state), Tone::Faint.of(digest), pods, users.into()]);
    }
    let mut clusters = Table::new(&["CLUSTER", "READY", "REVISION", "MESSAGE"]);
    for member in &tracked.status.clusters {
        let ready = if member.ready { Tone::Good.of("yes") } else { Tone::Warning.of("no") };
        let revision = member.revision.map_or("-".into(), |revision| revision.to_string());
        clusters.row([(&member.name).into(), ready, revision.into(), (&member.message).into()]);
    }
    let failures = tracked.summary().failures.iter().filter(|_| tracked.spec.fleet().is_none());
    let failures =
        failures.map(|it| Tone::Bad.of(format!("! {}", it.reason)) + format!(" in {}: {}", it.namespace, it.message));
    let waves = if has_waves { waves::table(tracked, sizes) } else { Page::default() };
    for section in [waves, namespaces.into(), clusters.into(), behind(tracked, rows), failures.collect()] {
        if !section.is_empty() {
            page.gap();
            page.indent(section);
        }
    }
}

/// Names the workloads that `rollout restart` is for.
fn behind(tracked: &Tracked, rows: &[Row]) -> Page {
    let place = |row: &Row, workload| format!("{workload} in {}", row.namespace);
    let outdated = rows
        .iter()
        .flat_map(|row| row.used_by.iter().filter(|(_, it)| it.outdated > 0).map(move |(name, _)| place(row, name)));
    let lacking = rows.iter().flat_map(|row| row.lacking.iter().map(move |name| place(row, name)));
    let lists = [("Outdated", output::some_of(outdated)), ("Lacking it", output::some_of(lacking))];
    let lines = lists
        .into_iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(what, list)| Tone::Warning.of(format!("! {what}")) + ": " + list);
    let mut page: Page = lines.collect();
    if !page.is_empty() {
        page.line(Tone::Faint.of("  to roll them: ") + format!("podshare rollout restart {}", tracked.argument()));
    }
    page
}

fn facts(tracked: &Tracked) -> Table<2> {
    let spec = tracked.spec.share();
    let origin = spec.source.as_ref().map_or("inline".into(), |source| format!("from {source}"));
    let versioned = if spec.copy.versioned { ", versioned" } else { "" };
    let clusters =
        tracked.spec.fleet().map(|fleet| fleet.cluster_selector.as_ref().map_or("all".into(), ToString::to_string));
    let retained = tracked.summary().retained.filter(|copies| *copies > 0).map(|copies| {
        format!("{}; podshare explain ns/NAME says what keeps each", output::count(copies as usize, "unwanted copy"))
    });
    let facts = [
        ("Copy", format!("{} {}, {origin}{versioned}", spec.kind(), spec.copy_name())),
        ("Clusters", clusters.unwrap_or_default()),
        ("Targets", reasons::targets(&spec.targets)),
        ("Injects", reasons::injects(spec.inject.as_ref())),
        ("Accounts", spec.service_accounts.join(", ")),
        ("Revision", revision(tracked)),
        ("Retained", retained.unwrap_or_default()),
        ("Consumers", waves::consumers(tracked)),
        ("Restarts", waves::restarts(tracked)),
    ];
    let mut table = Table::bare();
    for (name, fact) in facts.into_iter().filter(|(_, fact)| !fact.is_empty()) {
        table.row([Tone::Faint.of(name), fact.into()]);
    }
    table
}
