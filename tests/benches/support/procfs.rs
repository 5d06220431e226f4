//! A process's CPU time and memory, from Linux's `/proc`.

use std::{fs, thread};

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

/// Its resident memory in MiB: `VmRSS` for now, `VmHWM` for the peak since its start. `Pss` is for now, with
/// each page that processes share divided among them.
pub fn memory(process: &Process, field: &str) -> Result<f64> {
    let file = if field == "Pss" { "smaps_rollup" } else { "status" };
    let status = fs::read_to_string(format!("/proc/{}/{file}", process.pid()))?;
    let line = status.lines().find(|line| line.starts_with(field));
    let kibibytes = line.and_then(|line| line.split_whitespace().nth(1)).context("the process has ended")?;
    Ok(kibibytes.parse::<f64>()? / 1024.0)
}

/// What some work gives, and the most descriptors that the process had open meanwhile.
pub fn with_most_descriptors<T: Send>(
    process: &Process,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<(T, usize)> {
    thread::scope(|scope| {
        let (work, mut most) = (scope.spawn(work), 0);
        while !work.is_finished() {
            most = most.max(fs::read_dir(format!("/proc/{}/fd", process.pid())).map_or(0, Iterator::count));
            thread::sleep(Duration::from_millis(20));
        }
        Ok((work.join().ok().context("the work failed")??, most))
    })
}
