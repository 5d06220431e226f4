//! The `podshare` binary: the two servers and the user commands.

mod cli;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}
