//! `cargo demo`: builds podshare, and shows it at work on a real control plane on this machine.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use podshare_sandbox::{demo, repository};

/// Show podshare at work on a throwaway Kubernetes control plane
#[derive(Parser)]
#[command(bin_name = "cargo demo")]
struct Args {
    /// Keep the cluster running until Ctrl-C
    #[arg(long)]
    keep: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    // This is target/PROFILE/examples/demo, and the binary is target/PROFILE/podshare.
    let this = std::env::current_exe()?;
    let folder = this.ancestors().nth(2).context("run this by `cargo demo`")?;
    let mut build = Command::new(env!("CARGO"));
    // Naming this example too keeps the features of the dependencies, so that none is built twice.
    build.args(["build", "--quiet", "--bin", "podshare", "--example", "demo"]).current_dir(repository());
    build.args(folder.ends_with("release").then_some("--release"));
    // Build scripts watch the variables that `cargo run` sets for this program, and would all run again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            build.env_remove(name);
        }
    }
    eprintln!("Building podshare...");
    ensure!(build.status().context("cannot run cargo")?.success(), "cannot build podshare");
    demo::run(&folder.join("podshare"), args.keep)
}
