//! Finds the cluster as kubectl does.

use std::{env, ffi::OsStr, path::PathBuf};

use kube::config::{Config, Kubeconfig, KubeconfigError};

use crate::{ConnectError, kubeconfig};

/// kubectl's flags for choosing a cluster.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct Connection {
    /// Path of the kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the Pod's ServiceAccount]
    #[arg(long, value_name = "PATH", global = true)]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME", global = true)]
    pub context: Option<String>,
}

impl Connection {
    /// The configuration from `--kubeconfig`, `KUBECONFIG`, `~/.kube/config` or the Pod, in that order.
    pub fn config(&self) -> Result<Config, ConnectError> {
        let context = self.context.as_deref().filter(|name| !name.is_empty());
        let found = match &self.kubeconfig {
            Some(path) => kubeconfig::tidy(Kubeconfig::read_from(path)?),
            None => match merged(&env::var_os("KUBECONFIG").unwrap_or_default()) {
                Err(absent @ (KubeconfigError::ReadConfig(..) | KubeconfigError::FindPath)) => {
                    let in_pod = Config::incluster().ok().filter(|_| context.is_none());
                    return in_pod.ok_or_else(|| ConnectError::NoCluster(absent.to_string()));
                }
                read => read?,
            },
        };
        kubeconfig::resolve(&found, context)
    }
}

/// The files that `KUBECONFIG` lists, or else the default one. As in kubectl, some of them may be missing.
fn merged(list: &OsStr) -> Result<Kubeconfig, KubeconfigError> {
    let mut present = env::split_paths(list).filter(|path| path.exists()).map(Kubeconfig::read_from);
    let first = present.next().unwrap_or_else(Kubeconfig::read)?;
    present.try_fold(kubeconfig::tidy(first), |all, next| all.merge(kubeconfig::tidy(next?)))
}
