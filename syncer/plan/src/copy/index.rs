//! What planning one Share must know of all the others: which copies each wants, and which objects each reads.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use derive_more::Display;
use podshare_api::{Exposure, Namespace, ObjectRef, Scope};

use super::{Goal, Seen};
use crate::share::Identity;

/// Gives the Share whose copy an object is, in any namespace.
pub type OwnerOf<'a> = &'a dyn Fn(&ObjectRef) -> Option<String>;

/// Every Share that exists, and every object that a Share or FleetShare reads.
#[derive(Clone, Default)]
pub struct ShareIndex {
    scope: Scope,
    /// Each Share's UID and goal, by its name.
    shares: HashMap<String, (String, Option<Goal>)>,
    /// The goals of the revisions that each Share serves, whose copies may have other names than its spec's.
    served: HashMap<String, Vec<Goal>>,
    /// The Shares that are known to be deleted, not merely missing, while they have copies left.
    deleted: HashMap<String, Goal>,
    sources: BTreeMap<Reader, Vec<ObjectRef>>,
    /// `sources`, the other way round.
    readers: BTreeMap<ObjectRef, BTreeSet<Reader>>,
}

/// The spec, or the stored revisions, of one Share or FleetShare.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("{by}{} {}", share.kind, share.name)]
pub struct Reader {
    pub by: ReadBy,
    pub share: Identity,
}

/// What names a source. It displays as the words that go before the Share in a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum ReadBy {
    #[display("")]
    Spec,
    /// A typo in the spec must not turn the real source into an object like any other.
    #[display("a stored revision of ")]
    Revisions,
    /// The Share is deleted, and some copies remain. They will go, so their original must not become a copy too.
    #[display("the deleted ")]
    Deleted,
    /// The source was no copy when the Share last saw it. If it is missing now, it may be on its way back.
    #[display("")]
    AsOriginal,
}

impl ShareIndex {
    /// An empty index for an install with this scope.
    pub fn new(scope: Scope) -> Self {
        Self { scope, ..Self::default() }
    }

    /// Adds a Share, or replaces the one of its name. The goal is `None` if its spec cannot be decoded.
    pub fn insert(&mut self, share: &str, uid: &str, goal: Option<Goal>) {
        self.shares.insert(share.to_owned(), (uid.to_owned(), goal));
    }

    /// Takes a Share out, unless another has its name by now. What it reads stays until that is set anew.
    pub fn remove(&mut self, share: &str, uid: &str) {
        if self.shares.get(share).is_some_and(|(present, _)| present == uid) {
            self.shares.remove(share);
            self.served.remove(share);
        }
    }

