//! The user's connection to a cluster, and what the commands read there.

pub mod consumers;
mod install;
mod keys;
mod leader;
mod probe;
pub mod revisions;
mod tracked;
mod usage;

use anyhow::Result;
use k8s_openapi::api::core::v1::ServiceAccount;
use podshare_api::{Kind, Namespace, Object, ObjectRef, names};
use podshare_plan::copy::Goal;
use podshare_runtime::{ApiError, Client, Connection, Query, Resource};
use podshare_syncer::store;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::{install::Install, keys::Keys, tracked::Tracked, usage::Usage};
use crate::model::{
    World,
    workload::{self, Accounts},
};

/// kubectl's flags, which may stand before or after the command.
#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Flags {
    /// The namespace, for a command that takes one
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,

    #[command(flatten)]
    connection: Connection,
}

/// A cluster, as the user may see it.
pub struct Cluster {
    pub client: Client,
    /// `-n`, or else the context's namespace.
    pub namespace: String,
}

impl Flags {
    /// Finds the cluster as kubectl does.
    pub fn connect(&self) -> Result<Cluster> {
        let config = self.connection.config()?;
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        Ok(Cluster { client: Client::new(config)?, namespace })
    }
}

impl Cluster {
    /// Every object of a query.
    pub async fn list<T: DeserializeOwned + Send>(&self, query: Query) -> Result<Vec<T>, ApiError> {
        self.client.list(&query, |object| object).await
    }

    /// A Secret or ConfigMap.
    pub async fn object(&self, at: &ObjectRef) -> Result<Option<Object>, ApiError> {
        self.client.get(&at.into()).await
    }

    /// The ServiceAccount of a Pod, if it exists and the user may read it.
    pub async fn account(&self, namespace: &str, pod: &Value) -> Result<Option<ServiceAccount>, ApiError> {
        let address = Resource::SERVICE_ACCOUNT.named(Some(namespace), workload::account_of(pod));
        Ok(permitted(self.client.get(&address).await)?.flatten())
    }

    /// The ServiceAccounts of one namespace, or of all.
    pub async fn accounts(&self, within: Option<&str>) -> Result<Accounts, ApiError> {
        let keyed = |it: ServiceAccount| {
            ([&it.metadata.namespace, &it.metadata.name].map(|part| part.clone().unwrap_or_default()).into(), it)
        };
        Ok(self.client.list(&Resource::SERVICE_ACCOUNT.all().within(within), keyed).await?.into_iter().collect())
    }

    /// The install's settings and every namespace, with no object yet.
    pub async fn world(&self, install: &Install) -> Result<World, ApiError> {
        let mut world = install.world();
        let namespaces: Vec<Namespace> = self.list(Resource::NAMESPACE.all().metadata_only()).await?;
        namespaces.into_iter().for_each(|namespace| world.add_namespace(namespace));
        Ok(world)
    }

    /// Adds every Share and FleetShare to `world`, with what their revisions read, as far as the user may see them.
    pub async fn load_shares(&self, world: &mut World) -> Result<Vec<Tracked>, ApiError> {
        let all = permitted(Tracked::all(self).await)?.unwrap_or_default();
        all.iter().for_each(|tracked| tracked.add_to(world));
        let stored = permitted(store::read_all(&self.client, &world.scope.own_namespace).await)?;
        for history in stored.unwrap_or_default().into_values() {
            history.add_to(&mut world.index);
            if let Some(record) = history.prune_record.filter(|record| !world.index.contains(&record.share)) {
                world.index.insert_deleted(Goal::deleted(record));
            }
        }
        Ok(all)
    }

    /// Adds the Secrets or ConfigMaps of a query to `world`.
    pub async fn load(&self, world: &mut World, kind: Kind, query: Query) -> Result<(), ApiError> {
        self.client.list(&query, |object| world.add_object(kind, object)).await.map(drop)
    }

    /// Every namespace, and the metadata of a Share's copies in one or in all.
    pub async fn world_of(
        &self,
        install: &Install,
        tracked: &Tracked,
        within: Option<&str>,
    ) -> Result<World, ApiError> {
        let (mut world, kind) = (self.world(install).await?, tracked.spec.share().kind());
        self.load(&mut world, kind, copies(kind, tracked.name()).within(within).metadata_only()).await?;
        Ok(world)
    }
}

/// The objects that are labelled as a Share's copies.
pub fn copies(kind: Kind, share: &str) -> Query {
    Resource::from(kind).all().labels(format!("{}={share}", names::SHARE))
}

/// `None` where the user lacks the right, for what a command can do without.
pub fn permitted<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}
