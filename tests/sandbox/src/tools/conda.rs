//! Installs conda-forge's packages.

use std::io::stderr;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

/// Creates the environment `prefix`. The installer shows its own progress.
pub(super) fn install(installer: &Path, prefix: &Path, packages: &[String]) -> Result<()> {
    let mut command = Command::new(installer);
    command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]).arg(prefix);
    let status = command.args(packages).stdin(Stdio::null()).stdout(stderr()).status()?;
    ensure!(status.success(), "{} could not install {} ({status})", installer.display(), packages.join(" "));
    Ok(())
}