    /// Notes how the revisions that a Share serves name their copies. Returns the names that it has given up.
    pub fn set_served<'a>(&mut self, share: &str, exposures: impl IntoIterator<Item = &'a Exposure>) -> Vec<String> {
        let Some(goal) = self.goal(share) else { return Vec::new() };
        let others = exposures.into_iter().filter(|it| (&it.copy_name, it.versioned) != (&goal.name, goal.versioned));
        let goals = others.map(|exposure| goal.clone().exposed(exposure)).collect();
        let before = self.served.insert(share.to_owned(), goals).into_iter().flatten().map(|goal| goal.name);
        before.filter(|name| self.goals(share).all(|goal| goal.name != *name)).collect()
    }

    /// What a Share wants by its spec, and by the revisions that it serves.
    pub fn goals(&self, share: &str) -> impl Iterator<Item = &Goal> + use<'_> {
        self.goal(share).into_iter().chain(self.served.get(share).into_iter().flatten())
    }

    /// Notes that a Share was deleted, and what becomes of its copies.
    pub fn insert_deleted(&mut self, goal: Goal) {
        self.deleted.insert(goal.share.clone(), goal);
    }

    /// Forgets a deletion, once no copy is left to it.
    pub fn remove_deleted(&mut self, share: &str) {
        self.deleted.remove(share);
    }

    /// The goal of a Share that is known to be deleted.
    pub fn deleted(&self, share: &str) -> Option<&Goal> {
        self.deleted.get(share)
    }

    /// Whether there is such a Share.
    pub fn contains(&self, share: &str) -> bool {
        self.shares.contains_key(share)
    }

    /// What a Share wants.
    pub fn goal(&self, share: &str) -> Option<&Goal> {
        self.shares.get(share)?.1.as_ref()
    }

    /// Replaces what a Share reads in one way, and returns the objects that it has gained or lost.
    pub fn set_sources(
        &mut self,
        share: &Identity,
        by: ReadBy,
        sources: impl IntoIterator<Item = ObjectRef>,
    ) -> Vec<ObjectRef> {
        let reader = &Reader { by, share: share.clone() };
        let (before, after) =
            (BTreeSet::from_iter(self.sources.remove(reader).unwrap_or_default()), BTreeSet::from_iter(sources));
        let changed: Vec<_> = before.symmetric_difference(&after).cloned().collect();
        for source in &changed {
            let readers = self.readers.entry(source.clone()).or_default();
            if !readers.remove(reader) {
                readers.insert(reader.clone());
            } else if readers.is_empty() {
                self.readers.remove(source);
            }
        }
        if !after.is_empty() {
            self.sources.insert(reader.clone(), after.into_iter().collect());
        }
        changed
    }

    /// What a Share reads in one way.
    pub fn sources(&self, share: &Identity, by: ReadBy) -> Vec<ObjectRef> {
        self.sources.get(&Reader { by, share: share.clone() }).into_iter().flatten().cloned().collect()
    }

    /// Who reads an object. Specs come first, and a deleted Share has no hold on a copy.
    pub fn readers(&self, place: &ObjectRef, is_copy: bool) -> impl Iterator<Item = &Reader> + use<'_> {
        self.readers.get(place).into_iter().flatten().filter(move |reader| !is_copy || reader.by != ReadBy::Deleted)
    }

    /// Whether a Share exists, and wants a copy under the name of this object.
    pub(super) fn wants(&self, share: &str, namespace: &Namespace, object: &Seen) -> bool {
        let wants = |goal: &Goal| goal.names(object) && self.selects(goal, namespace);
        self.contains(share) && (self.goal(share).is_none() || self.goals(share).any(wants))
    }

    /// Whether a Share is neither there nor known to be deleted, as in a cluster that is half restored.
    pub(super) fn misses(&self, share: &str) -> bool {
        !self.contains(share) && !self.deleted.contains_key(share)
    }

    /// Another Share than its owner that wants a copy under the name of this one.
    pub fn successor(&self, namespace: &Namespace, copy: &Seen) -> Option<&str> {
        let others =
            self.shares.values().flat_map(|(_, goal)| goal).filter(|goal| !goal.owns(copy) && goal.names(copy));
        others.filter(|goal| self.selects(goal, namespace)).map(|goal| goal.share.as_str()).min()
    }

    pub(super) fn selects(&self, goal: &Goal, namespace: &Namespace) -> bool {
        goal.targets.selects(namespace, &self.scope)
    }

    /// Whether `object` is one of `sources`, or reaches one through other Shares. `owner_of` says whose copy an object is.
    pub(super) fn feeds(&self, object: &ObjectRef, sources: &[ObjectRef], owner_of: OwnerOf<'_>) -> bool {
        let (mut ahead, mut passed) = (Vec::from_iter(sources), BTreeSet::new());
        while let Some(source) = ahead.pop() {
            if source == object {
                return true;
            }
            let Some(share) = owner_of(source).filter(|share| passed.insert(share.clone())) else { continue };
            // On a hub that is its own member, a Share gets its content from the FleetShare of its name.
            let specs =
                self.sources.iter().filter(|(reader, _)| reader.by == ReadBy::Spec && *reader.share.name == *share);
            ahead.extend(specs.flat_map(|(_, sources)| sources));
        }
        false
    }
}
