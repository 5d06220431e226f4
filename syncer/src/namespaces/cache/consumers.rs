//! Injected Pods and all workloads, by namespace. It is filled only while some Share restarts workloads.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use podshare_plan::restart::{Consumers, Owner, Pod, Workload};
use podshare_runtime::{Change, Resource};

/// An object from one of the watches.
pub enum Consumer {
    Pod(Pod),
    Workload(Workload),
}

#[derive(Default)]
pub struct ConsumerCache(Mutex<Data>);

#[derive(Default)]
struct Data {
    namespaces: HashMap<Arc<str>, Arc<Consumers>>,
    /// Whether every watch has listed.
    is_synced: bool,
}

impl ConsumerCache {
    /// `None` until every watch has listed.
    pub fn get(&self, namespace: &str) -> Option<Arc<Consumers>> {
        let data = self.0.lock();
        data.is_synced.then(|| data.namespaces.get(namespace).cloned().unwrap_or_default())
    }

    /// The namespaces that have any.
    pub fn namespaces(&self) -> Vec<Arc<str>> {
        self.0.lock().namespaces.keys().cloned().collect()
    }

    pub fn clear(&self) {
        *self.0.lock() = Data::default();
    }

    /// Takes news from the watch of `kind` that covers one namespace or all; `None` if that watch is forbidden.
    ///
    /// Returns the namespace that changed, unless all may have.
    pub fn apply(
        &self,
        kind: &'static str,
        within: Option<&str>,
        change: Option<Change<Consumer>>,
        is_synced: bool,
    ) -> Option<Arc<str>> {
        let mut data = self.0.lock();
        data.is_synced = is_synced;
        let listed = match change {
            Some(Change::Applied(consumer)) => return Some(data.put(kind, consumer, false)),
            Some(Change::Deleted(consumer)) => return Some(data.put(kind, consumer, true)),
            Some(Change::Listed(all)) => Some(all),
            None => None,
        };
        for (_, consumers) in data.namespaces.iter_mut().filter(|(name, _)| within.is_none_or(|it| *it == ***name)) {
            let Consumers { pods, workloads, forbidden } = Arc::make_mut(consumers);
            pods.retain(|_, _| kind != Resource::POD.kind);
            workloads.retain(|owner, _| *owner.kind != *kind);
            forbidden.remove(kind);
        }
        if let (Some(namespace), None) = (within, &listed) {
            Arc::make_mut(data.namespaces.entry(namespace.into()).or_default()).forbidden.insert(kind);
        }
        listed.into_iter().flatten().for_each(|consumer| drop(data.put(kind, consumer, false)));
        None
    }

    /// Takes what our own patch of the workload at `version` returned, unless the watch has already gone past it.
    pub fn patched(&self, owner: &Owner, version: &str, patched: Workload) {
        let mut data = self.0.lock();
        let known =
            data.namespaces.get_mut(&*patched.namespace).and_then(|it| Arc::make_mut(it).workloads.get_mut(owner));
        if let Some(known) = known.filter(|known| *known.version == *version) {
            *known = patched;
        }
    }
}

impl Data {
    fn put(&mut self, kind: &str, consumer: Consumer, is_gone: bool) -> Arc<str> {
        let (Consumer::Pod(Pod { namespace, .. }) | Consumer::Workload(Workload { namespace, .. })) = &consumer;
        let namespace = Arc::<str>::from(&**namespace);
        let Consumers { pods, workloads, forbidden } =
            Arc::make_mut(self.namespaces.entry(namespace.clone()).or_default());
        let owner = |workload: &Workload| Owner { kind: kind.into(), name: workload.name.clone() };
        match consumer {
            Consumer::Pod(pod) if is_gone => drop(pods.remove(&pod.name)),
            Consumer::Pod(pod) => drop(pods.insert(pod.name.clone(), pod.into())),
            Consumer::Workload(workload) if is_gone => drop(workloads.remove(&owner(&workload))),
            Consumer::Workload(workload) => drop(workloads.insert(owner(&workload), workload)),
        }
        if pods.is_empty() && workloads.is_empty() && forbidden.is_empty() {
            self.namespaces.remove(&namespace);
        }
        namespace
    }
}
