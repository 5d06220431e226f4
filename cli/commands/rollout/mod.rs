//! `podshare rollout`: follows and steers the way of a change to its targets.

mod follow;
mod history;
mod pods;
mod restart;

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use podshare_api::{Approval, Condition, Phase, Revision, names};
use podshare_plan::rollout::UNPROVEN;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Flags, Install, Tracked, revisions},
    output::{Format, Page, Tone},
};

const EXAMPLES: &str = "\
Examples:
  podshare rollout status common-env
  podshare rollout approve common-env
  podshare rollout undo fleetshare/common-env";

/// Follow and steer a rollout
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
struct Subject {
    /// NAME, share/NAME or fleetshare/NAME
    share: String,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Follow a rollout; exit with 0 only once it has succeeded
    #[command(
        after_help = "Examples:\n  kubectl apply -f share.yaml && podshare rollout status common-env --timeout 30m\n  podshare rollout status db-password --pods"
    )]
    Status {
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        follow: follow::Args,
    },
    /// List the stored revisions: what each changed, who made it, and what became of it
    #[command(after_help = "Examples:\n  podshare rollout history common-env --revision 3")]
    History {
        #[command(flatten)]
        subject: Subject,
        /// Show what this revision changed, as a diff
        #[arg(long, value_name = "NUMBER", conflicts_with = "output")]
        revision: Option<u64>,
        /// Output format
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Roll the workloads that are outdated or lack the Share; exit with 0 only once they are ready
    #[command(
        after_help = "Examples:\n  podshare rollout restart common-env --dry-run\n  podshare rollout restart common-env -n shop"
    )]
    Restart {
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        restart: restart::Args,
    },
    /// Let the current wave pass once it is healthy, with or without proof
    #[command(after_help = "Examples:\n  podshare rollout approve common-env\n  podshare rollout approve harbor --all")]
    Approve {
        #[command(flatten)]
        subject: Subject,
        /// Send the newest revision everywhere now, past every gate
        #[arg(long)]
        all: bool,
        /// Refuse unless this is the revision under way
        #[arg(long, value_name = "NUMBER")]
        revision: Option<u64>,
    },
    /// Hold a rollout where it is, and any later one
    #[command(after_help = "Examples:\n  podshare rollout pause common-env")]
    Pause(Subject),
    /// Let a paused rollout go on
    #[command(
        after_help = "Examples:\n  podshare rollout resume common-env\n  podshare rollout resume common-env --unpin"
    )]
    Resume {
        #[command(flatten)]
        subject: Subject,
        /// Also end an undo, so that the newest revision is rolled out
        #[arg(long)]
        unpin: bool,
    },
    /// Pin an earlier revision, which goes everywhere at once
    #[command(
        after_help = "Examples:\n  podshare rollout undo common-env\n  podshare rollout undo common-env --to-revision 3"
    )]
    Undo {
        #[command(flatten)]
        subject: Subject,
        /// The revision [default: the last complete one before the one in force]
        #[arg(long, value_name = "NUMBER")]
        to_revision: Option<u64>,
    },
}

/// A merge patch, and what to say once it is made.
struct Step(Value, String);

/// Runs the command.
pub async fn run(Args { command }: Args, flags: &Flags) -> Result<ExitCode> {
    let cluster = flags.connect()?;
    let (Command::Status { subject, .. }
    | Command::History { subject, .. }
    | Command::Restart { subject, .. }
    | Command::Approve { subject, .. }
    | Command::Pause(subject)
    | Command::Resume { subject, .. }
    | Command::Undo { subject, .. }) = &command;
    let mut tracked = Tracked::one(&cluster, &subject.share).await?;
    if matches!(command, Command::Approve { all: true, .. } | Command::Restart { .. }) {
        tracked = follow::noticed(&cluster, tracked).await?;
    }
    let Step(patch, outcome) = match command {
        Command::Status { follow, .. } => return follow::run(&cluster, tracked, follow).await,
        Command::Restart { restart, .. } => {
            return restart::run(&cluster, tracked, flags.namespace.as_deref(), restart).await;
        }
        Command::History { revision, output, .. } => {
            return history::run(&cluster, &tracked, revision.map(Revision), output).await;
        }
        Command::Approve { all, revision, .. } => approve(&tracked, all, revision.map(Revision))?,
        Command::Pause(_) => Step(json!({"spec": {"rollout": {"paused": true}}}), "paused".into()),
        Command::Resume { unpin, .. } => resume(&tracked, unpin)?,
        Command::Undo { to_revision, .. } => undo(&cluster, &tracked, to_revision.map(Revision)).await?,
    };
    let fleet_share = tracked.metadata.labels.as_ref().and_then(|labels| labels.get(names::FLEET_SHARE));
    if tracked.spec.fleet().is_none()
        && fleet_share.is_some_and(|name| name == tracked.name())
        && patch.get("spec").is_some()
    {
        bail!("FleetShare {0} writes this Share, and would undo that; steer fleetshare/{0} on its hub", tracked.name());
    }
    let approval = tracked.metadata.annotations.as_ref().and_then(|annotations| annotations.get(names::APPROVE));
    if approval.is_some_and(|approval| patch["metadata"]["annotations"][names::APPROVE] == *approval) {
        // It may be void, which only setting it anew ends.
        let removal = json!({"metadata": {"annotations": {names::APPROVE: null}}});
        cluster.client.merge_patch::<Value>(&tracked.address(), &removal).await?;
    }
    cluster.client.merge_patch::<Value>(&tracked.address(), &patch).await?;
    Page::from_iter([Tone::Strong.of(tracked.address()) + ": " + outcome]).print()?;
    Ok(ExitCode::SUCCESS)
}

