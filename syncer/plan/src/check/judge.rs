//! Which flaws stop a revision. That depends on what it would replace, because no check withdraws what is served.

use std::collections::BTreeSet;

use podshare_api::{Condition, Revision, Unusable};

use super::{Check, Checks, Verdict, Verdicts};
use crate::{counts::TargetCounts, problem::Problem, share::Spec};

const RETYPED: &str = "its source is no kubernetes.io/tls Secret any more; if that is meant, set copy.type";

/// The verdicts for all targets, and what those hold now.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub spec: &'a Spec,
    pub checks: &'a Checks,
    pub targets: &'a TargetCounts,
    /// `None` if nothing is served yet, and [`Revision::UNKNOWN`] if there are copies whose revision is lost.
    pub stable: Option<Revision>,
    /// The revision that is being rolled out.
    pub candidate: Option<Revision>,
}

impl Judge<'_> {
    /// Why this revision may reach no target.
    pub fn refusal(&self, revision: Revision) -> Option<Problem> {
        if Some(revision) == self.stable {
            return None;
        }
        let is_lost = |verdicts: &Verdicts, check: &Check| {
            self.stable.into_iter().chain(self.candidate).any(|served| self.passes(verdicts, served, check))
        };
        let is_unseen = self.verdicts(revision).next().is_none();
        let flaw = self.all().chain(is_unseen.then_some(&self.checks.bases)).find_map(|verdicts| {
            let verdict = verdicts.get(&revision)?;
            // An overlay may supply what a validation asks for, so of the object alone only a loss counts.
            let flaw = verdict.first(|check| (*check == Check::Validations && !is_unseen) || is_lost(verdicts, check));
            let drops_pair =
                !verdict.has_key_pair && is_lost(verdicts, &Check::KeyPair) && self.has_same_spec(revision);
            flaw.or(drops_pair.then(|| RETYPED.into()))
        });
        let flaw = flaw.or_else(|| self.changes_immutable(revision))?;
        Some(Problem::new(Condition::INVALID_CONTENT, format!("revision {revision} is not rolled out: {flaw}")))
    }

    /// What is wrong with a revision that is served all the same. A `tls.crt` that never was sound may be meant so.
    pub fn flaw(&self, revision: Revision) -> Option<Problem> {
        let flaw = self.verdicts(revision).find_map(|verdict| verdict.first(|check| *check != Check::KeyPair))?;
        Some(Problem::new(Condition::INVALID_CONTENT, format!("in revision {revision}, {flaw}")))
    }

    /// The first flaw of any kind.
    pub fn any_flaw(&self, revision: Revision) -> Option<String> {
        self.verdicts(revision).find_map(|verdict| verdict.first(|_| true))
    }

    /// The parts of its `inject` that Pods must do without.
    pub fn unusable(&self, revision: Revision) -> Vec<Unusable> {
        let mut unusable = BTreeSet::new();
        for Verdict { flaws, overlays, .. } in self.verdicts(revision) {
            for check in flaws.keys() {
                if let Check::Inject(part, key) = check {
                    unusable.insert(Unusable { part: *part, key: key.clone(), overlays: overlays.clone() });
                }
            }
        }
        unusable.into_iter().collect()
    }

    /// Whether a revision that is served passes a check, so that there is something to lose.
    fn passes(&self, verdicts: &Verdicts, served: Revision, check: &Check) -> bool {
        match (check, served) {
            (Check::KeyPair, Revision::UNKNOWN) => self.targets.expiry().is_some(),
            (_, Revision::UNKNOWN) => true,
            _ => verdicts.get(&served).or(self.checks.bases.get(&served)).is_some_and(|it| it.passes(check)),
        }
    }

    /// Whether only its source can have given it other keys, or another type, than the stable revision has.
    fn has_same_spec(&self, revision: Revision) -> bool {
        let covers = |it| self.checks.recipes.get(&it).is_some_and(|it| it.source.is_some() && self.spec.covers(it));
        self.spec.share().copy.secret_type.is_none() && covers(revision) && self.stable.is_some_and(covers)
    }

    /// The kubelet stops watching an immutable object, so a new Pod beside an old one would get the old content.
    fn changes_immutable(&self, revision: Revision) -> Option<String> {
        let (new, old) = (self.checks.recipes.get(&revision)?, self.checks.recipes.get(&self.stable?)?);
        let is_same_object = !new.exposure.versioned && new.exposure.copy_name == old.exposure.copy_name;
        (self.spec.share().is_immutable() && is_same_object && !new.has_content_of(old)).then(|| {
            "it changes an immutable copy, which nodes keep cached; set copy.versioned, or another copy.name".into()
        })
    }

    fn all(&self) -> impl Iterator<Item = &Verdicts> {
        [&self.checks.common].into_iter().chain(self.targets.verdicts())
    }

    fn verdicts(&self, revision: Revision) -> impl Iterator<Item = &Verdict> {
        self.all().filter_map(move |verdicts| Some(&**verdicts.get(&revision)?))
    }
}
