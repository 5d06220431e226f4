//! One object's revisions: numbers them, keeps those in use at hand, and prunes the rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use podshare_api::{ObjectRef, Recipe, Revision};
use podshare_plan::copy::PruneRecord;

use super::Identity;
use crate::{
    Context,
    revisions::{Error, Inventory, Shelf},
};

pub struct History {
    shelf: Shelf,
    inventory: Inventory,
    /// `None` for one that turned out to be damaged.
    loaded: BTreeMap<Revision, Option<Arc<Recipe>>>,
    /// The highest number given out. Status remembers it, should the Secrets be lost.
    highest: Revision,
}

impl History {
    pub fn new(context: &Context, identity: &Identity, inventory: Inventory, reported: Option<Revision>) -> Self {
        Self {
            shelf: context.shelf(&identity.uid),
            highest: inventory.heads.keys().copied().chain(reported).max().unwrap_or_default(),
            inventory,
            loaded: BTreeMap::new(),
        }
    }

    /// The newest revision, unless there is none or it was lost.
    pub fn newest(&self) -> Option<Revision> {
        self.inventory.heads.contains_key(&self.highest).then_some(self.highest)
    }

    /// The last number that was given out.
    pub fn highest(&self) -> Option<Revision> {
        Some(self.highest).filter(|highest| highest.0 > 0)
    }

    pub fn stored(&self) -> impl Iterator<Item = Revision> {
        self.inventory.heads.keys().copied()
    }

    /// The objects that the stored revisions were made from.
    pub fn sources(&self) -> impl Iterator<Item = ObjectRef> {
        self.inventory.sources()
    }

    /// Stores the record if it is news. A Share that never had a revision made no copy, and so gets none.
    pub async fn keep_prune_record(&mut self, record: Option<PruneRecord>) -> Result<(), Error> {
        let stored = &self.inventory.prune_record;
        let is_needed = stored.is_some() || self.newest().is_some();
        if let Some(record) = record.filter(|record| is_needed && stored.as_ref() != Some(record)) {
            self.shelf.store_prune_record(&record).await?;
            self.inventory.prune_record = Some(record);
        }
        Ok(())
    }

    pub async fn get(&mut self, revision: Revision) -> Result<Option<Arc<Recipe>>, Error> {
        if !self.loaded.contains_key(&revision) && self.inventory.heads.contains_key(&revision) {
            self.loaded.insert(revision, self.shelf.load(revision).await?.map(Arc::new));
        }
        Ok(self.loaded.get(&revision).cloned().flatten())
    }

    /// Makes the recipe a new revision, unless it is the newest already.
    pub async fn record(&mut self, identity: &Identity, recipe: Recipe) -> Result<Option<Revision>, Error> {
        if self.get(self.highest).await?.is_some_and(|newest| *newest == recipe) {
            return Ok(None);
        }
        let revision = Revision(self.highest.0 + 1);
        self.shelf.store(&mut self.inventory, &identity.owner(), revision, &recipe).await?;
        self.loaded.insert(revision, Some(Arc::new(recipe)));
        self.highest = revision;
        Ok(Some(revision))
    }

    /// Deletes all but the last `limit` revisions and those in use.
    pub async fn prune(&mut self, limit: usize, in_use: &[Revision]) -> Result<(), Error> {
        self.loaded.retain(|revision, _| *revision == self.highest || in_use.contains(revision));
        let kept: Vec<_> = self.inventory.heads.keys().rev().take(limit.max(1)).chain(in_use).copied().collect();
        let old: BTreeSet<_> = self.inventory.traces().filter(|revision| !kept.contains(revision)).collect();
        for revision in old {
            self.shelf.remove(&mut self.inventory, revision).await?;
        }
        Ok(())
    }
}
