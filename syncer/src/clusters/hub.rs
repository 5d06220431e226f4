//! What the tasks that serve clusters have in common.

use std::sync::Arc;

use podshare_api::DigestKey;

use super::cache::FleetCache;
use crate::context::Context;

pub struct Hub {
    pub context: Arc<Context>,
    pub key: DigestKey,
    /// Tells this hub's Shares from another's. It is the UID of `kube-system`, which outlives a reinstall of podshare.
    pub id: String,
    pub cache: Arc<FleetCache>,
}
