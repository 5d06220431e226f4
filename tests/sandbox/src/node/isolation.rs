//! Moves a program into network, mount and process namespaces of its own, where a node can do no harm.

use std::env;
use std::process::ExitStatus;

use anyhow::{Context, Result, ensure};

use crate::{Tools, Workdir};

const MARKER: &str = "PODSHARE_SANDBOX_ISOLATED";

/// Proof that this process runs where [`Isolation::rerun`] put it.
pub struct Isolation(());

impl Isolation {
    /// `Some` in the process that [`Isolation::rerun`] started.
    pub fn current() -> Option<Self> {
        (env::var_os(MARKER).is_some() && std::os::unix::process::parent_id() == 1).then_some(Self(()))
    }

    /// Runs this program again with `arguments`, in isolation: no packet leaves, and every process and mount ends
    /// with it. Needs root.
    pub fn rerun(arguments: &[&str]) -> Result<ExitStatus> {
        ensure!(rustix::process::geteuid().is_root(), "a node needs root");
        // The new namespaces have no network, so the programs must be installed before entering them.
        Tools::find()?;
        let workdir = Workdir::new()?;
        let mut command = workdir.command("unshare");
        command.envs(env::vars_os()).env(MARKER, "1").env("TMPDIR", workdir.path());
        command.args(["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]);
        // The shell stays as process 1, to reap the orphans that containerd makes.
        command.args(["/bin/sh", "-c", r#""$@"; exit"#, "init"]).arg(env::current_exe()?).args(arguments);
        command.status().context("cannot run unshare")
    }
}
