//! A Share or a FleetShare, in the one shape that `status` and `rollout` need.

use anyhow::{Result, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::{Condition, FleetShare, FleetShareStatus, Revision, Share, ShareStatus};
use podshare_plan::{
    rollout,
    share::{Identity, Spec},
};
use podshare_runtime::{Address, ApiError, Resource};

use super::Cluster;
use crate::model::World;

/// A Share or FleetShare as it stands in the cluster.
#[derive(Clone)]
pub struct Tracked {
    pub resource: Resource,
    pub name: String,
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: FleetShareStatus,
}

impl From<Share> for Tracked {
    fn from(Share { metadata, spec, status }: Share) -> Self {
        Self {
            resource: Resource::SHARE,
            name: metadata.name.clone().unwrap_or_default(),
            status: FleetShareStatus { summary: status.unwrap_or_default(), clusters: Vec::new() },
            metadata,
            spec: Spec::Share(spec),
        }
    }
}

impl From<FleetShare> for Tracked {
    fn from(FleetShare { metadata, spec, status }: FleetShare) -> Self {
        Self {
            resource: Resource::FLEET_SHARE,
            name: metadata.name.clone().unwrap_or_default(),
            status: status.unwrap_or_default(),
            spec: Spec::Fleet(spec),
            metadata,
        }
    }
}

impl Tracked {
    /// Every Share, and then every FleetShare that the user may see.
    pub async fn all(cluster: &Cluster) -> Result<Vec<Self>, ApiError> {
        let mut all = cluster.client.list(&Resource::SHARE.all(), <Self as From<Share>>::from).await?;
        all.extend(optional(
            cluster.client.list(&Resource::FLEET_SHARE.all(), <Self as From<FleetShare>>::from).await,
        )?);
        Ok(all)
    }

    /// What `NAME`, `share/NAME` or `fleetshare/NAME` stands for. A hub that is its own member has both kinds.
    pub async fn matching(cluster: &Cluster, argument: &str) -> Result<Vec<Self>> {
        let (kind, name) = argument.split_once('/').unwrap_or(("", argument));
        let get = |resource| Self::get(cluster, resource, name);
        let (wanted, found) = match kind.to_lowercase().split('.').next().unwrap_or_default().trim_end_matches('s') {
            "" => ("Share or FleetShare", [get(Resource::SHARE).await?, optional(get(Resource::FLEET_SHARE).await)?]),
            "share" => ("Share", [get(Resource::SHARE).await?, None]),
            "fleetshare" => ("FleetShare", [get(Resource::FLEET_SHARE).await?, None]),
            _ => bail!("{argument} is no Share; write NAME, share/NAME or fleetshare/NAME"),
        };
        let found: Vec<_> = found.into_iter().flatten().collect();
        ensure!(!found.is_empty(), "there is no {wanted} {name}; podshare status lists them");
        Ok(found)
    }

    /// Like [`matching`](Self::matching), where only one will do.
    pub async fn one(cluster: &Cluster, argument: &str) -> Result<Self> {
        match <[Self; 1]>::try_from(Self::matching(cluster, argument).await?) {
            Ok([only]) => Ok(only),
            Err(_) => bail!("both kinds have that name; write share/{argument} or fleetshare/{argument}"),
        }
    }

    /// One object of a known kind.
    pub async fn get(cluster: &Cluster, resource: Resource, name: &str) -> Result<Option<Self>, ApiError> {
        let address = resource.named(None, name);
        Ok(match resource {
            Resource::SHARE => cluster.client.get::<Share>(&address).await?.map(Self::from),
            _ => cluster.client.get::<FleetShare>(&address).await?.map(Self::from),
        })
    }

    /// Where it stands in the API. It displays as `Share NAME`.
    pub fn address(&self) -> Address {
        self.resource.named(None, &self.name)
    }

    /// What to call it in a command.
    pub fn argument(&self) -> String {
        if self.spec.fleet().is_some() { format!("fleetshare/{}", self.name) } else { self.name.clone() }
    }

    /// Its kind, name and UID.
    pub fn id(&self) -> Identity {
        Identity {
            kind: self.resource.kind,
            name: self.name.as_str().into(),
            uid: self.metadata.uid.clone().unwrap_or_default(),
        }
    }

    /// The revision that every target should hold in the end.
    pub fn wanted(&self) -> Option<Revision> {
        rollout::wanted(self.spec.policy(), self.summary().revision)
    }

    /// Itself as a Share; `None` for a FleetShare.
    pub fn share(&self) -> Option<Share> {
        let (metadata, spec, status) = (self.metadata.clone(), self.spec.share().clone(), Some(self.summary().clone()));
        self.spec.fleet().is_none().then_some(Share { metadata, spec, status })
    }

    /// Makes it known to the other Shares of a world.
    pub fn add_to(&self, world: &mut World) {
        match self.share() {
            Some(share) => world.add_share(&share),
            None => world.add_reader(self.resource.kind, &self.name, self.spec.sources()),
        }
    }

    /// The error of a command that needs a revision where there is none.
    pub fn no_revision(&self) -> String {
        format!("{} has no revision yet; see podshare status {}", self.address(), self.argument())
    }

    /// What its targets are.
    pub fn target_noun(&self) -> &'static str {
        if self.spec.fleet().is_some() { "cluster" } else { "namespace" }
    }

    /// The fields of status that both kinds have.
    pub fn summary(&self) -> &ShareStatus {
        &self.status.summary
    }

    /// Whether its status describes its present spec.
    pub fn is_observed(&self) -> bool {
        self.summary().observed_generation >= self.metadata.generation
    }

    /// A condition, unless the status is of an earlier spec.
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.summary().condition(name).filter(|_| self.is_observed())
    }
}

/// Someone who uses no fleet needs neither that CRD nor rights to it.
fn optional<T: Default>(result: Result<T, ApiError>) -> Result<T, ApiError> {
    result.or_else(|error| if error.is_forbidden() || error.is_missing_crd() { Ok(T::default()) } else { Err(error) })
}
