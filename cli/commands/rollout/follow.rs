//! `podshare rollout status`: follows a rollout to its end.

use std::{io, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use podshare_api::{Condition, Phase, is_newer};
use podshare_plan::{
    rollout::UNPROVEN,
    status::{PINNED, has_succeeded},
};
use podshare_runtime::{LEASE, Resource};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::pods::{self, Pods};
use crate::{
    cluster::{Cluster, Install, Tracked, permitted},
    commands::{
        exit_code,
        waves::{self, Sizes},
    },
    output::{self, Format, Line, Page, Tone},
};

const POLL: Duration = Duration::from_millis(500);
/// How long the API server may be out of reach, as when it restarts.
pub const OUTAGE: Duration = Duration::from_secs(60);
/// How long to give the syncer to notice an edit where `status.sourceVersion` cannot show that it has: an edit of an
/// overlay's `from`, or content that is refused.
const NOTICE: Duration = Duration::from_secs(5);

/// The flags of `rollout status`.
#[derive(clap::Args)]
pub struct Args {
    /// Follow until the rollout ends; --watch=false looks once
    #[arg(short, long, value_name = "BOOL", default_value_t = true, default_missing_value = "true")]
    #[arg(num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set, hide_possible_values = true)]
    watch: bool,

    /// Give up after this long, such as 10m; 0 never does
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = humantime::parse_duration)]
    timeout: Duration,

    /// Also wait until every running Pod holds the revision, and name those that do not
    #[arg(long)]
    pods: bool,

    /// Print only the last status, in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// Runs the command.
pub async fn run(
    cluster: &Cluster,
    mut tracked: Tracked,
    Args { watch, timeout, pods, output: format }: Args,
) -> Result<ExitCode> {
    let (start, is_live) = (Instant::now(), watch && format.is_none() && output::is_live(&io::stdout()));
    let source = source_version(cluster, &tracked).await?;
    let is_blind = is_blind(&tracked, &source);
    if pods && is_blind {
        // "Up to date" must not be said of the content before the edit.
        sign_of_life(cluster, if timeout.is_zero() { OUTAGE } else { timeout }).await?;
    }
    let (mut sizes, mut counted) = (Sizes::new(), None);
    let (mut shown, mut said, mut pods) = (Page::default(), Page::default(), pods.then(Pods::default));
    loop {
        let targets = Some((tracked.metadata.generation, tracked.summary().desired));
        if std::mem::replace(&mut counted, targets) != targets {
            sizes = waves::sizes(cluster, &Install::find(cluster).await?, &tracked).await?;
        }
        let lags =
            is_behind(&tracked, &source) && (ending(&tracked) != Some(false) || (watch && start.elapsed() < NOTICE));
        let is_late = !timeout.is_zero() && start.elapsed() >= timeout;
        if lags || (is_blind && watch && !is_late && start.elapsed() < NOTICE) {
            // The outcome of the last rollout is not that of this edit.
            tracked.status.summary.observed_generation = None;
        }
        let mut ending = ending(&tracked);
        if let Some(pods) = &mut pods {
            pods.look(cluster, &tracked).await?;
            ending.take_if(|succeeded| *succeeded && pods.waits_for.is_some());
        }
        // Until the syncer has seen the edit, the Pods would be compared with the content before it.
        let seen = pods.as_ref().filter(|it| it.waits_for.is_some() || ending == Some(true));
        let mut lines = Page::from_iter([headline(&tracked)]);
        seen.inspect(|pods| lines.append(pods.summary(&tracked)));
        let page = |is_live| {
            let mut page = page(&tracked, &sizes);
            seen.inspect(|pods| {
                page.append(pods.summary(&tracked));
                page.indent(pods::table(&pods.behind, is_live));
            });
            page
        };
        if ending.is_some() || is_late || !watch {
            shown.erase()?;
            let mut report = tracked.brief();
            pods.as_ref().inspect(|pods| report["behind"] = json!(pods.behind));
            match format {
                Some(format) => format.print(&report)?,
                None => page(false).print()?,
            }
            if ending.is_none() && is_late {
                let who =
                    seen.and_then(|pods| pods.waits_for.as_ref()).map(|why| format!("; {why}")).unwrap_or_default();
                bail!("the rollout has not ended after {}{who}", humantime::format_duration(timeout));
            }
            return Ok(exit_code(ending == Some(true)));
        }
        if is_live {
            let page = page(true);
            page.print_over(&shown)?;
            shown = page;
        } else if format.is_none() && said != lines {
            lines.print()?;
            said = lines;
        }
        tracked = next(cluster, &tracked, if timeout.is_zero() { OUTAGE } else { OUTAGE.min(timeout) }).await?;
    }
}

/// The Share once the syncer has noticed every edit that was made before this call.
pub async fn noticed(cluster: &Cluster, mut tracked: Tracked) -> Result<Tracked> {
    let (start, source) = (Instant::now(), source_version(cluster, &tracked).await?);
    let is_blind = is_blind(&tracked, &source);
    while !tracked.is_observed()
        || tracked.summary().is_postponed()
        || is_behind(&tracked, &source)
        || (is_blind && start.elapsed() < NOTICE)
    {
        match tracked.stall().filter(|stall| !is_of_rollout(&tracked, stall)) {
            Some(stall) if start.elapsed() >= NOTICE => bail!("{} is stalled: {}", tracked.address(), stall.message),
            _ if start.elapsed() >= OUTAGE => {
                bail!("the syncer has not seen the last change to {}; run podshare doctor", tracked.address())
            }
            _ => tracked = next(cluster, &tracked, OUTAGE).await?,
        }
    }
    Ok(tracked)
}

