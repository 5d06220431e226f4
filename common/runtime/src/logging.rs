//! Logs to standard error, as text or JSON.

use std::io::{IsTerminal, stderr};

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

/// The shape of a log line.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    /// For people
    Text,
    /// One object a line
    Json,
}

pub(crate) fn start(format: LogFormat, level: Level) {
    // Only our own lines: libraries log response bodies and frames, which may hold a Secret.
    let ours = Targets::new().with_target("podshare", level);
    let lines = fmt::layer().with_writer(stderr).with_target(false).log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    // Fails only if the program that embeds us has its own subscriber, which then stays.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(ours));
}
