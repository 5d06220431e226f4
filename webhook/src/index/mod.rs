//! What the webhook knows of the cluster, so that a review in the steady state costs no API call.

mod absent;
mod copies;
mod follow;
mod shares;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use podshare_api::Scope;
use podshare_inject::Rule;
use podshare_runtime::FirstLists;
use tokio::sync::Notify;

pub use self::{absent::Absent, copies::Copies, shares::Shares};

/// The view that the watches keep current.
pub struct Index {
    view: RwLock<View>,
    changed: Notify,
}

/// The index at one instant.
pub struct View {
    pub shares: Shares,
    pub copies: Copies,
    pub absent: Absent,
    lists: FirstLists,
}

impl View {
    /// Whether every watch has listed. Until then, Pods would miss Shares.
    pub fn is_whole(&self) -> bool {
        self.lists.are_complete()
    }

    /// Whether this copy is still absent, and can still come.
    pub fn awaits(&self, namespace: &str, rule: &Rule) -> bool {
        self.shares.promises(namespace, rule) && self.copies.lacks(namespace, rule)
    }
}

impl Index {
    fn new(scope: Scope, lists: FirstLists) -> Self {
        let view = View { shares: Shares::new(scope), copies: Copies::default(), absent: Absent::default(), lists };
        Self { view: RwLock::new(view), changed: Notify::new() }
    }

    /// The view. Hold it briefly.
    pub fn read(&self) -> RwLockReadGuard<'_, View> {
        self.view.read()
    }

    /// The view, to note something that no waiter cares about.
    pub fn write(&self) -> RwLockWriteGuard<'_, View> {
        self.view.write()
    }

    /// Returns once the view passes `test`.
    pub async fn until(&self, test: impl Fn(&View) -> bool) {
        loop {
            // Made first, so that a change right after the test still wakes it.
            let changed = self.changed.notified();
            if test(&self.read()) {
                return;
            }
            changed.await;
        }
    }
}
