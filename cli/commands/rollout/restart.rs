//! `podshare rollout restart`: rolls, once and within the cap, the workloads that are outdated or lack a Share.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use podshare_api::{Phase, Timestamp};
use podshare_plan::consumer::{Key, State, restart};
use podshare_syncer::{
    consumers as writes,
    events::{self, Subject},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    follow,
    pods::{self, Row},
};
use crate::{
    cluster::{
        Cluster, Install, Tracked,
        consumers::{self, Consumers},
        permitted,
    },
    commands::exit_code,
    output::{self, Format, Line, Page, Tone, count},
};

/// How long to wait for workloads that fail, since a Pod may crash once or twice as it starts.
const PATIENCE: Duration = Duration::from_secs(30);

/// The flags of `rollout restart`.
#[derive(clap::Args)]
pub struct Args {
    /// Only name the workloads
    #[arg(long)]
    dry_run: bool,

    /// Give up after this long, such as 10m; 0 never does
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = humantime::parse_duration)]
    timeout: Duration,

    /// Print only the outcome, in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// What has come of the command so far.
#[derive(Default)]
struct Progress {
    /// Each workload that is, or was, to be rolled.
    rows: BTreeMap<Key, Row>,
    restarted: BTreeSet<Key>,
    refused: BTreeSet<Key>,
    /// Those that are behind, and that podshare may not roll or a restart would not help.
    left_alone: Vec<Row>,
    /// How many of the rows are not ready on the content yet, and whether one of them is on its way.
    unfinished: usize,
    is_moving: bool,
}

/// Runs the command, in one namespace or in all.
pub async fn run(cluster: &Cluster, mut tracked: Tracked, within: Option<&str>, args: Args) -> Result<ExitCode> {
    let (install, asked, start) = (Install::find(cluster).await?, Timestamp::now(), Instant::now());
    let (is_live, revision) = (args.output.is_none() && output::is_live(&io::stdout()), tracked.summary().revision);
    let (mut consumers, mut progress, mut shown, mut moved) =
        (Consumers::default(), Progress::default(), Page::default(), start);
    let is_late = loop {
        let share = tracked.share().context("a hub sees no Pods; run this in a member cluster")?;
        may_restart(&tracked)?;
        ensure!(tracked.summary().revision == revision, "{} has a new revision; run this again", tracked.address());
        let world = cluster.world_of(&install, &tracked, within).await?;
        if let Some(name) = within {
            ensure!(world.namespaces.contains_key(name), "there is no namespace {name}");
        }
        let copies = consumers::copies(&share, &world, Some(asked));
        consumers.read(cluster, within, &copies, Some((&share, &world))).await?;
        consumers.refusal.take().map_or(Ok(()), Err)?;
        let (before, is_settled) = (progress.rows.clone(), tracked.is_settled(&world));
        progress.note(&consumers);
        if args.dry_run && is_settled {
            break false;
        } else if !args.dry_run {
            progress.restart(cluster, &mut consumers).await?;
        }
        moved = if progress.is_moving || !is_settled { Instant::now() } else { moved };
        let is_late = !args.timeout.is_zero() && start.elapsed() >= args.timeout;
        if (is_settled && progress.unfinished == 0)
            || moved.elapsed() >= PATIENCE.min(tracked.spec.policy().deadline())
            || is_late
        {
            break is_late && progress.unfinished > 0;
        }
        if is_live {
            let page = progress.page(&tracked, &args, true);
            page.print_over(&shown)?;
            shown = page;
        } else if args.output.is_none() {
            let news = progress.rows.iter().filter(|(key, row)| before.get(key).is_none_or(|it| it.state != row.state));
            news.map(|(key, row)| Line::from(key) + ": " + row.state()).collect::<Page>().print()?;
        }
        sleep(consumers.pause()).await;
        tracked = follow::next(cluster, &tracked, follow::OUTAGE).await?;
    };
    shown.erase()?;
    match args.output {
        Some(format) => format.print(&json!({
            "kind": tracked.resource().kind,
            "name": tracked.name(),
            "dryRun": args.dry_run,
            "restarts": Vec::from_iter(progress.rows.values()),
            "leftAlone": progress.left_alone,
        }))?,
        None => progress.page(&tracked, &args, false).print()?,
    }
    ensure!(!is_late, "the restarts have not ended after {}", humantime::format_duration(args.timeout));
    Ok(exit_code(args.dry_run || progress.unfinished == 0))
}

