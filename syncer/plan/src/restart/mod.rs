//! Which workloads to restart. It compares state and remembers nothing, so a new leader neither misses nor repeats one.

mod observed;
mod survey;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use podshare_api::{Content, ShareSpec, Timestamp};

pub use observed::{Mark, MarkEntry, Owner, Pod, Workload};
pub use survey::{Current, Finding, Standing, Tenant};

/// Whether a change of this content restarts workloads. The kubelet reads a pull secret anew for each pull.
pub fn applies(spec: &ShareSpec, content: &Content) -> bool {
    let only_pulls = match &spec.inject {
        Some(inject) => inject.env_from.is_none() && inject.volume.is_none(),
        None => content.is_pull_secret(),
    };
    spec.restarts() && !only_pulls
}

/// One Share's say in one namespace.
#[derive(Clone, Debug)]
pub struct Claim<'a> {
    pub namespace: &'a str,
    pub tenant: &'a Tenant,
    pub copy: Current<'a>,
    /// `maxConcurrentRestarts`, or `None` while the rollout is paused or halted.
    pub limit: Option<usize>,
    /// Whether the copy has been unchanged for `settle`.
    pub settled: bool,
}

/// One write.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Puts the mark on the Pod template, if the workload is still at `version`. `shares` are those that asked for it.
    Restart { namespace: String, owner: Owner, version: String, mark: Mark, shares: Vec<String> },
    /// Deletes a Pod that holds up its StatefulSet.
    Delete { namespace: String, pod: String, uid: String, share: String },
}

/// The writes to make now. A workload is rolled once for all the Shares that it uses, when `may_restart` agrees.
pub fn plan(claims: &[Claim<'_>], may_restart: impl Fn(&str, &Owner, &Mark) -> bool, now: Timestamp) -> Vec<Action> {
    let mut rolling: BTreeMap<&str, usize> = BTreeMap::new();
    let mut workloads: BTreeMap<(&str, &Owner), Vec<(&Claim<'_>, Finding<'_>)>> = BTreeMap::new();
    for claim in claims {
        for finding in claim.tenant.survey(&claim.copy) {
            let takes_slot = finding.standing == Standing::Rolling && !finding.broken;
            *rolling.entry(claim.copy.share).or_default() += usize::from(takes_slot);
            workloads.entry((claim.namespace, finding.owner)).or_default().push((claim, finding));
        }
    }

    let mut actions = Vec::new();
    for ((namespace, owner), uses) in workloads {
        let active = || uses.iter().filter(|(claim, _)| claim.limit.is_some());
        actions.extend(active().flat_map(|(claim, finding)| finding.stuck.iter().map(|pod| delete(claim, pod))));

        let due: Vec<_> = active().filter(|(_, finding)| finding.standing == Standing::Due).collect();
        let is_ready = |(claim, finding): &&(&Claim<'_>, Finding<'_>)| {
            claim.settled && (finding.broken || rolling.get(claim.copy.share).copied() < claim.limit)
        };
        let Some(workload) = due.first().and_then(|(claim, _)| claim.tenant.workloads.get(owner)) else { continue };
        let mark = Mark { at: MicroTime(now), shares: uses.iter().map(|(claim, it)| mark_entry(claim, it)).collect() };
        if due.iter().all(is_ready) && may_restart(namespace, owner, &mark) {
            for (claim, finding) in &due {
                *rolling.entry(claim.copy.share).or_default() += usize::from(!finding.broken);
            }
            actions.push(Action::Restart {
                namespace: namespace.into(),
                owner: owner.clone(),
                version: workload.version.to_string(),
                mark,
                shares: due.iter().map(|(claim, _)| claim.copy.share.to_owned()).collect(),
            });
        }
    }
    actions
}

fn mark_entry(Claim { copy, .. }: &Claim<'_>, finding: &Finding<'_>) -> (String, MarkEntry) {
    (copy.share.into(), MarkEntry { digest: copy.digest, copy_version: copy.version.into(), broken: finding.broken })
}

fn delete(claim: &Claim<'_>, pod: &Pod) -> Action {
    let (namespace, share) = (claim.namespace.into(), claim.copy.share.into());
    Action::Delete { namespace, pod: pod.name.to_string(), uid: pod.uid.to_string(), share }
}
