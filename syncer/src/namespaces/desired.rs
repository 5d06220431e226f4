//! A Share's assignment, with what the workers derive from it once for all namespaces.

use std::{collections::HashMap, sync::Arc, time::Instant};

use parking_lot::Mutex;
use podshare_api::{Content, Digest, Fingerprint, Namespace, Phase, Revision, ShareSpec, Timestamp};
use podshare_plan::{
    assignment::Assignment,
    copy::{Goal, Rendered},
};

use super::{state::State, writer::Stop};
use crate::store::Contents;

/// A write takes one more slot for each such part of its content, which bounds the memory of the writes under way.
const BYTES_PER_SLOT: usize = 64 << 10;

/// By revision and [variant](podshare_api::Recipe::variant), a hash of content that several namespaces get.
type Hashes<T> = Mutex<HashMap<(Revision, u64), T>>;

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
    fingerprints: Hashes<Fingerprint>,
    digests: Hashes<Digest>,
}

impl Desired {
    pub fn new(assignment: Arc<Assignment>, earlier: Option<&Self>) -> Self {
        let Assignment { share, generation, spec, rollout, newest, .. } = &*assignment;
        let mut goal = Goal::new(&share.name, &share.uid, spec.share());
        // Pods may still be on their way to a copy that only the other revision injects.
        goal.injects |= assignment.recipes().iter().any(|recipe| recipe.exposure.inject.is_some());
        goal.injects |= earlier.is_some_and(|earlier| earlier.goals.iter().any(|goal| goal.injects));
        let goals = assignment.recipes().map(|recipe| goal.clone().exposed(&recipe.exposure));
        let mut digests = earlier.map(|earlier| earlier.digests.lock().clone()).unwrap_or_default();
        digests.retain(|(revision, _), _| [rollout.revision, rollout.stable_revision].contains(revision));
        let same_spec = earlier.filter(|earlier| earlier.assignment.generation == *generation);
        Self {
            goals,
            injects: assignment.recipes().map(|it| {
                it.exposure.inject.as_ref().and(spec.share().inject.as_ref()).map(|_| it.exposure.whole_digest())
            }),
            since: same_spec.map_or_else(Instant::now, |earlier| earlier.since),
            revised: earlier.filter(|it| it.assignment.newest == *newest).map_or_else(Timestamp::now, |it| it.revised),
            inherited: same_spec.map_or(earlier.is_none() && rollout.phase != Phase::Progressing, |it| it.inherited),
            fingerprints: Hashes::default(),
            digests: Mutex::new(digests),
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

    /// How many slots of the queue one write takes.
    pub fn slots(&self) -> usize {
        let size = self.assignment.recipes().map(|recipe| recipe.size()).into_iter().max().unwrap_or_default();
        1 + size.min(Content::MAX_SIZE) / BYTES_PER_SLOT
    }

    /// Of the content for a namespace, if that can be made.
    pub fn fingerprint(&self, revision: Revision, namespace: &Namespace) -> Option<Fingerprint> {
        let variant = self.variant(revision, namespace);
        variant.and_then(|it| self.fingerprints.lock().get(&it).copied()).or_else(|| {
            let fingerprint = Fingerprint::of(&self.assignment.recipe(revision).render(namespace.into()).ok()?);
            self.fingerprints.lock().extend(variant.zip(Some(fingerprint)));
            Some(fingerprint)
        })
    }

    /// The content for a namespace, with its hashes. Once its digest is known, it may be an outline.
    pub async fn render(&self, state: &State, revision: Revision, namespace: &Namespace) -> Result<Rendered, Stop> {
        let (recipe, variant) = (self.assignment.recipe(revision), self.variant(revision, namespace));
        let digest = variant.and_then(|it| self.digests.lock().get(&it).copied());
        if let Some((digest, fingerprint)) = digest.and_then(|it| Some((it, self.fingerprint(revision, namespace)?))) {
            let content = recipe.render(namespace.into())?;
            return Ok(Rendered { content, fingerprint, digest, sources: recipe.sources().collect() });
        }
        let whole = Contents::whole(&state.context, &self.assignment, revision).await?;
        let rendered = Rendered::new(&whole, namespace, &state.key.key)?;
        self.digests.lock().extend(variant.zip(Some(rendered.digest)));
        Ok(rendered)
    }

    fn variant(&self, revision: Revision, namespace: &Namespace) -> Option<(Revision, u64)> {
        Some((revision, self.assignment.recipe(revision).variant(&namespace.labels)?))
    }
}
