//! Carries out FleetShares: one task, one client and one watch for each member cluster, however many there are.
//!
//! Each FleetShare's assignment goes into the cache. Each member's task makes the writes that follow from it, and leaves
//! its reports there, so that no member can keep another waiting.

mod cache;
mod credentials;
mod hub;
mod member;
mod registry;
mod targets;
mod writer;

use std::sync::Arc;

use podshare_api::DigestKey;

use self::{hub::Hub, registry::Registry};
use crate::{context::Context, controller, store::Histories};

/// Serves every FleetShare until it is dropped.
pub async fn run(context: Arc<Context>, key: DigestKey, histories: Histories) {
    let hub = Arc::new(Hub::new(context.clone(), key).await);
    // On a partial view of the clusters, a wave could pass and a deletion end too soon.
    let registry = Registry::read(hub.clone()).await;
    tokio::join!(registry.follow(), controller::run(context, hub, histories));
}