fn approve(tracked: &Tracked, all: bool, expected: Option<Revision>) -> Result<Step> {
    let (address, status) = (tracked.address(), tracked.summary());
    ensure!(tracked.is_observed(), "the syncer has not seen the last change to {address} yet; try again");
    if let Some(pinned) = tracked.spec.policy().pinned_revision {
        bail!("{address} is pinned to revision {pinned}; first: {}", tracked.unpin_command());
    }
    let (newest, rollout) = status.revision.zip(status.rollout.as_ref()).with_context(|| tracked.no_revision())?;
    let revision = if all { newest } else { rollout.revision };
    ensure!(expected.is_none_or(|it| it == revision), "{address} is at revision {revision}, not the one you named");
    if status.history.iter().any(|it| it.revision == revision && it.reason == Condition::INVALID_CONTENT) {
        let why = status.stall().map_or("", |stall| &stall.message);
        bail!("no approval sends on content that fails a check: {why}");
    }
    let is_manual = tracked.spec.policy().wave(&rollout.wave).is_some_and(|wave| wave.approval == Approval::Manual);
    let (wave, outcome) = match rollout.phase {
        Phase::Complete => bail!("{address} has nothing to approve: revision {revision} is complete"),
        _ if all => (names::ALL_WAVES, format!("revision {revision} goes everywhere now")),
        Phase::Halted | Phase::RolledBack => bail!("{address} has stopped: {}; --all overrides that", rollout.message),
        _ if !is_manual && rollout.reason != UNPROVEN => {
            bail!("wave {} of {address} needs no approval; --all skips every gate", rollout.wave)
        }
        _ => (rollout.wave.as_str(), format!("approved revision {revision} in wave {}", rollout.wave)),
    };
    Ok(Step(json!({"metadata": {"annotations": {names::APPROVE: format!("{revision}/{wave}")}}}), outcome))
}

fn resume(tracked: &Tracked, unpin: bool) -> Result<Step> {
    let (mut rollout, policy) = (json!({"paused": null}), tracked.spec.policy());
    let outcome = match policy.pinned_revision {
        Some(pinned) if unpin => {
            rollout["pinnedRevision"] = Value::Null;
            format!("revision {pinned} is no longer pinned")
        }
        Some(pinned) if !policy.paused => {
            bail!("{} is not paused, but pinned to revision {pinned}; add --unpin", tracked.address())
        }
        Some(pinned) => format!("resumed, but still pinned to revision {pinned}; --unpin ends that"),
        None if policy.paused => "resumed".into(),
        None => return Ok(Step(json!({}), "was not paused".into())),
    };
    Ok(Step(json!({"spec": {"rollout": rollout}}), outcome))
}

async fn undo(cluster: &Cluster, tracked: &Tracked, wanted: Option<Revision>) -> Result<Step> {
    let history = revisions::read(cluster, &Install::find(cluster).await?, tracked).await?;
    let status = tracked.summary();
    let current = tracked.wanted().with_context(|| tracked.no_revision())?;
    let stable = status.rollout.as_ref().map(|rollout| rollout.stable_revision);
    let stable = stable.filter(|stable| *stable < current && history.recipe(*stable).is_some());
    // An edit that is no revision yet is the one to undo.
    let is_ahead = status.is_postponed() && tracked.spec.policy().pinned_revision.is_none();
    let current = Revision(current.0 + u64::from(is_ahead));
    let revision = wanted.or(history.complete_before(current)).or(stable).with_context(|| {
        format!("{} has no stored revision before {current} that was complete; see --to-revision", tracked.address())
    })?;
    let is_served = status.rollout.as_ref().is_some_and(|it| it.phase == Phase::Complete && it.revision == revision);
    ensure!(
        wanted.is_some() || is_ahead || !is_served || status.update_revision != Some(revision),
        "revision {current} fails a check and never went out, so {revision} is in force; correct the content, or see --to-revision"
    );
    history.pinned(revision, &tracked.spec).map_err(anyhow::Error::msg)?;
    let unpin = tracked.unpin_command();
    let outcome = format!("pinned to revision {revision}. Once the content is corrected: {unpin}");
    // An approval that stayed would send the undone revision past its gates when the pin is removed.
    let metadata = json!({"annotations": {names::APPROVE: null}});
    Ok(Step(json!({"metadata": metadata, "spec": {"rollout": {"pinnedRevision": revision}}}), outcome))
}
