//! What status tells the webhook of the revisions that are served.

use podshare_api::{InjectionRule, InjectionStatus, Outcome, Revision, ShareSpec};

use super::Input;
use crate::{assignment::Assignment, check::Judge};

/// The rules for the revisions of this assignment.
pub fn status(input: Input<'_>, assignment: &Assignment, judge: Judge<'_>) -> InjectionStatus {
    let Assignment { rollout, newest, .. } = assignment;
    let is_rejected = input.history.record(Some(*newest)).is_some_and(|record| record.outcome == Outcome::Rejected);
    let is_bad = is_rejected || rollout.newest_at_pin == Some(*newest) || judge.refusal(*newest).is_some();
    let refused = input.history.recipe(*newest).filter(|_| is_bad);
    let rule = |revision, unusable| {
        let recipe = assignment.recipe(revision);
        // A source that has turned bad must not reach the Pods of its own namespace in the copy's place.
        let is_spoilt = refused.is_some_and(|refused| refused.source == recipe.source && refused.base != recipe.base);
        let mut rule = InjectionRule::of(recipe, unusable);
        rule.is_edited = recipe.exposure != assignment.consumers.first;
        rule.sources.iter_mut().for_each(|source| source.is_whole &= !is_spoilt);
        rule
    };
    let stable = match (rollout.stable_revision, &input.share.status.summary.injection) {
        (Revision::UNKNOWN, Some(published)) => published.stable.clone(),
        (revision, _) => rule(revision, judge.unusable(revision)),
    };
    let candidate = rule(rollout.revision, judge.unusable(rollout.revision));
    let first = Some(&assignment.consumers.first).filter(|first| **first != stable.exposure).cloned();
    InjectionStatus { candidate: Some(candidate).filter(|candidate| *candidate != stable), stable, first }
}

/// The rules of a Share that has no revision, and whose copies have another name than its spec gives them. That is so
/// when it is restored with a typo in its source.
pub fn of_copies(Input { targets, .. }: Input<'_>, spec: &ShareSpec) -> Option<InjectionStatus> {
    let mut rules = InjectionStatus::of(spec);
    (rules.stable.exposure.copy_name, rules.stable.sources) = (targets.other_name()?.into(), Vec::new());
    Some(rules)
}

/// Whether Pods would get this revision in another way than they get the Share now.
pub fn would_change(Input { share, history, .. }: Input<'_>, revision: Revision) -> bool {
    let both = share.status.summary.injection.as_ref().zip(history.recipe(revision));
    both.is_some_and(|(published, recipe)| published.stable.exposure != recipe.exposure)
}
