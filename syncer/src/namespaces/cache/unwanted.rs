//! The copies that are no longer wanted and still exist, and when to look at each again.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use parking_lot::Mutex;
use podshare_plan::copy::{Disposal, Seen};
use podshare_runtime::Resource;

use crate::namespaces::queue::Key;

#[derive(Default)]
pub struct UnwantedCache(Mutex<BTreeMap<Key, Leftovers>>);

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

impl Leftover {
    /// Whether both are the same object, unwanted for the same reason without a break.
    pub fn is(&self, other: &Self) -> bool {
        (&self.copy.uid, self.since) == (&other.copy.uid, other.since)
    }
}

impl UnwantedCache {
    pub fn get(&self, key: &Key) -> Leftovers {
        self.0.lock().get(key).cloned().unwrap_or_default()
    }

    /// The namespaces in which a Share has any.
    pub fn namespaces(&self, share: &Arc<str>) -> Vec<Arc<str>> {
        let (all, first) = (self.0.lock(), Key { share: share.clone(), namespace: "".into() });
        all.range(first..).take_while(|(key, _)| key.share == *share).map(|(key, _)| key.namespace.clone()).collect()
    }

    /// Changes one key's entry, and returns it. `change` runs under the lock, so an older view cannot overwrite a newer.
    pub fn update(&self, key: &Key, change: impl FnOnce(&mut Leftovers)) -> Leftovers {
        let mut all = self.0.lock();
        let mut leftovers = all.remove(key).unwrap_or_default();
        change(&mut leftovers);
        all.extend((!leftovers.copies.is_empty()).then(|| (key.clone(), leftovers.clone())));
        leftovers
    }
}
