//! The `podshare` binary: the two servers and the user commands.

mod cluster;
mod commands;
mod input;
mod json;
mod model;
mod output;

use std::{env, path::Path, process::ExitCode};

use anyhow::{Error, Result};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use crate::{
    cluster::Flags,
    commands::{create, doctor, eject, explain, migrate, plan, preview, rollout, status},
    input::manifests::Errors,
};

const EXAMPLES: &str = "\
Examples:
  podshare create common-env --from-literal LOG_LEVEL=info --env-from > share.yaml
  podshare plan -f share.yaml
  kubectl apply -f share.yaml
  podshare status common-env
  podshare explain pod/web -n shop";

const COMPLETIONS: &str = "\
Examples:
  source <(podshare completions bash)
  podshare completions fish > ~/.config/fish/completions/podshare.fish";

/// Declare a Secret or ConfigMap once; every Pod in a labelled namespace starts with it
#[derive(Parser)]
#[command(name = "podshare", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    Create(Box<create::Args>),
    Preview(preview::Args),
    Plan(plan::Args),
    Status(status::Args),
    Explain(explain::Args),
    Rollout(rollout::Args),
    Doctor(doctor::Args),
    Eject(eject::Args),
    Migrate(migrate::Args),
    /// Print shell completions
    #[command(alias = "completion", after_help = COMPLETIONS)]
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Serve Pod admission; the chart runs this
    #[command(after_help = "Examples:\n  podshare webhook --listen 127.0.0.1:10250 --admin-listen 127.0.0.1:9090")]
    Webhook(Box<podshare_webhook::Args>),
    /// Keep the copies, and roll changes out; the chart runs this
    #[command(after_help = "Examples:\n  podshare syncer --admin-listen 127.0.0.1:9091")]
    Syncer(Box<podshare_syncer::Args>),
}

// Two threads keep up with an API server. The default, one for each core, would waste memory on a large node.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let Cli { command, flags } = parse();
    // These exit with 1 when there is something to change, as `kubectl diff` does, so their errors exit with 2.
    let failure = ExitCode::from(if matches!(command, Command::Plan(_) | Command::Eject(_)) { 2 } else { 1 });
    let outcome = match command {
        Command::Create(args) => create::run(*args, &flags),
        Command::Preview(args) => preview::run(args, &flags),
        Command::Plan(args) => plan::run(args, &flags).await,
        Command::Status(args) => status::run(args, &flags).await,
        Command::Explain(args) => explain::run(args, &flags).await,
        Command::Rollout(args) => rollout::run(args, &flags).await,
        Command::Doctor(args) => doctor::run(args, &flags).await,
        Command::Eject(args) => eject::run(args, &flags).await,
        Command::Migrate(args) => migrate::run(args, &flags).await,
        Command::Completions { shell } => completions(shell),
        Command::Webhook(args) => ended(podshare_webhook::run(*args).await),
        Command::Syncer(args) => ended(podshare_syncer::run(*args).await),
    };
    outcome.unwrap_or_else(|error| {
        report(&error);
        failure
    })
}

fn parse() -> Cli {
    let program = env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-podshare");
    let command = Cli::command().bin_name(if is_plugin { "kubectl podshare" } else { "podshare" });
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

fn completions(shell: Shell) -> Result<ExitCode> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "podshare", &mut script);
    ended(output::print(&String::from_utf8_lossy(&script)))
}

fn ended(result: Result<()>) -> Result<ExitCode> {
    result.map(|()| ExitCode::SUCCESS)
}

fn report(error: &Error) {
    match error.downcast_ref::<Errors>() {
        Some(Errors(errors)) => errors.iter().for_each(report),
        None => output::error(format_args!("{error:#}")),
    }
}
