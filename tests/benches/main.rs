//! Benchmarks on real API servers: `cargo bench`, or `cargo bench -- --quick NAME...`.
//!
//! Each comparison runs its sides in turns within one run, and is judged as a ratio.

mod burst;
mod consumers;
mod fanout;
mod fleet;
mod idle;
mod latency;
mod memory;
mod namespaces;
mod neighbours;
mod preview;
mod review;
mod shares;
mod soak;
mod support;
mod unrelated;
mod urgent;

use std::{path::Path, time::Instant};

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::support::{Report, Scale};

#[derive(Parser)]
#[command(bin_name = "cargo bench --")]
struct Args {
    /// Which to run; default: all
    names: Vec<Benchmark>,
    /// A fiftieth of the size, for trying out; the targets are meant for the full size
    #[arg(long)]
    quick: bool,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Benchmark {
    /// Pod creation without admission, through a MutatingAdmissionPolicy, and through podshare
    Latency,
    /// The webhook's CPU per review, against the size of the cluster
    Review,
    /// A new Share into every namespace, against a bare client
    Fanout,
    /// A new namespace to its copy, idle and during a fan-out
    Urgent,
    /// Peak memory against the number of copies
    Memory,
    /// Memory with 10,000 workloads, and the CPU for one Pod event
    Consumers,
    /// Peak memory with unrelated Secrets, and with large copies
    Unrelated,
    /// The syncer's descriptors and memory with many Shares, large ones, and many combinations of overlays
    Shares,
    /// The syncer's CPU for one more namespace
    Namespaces,
    /// A fan-out beside a Share whose writes are slow, and the requests that conflicts cost
    Neighbours,
    /// The webhook's memory when the largest reviews come at once
    Burst,
    /// The time and memory of preview and plan
    Preview,
    /// Writes when idle and after a restart
    Idle,
    /// A hub's connections and memory with 5 and 50 members
    Fleet,
    /// Memory over ten minutes of churn
    Soak,
}

fn main() -> Result<()> {
    let args = Args::parse();
    if !args.bench {
        return Ok(());
    }
    let (scale, mut report) = (Scale { quick: args.quick }, Report::default());
    let mut failed = Vec::new();
    for benchmark in if args.names.is_empty() { Benchmark::value_variants() } else { &args.names } {
        println!("\n{benchmark:?}");
        let (start, run) = (
            Instant::now(),
            match benchmark {
                Benchmark::Latency => latency::run,
                Benchmark::Review => review::run,
                Benchmark::Fanout => fanout::run,
                Benchmark::Urgent => urgent::run,
                Benchmark::Memory => memory::run,
                Benchmark::Consumers => consumers::run,
                Benchmark::Unrelated => unrelated::run,
                Benchmark::Shares => shares::run,
                Benchmark::Namespaces => namespaces::run,
                Benchmark::Neighbours => neighbours::run,
                Benchmark::Burst => burst::run,
                Benchmark::Preview => preview::run,
                Benchmark::Idle => idle::run,
                Benchmark::Fleet => fleet::run,
                Benchmark::Soak => soak::run,
            },
        );
        if let Err(error) = run(scale, &mut report) {
            // The others are still worth their time.
            eprintln!("  failed: {error:#}");
            failed.push(benchmark);
        }
        println!("  took {:.0?}", start.elapsed());
    }
    let representative = !args.quick && !cfg!(debug_assertions);
    let manual = podshare_sandbox::repository().join("docs");
    let folder = if representative && args.names.is_empty() && failed.is_empty() {
        &manual
    } else {
        Path::new(env!("CARGO_TARGET_TMPDIR"))
    };
    report.finish(&folder.join("performance.svg"))?;
    if !representative {
        println!("A trial run: the targets are meant for the full size and the release profile.");
    }
    anyhow::ensure!(failed.is_empty(), "these did not finish: {failed:?}");
    Ok(())
}
