//! `podshare explain`: what a Pod, a workload or a namespace gets, what it does not, and why.

mod containers;
mod explanation;
mod namespace;
mod pod;
mod setting;

use std::process::ExitCode;

use anyhow::{Result, bail};

use self::explanation::Explanation;
use crate::{cluster::Flags, model::workload, output::Format};

const EXAMPLES: &str = "\
Examples:
  # Why does this Pod lack a variable?
  podshare explain pod/web-7d4b9c-x2x9q -n shop

  # What would the next Pod of a Deployment get?
  podshare explain deploy/web -n shop

  # Which Shares reach a namespace, and which copies are left over there?
  podshare explain namespace/shop";

/// Say what a Pod, workload or namespace gets, what it does not, and why
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// pod/NAME, namespace/NAME, or a workload such as deploy/NAME, sts/NAME, ds/NAME, job/NAME or cronjob/NAME
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
    subject: Vec<String>,

    /// Output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// Runs the command.
pub async fn run(args: Args, flags: &Flags) -> Result<ExitCode> {
    let subject = args.subject.join("/");
    let (word, name) = subject.split_once('/').unwrap_or(("pod", &subject));
    let kind = match workload::Kind::called(word) {
        None if ["ns", "namespace", "namespaces"].contains(&word.to_lowercase().as_str()) => None,
        None => bail!("cannot explain a {word}; give pod/NAME, namespace/NAME or a workload such as deploy/NAME"),
        known => known,
    };
    let cluster = flags.connect()?;
    let mut explanation = Explanation::default();
    match kind {
        Some(kind) => explanation.workload(&cluster, kind, name).await?,
        None => explanation.namespace(&cluster, name).await?,
    }
    explanation.shares.sort_by(|a, b| (a.result, &a.share).cmp(&(b.result, &b.share)));
    match args.output {
        Some(format) => format.print(&explanation)?,
        None => explanation.page().print()?,
    }
    Ok(ExitCode::SUCCESS)
}
