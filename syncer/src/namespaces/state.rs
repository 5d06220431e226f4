//! Everything that the leader knows, behind one lock that is never held across a call.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use podshare_api::{
    ContentError, Digest, DigestKey, Failure, Namespace, Phase, Revision, RolloutStatus, Scope, Share, ShareSpec,
};
use podshare_plan::{
    copy::{Goal, Rendered},
    restart::Tenant,
    status::Problem,
};
use tokio::sync::Notify;

use super::{
    copies::{Copies, Shapes},
    unwanted::Unwanted,
};
use crate::controller::{Assignment, Declared};

#[derive(Default)]
pub struct State {
    pub namespaces: BTreeMap<Arc<str>, Namespace>,
    /// When the last of them appeared.
    pub namespace_added: Option<Instant>,
    pub copies: Copies,
    pub shapes: Shapes,
    pub shares: HashMap<Arc<str>, Served>,
    /// When each deletion happened that does not count yet. A new Share of the name that is served cancels it.
    pub recent_deletions: HashMap<Arc<str>, Instant>,
    pub unwanted: Unwanted,
    /// Pods and workloads by namespace, once some Share restarts and they have been listed.
    pub tenants: Option<HashMap<Box<str>, Tenant>>,
    /// The kinds that `tenants` lacks in a namespace, because we may not list them there.
    pub unseen: Vec<(&'static str, String)>,
}

/// One Share, and how it stands in each namespace.
pub struct Served {
    pub order: Option<Arc<Order>>,
    /// For targets, and for other namespaces while a write there is tried again.
    pub slots: HashMap<Arc<str>, Slot>,
    /// Wakes the Share's keeper.
    pub changed: Arc<Notify>,
}

impl State {
    /// Whether a Share may have anything to do in a namespace.
    pub fn concerns(&self, share: &Served, namespace: &Namespace, scope: &Scope) -> bool {
        let has_copy = |order: &Order| self.copies.in_namespace(&namespace.name).iter().any(|it| order.goal.owns(it));
        share.order.as_ref().is_some_and(|order| {
            order.spec().targets.selects(namespace, scope)
                || share.slots.contains_key(&namespace.name)
                || has_copy(order)
        })
    }
}

impl Declared<ShareSpec> {
    pub(super) fn goal(&self) -> Goal {
        Goal::new(&Share { metadata: self.identity.metadata(), spec: self.spec.clone(), status: None })
    }
}

/// An assignment, with what the workers derive from it.
pub struct Order {
    pub assignment: Arc<Assignment<ShareSpec>>,
    pub goal: Goal,
    /// When this leader first served the spec.
    pub since: Instant,
    /// Whether the rollout was past its start when we first met it, so that every target has been tried before.
    pub inherited: bool,
    /// Content that several namespaces get is rendered and hashed once.
    rendered: Mutex<HashMap<(Revision, u64), Arc<Rendered>>>,
}

impl Order {
    pub fn new(assignment: Arc<Assignment<ShareSpec>>, earlier: Option<&Self>) -> Self {
        let (object, rollout) = (&assignment.object, &assignment.rollout);
        let mut goal = object.goal();
        goal.injects |= earlier.is_some_and(|earlier| earlier.goal.injects);
        let mut rendered = earlier.map(|order| order.rendered.lock().clone()).unwrap_or_default();
        rendered.retain(|(revision, _), _| [rollout.revision, rollout.stable_revision].contains(revision));
        Self {
            goal,
            since: earlier.filter(|it| it.generation() == object.generation).map_or_else(Instant::now, |it| it.since),
            inherited: earlier.map_or(rollout.phase != Phase::Progressing, |earlier| {
                earlier.inherited && earlier.generation() == object.generation
            }),
            rendered: Mutex::new(rendered),
            assignment,
        }
    }

    pub fn spec(&self) -> &ShareSpec {
        &self.assignment.object.spec
    }

    pub fn generation(&self) -> i64 {
        self.assignment.object.generation
    }

    pub fn render(
        &self,
        revision: Revision,
        namespace: &Namespace,
        key: &DigestKey,
    ) -> Result<Arc<Rendered>, ContentError> {
        let recipe = self.assignment.recipe(revision);
        let render = || Rendered::new(recipe, namespace, key).map(Arc::new);
        let Some(variant) = recipe.variant(&namespace.labels) else { return render() };
        let mut known = self.rendered.lock();
        if let Some(rendered) = known.get(&(revision, variant)) {
            return Ok(rendered.clone());
        }
        render().inspect(|rendered| drop(known.insert((revision, variant), rendered.clone())))
    }
}

/// What came of the last plan for one (Share, namespace).
#[derive(Clone, Default)]
pub struct Slot {
    /// What that plan was made for.
    pub generation: i64,
    pub revision: Revision,
    pub outcome: Outcome,
    /// Absent while all is well, as it is for nearly every slot.
    pub trouble: Option<Box<Trouble>>,
}

#[derive(Clone, Default, PartialEq)]
pub enum Outcome {
    /// Not a target, or not served yet.
    #[default]
    None,
    Holds(Held),
    /// The Share's source stands here, in the copy's place.
    IsSource,
    Failed(Arc<Problem>),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Held {
    pub digest: Digest,
    /// The digest that the stable revision has here.
    pub stable: Digest,
    /// When this leader first saw the copy with that digest.
    pub since: Instant,
}

/// What a slot must remember between plans.
#[derive(Clone, Default, PartialEq)]
pub struct Trouble {
    /// Attempts that have failed in a row.
    pub failures: u32,
    /// The oldest revision on which the target has failed since it last held a copy.
    pub failing_since: Option<Revision>,
    /// Repairs in quick succession, and the time of the last.
    pub repairs: Option<(u32, Instant)>,
}

impl Slot {
    /// Whether status would say the same of both.
    pub fn stands_as(&self, other: &Self) -> bool {
        (self.generation, self.revision, &self.outcome) == (other.generation, other.revision, &other.outcome)
    }

    /// Whether it fails as it did before this rollout began, so that the new revision is not to blame.
    pub fn failed_before(&self, rollout: &RolloutStatus) -> bool {
        let since = self.trouble.as_ref().and_then(|trouble| trouble.failing_since);
        self.revision == rollout.revision
            && rollout.revision != rollout.stable_revision
            && since.is_some_and(|since| since <= rollout.stable_revision)
    }

    pub fn is_conflict(&self) -> bool {
        matches!(&self.outcome, Outcome::Failed(problem) if problem.reason == Failure::CONFLICT)
    }
}
