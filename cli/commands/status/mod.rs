//! `podshare status`: where each Share stands, and who uses it.

mod failures;
mod namespaces;
mod screen;
mod summary;

use std::process::ExitCode;

use anyhow::Result;
use podshare_api::Failure;
use serde::Serialize;
use serde_json::json;

use self::{screen::Screen, summary::Summary};
use super::waves;
use crate::{
    cluster::{Flags, Install, Tracked, permitted},
    output::Format,
};

const NO_LEADER: &str = "no syncer leads, so no copy is written and this may be out of date; run podshare doctor";

const EXAMPLES: &str = "\
Examples:
  # Every Share and FleetShare
  podshare status

  # One Share: what is wrong, the next step, its waves and its namespaces
  podshare status common-env

  # Only one namespace, or each of hundreds
  podshare status common-env -n shop
  podshare status common-env --all

  # A FleetShare, by cluster
  podshare status fleetshare/common-env -o json";

/// Show where each Share stands, by namespace, wave and cluster, and who uses it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// NAME, share/NAME or fleetshare/NAME [default: all, in brief]
    share: Option<String>,

    /// List every Share, target and failure, however many screens that takes
    #[arg(long)]
    all: bool,

    /// Output format, which leaves nothing out
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// All that is told of one Share.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Detail<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    warnings: &'a [&'a str],
    failures: Vec<Failure>,
    /// How many targets failed for a cause that is not known.
    unknown_failures: usize,
    waves: Vec<waves::Row<'a>>,
    namespaces: Vec<namespaces::Row>,
}

/// Runs the command.
pub async fn run(args: Args, flags: &Flags) -> Result<ExitCode> {
    let (cluster, only) = (flags.connect()?, flags.namespace.as_deref());
    let shares = match (&args.share, args.output) {
        (None, _) => Tracked::all(&cluster).await?,
        // A script must get one object, not sometimes two.
        (Some(argument), Some(_)) => vec![Tracked::one(&cluster, argument).await?],
        (Some(argument), None) => Tracked::matching(&cluster, argument).await?,
    };
    let install = Install::find(&cluster).await?;
    let is_leaderless = permitted(cluster.leader(&install.scope.own_namespace).await)? == Some(None);
    let warnings = &Vec::from_iter(is_leaderless.then_some(NO_LEADER));
    let (mut screen, summaries) = (Screen::new(warnings, args.all), Vec::from_iter(shares.iter().map(Summary::new)));
    if args.share.is_none() {
        if let Some(format) = args.output {
            return format.print(&json!({"items": summaries, "warnings": warnings})).map(|()| ExitCode::SUCCESS);
        }
        screen.overview(&summaries);
    } else {
        for summary @ Summary { tracked, .. } in summaries {
            let (namespaces, mut failures) = namespaces::read(&cluster, &install, tracked, only).await?;
            let unknown_failures = (tracked.summary().failed as usize).saturating_sub(failures.len());
            failures.retain(|it| tracked.spec.fleet().is_some() || only.is_none_or(|only| only == it.namespace));
            let waves = waves::rows(tracked, &waves::sizes(&cluster, &install, tracked).await?);
            let detail = Detail { summary, warnings, failures, unknown_failures, waves, namespaces };
            if let Some(format) = args.output {
                return format.print(&detail).map(|()| ExitCode::SUCCESS);
            }
            screen.detail(&detail);
        }
    }
    screen.page.print()?;
    Ok(ExitCode::SUCCESS)
}
