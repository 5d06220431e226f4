//! The command line, and the code that each command runs.

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Declare a Secret or ConfigMap once; every Pod in a labelled namespace starts with it.
#[derive(Parser)]
#[command(name = "podshare", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the admission webhook
    Webhook(Box<podshare_webhook::Args>),
    /// Keep copies in their namespaces, and roll changes out
    Syncer(Box<podshare_syncer::Args>),
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that the arguments name.
pub async fn run() -> ExitCode {
    let outcome: anyhow::Result<()> = match Cli::parse().command {
        Command::Webhook(args) => podshare_webhook::run(*args).await,
        Command::Syncer(args) => podshare_syncer::run(*args).await,
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "podshare", &mut std::io::stdout());
            Ok(())
        }
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
