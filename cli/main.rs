//! The `podshare` binary: the two servers and the user commands.

mod cli;
mod cluster;
mod commands;
mod input;
mod model;
mod output;

// A thread for each of a large node's cores would cost memory, and two keep up with an API server.
#[tokio::main(worker_threads = 2)]
async fn main() -> std::process::ExitCode {
    cli::run().await
}
