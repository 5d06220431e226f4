//! The cache of installed programs, which any number of processes may fill at once.

use std::env;
use std::fs::{self, File};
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
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        install(&folder).with_context(|| format!("cannot install {name}"))?;
        File::create(complete)?;
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[test]
    fn of_many_callers_at_once_one_installs_and_all_see_the_result() {
        let (root, installs) = (tempfile::tempdir().unwrap(), AtomicU32::new(0));
        let install = |folder: &Path| {
            installs.fetch_add(1, Ordering::Relaxed);
            fs::create_dir(folder)?;
            std::thread::sleep(std::time::Duration::from_millis(100));
            Ok(fs::write(folder.join("program"), "")?)
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert!(entry(root.path(), "tools", install).unwrap().join("program").exists()));
            }
        });
        assert_eq!(installs.into_inner(), 1);
    }

    #[test]
    fn an_interrupted_install_is_done_again_from_nothing() {
        let root = tempfile::tempdir().unwrap();
        let interrupted = entry(root.path(), "tools", |folder| {
            fs::create_dir_all(folder.join("half"))?;
            anyhow::bail!("no space left")
        });
        assert_eq!(format!("{:#}", interrupted.unwrap_err()), "cannot install tools: no space left");
        let folder = entry(root.path(), "tools", |folder| Ok(fs::create_dir(folder)?)).unwrap();
        assert!(!folder.join("half").exists());
    }
}
