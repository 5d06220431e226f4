//! The copies that are no longer wanted and still exist, and when to look at each again.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Instant,
};

use podshare_plan::copy::{Disposal, Seen};
use podshare_runtime::Resource;

use super::queue::Key;

/// By Share, and then by namespace.
#[derive(Default)]
pub struct Unwanted(HashMap<Arc<str>, BTreeMap<Arc<str>, Leftovers>>);

/// What one Share has left in one namespace.
#[derive(Clone, Default)]
pub struct Leftovers {
    pub copies: Vec<Leftover>,
    /// The kind that ended the last search for users. It will probably end the next one too.
    pub likeliest: Option<Resource>,
    /// Why the last list or deletion failed.
    pub problem: Option<String>,
}

#[derive(Clone)]
pub struct Leftover {
    pub copy: Seen,
    pub disposal: Disposal,
    /// When this leader learnt of its disposal.
    pub since: Instant,
    /// When it may go, or be checked for use. `None` if it is kept.
    pub due: Option<Instant>,
}

impl Unwanted {
    pub fn get(&mut self, key: &Key) -> Option<&mut Leftovers> {
        self.0.get_mut(&key.share)?.get_mut(&key.namespace)
    }

    /// Replaces the copies of a key. Each keeps its times, unless its disposal has changed. Says whether their number has.
    pub fn replace(&mut self, key: &Key, mut copies: Vec<Leftover>) -> bool {
        let earlier = self.get(key).map(|leftovers| std::mem::take(&mut leftovers.copies)).unwrap_or_default();
        for now in &mut copies {
            if let Some(then) = earlier.iter().find(|it| it.copy.uid == now.copy.uid && it.disposal == now.disposal) {
                (now.since, now.due) = (then.since, then.due);
            }
        }
        let has_changed = earlier.len() != copies.len();
        if !copies.is_empty() {
            self.0.entry(key.share.clone()).or_default().entry(key.namespace.clone()).or_default().copies = copies;
        } else if let Some(namespaces) = self.0.get_mut(&key.share) {
            namespaces.remove(&key.namespace);
            if namespaces.is_empty() {
                self.0.remove(&key.share);
            }
        }
        has_changed
    }

    pub fn namespaces(&self, share: &str) -> impl Iterator<Item = &Arc<str>> {
        self.0.get(share).into_iter().flat_map(BTreeMap::keys)
    }

    pub fn count(&self, share: &str) -> usize {
        self.of(share).map(|leftovers| leftovers.copies.len()).sum()
    }

    /// The first problem among a Share's leftovers.
    pub fn problem(&self, share: &str) -> Option<&str> {
        self.of(share).find_map(|leftovers| leftovers.problem.as_deref())
    }

    fn of(&self, share: &str) -> impl Iterator<Item = &Leftovers> {
        self.0.get(share).into_iter().flat_map(BTreeMap::values)
    }
}
