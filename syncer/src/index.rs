//! The one [`ShareIndex`] of a term, which keepers of both kinds write and the planning of copies reads.

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use podshare_api::{ObjectRef, Scope};
use podshare_plan::copy::{Reader, ShareIndex};
use tokio::sync::Notify;

/// How long the rest of one `kubectl` command may take. A new spec waits that long before it takes an object that is no
/// copy, since a Share that reads it may follow; and a deletion before it counts.
pub const ADOPTION_DELAY: Duration = Duration::from_secs(2);

pub struct Index {
    shares: Mutex<ShareIndex>,
    /// Objects that have gained or lost a reader.
    changed: Mutex<Vec<ObjectRef>>,
    news: Notify,
}

impl Index {
    pub fn new(scope: Scope) -> Self {
        Self { shares: Mutex::new(ShareIndex::new(scope)), changed: Mutex::default(), news: Notify::new() }
    }

    /// Take no other lock while holding this one.
    pub fn lock(&self) -> MutexGuard<'_, ShareIndex> {
        self.shares.lock()
    }

    pub fn set_sources(&self, reader: &Reader, sources: impl IntoIterator<Item = ObjectRef>) {
        let changed = self.lock().set_sources(reader, sources);
        if !changed.is_empty() {
            self.changed.lock().extend(changed);
            self.news.notify_one();
        }
    }

    /// Waits until some objects have gained or lost a reader.
    pub async fn changed_sources(&self) -> Vec<ObjectRef> {
        self.news.notified().await;
        std::mem::take(&mut self.changed.lock())
    }
}
