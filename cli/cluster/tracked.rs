//! A Share or a FleetShare, in the one shape that `status` and `rollout` need.

use anyhow::{Result, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::{Condition, FleetShareStatus, Revision, Share, ShareStatus};
use podshare_plan::{
    rollout,
    share::{Identity, Spec},
};
use podshare_runtime::{Address, ApiError, Resource};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Cluster;
use crate::model::World;

/// A Share or FleetShare as it stands in the cluster.
#[derive(Clone, Deserialize)]
pub struct Tracked {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    /// A Share's status is a FleetShare's without clusters.
    #[serde(default)]
    pub status: FleetShareStatus,
}

impl Tracked {
    /// Every Share, and then every FleetShare that the user may see.
    pub async fn all(cluster: &Cluster) -> Result<Vec<Self>, ApiError> {
        let mut all = cluster.list(Resource::SHARE.all()).await?;
        all.extend(optional(cluster.list::<Self>(Resource::FLEET_SHARE.all()).await)?);
        Ok(all)
    }

    /// What `NAME`, `share/NAME` or `fleetshare/NAME` stands for. A hub that is its own member has both kinds.
    pub async fn matching(cluster: &Cluster, argument: &str) -> Result<Vec<Self>> {
        let (kind, name) = argument.split_once('/').unwrap_or(("", argument));
        let get = async |resource: Resource| cluster.client.get(&resource.named(None, name)).await;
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

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn resource(&self) -> Resource {
        if self.spec.fleet().is_some() { Resource::FLEET_SHARE } else { Resource::SHARE }
    }

    /// Where it stands in the API. It displays as `Share NAME`.
    pub fn address(&self) -> Address {
        self.resource().named(None, self.name())
    }

    /// What `-o` prints of it. Never the spec, which may hold a Secret.
    pub fn brief(&self) -> Value {
        json!({"kind": self.resource().kind, "name": self.name(), "pinnedRevision": self.spec.policy().pinned_revision, "status": self.status})
    }

    /// What to call it in a command.
    pub fn argument(&self) -> String {
        if self.spec.fleet().is_some() { format!("fleetshare/{}", self.name()) } else { self.name().into() }
    }

    /// Its kind, name and UID.
    pub fn id(&self) -> Identity {
        Identity {
            kind: self.resource().kind,
            name: self.name().into(),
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
            None => world.add_reader(self.resource().kind, self.name(), self.spec.sources()),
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

    /// Whether every target that the rollout has reached is counted as done or failed. Status does not say which are.
    pub fn is_settled(&self, world: &World) -> bool {
        let status = self.summary();
        let Some(rollout) = status.rollout.as_ref().filter(|_| self.is_observed()) else { return false };
        let targets = world.targets(&self.spec.share().targets);
        let held_back = targets.filter(|it| rollout.revision_for(self.spec.policy(), (*it).into()) != rollout.revision);
        (status.succeeded + status.failed) as usize + held_back.count() >= status.desired as usize
    }

    /// The condition `Stalled`, if it holds for the present spec.
    pub fn stall(&self) -> Option<&Condition> {
        self.summary().stall().filter(|_| self.is_observed())
    }

    /// The command that lifts its pin.
    pub fn unpin_command(&self) -> String {
        format!("podshare rollout resume --unpin {}", self.argument())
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
