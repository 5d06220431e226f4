//! A server process that can be killed, frozen and started again, and whose log can be read.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::{Workdir, wait_for};

/// A program that runs in a [`Workdir`]. Dropping it kills it.
#[derive(Debug)]
pub struct Process {
    name: String,
    log: Log,
    running: Mutex<(Command, Child)>,
    _workdir: Arc<Workdir>,
}

impl Process {
    /// Starts `command`, which must come from [`Workdir::command`].
    pub fn spawn(workdir: &Arc<Workdir>, name: &str, command: Command) -> Result<Self> {
        let log = Log(workdir.fresh(&format!("{name}.log")));
        let running = Mutex::new(launch(command, &log)?);
        Ok(Self { name: name.to_owned(), log, running, _workdir: workdir.clone() })
    }

    /// The process id, which changes with each start.
    pub fn pid(&self) -> u32 {
        self.running().1.id()
    }

    /// How it ended, or `None` while it runs or is frozen.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.running().1.try_wait().ok().flatten()
    }

    /// Ends it by SIGKILL.
    pub fn kill(&self) {
        let child = &mut self.running().1;
        // These fail only for a process that has ended already.
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Sends SIGTERM, and returns at once.
    pub fn begin_termination(&self) -> Result<()> {
        self.signal(Signal::TERM)
    }

    /// Sends SIGTERM, and waits for the end.
    pub fn terminate(&self) -> Result<ExitStatus> {
        self.begin_termination()?;
        wait_for(&format!("{} to end", self.name), || self.exit_status().context("it still runs"))
    }

    /// Stops it where it is, by SIGSTOP. Its connections stay open and silent.
    pub fn freeze(&self) -> Result<()> {
        self.signal(Signal::STOP)
    }

    /// Lets a frozen process go on.
    pub fn thaw(&self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    /// Kills it if it runs, and starts the same command again. The log goes on.
    pub fn respawn(&self) -> Result<()> {
        self.kill();
        let (command, child) = &mut *self.running();
        *child = command.spawn().with_context(|| format!("cannot start {} again", self.name))?;
        Ok(())
    }

    /// Kills it if it runs, and starts `command` in its place. The log goes on.
    pub(crate) fn replace(&self, command: Command) -> Result<()> {
        self.kill();
        *self.running() = launch(command, &self.log)?;
        Ok(())
    }

    /// All that it has written to its standard output and error, over all its starts.
    pub fn log(&self) -> String {
        self.log.text()
    }

    /// The log, as a handle that outlives the process.
    pub fn log_file(&self) -> &Log {
        &self.log
    }

    /// Waits until `check` passes. Fails at once if the process ends; either failure shows the end of the log.
    pub fn wait_until<T>(&self, state: &str, mut check: impl FnMut() -> Result<T>) -> Result<T> {
        let outcome = wait_for(&format!("{} to be {state}", self.name), || match self.exit_status() {
            Some(status) => Ok(Err(status)),
            None => check().map(Ok),
        });
        match outcome {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(status)) => bail!("{} ended ({status}) before it was {state}\n{}", self.name, self.log.tail(20)),
            Err(error) => bail!("{error:#}\n{}", self.log.tail(20)),
        }
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        let child = &mut self.running().1;
        // The id of a process that has ended may be reused, and the signal would then hit another process.
        ensure!(child.try_wait()?.is_none(), "{} has ended already", self.name);
        kill_process(Pid::from_child(child), signal).with_context(|| format!("cannot signal {}", self.name))
    }

    fn running(&self) -> MutexGuard<'_, (Command, Child)> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The file that holds a process's output.
#[derive(Debug, Clone)]
pub struct Log(PathBuf);

impl Log {
    fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.0).unwrap_or_default()).into_owned()
    }

    /// The last `count` lines, under a heading.
    pub fn tail(&self, count: usize) -> String {
        let text = self.text();
        let lines: Vec<_> = text.lines().collect();
        format!("---- {} ----\n{}", self.0.display(), lines[lines.len().saturating_sub(count)..].join("\n"))
    }
}

fn launch(mut command: Command, log: &Log) -> Result<(Command, Child)> {
    let file = File::options().create(true).append(true).open(&log.0)?;
    let child = command.stdout(file.try_clone()?).stderr(file).spawn();
    let child = child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
    Ok((command, child))
}

/// Runs a command to its end, and returns its standard output. A failure holds all that it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let done = command.output().with_context(|| format!("cannot run {program}"))?;
    let (stdout, stderr) = (String::from_utf8_lossy(&done.stdout), String::from_utf8_lossy(&done.stderr));
    let arguments: Vec<_> = command.get_args().map(|argument| argument.to_string_lossy()).collect();
    ensure!(done.status.success(), "`{program} {}` failed ({}):\n{stdout}{stderr}", arguments.join(" "), done.status);
    Ok(stdout.into_owned())
}
