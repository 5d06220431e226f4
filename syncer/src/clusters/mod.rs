//! Carries out FleetShares: one task, one client and one watch for each member cluster, however many there are.
//!
//! Each FleetShare's keeper leaves its order in the [`State`]. Each member's task runs the errands that follow from
//! those orders, and leaves its reports there, so that no member can keep another waiting.

mod audience;
mod credentials;
mod errand;
mod member;
mod roster;
mod state;

use std::sync::Arc;

use parking_lot::Mutex;
use podshare_api::DigestKey;
use podshare_runtime::Resource;

use self::{roster::Roster, state::State};
use crate::{
    Context,
    controller::{self, Inventories},
};

/// What the tasks of this module share.
struct Hub {
    context: Arc<Context>,
    key: DigestKey,
    /// Tells this hub's Shares from another's.
    id: String,
    state: Mutex<State>,
}

/// Serves every FleetShare until it is dropped.
pub async fn run(context: Arc<Context>, key: DigestKey, inventories: Inventories) {
    let hub = Arc::new(Hub { id: identify(&context).await, context: context.clone(), key, state: Mutex::default() });
    // On a partial view of the clusters, a wave could pass and a deletion end too soon.
    let roster = Roster::read(hub.clone()).await;
    tokio::join!(roster.follow(), controller::supervise(context, hub, inventories));
}

/// The UID of `kube-system`, which lasts as long as the cluster does, and outlives a reinstall of podshare.
async fn identify(context: &Context) -> String {
    let address = Resource::NAMESPACE.named(None, "kube-system");
    let namespace = context.insist("hub", || context.client.get_metadata(&address)).await;
    namespace.and_then(|namespace| namespace.uid).unwrap_or_default()
}
