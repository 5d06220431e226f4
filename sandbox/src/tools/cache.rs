//! The cache of installed programs, which any number of processes may fill at once.

use std::env;
use std::fs::{self, File};
use std::io::{Write, stderr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// `podshare` in the user's cache folder.
pub(super) fn root() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.context("found no cache folder: set HOME or XDG_CACHE_HOME")?.join("podshare"))
}

/// The folder `name` under `root`. Unless an earlier call completed it, `install` is asked to create it.
pub(super) fn entry(root: &Path, name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = root.join(name);
    let complete = folder.join(".complete");
    if complete.exists() {
        return Ok(folder);
    }
    let lock = fs::create_dir_all(root).and_then(|()| File::create(root.join(".lock")));
    let lock = lock.with_context(|| format!("cannot write in {}: set XDG_CACHE_HOME", root.display()))?;
    lock.lock()?;
    if !complete.exists() {
        // Not `eprintln!`, which a test would capture.
        writeln!(stderr(), "Installing {name} into {}. This is needed once.", root.display())?;
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        install(&folder).with_context(|| format!("cannot install {name}"))?;
        File::create(complete)?;
    }
    Ok(folder)
}