fn is_of_rollout(tracked: &Tracked, stall: &Condition) -> bool {
    tracked.summary().rollout.as_ref().is_some_and(|rollout| rollout.phase.to_string() == stall.reason)
}

/// Whether status is of an earlier version of the source than this.
pub fn is_behind(tracked: &Tracked, source: &Option<String>) -> bool {
    let noticed = tracked.summary().source_version.as_deref().unwrap_or_default();
    source.as_ref().is_some_and(|version| is_newer(version, noticed))
}

/// Whether there is a source of which status cannot show that the syncer has seen it as it is now.
fn is_blind(tracked: &Tracked, source: &Option<String>) -> bool {
    tracked.spec.sources().len() > usize::from(source.is_some())
}

/// Returns once some syncer has renewed its Lease.
async fn sign_of_life(cluster: &Cluster, patience: Duration) -> Result<()> {
    let renewals = async || {
        let leases = cluster.list::<Lease>(Resource::LEASE.all().name(LEASE)).await;
        let leases = leases.context("cannot tell whether the syncer has seen the sources as they are now")?;
        anyhow::Ok(Vec::from_iter(
            leases.into_iter().map(|lease| lease.spec.and_then(|spec| spec.holder_identity.zip(spec.renew_time))),
        ))
    };
    let (start, first) = (Instant::now(), renewals().await?);
    while renewals().await? == first {
        ensure!(
            start.elapsed() < patience,
            "no syncer leads, so the last edit may not have gone out; run podshare doctor"
        );
        sleep(POLL).await;
    }
    Ok(())
}

/// The source's `resourceVersion`, if the user may read it.
async fn source_version(cluster: &Cluster, tracked: &Tracked) -> Result<Option<String>> {
    let Some(source) = &tracked.spec.share().source else { return Ok(None) };
    Ok(permitted(cluster.client.get_metadata(&source.into()).await)?.flatten().and_then(|it| it.resource_version))
}

/// The Share a moment later. The API server may be out of reach for as long as `patience`.
pub async fn next(cluster: &Cluster, tracked: &Tracked, patience: Duration) -> Result<Tracked> {
    let start = Instant::now();
    loop {
        sleep(POLL).await;
        match cluster.client.get::<Tracked>(&tracked.address()).await {
            Err(error) if error.code().is_none_or(|code| code >= 429) && start.elapsed() < patience => {}
            found => return found?.with_context(|| format!("{} was deleted", tracked.address())),
        }
    }
}

/// Whether it succeeded, once it has ended.
fn ending(tracked: &Tracked) -> Option<bool> {
    let status = Some(tracked.summary()).filter(|status| tracked.is_observed() && !status.is_postponed())?;
    let has_failed = status.stall().is_some() || status.holds_back_edit();
    if has_failed { Some(false) } else { has_succeeded(status, tracked.wanted()).then_some(true) }
}

fn headline(tracked: &Tracked) -> Line {
    let status = tracked.summary();
    let go_on = waves::next_step(tracked).map(|step| format!("; to go on: {step}")).unwrap_or_default();
    let targets = output::count(status.desired as usize, tracked.target_noun());
    let state = match (status.rollout.as_ref().filter(|_| tracked.is_observed()), tracked.stall()) {
        (_, Some(stalled)) => Tone::Bad.of(&stalled.reason) + format!(", {}", stalled.message),
        (None, _) => "waiting for the syncer".into(),
        (Some(rollout), _) if status.holds_back_edit() => {
            let newest = status.revision.unwrap_or_default();
            Tone::Bad.of(PINNED) + format!(", revision {} holds back revision {newest}{go_on}", rollout.revision)
        }
        (Some(rollout), _) if ending(tracked).is_some() => {
            let word =
                if rollout.newest_at_pin.is_some() { Tone::Warning.of(PINNED) } else { Tone::Good.of("Complete") };
            word + format!(", revision {} is in {targets}", rollout.revision)
        }
        (Some(rollout), _) => {
            let (phase, detail) = match rollout.phase {
                Phase::AwaitingApproval if rollout.reason == UNPROVEN => {
                    (rollout.phase, format!("; {UNPROVEN}, since no workload has run on all of it{go_on}"))
                }
                Phase::AwaitingApproval | Phase::Paused => (rollout.phase, go_on),
                Phase::Complete => (Phase::Progressing, String::new()),
                _ => (rollout.phase, format!("; {}", rollout.message)),
            };
            let count = format!(", revision {} is in {} of {targets}", rollout.revision, status.succeeded);
            Tone::Warning.of(phase) + count + detail
        }
    };
    Tone::Strong.of(tracked.address()) + ": " + state
}

fn page(tracked: &Tracked, sizes: &Sizes) -> Page {
    let mut page = Page::from_iter([headline(tracked)]);
    page.indent(waves::table(tracked, &waves::rows(tracked, sizes)));
    let restarts = Some(waves::restarts(tracked)).filter(|restarts| !restarts.is_empty());
    page.indent(restarts.map(|restarts| format!("Workloads: {restarts}").into()).into_iter().collect::<Page>());
    page
}
