//! Finds the cluster as kubectl does.

use std::{env, ffi::OsStr, path::PathBuf};

use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};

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

/// Why there is no client. It never quotes a kubeconfig, which holds credentials.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// Neither a kubeconfig nor a Pod's ServiceAccount.
    #[error("found no cluster ({0}): pass --kubeconfig, set KUBECONFIG, or run in a Pod with a ServiceAccount")]
    NoCluster(String),
    /// A kubeconfig that cannot be used.
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(String),
    /// A certificate, credential or proxy that cannot be used.
    #[error("cannot set up a client for the cluster: {0}")]
    Client(String),
}

impl From<KubeconfigError> for ConnectError {
    fn from(error: KubeconfigError) -> Self {
        Self::Kubeconfig(match error {
            KubeconfigError::Parse(error) => match error.location() {
                Some(location) => format!("it is malformed at line {}", location.line()),
                None => "it is malformed".to_owned(),
            },
            KubeconfigError::LoadContext(name) => format!("it has no context {name:?}"),
            KubeconfigError::CurrentContextNotSet => "it has no current context: pass --context".to_owned(),
            other => other.to_string(),
        })
    }
}

impl Connection {
    /// The configuration from `--kubeconfig`, `KUBECONFIG`, `~/.kube/config` or the Pod, in that order.
    pub async fn config(&self) -> Result<Config, ConnectError> {
        let kubeconfig = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path)?,
            None => match merged(&env::var_os("KUBECONFIG").unwrap_or_default()) {
                Err(absent @ (KubeconfigError::ReadConfig(..) | KubeconfigError::FindPath)) => {
                    let in_pod = Config::incluster().ok().filter(|_| self.context.is_none());
                    return in_pod.ok_or_else(|| ConnectError::NoCluster(absent.to_string()));
                }
                read => read?,
            },
        };
        let choice = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Ok(Config::from_custom_kubeconfig(kubeconfig, &choice).await?)
    }
}

/// The files that `KUBECONFIG` lists, or else the default one. As in kubectl, some of them may be missing.
fn merged(list: &OsStr) -> Result<Kubeconfig, KubeconfigError> {
    let mut present = env::split_paths(list).filter(|path| path.exists()).map(Kubeconfig::read_from);
    let first = present.next().unwrap_or_else(Kubeconfig::read)?;
    present.try_fold(first, |all, next| all.merge(next?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_kubeconfig_is_located_but_not_quoted() {
        let error = Kubeconfig::from_yaml("kind: Config\nusers: [{token: hunter2\nclusters: ]").unwrap_err();
        let message = ConnectError::from(error).to_string();
        assert!(message.contains("malformed at line") && !message.contains("hunter2"), "{message}");
    }
}
