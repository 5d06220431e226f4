//! The one [`ShareIndex`] of a term, which the controllers of both kinds write and the planning of copies reads.

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use podshare_api::{ObjectRef, Scope};
use podshare_plan::{
    copy::{ReadBy, ShareIndex},
    share::Identity,
};
use tokio::sync::Notify;

/// How long the rest of one `kubectl` command may take. A new spec waits that long before it adopts an object, since a
/// Share that reads the object may be applied next. A deletion waits as long, since the Share may be created again.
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

    /// A cache may be read while this is held, but nothing that takes this lock in turn.
    pub fn lock(&self) -> MutexGuard<'_, ShareIndex> {
        self.shares.lock()
    }

    pub fn set_sources(&self, share: &Identity, by: ReadBy, sources: impl IntoIterator<Item = ObjectRef>) {
        let changed = self.lock().set_sources(share, by, sources);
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
