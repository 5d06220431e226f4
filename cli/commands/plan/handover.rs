//! Which of a Share's unwanted copies another Share would take over.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use podshare_api::ObjectRef;

use super::{Plan, Planner};
use crate::model::{Action, Change, State};

impl Planner {
    /// Tries out the Shares that want the name of this one's copies, and enters in the plan what they take.
    ///
    /// Returns the namespaces in which one of them would give Pods what this one did.
    pub(super) async fn hand_over(&mut self, plan: &mut Plan) -> Result<BTreeSet<String>> {
        let (Some(before), mut covered) = (&plan.edit.before, BTreeSet::new()) else { return Ok(BTreeSet::new()) };
        let (kind, copy_name) = (before.spec.share().kind(), before.spec.share().copy_name());
        let rivals = self.shares.iter().filter(|it| {
            it.name() != before.name() && (it.spec.share().kind(), it.spec.share().copy_name()) == (kind, copy_name)
        });
        let mut outcomes: BTreeMap<_, _> = plan.outcomes.iter_mut().map(|it| (it.namespace.clone(), it)).collect();
        for rival in Vec::from_iter(rivals.cloned()) {
            self.load_sources(rival.spec.sources()).await?;
            let planned = self.revision(&rival, &self.world, &mut Vec::new()).await.ok().flatten();
            let Some((share, planned)) = rival.share().zip(planned) else { continue };
            for theirs in self.world.clone().sync(&share, &planned.recipe, planned.only(&rival)) {
                let Some(ours) = outcomes.get_mut(&theirs.namespace) else { continue };
                for taken in theirs.changes.iter().filter(|change| change.action == Action::Adopt) {
                    let at = ObjectRef::new(kind, &ours.namespace, &taken.name);
                    if self.world.objects.owner_of(&at) == Some(before.name()) {
                        ours.changes.retain(|change| change.name != taken.name);
                        ours.changes.push(Change::new(Action::HandOver, &at, None, None));
                    }
                }
                if rival.spec.share().inject == before.spec.share().inject
                    && matches!(theirs.state, State::Holds(_) | State::NeedsNoCopy)
                {
                    covered.insert(theirs.namespace);
                }
            }
        }
        Ok(covered)
    }
}
