//! Clusters as the controller's targets.

use std::sync::Arc;

use podshare_api::names;
use podshare_plan::{
    assignment::Assignment,
    counts::TargetCounts,
    fleet::Desired,
    share::{AnyShare, Identity},
};
use podshare_runtime::Resource;
use tokio::sync::Notify;

use super::hub::Hub;
use crate::controller::Targets;

impl Targets for Hub {
    const RESOURCE: Resource = Resource::FLEET_SHARE;
    const FINALIZER: Option<&str> = Some(names::MEMBERS_FINALIZER);

    fn open(&self, share: &AnyShare, wake: Arc<Notify>) {
        self.cache.insert_share(share, wake);
    }

    fn assign(&self, share: &Identity, assignment: Option<Arc<Assignment>>) {
        self.cache.set_desired(&share.name, assignment.map_or(Desired::Unchanged, Desired::Assigned));
    }

    /// Status lists every cluster anyway, so they are all counted each time.
    fn count(&self, share: &AnyShare, counts: &mut TargetCounts) {
        *counts = self.cache.count(share);
    }

    fn withdraw(&self, share: &Identity) {
        self.cache.set_desired(&share.name, Desired::Removed);
    }

    fn close(&self, share: &Identity) {
        self.cache.remove_share(share);
    }
}
