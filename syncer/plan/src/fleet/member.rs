//! The Share that a member holds: whose it is, and whether it is healthy.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::{Condition, ConsumerStatus, Failure, Phase, Share, ShareSpec, ShareStatus, Timestamp, names};
use serde::Deserialize;
use serde_with::{As, DefaultOnError};

use super::Delivery;
use crate::{
    problem::Problem,
    status::{UNKNOWN, has_succeeded},
};

/// A member's Share. A spec or status of a shape that this version does not know reads as absent.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct MemberShare {
    pub metadata: ObjectMeta,
    #[serde(default, with = "As::<DefaultOnError>")]
    pub spec: Option<ShareSpec>,
    #[serde(default, with = "As::<DefaultOnError>")]
    pub status: Option<ShareStatus>,
}

/// A hub, writing to the member that it knows as `cluster`.
#[derive(Clone, Copy, Debug)]
pub struct Writer<'a> {
    pub hub: &'a str,
    pub cluster: &'a str,
}

/// Whose a member's Share is.
#[derive(Debug, PartialEq, Eq)]
pub enum Claim<'a> {
    /// This hub's, or one that was handed over to whichever hub comes.
    Ours,
    /// This hub's, written under another name for the same cluster.
    Alias(&'a str),
    /// The member's own, or another hub's.
    Foreign(Problem),
}

/// How a member is doing on what it was sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Ready,
    /// It may get there by itself. The text says what it waits for.
    Progressing(String),
    Failed(Problem),
}

/// What a member's Share says of its consumers, on what it was sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberConsumers {
    pub status: ConsumerStatus,
    /// Its condition `PodsUpToDate`.
    pub are_up_to_date: bool,
    /// How many have crashed, and have yet to be ready through a soak.
    pub failed: u32,
    /// Its own `maxUnhealthy`.
    pub limit: u32,
}

impl MemberShare {
    /// Whether some hub wrote it. One that was duplicated under another name is the member's own.
    pub fn is_marked(&self) -> bool {
        let marker = self.metadata.labels.as_ref().and_then(|labels| labels.get(names::FLEET_SHARE));
        marker.is_some() && marker == self.metadata.name.as_ref()
    }

    /// Whose it is, as `writer` sees it.
    pub fn claim(&self, writer: Writer<'_>) -> Claim<'_> {
        let name = self.metadata.name.as_deref().unwrap_or_default();
        let foreign = |message| Claim::Foreign(Problem::new(Failure::CONFLICT, message));
        if !self.is_marked() {
            let label = names::FLEET_SHARE;
            return foreign(format!(
                "the cluster has a Share {name} of its own; delete it, or label it {label}={name} to hand it over"
            ));
        }
        match self.signature().map(|signature| signature.split_once('/')) {
            None => Claim::Ours,
            Some(Some((hub, cluster))) if hub == writer.hub && cluster == writer.cluster => Claim::Ours,
            Some(Some((hub, cluster))) if hub == writer.hub => Claim::Alias(cluster),
            Some(_) => foreign(format!(
                "another hub wrote the cluster's Share {name}; if that hub is gone, remove the Share's annotation {}",
                names::HUB
            )),
        }
    }

    fn signature(&self) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(names::HUB).map(String::as_str)
    }

    /// What must be written in its place, if anything. Labels and annotations that others put on it stay.
    pub fn replacement(&self, delivery: &Delivery, writer: Writer<'_>) -> Option<Share> {
        let mut metadata = ObjectMeta { name: Some(delivery.name.clone()), ..self.metadata.clone() };
        metadata.labels.get_or_insert_default().insert(names::FLEET_SHARE.into(), delivery.name.clone());
        let signature = format!("{}/{}", writer.hub, writer.cluster);
        let annotations = metadata.annotations.get_or_insert_default();
        annotations.insert(names::HUB.into(), signature);
        annotations.remove(names::FLEET_WAVE);
        annotations.extend(delivery.wave.as_ref().map(|wave| (names::FLEET_WAVE.into(), wave.to_string())));
        let differs = metadata != self.metadata || self.spec.as_ref() != Some(&delivery.spec);
        differs.then(|| Share { metadata, spec: delivery.spec.clone(), status: None })
    }

    /// The earliest end of a certificate that it serves.
    pub fn expiry(&self) -> Option<Timestamp> {
        Some(self.status.as_ref()?.expires_at.as_ref()?.0)
    }

    /// Its status, if that is of its present spec and of the `source` at this version.
    fn current(&self, source_version: Option<&str>) -> Option<&ShareStatus> {
        self.status.as_ref().filter(|it| {
            it.observed_generation == self.metadata.generation && it.source_version.as_deref() == source_version
        })
    }

    /// How its consumers are doing, if it says.
    pub fn consumers(&self, source_version: Option<&str>) -> Option<MemberConsumers> {
        let status = self.current(source_version)?;
        let (rollout, pods) = (status.rollout.as_ref()?, status.condition(Condition::PODS_UP_TO_DATE)?);
        let failed = rollout.failed.iter().filter(|it| it.revision == rollout.revision);
        Some(MemberConsumers {
            status: status.consumers.clone().filter(|_| pods.reason != UNKNOWN)?,
            are_up_to_date: pods.holds(),
            failed: failed.map(|it| (&it.namespace, &it.workload)).collect::<BTreeSet<_>>().len() as u32,
            limit: self.spec.as_ref()?.rollout.as_ref().map_or(0, |rollout| rollout.max_unhealthy),
        })
    }

    /// Whether all that keeps it from being ready is that a quota or policy refuses some copies.
    pub fn is_only_refused(&self, source_version: Option<&str>) -> bool {
        self.current(source_version).is_some_and(|status| {
            status.rollout.as_ref().is_some_and(|rollout| rollout.phase == Phase::Complete)
                && status.stall().is_some_and(|stall| stall.reason == Problem::REFUSED)
                && status.failures.iter().all(|failure| failure.reason == Problem::REFUSED)
        })
    }

    /// How it is doing on its present spec, whose `source` was found intact at `source_version`.
    pub fn health(&self, source_version: Option<&str>) -> Health {
        let Some(status) = self.status.as_ref().filter(|it| it.observed_generation == self.metadata.generation) else {
            return Health::Progressing(
                "podshare in the cluster has not reported on its Share; if that lasts, check that it runs".into(),
            );
        };
        if let Some(stalled) = status.stall() {
            let message = format!("its Share is stalled ({}): {}", stalled.reason, stalled.message);
            return Health::Failed(Problem::new("ShareStalled", message));
        }
        if status.source_version.as_deref() != source_version {
            return Health::Progressing("its Share has not read the content yet".into());
        }
        if has_succeeded(status, status.revision) {
            return Health::Ready;
        }
        let why = status.rollout.as_ref().filter(|it| it.phase != Phase::Complete).map(|it| it.message.as_str());
        let why = why.or(status.condition(Condition::READY).map(|ready| ready.message.as_str()));
        Health::Progressing(Problem::new("", format!("its Share is under way: {}", why.unwrap_or_default())).message)
    }
}
