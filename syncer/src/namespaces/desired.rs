//! A Share's assignment, with what the workers derive from it once for all namespaces.

use std::{collections::HashMap, sync::Arc, time::Instant};

use parking_lot::Mutex;
use podshare_api::{ContentError, Digest, DigestKey, Namespace, Phase, Revision, ShareSpec, Timestamp};
use podshare_plan::{
    assignment::Assignment,
    copy::{Goal, Rendered},
};

pub struct Desired {
    pub assignment: Arc<Assignment>,
    /// Of the stable revision, and of the one that is rolled out.
    pub goals: [Goal; 2],
    /// Of the exposure of each, if it injects.
    injects: [Option<Digest>; 2],
    /// When this leader first served the spec.
    pub since: Instant,
    /// When this leader first served the Share with its newest revision.
    pub revised: Timestamp,
    /// Whether an earlier leader had served this spec, so that every target has been tried before.
    pub inherited: bool,
    /// Content that several namespaces get is rendered and hashed once.
    rendered: Mutex<HashMap<(Revision, u64), Arc<Rendered>>>,
}

impl Desired {
    pub fn new(assignment: Arc<Assignment>, earlier: Option<&Self>) -> Self {
        let Assignment { share, generation, spec, rollout, newest, .. } = &*assignment;
        let mut goal = Goal::new(&share.name, &share.uid, spec.share());
        // Pods may still be on their way to a copy that only the other revision injects.
        goal.injects |= assignment.recipes().iter().any(|recipe| recipe.exposure.inject.is_some());
        goal.injects |= earlier.is_some_and(|earlier| earlier.goals.iter().any(|goal| goal.injects));
        let goals = assignment.recipes().map(|recipe| goal.clone().exposed(&recipe.exposure));
        let mut rendered = earlier.map(|earlier| earlier.rendered.lock().clone()).unwrap_or_default();
        rendered.retain(|(revision, _), _| [rollout.revision, rollout.stable_revision].contains(revision));
        let same_spec = earlier.filter(|earlier| earlier.assignment.generation == *generation);
        Self {
            goals,
            injects: assignment.recipes().map(|it| {
                it.exposure.inject.as_ref().and(spec.share().inject.as_ref()).map(|_| it.exposure.whole_digest())
            }),
            since: same_spec.map_or_else(Instant::now, |earlier| earlier.since),
            revised: earlier.filter(|it| it.assignment.newest == *newest).map_or_else(Timestamp::now, |it| it.revised),
            inherited: same_spec.map_or(earlier.is_none() && rollout.phase != Phase::Progressing, |it| it.inherited),
            rendered: Mutex::new(rendered),
            assignment,
        }
    }

    pub fn spec(&self) -> &ShareSpec {
        self.assignment.spec.share()
    }

    /// The goal where this revision is served.
    pub fn goal(&self, revision: Revision) -> &Goal {
        &self.goals[usize::from(revision != self.assignment.rollout.stable_revision)]
    }

    /// Names the exposure of this revision, if it injects.
    pub fn injects(&self, revision: Revision) -> Option<Digest> {
        self.injects[usize::from(revision != self.assignment.rollout.stable_revision)]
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
