//! Follows all Pods and workloads, and wakes the Shares that each change is news to.

use std::sync::Arc;

use futures::{StreamExt, stream};
use podshare_plan::consumer::Observed;
use podshare_runtime::{FirstLists, Resource};

use crate::{
    consumers::WORKLOADS,
    namespaces::{cache::News, state::State},
};

/// Keeps the cache of consumers.
pub async fn run(state: Arc<State>) {
    let (client, scope, health) = (&state.context.client, &state.context.scope, &state.context.health);
    let pods = (Resource::POD, client.watch_scoped(scope, Resource::POD.all(), health.check("pods"), Observed::Pod));
    let workloads = WORKLOADS.map(|it| {
        (it, client.watch_scoped(scope, it.all(), health.check(it.plural), move |one| Observed::Workload(it.kind, one)))
    });
    let tagged = workloads.into_iter().chain([pods]).map(|(it, changes)| changes.map(move |change| (it, change)));
    let mut changes = stream::select_all(tagged);

    let mut lists = FirstLists::new(scope, 0, WORKLOADS.len() + 1);
    while let Some((resource, (within, change))) = changes.next().await {
        lists.note(resource, within.as_deref(), change.as_ref().unwrap_or(&Default::default()));
        let news = state.consumers.lock().apply(resource.kind, within.as_deref(), change, lists.are_complete());
        tell(&state, news);
    }
}

pub fn tell(state: &State, news: News) {
    match news {
        News::All => state.shares.following().iter().for_each(|share| share.recount(None)),
        News::Namespace(name) => state.shares.following().iter().for_each(|share| share.recount(Some(&name))),
        News::Shares(names) => names.iter().filter_map(|name| state.shares.get(name)).for_each(|share| share.wake()),
    }
}
