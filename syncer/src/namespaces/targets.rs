//! Namespaces as the controller's targets: an assignment becomes keys in the queue, and their outcomes become counts.

use std::{collections::BTreeSet, sync::Arc};

use podshare_api::{Revision, ShareSpec};
use podshare_plan::{
    assignment::Assignment,
    check::Checks,
    consumer::Survey,
    copy::{Goal, PruneRecord, ShareIndex},
    counts::TargetCounts,
    share::{AnyShare, Identity},
};
use podshare_runtime::Resource;
use tokio::sync::Notify;

use super::{
    accounts,
    cache::ShareEntry,
    deletion,
    desired::Desired,
    prune,
    queue::{Key, Need},
    state::State,
};
use crate::controller::Targets;

impl Targets for State {
    const RESOURCE: Resource = Resource::SHARE;

    fn applied(&self, AnyShare { id: Identity { name, uid, .. }, spec, status, .. }: &AnyShare) {
        let goal = spec.as_ref().map(|spec| Goal::new(name, uid, spec.share()));
        let rules = status.summary.injection.iter().flat_map(|it| it.candidate.iter().chain([&it.stable]));
        let desired = self.shares.get(name).and_then(|share| share.desired());
        let assigned = desired.iter().flat_map(|it| it.assignment.recipes()).map(|recipe| &recipe.exposure);
        change_index(self, name, |index| {
            index.insert(name, uid, goal);
            index.set_served(name, rules.map(|rule| &rule.exposure).chain(assigned));
        });
    }

    fn open(&self, share: &AnyShare, wake: Arc<Notify>) {
        self.shares.insert(&share.id, wake);
        // What a deleted Share of this name left behind is this one's to judge now.
        for namespace in self.unwanted.namespaces(&share.id.name) {
            prune::refresh(self, &Key { share: share.id.name.clone(), namespace });
        }
    }

    fn assign(&self, id: &Identity, assignment: Option<Arc<Assignment>>) {
        let Some(share) = self.shares.get(&id.name) else { return };
        let earlier = share.desired();
        let desired = assignment.map(|assignment| Arc::new(Desired::new(assignment, earlier.as_deref())));
        share.set_desired(desired.clone());
        self.restarts.notify_one();
        let Some(desired) = desired else { return };
        deletion::cancel(self, &id.name);
        self.queue.set_weight(&id.name, desired.slots());
        let served = desired.assignment.recipes().map(|recipe| &recipe.exposure);
        let given_up = self.context.index.lock().set_served(&id.name, served);
        enqueue_rivals(self, &id.name, &given_up);

        let same_spec = earlier.filter(|earlier| earlier.assignment.generation == desired.assignment.generation);
        for name in concerned(self, &share, desired.spec()) {
            let namespace = self.namespaces.get(&name);
            // A namespace that keeps what it holds is compared with the revision that is rolled out.
            let revision = |Desired { assignment, .. }: &Desired| {
                let revision = namespace.as_ref().map(|it| assignment.for_namespace(it));
                let compared = (revision == Some(Revision::UNKNOWN)).then_some(assignment.rollout.revision);
                (revision, compared, assignment.rollout.keeps_copies)
            };
            if same_spec.as_ref().is_none_or(|earlier| revision(earlier) != revision(&desired)) {
                self.queue.push(&id.name, &name, Need::Bulk);
                // Unwanted copies are found at once, or a new leader's first status would say that none is retained.
                prune::refresh(self, &Key { share: id.name.clone(), namespace: name });
            }
        }
    }

    fn count(&self, AnyShare { id, generation, spec, .. }: &AnyShare, checks: &mut Checks, counts: &mut TargetCounts) {
        let Some((share, spec)) = self.shares.get(&id.name).zip(spec.as_ref().map(|spec| spec.share())) else {
            return *counts = TargetCounts::default();
        };
        let names = share.take_changed((*generation, checks.epoch())).unwrap_or_else(|| {
            *counts = TargetCounts::default();
            concerned(self, &share, spec)
        });
        for name in names {
            let view = self.view(&share, &name);
            self.survey(&share, &view);
            let mut state = view.state(spec, *generation, &self.context.scope);
            state.verdicts =
                view.namespace.as_ref().filter(|_| state.sums.desired > 0).and_then(|it| checks.of(it.into()));
            if checks.lacks_values() {
                share.recount(Some(&name));
            }
            let key = Key { share: id.name.clone(), namespace: name.clone() };
            state.account_problem = accounts::problem(self, &key, spec, state.sums.desired > 0);
            let unwanted = self.unwanted.get(&key);
            (state.sums.retained, state.prune_problem) = (unwanted.copies.len() as u32, unwanted.problem);
            counts.set(&name, state);
        }
        let (desired, mut consumers) = (share.desired(), self.consumers.lock());
        counts.consumers = consumers.summarise(&id.name, desired.as_ref().map(|desired| &*desired.assignment));
        if consumers.surveys.get(&id.name).is_some_and(Survey::has_work) {
            self.restarts.notify_one();
        }
    }

    fn close(&self, id: &Identity) {
        self.shares.remove(id);
        if self.shares.get(&id.name).is_none() {
            self.consumers.lock().surveys.remove(&id.name);
            self.queue.set_weight(&id.name, 1);
        }
        self.restarts.notify_one();
        change_index(self, &id.name, |index| index.remove(&id.name, &id.uid));
        prune::enqueue_everywhere(self, &id.name);
    }

    async fn prune(&self, record: PruneRecord) {
        deletion::prune_copies(self, record).await;
    }
}

/// The namespaces in which a Share may have anything to do. Each cache is gone through under one hold of its lock,
/// because a new leader does this for every Share at once.
fn concerned(state: &State, share: &ShareEntry, spec: &ShareSpec) -> BTreeSet<Arc<str>> {
    let selected = state.namespaces.names(|namespace| spec.targets.selects(namespace, &state.context.scope));
    let surveyed = state.consumers.lock().surveys.get(&share.id.name).map(|it| it.namespaces().cloned().collect());
    let (copies, accounts) = (state.copies.holders(&share.id.name), state.accounts.holders(&share.id.name));
    let known = [selected, share.namespaces(), copies, accounts, surveyed.unwrap_or_default()];
    known.into_iter().flatten().chain(spec.targets.named().map(Arc::from)).collect()
}

/// Changes one Share's entry in the index, and queues the Shares that may now have the name of its copies.
fn change_index(state: &State, share: &str, change: impl FnOnce(&mut ShareIndex)) {
    let names: Vec<_> = state.context.index.lock().goals(share).map(|goal| goal.name.clone()).collect();
    change(&mut state.context.index.lock());
    enqueue_rivals(state, share, &names);
}

fn enqueue_rivals(state: &State, share: &str, names: &[String]) {
    let all = if names.is_empty() { Vec::new() } else { state.shares.all() };
    for other in all.iter().filter(|other| *other.id.name != *share) {
        if other.desired().is_some_and(|desired| desired.goals.iter().any(|goal| names.contains(&goal.name))) {
            other.namespaces().iter().for_each(|namespace| state.queue.push(&other.id.name, namespace, Need::Bulk));
        }
    }
}
