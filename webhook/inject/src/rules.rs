//! Which of a Share's revisions the Pods of a namespace get.

use std::sync::Arc;

use podshare_api::{Condition, Inject, InjectionRule, InjectionStatus, Namespace, RolloutStatus, Share, WavePolicy};

use crate::{Rule, rule::Failures};

/// The rules of one Share: that of its stable revision, and that of a candidate on its way through the waves.
#[derive(Clone, Debug, PartialEq)]
pub struct ShareRules {
    stable: Arc<Rule>,
    candidate: Option<(Arc<Rule>, RolloutStatus, WavePolicy)>,
}

impl ShareRules {
    /// The rules that the Share's status publishes, or those of its spec until it does.
    pub fn new(share: &Share) -> Self {
        let (spec, status) = (&share.spec, share.status.as_ref());
        let current = status.filter(|status| status.observed_generation == share.metadata.generation);
        let has_no_revision = current.is_some_and(|status| {
            let is_invalid = status.stall().is_some_and(|stall| stall.reason == Condition::INVALID_CONTENT);
            status.revision.is_none() || ((is_invalid || status.is_postponed()) && status.rollout.is_none())
        });
        let published = status.and_then(|status| status.injection.clone());
        // An edit that no syncer has seen may take a key that it gives up out of the next copy.
        let is_given_up = |key: &str| current.is_none() && spec.inject.iter().any(|it| !it.names_key(key));
        let is_published = published.is_some();
        let rule = |InjectionRule { exposure, is_edited, sources, overlays, unusable }| {
            let has_unchecked_keys =
                exposure.inject.iter().flat_map(Inject::keys).any(|(_, key)| !is_published || is_given_up(key));
            Arc::new(Rule {
                share: share.metadata.name.clone().unwrap_or_default(),
                kind: spec.kind(),
                recorded: is_edited.then(|| exposure.clone()),
                copy_name: exposure.copy_name,
                versioned: exposure.versioned,
                // Removing `inject` is the way to stop an injection that does harm, so it waits for no wave.
                inject: exposure.inject.filter(|_| spec.inject.is_some()),
                has_no_revision,
                has_unchecked_keys,
                sources,
                overlays,
                unusable,
                failures: status.map(|status| Failures::new(status, current.is_some())).unwrap_or_default(),
            })
        };
        let InjectionStatus { stable, candidate, .. } = published.unwrap_or_else(|| InjectionStatus::of(spec));
        let policy = || spec.rollout.as_ref().map(|rollout| rollout.policy.clone()).unwrap_or_default();
        let candidate = candidate.zip(status.and_then(|status| status.rollout.as_ref()));
        Self { stable: rule(stable), candidate: candidate.map(|(it, state)| (rule(it), state.step(), policy())) }
    }

    /// The rule of the revision that a namespace should hold.
    pub fn get(&self, namespace: &Namespace) -> &Arc<Rule> {
        match &self.candidate {
            Some((rule, state, policy)) if state.revision_for(policy, namespace.into()) == state.revision => rule,
            _ => &self.stable,
        }
    }

    /// The stable rule, and then the candidate's.
    pub fn all(&self) -> impl Iterator<Item = &Rule> {
        [&*self.stable].into_iter().chain(self.candidate.iter().map(|(rule, ..)| &**rule))
    }
}
