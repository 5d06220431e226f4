//! A temporary folder and a process group, both of which end with their owner, even one that is killed.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};

/// A script that leads the sandbox's process group, and kills the group when its own input closes. The kernel closes
/// that input however the sandbox's owner ends. The script ignores SIGHUP, which the kernel sends to an orphaned group
/// that has a frozen member.
const GUARD: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";

/// A script that deletes the sandbox's folder. It runs outside the group and waits for the end of [`GUARD`]'s output,
/// so it deletes only once the programs are dead.
const SWEEPER: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#;

/// Where a sandbox keeps its files and runs its programs. Dropping it kills the programs and deletes the files.
#[derive(Debug)]
pub struct Workdir {
    path: PathBuf,
    guard: Child,
    group: i32,
    sweeper: Child,
    serial: AtomicU32,
}

impl Workdir {
    /// Makes an empty folder that only this user can read.
    pub fn new() -> Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("podshare-").permissions(private).tempdir();
        let path = folder.context("cannot make a temporary folder")?.keep().canonicalize()?;
        let shell = |script: &str, input: Stdio, output: Stdio| {
            let mut command = Command::new("/bin/sh");
            command.args(["-c", script]).arg(&path).stdin(input).stdout(output).stderr(Stdio::null());
            command.process_group(0).spawn().context("cannot run /bin/sh")
        };
        let mut guard = shell(GUARD, Stdio::piped(), Stdio::piped())?;
        let sweeper = shell(SWEEPER, guard.stdout.take().context("the guard has no output")?.into(), Stdio::null())?;
        Ok(Self { group: guard.id().try_into()?, path, guard, sweeper, serial: AtomicU32::new(1) })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A path in the folder that ends in `name`, and that no other call returns.
    pub fn fresh(&self, name: &str) -> PathBuf {
        self.path.join(format!("{}-{name}", self.serial.fetch_add(1, Ordering::Relaxed)))
    }

    /// Writes a new file whose name ends in `name`.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.fresh(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// A command in the group. It works in this folder, which is also its home, and has none of the user's environment
    /// but `PATH`, so it cannot find the user's clusters or proxies.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", &self.path).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.current_dir(&self.path).stdin(Stdio::null()).process_group(self.group);
        command
    }
}

impl Drop for Workdir {
    fn drop(&mut self) {
        // `wait` closes the guard's input.
        let _ = self.guard.wait();
        let _ = self.sweeper.wait();
    }
}