/// A restart must not spread what the rollout holds back.
fn may_restart(tracked: &Tracked) -> Result<()> {
    let (name, rollout) =
        (tracked.argument(), tracked.summary().rollout.as_ref().with_context(|| tracked.no_revision())?);
    match rollout.phase {
        Phase::Paused => bail!("{} is paused; first: podshare rollout resume {name}", tracked.address()),
        Phase::Halted if rollout.revision != rollout.stable_revision => {
            bail!(
                "{} has halted, and a restart would bring more Pods that revision: {}",
                tracked.address(),
                rollout.message
            )
        }
        _ => Ok(()),
    }
}

impl Progress {
    fn note(&mut self, Consumers { survey, .. }: &Consumers) {
        self.rows.retain(|key, _| survey.finding(key).is_some());
        (self.left_alone, self.unfinished, self.is_moving) = (Vec::new(), 0, false);
        for (key, finding) in survey.findings() {
            // A restart that an earlier run left unfinished is this one's to finish.
            if finding.is_due || (finding.is_rolling && finding.is_restarted) || self.rows.contains_key(key) {
                self.rows.insert(key.clone(), Row::new(key, finding));
                let is_done = matches!(finding.state, State::Ready | State::Idle) && !finding.is_left_alone;
                self.unfinished += usize::from(!is_done);
                self.is_moving |= finding.state == State::Restarting;
            } else if finding.outdated > 0 {
                self.left_alone.push(Row::new(key, finding));
            }
        }
    }

    /// Makes the restarts for which there is room.
    async fn restart(&mut self, cluster: &Cluster, Consumers { index, survey, .. }: &mut Consumers) -> Result<()> {
        let is_new = |it: &restart::Restart| !self.restarted.contains(&it.key) && !self.refused.contains(&it.key);
        let plan = restart::plan(&[survey], index, is_new, Timestamp::now());
        self.is_moving |= !plan.restarts.is_empty() || plan.again.is_some();
        for planned in plan.restarts {
            match writes::restart(&cluster.client, &planned).await {
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) if error.is_refusal() => {
                    output::warn(error);
                    index.deny(&planned.key);
                    self.refused.insert(planned.key);
                }
                outcome => {
                    outcome?;
                    let subject = Subject::workload(&planned.key, &planned.uid);
                    // The role `edit` may patch workloads, and need not be allowed to write Events.
                    if let Err(error) = permitted(events::write(&cluster.client, &subject, &planned.event()).await) {
                        output::warn(error);
                    }
                    self.restarted.insert(planned.key);
                }
            }
        }
        for deletion in &plan.deletions {
            match writes::delete(&cluster.client, deletion).await {
                Err(error) if !error.is_conflict() => output::warn(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn page(&self, tracked: &Tracked, args: &Args, is_live: bool) -> Page {
        let workloads = count(self.rows.len(), "workload");
        let outcome = match self.unfinished {
            _ if self.rows.is_empty() && !self.left_alone.is_empty() => {
                Tone::Warning.of("no restart would help those that are behind")
            }
            _ if self.rows.is_empty() => Tone::Good.of("no workload needs a restart"),
            _ if args.dry_run => Line::from(format!("would restart {workloads}")),
            0 => Tone::Good.of(format!("restarted {workloads}")),
            unfinished => {
                Tone::Warning.of(format!("{} of {workloads} restarted and ready", self.rows.len() - unfinished))
            }
        };
        let mut page = Page::from_iter([Tone::Strong.of(tracked.address()) + ": " + outcome]);
        page.indent(pods::table(self.rows.values().chain(&self.left_alone), is_live));
        page
    }
}
