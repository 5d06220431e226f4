//! Turns news of namespaces and copies into keys: one for each Share from a namespace, and one from a copy.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use podshare_api::{Kind, Namespace, Object, names};
use podshare_plan::copy::Seen;
use podshare_runtime::{Change, FirstLists, Resource};
use tokio::{sync::oneshot, task::JoinSet};

use super::{Engine, copies::Shapes, queue::Need, state::State};

enum News {
    Namespaces(Change<Namespace>),
    /// With the namespace that its watch covers, if that is not the whole cluster.
    Copies(Kind, Option<String>, Change<(Arc<str>, Seen)>),
}

/// Starts the watches, and returns when each has listed.
pub async fn start(engine: &Arc<Engine>, tasks: &mut JoinSet<()>) {
    let context = &engine.context;
    let query = Resource::NAMESPACE.all().metadata_only();
    let namespaces = context.client.watch(query, context.health.check("namespaces"), |namespace| namespace);
    let copies = Kind::ALL.map(|kind| {
        let (resource, shapes) = (Resource::from(kind), Mutex::new(Shapes::default()));
        let reduce = move |object: Object| {
            let namespace = object.metadata.namespace.as_deref().unwrap_or_default().into();
            let mut seen = Seen::new(kind, object);
            shapes.lock().share(&mut seen);
            (namespace, seen)
        };
        let (query, check) = (resource.all().labels(names::SHARE), context.health.check(resource.plural));
        let changes = context.client.watch_scoped(&context.scope, query, check, reduce);
        changes.map(move |(within, change)| News::Copies(kind, within, change.unwrap_or_default())).boxed()
    });
    let mut news = stream::select_all(copies.into_iter().chain([namespaces.map(News::Namespaces).boxed()]));

    let (engine, mut lists) = (engine.clone(), FirstLists::new(&context.scope, 1, Kind::ALL.len()));
    let (complete, completed) = oneshot::channel();
    tasks.spawn(async move {
        let mut complete = Some(complete);
        while let Some(news) = news.next().await {
            match &news {
                News::Namespaces(change) => lists.note(Resource::NAMESPACE, None, change),
                News::Copies(kind, within, change) => lists.note((*kind).into(), within.as_deref(), change),
            }
            engine.absorb(&mut engine.state.lock(), news);
            if let Some(complete) = complete.take_if(|_| lists.are_complete()) {
                let _ = complete.send(());
            }
        }
    });
    let _listed = completed.await;
}

impl Engine {
    fn absorb(&self, state: &mut State, news: News) {
        match news {
            News::Namespaces(Change::Applied(namespace)) => self.namespace_applied(state, namespace),
            News::Namespaces(Change::Deleted(namespace)) => self.namespace_deleted(state, &namespace.name),
            News::Namespaces(Change::Listed(all)) => {
                let all: BTreeMap<_, _> = all.into_iter().map(|it| (it.name.clone(), it)).collect();
                let gone: Vec<_> = state.namespaces.keys().filter(|name| !all.contains_key(*name)).cloned().collect();
                gone.iter().for_each(|name| self.namespace_deleted(state, name));
                all.into_values().for_each(|namespace| self.namespace_applied(state, namespace));
            }
            News::Copies(.., Change::Applied((namespace, seen))) => self.copy_changed(state, &namespace, seen, false),
            News::Copies(.., Change::Deleted((namespace, seen))) => self.copy_changed(state, &namespace, seen, true),
            News::Copies(kind, within, Change::Listed(all)) => {
                state.copies.listed(kind, within.as_deref(), all);
                let covered = |namespace: &&Namespace| within.as_ref().is_none_or(|within| **within == *namespace.name);
                for namespace in state.namespaces.values().filter(covered) {
                    self.dirty(state, namespace, Need::Bulk);
                }
            }
        }
    }

    fn namespace_applied(&self, state: &mut State, mut namespace: Namespace) {
        if let Some(known) = state.namespaces.get(&namespace.name) {
            if *known == namespace {
                return;
            }
            namespace.name = known.name.clone();
        } else {
            state.namespace_added = Some(Instant::now());
        }
        self.dirty(state, &namespace, Need::Urgent);
        state.namespaces.insert(namespace.name.clone(), namespace);
    }

    fn namespace_deleted(&self, state: &mut State, name: &Arc<str>) {
        state.namespaces.remove(name);
        state.copies.forget_if_empty(name);
        for (share, served) in &state.shares {
            let is_named = served.order.as_ref().is_some_and(|it| it.spec().targets.included_namespaces.contains(name));
            if is_named || served.slots.contains_key(name) {
                self.queue.push(share, name, Need::Bulk);
            }
            if is_named || served.order.is_none() {
                served.changed.notify_one();
            }
        }
    }

    fn copy_changed(&self, state: &mut State, namespace: &Arc<str>, seen: Seen, gone: bool) {
        let known = state.namespaces.get(namespace).map(|known| known.name.clone());
        let namespace = known.as_ref().unwrap_or(namespace);
        // Another Share may have been waiting for the name.
        for (share, served) in state.shares.iter().filter(|_| gone) {
            if served.order.as_ref().is_some_and(|it| it.goal.names(&seen)) && served.slots.contains_key(namespace) {
                self.queue.push(share, namespace, Need::Repair);
            }
        }
        for share in state.copies.heard(namespace, seen, gone) {
            let share =
                state.shares.get_key_value(share.as_str()).map_or_else(|| share.into(), |(name, _)| name.clone());
            self.queue.push(&share, namespace, Need::Repair);
        }
        if known.is_none() {
            state.copies.forget_if_empty(namespace);
        }
    }

    fn dirty(&self, state: &State, namespace: &Namespace, need: Need) {
        for (share, served) in &state.shares {
            if state.concerns(served, namespace, &self.context.scope) {
                self.queue.push(share, &namespace.name, need);
            } else if served.order.is_none() {
                // It writes nothing, but its status still counts its targets.
                served.changed.notify_one();
            }
        }
    }
}
