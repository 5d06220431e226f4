//! The user commands. Each gathers input, asks the pure cores that the servers use, and prints.

pub mod create;
pub mod doctor;
pub mod eject;
pub mod explain;
mod fleet;
pub mod migrate;
pub mod plan;
pub mod preview;
pub mod rollout;
pub mod status;
mod waves;

use std::process::ExitCode;

fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
