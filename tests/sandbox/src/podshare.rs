//! podshare's processes, run on this machine under the chart's ServiceAccount.

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{Api, Cluster, NAMESPACE, Port, Process, chart, fetch, metric};

/// The chart on a cluster, pointed at a webhook on this machine. It starts the processes.
pub struct Podshare {
    cluster: Arc<Cluster>,
    binary: PathBuf,
    port: Arc<Port>,
    probe_namespace: String,
}

impl Podshare {
    /// Installs the chart with `values`, and then starts the cluster's controllers. It creates the namespaces that
    /// the value `watchNamespaces` names, since the chart puts Roles in them.
    pub fn install(cluster: &Arc<Cluster>, binary: &Path, values: &Value) -> Result<Self> {
        let watched: Vec<_> =
            values["watchNamespaces"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        for name in &watched {
            cluster.admin().apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))?;
        }
        let podshare = Self {
            cluster: cluster.clone(),
            binary: std::path::absolute(binary)?,
            port: Arc::new(Port::reserve()?),
            probe_namespace: watched.first().copied().unwrap_or("default").to_owned(),
        };
        podshare.upgrade(values)?;
        cluster.start_controllers()?;
        Ok(podshare)
    }

    /// Upgrades the chart to `values`, or installs it again. They may replace `webhook.url`.
    pub fn upgrade(&self, values: &Value) -> Result<()> {
        let url = json!({"webhook": {"url": self.webhook_url()}});
        chart::install(&self.cluster, &chart::repository().join("manifests/chart"), &[&url, values])
    }

    /// Where the API server sends reviews.
    pub fn webhook_url(&self) -> String {
        format!("https://{}/mutate", self.port.address())
    }

    /// Starts the webhook at [`Podshare::webhook_url`], and does not wait for it.
    pub fn spawn_webhook(&self, flags: &[&str]) -> Result<Replica> {
        self.spawn(Some(self.port.clone()), flags)
    }

    /// Starts one more webhook, on a port of its own, and does not wait for it.
    pub fn spawn_other_webhook(&self, flags: &[&str]) -> Result<Replica> {
        self.spawn(Some(Arc::new(Port::reserve()?)), flags)
    }

    /// Starts a syncer, and does not wait for it.
    pub fn spawn_syncer(&self, flags: &[&str]) -> Result<Replica> {
        self.spawn(None, flags)
    }

    /// Waits until a dry-run Pod passes through the webhook.
    pub fn wait_for_admission(&self) -> Result<()> {
        chart::wait_for_admission(self.cluster.admin(), &self.probe_namespace)
    }

    fn spawn(&self, listen: Option<Arc<Port>>, flags: &[&str]) -> Result<Replica> {
        let recipe =
            Recipe { api: self.cluster.admin().clone(), binary: self.binary.clone(), listen, admin: Port::reserve()? };
        Ok(Replica { process: Process::spawn(self.cluster.workdir(), recipe.role(), recipe.command(flags)?)?, recipe })
    }
}

/// What stays the same when a replica restarts.
struct Recipe {
    api: Api,
    binary: PathBuf,
    listen: Option<Arc<Port>>,
    admin: Port,
}

impl Recipe {
    fn role(&self) -> &'static str {
        if self.listen.is_some() { "webhook" } else { "syncer" }
    }

    /// Each start gets a new token, as a Pod would: the ServiceAccount may have been made again.
    fn command(&self, flags: &[&str]) -> Result<Command> {
        let mut command = self.api.as_service_account(NAMESPACE, "podshare")?.command(&self.binary);
        command.args([self.role(), "--admin-listen", &self.admin.address().to_string()]);
        if let Some(port) = &self.listen {
            command.args(["--listen", &port.address().to_string()]);
        }
        command.args(flags);
        Ok(command)
    }
}

/// A running `podshare webhook` or `podshare syncer`. It is also a [`Process`].
pub struct Replica {
    process: Process,
    recipe: Recipe,
}

impl Replica {
    /// Where a webhook takes reviews; `None` for a syncer.
    pub fn address(&self) -> Option<SocketAddr> {
        self.recipe.listen.as_ref().map(|port| port.address())
    }

    /// Where it serves `/healthz`, `/readyz` and `/metrics`.
    pub fn admin_address(&self) -> SocketAddr {
        self.recipe.admin.address()
    }

    /// The status and body of `path` on the admin port.
    pub fn fetch(&self, path: &str) -> Result<(u16, String)> {
        fetch(self.admin_address(), path)
    }

    /// The text of `/metrics`.
    pub fn metrics(&self) -> Result<String> {
        Ok(self.fetch("/metrics")?.1)
    }

    /// The sum of the series called `name` that have all of `labels`, each written as `key="value"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> Result<f64> {
        Ok(metric(&self.metrics()?, name, labels))
    }

    /// Waits until `/readyz` passes.
    pub fn wait_ready(&self) -> Result<()> {
        self.wait_until("ready", || {
            let (status, body) = self.fetch("/readyz")?;
            ensure!(status == 200, "/readyz says {status}: {body}");
            Ok(())
        })
    }

    /// Kills it if it runs, starts it again on the same ports with the same flags, and waits until it is ready.
    pub fn restart(&self) -> Result<()> {
        self.respawn()?;
        self.wait_ready()
    }

    /// [`Replica::restart`] with other flags, and a new token.
    pub fn restart_with(&self, flags: &[&str]) -> Result<()> {
        self.process.replace(self.recipe.command(flags)?)?;
        self.wait_ready()
    }
}

impl Deref for Replica {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
