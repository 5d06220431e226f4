//! A process's CPU time and memory, from Linux's `/proc`.

use std::fs;

use podshare_sandbox::Process;

use super::*;

/// The CPU time of its living threads. `schedstat` counts nanoseconds, where `stat` counts hundredths of a second.
pub fn cpu_time(process: &Process) -> Result<Duration> {
    let mut nanoseconds = 0;
    for thread in fs::read_dir(format!("/proc/{}/task", process.pid())).context("the benchmarks need Linux")? {
        // A thread may end meanwhile.
        let Ok(statistics) = fs::read_to_string(thread?.path().join("schedstat")) else { continue };
        nanoseconds += statistics.split(' ').next().unwrap_or_default().parse::<u64>()?;
    }
    ensure!(nanoseconds > 0, "this kernel keeps no /proc/PID/task/TID/schedstat");
    Ok(Duration::from_nanos(nanoseconds))
}

/// Its resident memory in MiB: `VmRSS` for now, `VmHWM` for the peak since its start.
pub fn memory(process: &Process, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid()))?;
    let line = status.lines().find(|line| line.starts_with(field));
    let kibibytes = line.and_then(|line| line.split_whitespace().nth(1)).context("the process has ended")?;
    Ok(kibibytes.parse::<f64>()? / 1024.0)
}
