//! Carries out FleetShares: one task, one client and one watch for each member cluster, however many there are.
//!
//! Each FleetShare's assignment goes into the cache. Each member's task makes the writes that follow from it, and leaves
//! its reports there, so that no member can keep another waiting.

mod cache;
mod credentials;
mod hub;
mod member;
mod registry;
mod writer;

use std::sync::Arc;

use podshare_api::DigestKey;
use podshare_runtime::Resource;

use self::{cache::FleetCache, hub::Hub, registry::Registry};
use crate::{context::Context, controller, store::Histories};

/// Serves every FleetShare until it is dropped.
pub async fn run(context: Arc<Context>, key: DigestKey, histories: Histories) {
    let address = Resource::NAMESPACE.named(None, "kube-system");
    let id = context.insist("hub", || context.client.get_metadata(&address)).await.and_then(|namespace| namespace.uid);
    let cache = Arc::new(FleetCache::new(context.metrics.clone()));
    let hub = Hub { context: context.clone(), key, id: id.unwrap_or_default(), cache: cache.clone() };
    // On a partial view of the clusters, a wave could pass and a deletion end too soon.
    let _registry = Registry::start(Arc::new(hub)).await;
    controller::run(context, cache, histories).await;
}
