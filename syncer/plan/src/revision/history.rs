//! What is stored for one Share or FleetShare.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use podshare_api::{ObjectRef, Recipe, Revision, Timestamp};

use crate::{
    copy::{PruneRecord, ReadBy, ShareIndex},
    share::{Identity, Spec},
};

/// The stored revisions and the prune record. Only the leader writes them, so one reading serves its whole term.
#[derive(Clone, Default)]
pub struct History {
    pub owner: Identity,
    /// Each revision whose head exists.
    pub revisions: BTreeMap<Revision, Stored>,
    /// Each part that exists. A crash can leave parts without a head.
    pub parts: BTreeSet<(Revision, usize)>,
    /// The content of the revisions that have been read; `None` for a damaged one.
    pub recipes: BTreeMap<Revision, Option<Arc<Recipe>>>,
    pub prune_record: Option<PruneRecord>,
}

/// What is known of a revision without its content.
#[derive(Clone)]
pub struct Stored {
    pub created: Timestamp,
    pub sources: Vec<ObjectRef>,
}

impl History {
    /// The history of a Share that has stored nothing.
    pub fn new(owner: Identity) -> Self {
        Self { owner, ..Self::default() }
    }

    /// Notes a revision that has just been stored.
    pub fn insert(&mut self, revision: Revision, recipe: Recipe, created: Timestamp) {
        self.revisions.insert(revision, Stored { created, sources: recipe.sources().collect() });
        self.recipes.insert(revision, Some(Arc::new(recipe)));
    }

    /// The content of a revision, if it has been read and is whole.
    pub fn recipe(&self, revision: Revision) -> Option<&Arc<Recipe>> {
        self.recipes.get(&revision)?.as_ref()
    }

    /// The last number that was given out. `reported` comes from status, which remembers it if the Secrets are lost.
    pub fn highest(&self, reported: Option<Revision>) -> Option<Revision> {
        self.revisions.keys().next_back().copied().max(reported)
    }

    /// The objects that the revisions were made from.
    pub fn sources(&self) -> impl Iterator<Item = ObjectRef> {
        self.revisions.values().flat_map(|stored| &stored.sources).cloned()
    }

    /// Tells the other Shares which objects this one's revisions need.
    pub fn add_to(&self, index: &mut ShareIndex) {
        let originals = self.prune_record.iter().flat_map(|record| &record.originals).cloned();
        index.set_sources(&self.owner, ReadBy::Revisions, self.sources());
        index.set_sources(&self.owner, ReadBy::AsOriginal, originals);
    }

    /// The revisions to delete, whole or not: all but the last `limit` and those in use.
    pub fn expired(&self, limit: usize, in_use: &[Revision]) -> BTreeSet<Revision> {
        let kept: Vec<_> = self.revisions.keys().rev().take(limit).chain(in_use).collect();
        let all = self.revisions.keys().chain(self.parts.iter().map(|(revision, _)| revision));
        all.filter(|revision| !kept.contains(revision)).copied().collect()
    }

    /// The content of a revision that a user names, or why there is none.
    pub fn named(&self, revision: Revision) -> Result<&Arc<Recipe>, String> {
        self.recipe(revision).ok_or_else(|| {
            let stored: Vec<_> = self.revisions.keys().rev().map(ToString::to_string).collect();
            let others = if stored.is_empty() { ", nor is any other" } else { "; these are: " };
            format!("revision {revision} is not stored{others}{}", stored.join(", "))
        })
    }

    /// The same, if it may be the `pinnedRevision` of this spec.
    pub fn pinned(&self, revision: Revision, spec: &Spec) -> Result<&Arc<Recipe>, String> {
        let recipe = Some(self.named(revision)?).filter(|recipe| recipe.is_made_from(spec.sources()));
        recipe.ok_or_else(|| {
            format!("revision {revision} was made from other sources than the spec names (name those again to pin it)")
        })
    }
}
