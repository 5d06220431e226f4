//! The syncer's checks, run on one revision.

use std::sync::Arc;

use podshare_api::{InjectionRule, InjectionStatus, Recipe, Revision, Subject};
use podshare_plan::{
    check::{Checks, Judge},
    counts::{TargetCounts, TargetState},
    problem::Problem,
    share::Spec,
};

/// What the checks make of a revision.
pub struct Checked {
    /// Why it would reach no target.
    pub refusal: Option<Problem>,
    /// Why its Share would not be Ready.
    pub problem: Option<Problem>,
    /// A flaw that stops it only where it replaces sound content.
    pub warning: Option<String>,
    /// What Pods would get where it is served.
    pub injection: InjectionStatus,
}

impl Checked {
    /// Checks a revision for these targets, which hold the `stable` one.
    pub fn new<'a>(
        spec: &Spec,
        (revision, recipe): (Revision, &Arc<Recipe>),
        stable: Option<(Revision, &Arc<Recipe>)>,
        subjects: impl Iterator<Item = Subject<'a>>,
    ) -> Self {
        let (mut checks, mut targets) = (Checks::default(), TargetCounts::default());
        checks.update(spec, 1, stable.into_iter().chain([(revision, recipe)]));
        for subject in subjects {
            targets.set(&subject.name.into(), TargetState { verdicts: checks.of(subject), ..TargetState::default() });
        }
        let judge = Judge {
            spec,
            checks: &checks,
            targets: &targets,
            stable: stable.map(|(stable, _)| stable),
            candidate: None,
        };
        let (refusal, stable) = (judge.refusal(revision), InjectionRule::of(recipe, judge.unusable(revision)));
        let problem = refusal.clone().or_else(|| judge.flaw(revision));
        let warning = judge.any_flaw(revision).filter(|_| problem.is_none());
        Self { refusal, problem, warning, injection: InjectionStatus { stable, ..InjectionStatus::default() } }
    }
}
