//! Finds the programs of a cluster on this machine, or installs them into the user's cache.

mod cache;
mod conda;
mod download;
mod versions;

use std::env;
use std::io::{Write, stderr};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

pub(crate) use self::download::sha256;
use self::versions::{ETCD, HELM, KUBERNETES, KUSTOMIZE, PROMETHEUS};
use crate::output;

const PROGRAMS: [&str; 6] = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm", "kustomize"];

/// The folders that hold etcd, Kubernetes, helm and kustomize.
#[derive(Debug, Clone)]
pub struct Tools {
    folders: Vec<PathBuf>,
}

impl Tools {
    /// Takes the programs from `KUBEBUILDER_ASSETS` and `PATH` if all are there, and else from the cache, which it
    /// fills when needed. `PODSHARE_KUBERNETES` chooses the version of Kubernetes.
    pub fn find() -> Result<Self> {
        let chosen = env::var("PODSHARE_KUBERNETES").ok().filter(|choice| !choice.is_empty());
        let version = chosen.as_deref().map(release).transpose()?;
        let mut local = Self::on_path();
        local.folders.splice(..0, env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from));
        if local.is_complete() && chosen.is_none_or(|choice| local.is_kubernetes(&choice)) {
            return Ok(local);
        }
        let version = version.unwrap_or(KUBERNETES[0].to_owned());
        Self::cached(&format!("kubernetes-{version}"), |prefix| install(prefix, &version))
    }

    /// The path of one program.
    pub fn path(&self, program: &str) -> Result<PathBuf> {
        let found = self.folders.iter().map(|folder| folder.join(program)).find(|path| path.is_file());
        Ok(std::path::absolute(found.with_context(|| format!("{program} is in none of {:?}", self.folders))?)?)
    }

    pub(crate) fn on_path() -> Self {
        Self { folders: env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect() }
    }

    fn cached(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let prefix = cache::entry(&cache::root()?, name, |prefix| {
            // Not `eprintln!`, which a test would capture.
            writeln!(stderr(), "Installing {}. This is needed once.", prefix.display())?;
            install(prefix)
        })?;
        Ok(Self { folders: vec![prefix.join("bin")] })
    }

    fn is_complete(&self) -> bool {
        PROGRAMS.iter().all(|program| self.path(program).is_ok())
    }

    fn is_kubernetes(&self, choice: &str) -> bool {
        let reported = self.path("kube-apiserver").and_then(|path| output(Command::new(path).arg("--version")));
        reported.is_ok_and(|text| format!("{}.", text.trim()).contains(&format!("v{choice}.")))
    }
}

/// The fastest installer of conda packages on `PATH`.
fn conda_installer() -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].iter().find_map(|name| Tools::on_path().path(name).ok())
}

/// Installs from conda-forge, or else from the official releases: conda-forge lacks many versions of Kubernetes.
fn install(prefix: &Path, kubernetes: &str) -> Result<()> {
    let packages = [
        format!("kubernetes-server={kubernetes}"),
        format!("kubernetes-client={kubernetes}"),
        format!("etcd={ETCD}"),
        format!("kubernetes-helm={HELM}"),
        format!("kustomize={KUSTOMIZE}"),
    ];
    match conda_installer().map(|installer| conda::install(&installer, prefix, &packages)) {
        Some(Ok(())) => return Ok(()),
        Some(Err(error)) => writeln!(stderr(), "{error:#}. Trying the official releases.")?,
        None => {}
    }
    download::install(&prefix.join("bin"), kubernetes)
}

/// Finds `prometheus` on `PATH`, or else installs it from conda-forge.
pub fn prometheus() -> Result<PathBuf> {
    let install = |prefix: &Path| {
        let installer = conda_installer().context("put prometheus on PATH, or install micromamba")?;
        conda::install(&installer, prefix, &[format!("prometheus={PROMETHEUS}")])
    };
    let local = Tools::on_path().path("prometheus");
    local.or_else(|_| Tools::cached(&format!("prometheus-{PROMETHEUS}"), install)?.path("prometheus"))
}

/// The release that a value of `PODSHARE_KUBERNETES` stands for.
fn release(choice: &str) -> Result<String> {
    if let Some(tested) =
        KUBERNETES.iter().find(|tested| tested.rsplit_once('.').is_some_and(|(minor, _)| minor == choice))
    {
        return Ok((*tested).to_owned());
    }
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    if choice.split('.').count() == 3 && choice.split('.').all(is_number) {
        return Ok(choice.to_owned());
    }
    bail!("PODSHARE_KUBERNETES is {choice:?}: use 1.33, 1.34, or a whole version such as {}", KUBERNETES[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minor_version_stands_for_its_tested_release() {
        assert_eq!(["1.33", "1.34", "1.35.0"].map(|choice| release(choice).unwrap()), ["1.33.4", "1.34.3", "1.35.0"]);
    }

    #[test]
    fn any_other_choice_is_refused_with_the_cure() {
        for choice in ["1.3", "latest", "v1.34.3", "1..3", "1.34.3/.."] {
            let error = release(choice).unwrap_err().to_string();
            assert!(error.contains(choice) && error.contains("use 1.33, 1.34, or a whole version"), "{error}");
        }
    }
}
