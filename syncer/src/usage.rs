//! Lists the objects that can keep a copy in use. The lists are live: watching all these kinds would cost memory.

use podshare_runtime::{ApiError, Client, Resource};
use serde_json::Value;

const GATEWAY: Resource = Resource::new("gateway.networking.k8s.io/v1", "Gateway", "gateways");

/// The kinds whose objects keep a copy in use, the likeliest first.
pub const USERS: [Resource; 11] = [
    Resource::POD,
    Resource::SERVICE_ACCOUNT,
    Resource::new("networking.k8s.io/v1", "Ingress", "ingresses"),
    Resource::DEPLOYMENT,
    Resource::CRON_JOB,
    Resource::STATEFUL_SET,
    Resource::DAEMON_SET,
    Resource::JOB,
    Resource::REPLICA_SET,
    Resource::REPLICATION_CONTROLLER,
    GATEWAY,
];

/// Calls `each` with every object of one of those kinds, in a namespace or in all. Gateways need not be installed.
pub async fn list(
    client: &Client,
    kind: Resource,
    namespace: Option<&str>,
    each: impl FnMut(Value) + Send,
) -> Result<(), ApiError> {
    match client.list(&kind.all().within(namespace), each).await {
        Err(error) if kind == GATEWAY && error.is_not_found() => Ok(()),
        listed => listed.map(drop),
    }
}
