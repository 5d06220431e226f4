//! The `podshare` binary: the two servers and the user commands.

mod cli;
mod cluster;
mod commands;
mod input;
mod manifests;
mod model;
mod output;
mod schema;
mod selector;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}
