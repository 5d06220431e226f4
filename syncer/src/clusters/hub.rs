//! What the tasks that serve clusters have in common.

use std::sync::Arc;

use podshare_api::DigestKey;
use podshare_runtime::Resource;

use super::cache::FleetCache;
use crate::context::Context;

pub struct Hub {
    pub context: Arc<Context>,
    pub key: DigestKey,
    /// Tells this hub's Shares from another's. It is the UID of `kube-system`, which outlives a reinstall of podshare.
    pub id: String,
    pub cache: FleetCache,
}

impl Hub {
    pub async fn new(context: Arc<Context>, key: DigestKey) -> Self {
        let address = Resource::NAMESPACE.named(None, "kube-system");
        let namespace = context.insist("hub", || context.client.get_metadata(&address)).await;
        let id = namespace.and_then(|namespace| namespace.uid).unwrap_or_default();
        Self { cache: FleetCache::new(context.metrics.clone()), context, key, id }
    }
}
