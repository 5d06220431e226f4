//! Follows injected Pods and all workloads, and wakes whoever judges them.

use std::{collections::HashMap, sync::Arc};

use futures::{StreamExt, stream};
use podshare_api::names;
use podshare_plan::restart::{Owner, Pod, Tenant, Workload};
use podshare_runtime::{Change, FirstLists, Resource};

use crate::namespaces::{Engine, state::Served};

enum Item {
    Pod(Pod),
    Workload(Workload),
}

/// Keeps `State::tenants`, which appears when every watch has listed.
pub async fn run(engine: Arc<Engine>) {
    let (client, scope, health) = (&engine.context.client, &engine.context.scope, &engine.context.health);
    let pods = Resource::POD.all().labels(format!("{}=true", names::INJECTED));
    let pods = (Resource::POD, client.watch_scoped(scope, pods, health.check("pods"), Item::Pod));
    let workloads = Resource::WORKLOADS
        .map(|it| (it, client.watch_scoped(scope, it.all(), health.check(it.plural), Item::Workload)));
    let tagged = workloads.into_iter().chain([pods]).map(|(it, changes)| changes.map(move |change| (it, change)));
    let mut changes = stream::select_all(tagged);

    let mut lists = FirstLists::new(scope, 0, Resource::WORKLOADS.len() + 1);
    let mut early = Some(HashMap::new());
    while let Some((resource, (within, change))) = changes.next().await {
        let state = &mut *engine.state.lock();
        state.unseen.retain(|(kind, namespace)| (*kind, Some(namespace)) != (resource.kind, within.as_ref()));
        state.unseen.extend(within.clone().filter(|_| change.is_none()).map(|namespace| (resource.kind, namespace)));
        let change = change.unwrap_or_default();
        lists.note(resource, within.as_deref(), &change);
        let tenants = early.as_mut().or(state.tenants.as_mut());
        let touched = tenants.and_then(|all| absorb(all, resource.kind, within.as_deref(), change));
        if let Some(all) = early.take_if(|_| lists.are_complete()) {
            state.tenants = Some(all);
        }
        let concerned =
            |served: &&Served| touched.as_ref().is_none_or(|namespace| served.slots.contains_key(&**namespace));
        for served in state.restarting().filter(concerned) {
            served.changed.notify_one();
            engine.restarts.notify_one();
        }
    }
}

/// Returns the namespace that changed, unless all may have.
fn absorb(
    all: &mut HashMap<Box<str>, Tenant>,
    kind: &str,
    within: Option<&str>,
    change: Change<Item>,
) -> Option<Box<str>> {
    let (item, gone) = match change {
        Change::Applied(item) => (item, false),
        Change::Deleted(item) => (item, true),
        Change::Listed(items) => {
            for (_, tenant) in all.iter_mut().filter(|(name, _)| within.is_none_or(|within| within == &***name)) {
                tenant.pods.retain(|_, _| kind != Resource::POD.kind);
                tenant.workloads.retain(|owner, _| *owner.kind != *kind);
            }
            items.into_iter().for_each(|item| drop(absorb(all, kind, within, Change::Applied(item))));
            return None;
        }
    };
    let (Item::Pod(Pod { namespace, .. }) | Item::Workload(Workload { namespace, .. })) = &item;
    let namespace = namespace.clone();
    let tenant = all.entry(namespace.clone()).or_default();
    let owner = |workload: &Workload| Owner { kind: kind.into(), name: workload.name.clone() };
    match item {
        Item::Pod(pod) if gone => drop(tenant.pods.remove(&pod.name)),
        Item::Pod(pod) => drop(tenant.pods.insert(pod.name.clone(), pod.into())),
        Item::Workload(workload) if gone => drop(tenant.workloads.remove(&owner(&workload))),
        Item::Workload(workload) => drop(tenant.workloads.insert(owner(&workload), workload)),
    }
    if tenant.pods.is_empty() && tenant.workloads.is_empty() {
        all.remove(&namespace);
    }
    Some(namespace)
}
