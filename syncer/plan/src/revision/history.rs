//! What is stored for one Share or FleetShare.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use podshare_api::{Kind, ObjectRef, OnFailure, Outcome, Recipe, Revision, ShareStatus, Timestamp};

use super::Record;
use crate::{
    copy::{PruneRecord, ReadBy, ShareIndex},
    share::{Identity, Spec},
};

/// The stored revisions and the prune record. Only the leader writes them, so one reading serves its whole term.
#[derive(Clone, Default)]
pub struct History {
    pub owner: Identity,
    /// Each revision whose head exists. They are boxed because a map makes room for eleven at a time.
    pub revisions: BTreeMap<Revision, Box<Stored>>,
    /// Each part and record that exists, by the end of its name. A crash can leave some without a head.
    pub parts: BTreeSet<(Revision, String)>,
    /// The content of the revisions that have been read; `None` for a damaged one. It may be an outline.
    pub recipes: BTreeMap<Revision, Option<Arc<Recipe>>>,
    pub prune_record: Option<PruneRecord>,
}

/// What is known of a revision without its content.
#[derive(Clone, Default)]
pub struct Stored {
    /// When its head was.
    pub created: Timestamp,
    pub kind: Kind,
    pub sources: Vec<ObjectRef>,
    /// `None` until a revision of format 1 is [migrated](History::migrate).
    pub record: Option<Record>,
    /// Whether that record has yet to be stored.
    pub is_unsaved: bool,
}

impl History {
    /// The history of a Share that has stored nothing.
    pub fn new(owner: Identity) -> Self {
        Self { owner, ..Self::default() }
    }

    /// Notes a revision that has just been stored.
    pub fn insert(&mut self, revision: Revision, recipe: Recipe, record: Record) {
        let (created, kind, sources) = (record.created_at.0, recipe.base.kind, recipe.sources().collect());
        self.revisions
            .insert(revision, Stored { created, kind, sources, record: Some(record), is_unsaved: false }.into());
        self.recipes.insert(revision, Some(Arc::new(recipe)));
    }

    /// Notes a record that has just been stored.
    pub fn set_record(&mut self, revision: Revision, record: Record) {
        self.revisions.entry(revision).and_modify(|it| (it.record, it.is_unsaved) = (Some(record), false));
    }

    /// Gives each revision that has no record, as none of format 1 has, one from the Share's spec and status.
    pub fn migrate(&mut self, spec: &Spec, status: &ShareStatus) {
        let (policy, stable) = (spec.policy(), status.rollout.as_ref().map(|rollout| rollout.stable_revision));
        // Status names no outcome but the last. Only where nothing could reject a revision is it known of the earlier ones.
        let rejects_none = policy.waves.is_empty() && policy.on_failure == OnFailure::Halt;
        for (&revision, stored) in self.revisions.iter_mut().filter(|(_, stored)| stored.record.is_none()) {
            let mut record =
                Record { rollout: status.rollout.clone(), ..Record::new(&self.owner.uid, spec, stored.created) };
            if Some(revision) == stable || (rejects_none && Some(revision) < stable) {
                record.outcome = Outcome::Complete;
            }
            (stored.record, stored.is_unsaved) = (Some(record), true);
        }
    }

    /// The record of a revision, if there is such a revision.
    pub fn record(&self, revision: Option<Revision>) -> Option<&Record> {
        self.revisions.get(&revision?)?.record.as_ref()
    }

    /// Each revision with its record, oldest first.
    pub fn records(&self) -> impl DoubleEndedIterator<Item = (Revision, &Record)> {
        self.revisions.iter().filter_map(|(revision, stored)| Some((*revision, stored.record.as_ref()?)))
    }

    /// The revisions that have been read, and are whole.
    pub fn loaded(&self) -> impl Iterator<Item = (Revision, &Arc<Recipe>)> {
        self.recipes.iter().filter_map(|(revision, recipe)| Some((*revision, recipe.as_ref()?)))
    }

    /// Keeps only the [outline](Recipe::outline) of each revision that has been read.
    pub fn omit_values(&mut self) {
        let whole = self.recipes.values_mut().flatten().filter(|recipe| recipe.is_whole() && recipe.is_large());
        whole.for_each(|recipe| *recipe = Arc::new(recipe.outline()));
    }

    /// Has the revisions of which there is only an outline read again.
    pub fn forget_outlines(&mut self) {
        self.recipes.retain(|_, recipe| recipe.as_ref().is_none_or(|recipe| recipe.is_whole()));
    }

    /// The last revision before this one that reached every target.
    pub fn complete_before(&self, revision: Revision) -> Option<Revision> {
        self.records().rfind(|(it, record)| *it < revision && record.outcome == Outcome::Complete).map(|(it, _)| it)
    }

    /// Whether a Share with this spec may take these revisions over. Admission has checked only that its author may
    /// read the sources that it names.
    pub fn may_pass_to(&self, spec: &Spec) -> bool {
        self.revisions
            .last_key_value()
            .is_some_and(|(_, newest)| newest.kind == spec.share().kind() && newest.sources == spec.sources())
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
            let stored: Vec<_> =
                self.revisions.keys().rev().filter(|it| **it != revision).map(ToString::to_string).collect();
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
