//! Follows injected Pods and all workloads, and wakes whoever judges them.

use std::sync::Arc;

use futures::{StreamExt, stream};
use podshare_api::names;
use podshare_runtime::{FirstLists, Resource};

use crate::namespaces::{cache::Consumer, state::State};

/// Keeps the cache of consumers.
pub async fn run(state: Arc<State>) {
    let (client, scope, health) = (&state.context.client, &state.context.scope, &state.context.health);
    let pods = Resource::POD.all().labels(format!("{}=true", names::INJECTED));
    let pods = (Resource::POD, client.watch_scoped(scope, pods, health.check("pods"), Consumer::Pod));
    let workloads = Resource::WORKLOADS
        .map(|it| (it, client.watch_scoped(scope, it.all(), health.check(it.plural), Consumer::Workload)));
    let tagged = workloads.into_iter().chain([pods]).map(|(it, changes)| changes.map(move |change| (it, change)));
    let mut changes = stream::select_all(tagged);

    let mut lists = FirstLists::new(scope, 0, Resource::WORKLOADS.len() + 1);
    while let Some((resource, (within, change))) = changes.next().await {
        lists.note(resource, within.as_deref(), change.as_ref().unwrap_or(&Default::default()));
        let changed = state.consumers.apply(resource.kind, within.as_deref(), change, lists.are_complete());
        for share in state.shares.restarting() {
            if changed.as_ref().is_none_or(|namespace| share.slot(namespace).is_some()) {
                share.recount(changed.as_ref());
                state.restarts.notify_one();
            }
        }
    }
}
