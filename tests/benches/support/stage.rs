//! A cluster with podshare running on it, and the means to fill and watch it.

use std::{path::Path, sync::Arc, thread};

use futures::{StreamExt, TryStreamExt, stream};
use podshare_runtime::{Change, Check, Client, Resource};
use podshare_sandbox::{Api, Cluster, Options, Podshare, Replica, wait_within};
use serde::de::IgnoredAny;
use tokio::runtime::Runtime;

use super::*;

/// How many requests a bare client has under way.
pub const IN_FLIGHT: usize = 32;
/// For filling the largest cluster on a slow machine.
const PATIENCE: Duration = Duration::from_secs(900);

/// A control plane, one webhook and one syncer, with the chart's defaults.
pub struct Stage {
    pub webhook: Replica,
    pub syncer: Replica,
    pub api: Api,
    pub cluster: Arc<Cluster>,
    client: Client,
    runtime: Runtime,
}

impl Stage {
    pub fn start() -> Result<Self> {
        Self::start_with(Options::default())
    }

    pub fn start_with(options: Options) -> Result<Self> {
        let cluster = Arc::new(Cluster::start(options)?);
        let install = Podshare::install(&cluster, Path::new(env!("CARGO_BIN_EXE_podshare")), &json!({}))?;
        let (webhook, syncer) = (install.spawn_webhook(&[])?, install.spawn_syncer(&[])?);
        webhook.wait_ready()?;
        syncer.wait_ready()?;
        install.wait_for_admission()?;
        let (api, runtime) = (cluster.admin().clone(), Runtime::new()?);
        let client = runtime.block_on(async { Client::new(api.config()) })?.with_deadline(PATIENCE);
        Ok(Self { webhook, syncer, api, cluster, client, runtime })
    }

    /// Creates objects of one kind, [`IN_FLIGHT`] at a time.
    pub fn create_all(&self, resource: Resource, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        let create = async |object: Value| {
            let address = resource.named(object["metadata"]["namespace"].as_str(), "one of many");
            self.client.create::<IgnoredAny>(&address, &object).await.map(drop)
        };
        Ok(self.runtime.block_on(stream::iter(objects).map(create).buffer_unordered(IN_FLIGHT).try_collect())?)
    }

    /// Creates namespaces of a group, and waits for the controllers to finish with them.
    pub fn namespaces(&self, group: &str, range: std::ops::Range<usize>) -> Result<()> {
        self.create_all(Resource::NAMESPACE, range.map(|index| namespace(group, index)))?;
        self.settle()
    }

    /// Creates Shares, and waits until each has this many copies.
    pub fn shares(&self, shares: impl IntoIterator<Item = Value>, copies: usize) -> Result<()> {
        let shares: Vec<_> = shares.into_iter().collect();
        self.create_all(Resource::SHARE, shares.clone())?;
        shares.iter().try_for_each(|share| {
            self.wait_for_copies(share["metadata"]["name"].as_str().unwrap_or_default(), copies)
        })?;
        self.settle()
    }

    /// Waits until a Share's status counts this many copies of its current spec.
    pub fn wait_for_copies(&self, name: &str, copies: usize) -> Result<()> {
        self.wait_for_status(name, "/succeeded", copies)
    }

    /// Waits until the status of a Share's current spec has this number at a JSON pointer.
    pub fn wait_for_status(&self, name: &str, pointer: &str, count: usize) -> Result<()> {
        wait_within(PATIENCE, &format!("{count} at {pointer} in the status of Share {name}"), || {
            let share = self.api.get("Share", "", name)?.unwrap_or_default();
            let current = share["status"]["observedGeneration"] == share["metadata"]["generation"];
            ensure!(
                current && share["status"].pointer(pointer) == Some(&count.into()),
                "its status is {}",
                share["status"]
            );
            Ok(())
        })
    }

    /// Waits until the API server and podshare are all but idle, so that one side does not pay for the last.
    pub fn settle(&self) -> Result<()> {
        const PERIOD: Duration = Duration::from_millis(500);
        let busy = || {
            [self.cluster.api_server(), &self.webhook, &self.syncer].into_iter().map(cpu_time).sum::<Result<Duration>>()
        };
        wait_within(PATIENCE, "the cluster to go quiet", || {
            let before = busy()?;
            thread::sleep(PERIOD);
            ensure!(busy()?.saturating_sub(before) < PERIOD / 10, "it is still busy");
            Ok(())
        })
    }

    /// Starts both processes anew, and waits until the syncer leads and has looked at everything.
    pub fn restart(&self) -> Result<()> {
        self.syncer.terminate()?;
        self.webhook.restart()?;
        self.syncer.restart()?;
        self.syncer.wait_until("leading", || {
            ensure!(self.syncer.metric("podshare_leader", &[])? > 0.0, "it does not lead yet");
            Ok(())
        })?;
        self.settle()
    }

    /// The [`memory`] of both processes together.
    pub fn memory(&self, field: &str) -> Result<f64> {
        Ok(memory(&self.webhook, field)? + memory(&self.syncer, field)?)
    }

    /// A watch, already open, of the Secrets that get a label.
    pub fn arrivals(&self, label: &str) -> Result<Arrivals> {
        let (query, check) = (Resource::SECRET.all().labels(label).metadata_only(), Check::detached());
        let mut changes = self.client.watch(query, check.clone(), |_: IgnoredAny| ());
        let (sender, instants) = std::sync::mpsc::channel();
        let task = self.runtime.spawn(async move {
            while let Some(change) = changes.next().await {
                if change == Change::Applied(()) && sender.send(Instant::now()).is_err() {
                    return;
                }
            }
        });
        wait_within(PATIENCE, "a watch", || check.problem().map_or(Ok(()), |problem| Err(anyhow::anyhow!(problem))))?;
        Ok(Arrivals { instants, task })
    }
}

/// When each watched Secret was seen.
pub struct Arrivals {
    instants: std::sync::mpsc::Receiver<Instant>,
    task: tokio::task::JoinHandle<()>,
}

impl Arrivals {
    /// When the last of the next `count` was seen.
    pub fn last_of(&self, count: usize) -> Result<Instant> {
        (0..count).try_fold(Instant::now(), |_, _| self.instants.recv_timeout(PATIENCE).context("a Secret never came"))
    }
}

impl Drop for Arrivals {
    fn drop(&mut self) {
        self.task.abort();
    }
}
