//! Every object that is some Share's copy, as the watches and our own writes tell of them.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use podshare_api::{DigestKey, Kind, Object, ObjectRef, is_newer};
use podshare_plan::copy::{Seen, Shape};

#[derive(Default)]
pub struct CopyCache(Mutex<Data>);

#[derive(Default)]
struct Data {
    namespaces: HashMap<Arc<str>, InNamespace>,
    /// Rises whenever we forget how far a watch has come. A write that began before may be out of date by then.
    epoch: u64,
    /// The last shape of each Share's plain copies, and of its versions.
    shapes: HashMap<(Option<String>, bool), Arc<Shape>>,
}

#[derive(Default)]
struct InNamespace {
    copies: Vec<Seen>,
    /// By kind, the last `resourceVersion` that the watch has delivered here.
    watched_to: [Box<str>; 2],
}

impl CopyCache {
    /// Reduces an object to what is kept. Copies with equal metadata share one allocation, which saves most of the memory.
    pub fn reduce(&self, kind: Kind, object: Object, key: &DigestKey) -> Seen {
        let mut seen = Seen::new(kind, object, key);
        let shapes = &mut self.0.lock().shapes;
        if shapes.len() == shapes.capacity() {
            shapes.retain(|_, shape| Arc::strong_count(shape) > 1);
        }
        let last = shapes.entry((seen.shape.share.clone(), seen.shape.immutable)).or_default();
        if *last == seen.shape {
            seen.shape = last.clone();
        } else {
            *last = seen.shape.clone();
        }
        seen
    }

    /// Some of the copies in a namespace, and the epoch to give [`wrote`](Self::wrote).
    pub fn select(&self, namespace: &str, is_wanted: impl Fn(&Seen) -> bool) -> (Vec<Seen>, u64) {
        let data = self.0.lock();
        let copies = data.namespaces.get(namespace).into_iter().flat_map(|here| &here.copies);
        (copies.filter(|copy| is_wanted(copy)).cloned().collect(), data.epoch)
    }

    /// One Share's copies in a namespace.
    pub fn of_share(&self, namespace: &str, share: &str) -> Vec<Seen> {
        self.select(namespace, |copy| copy.shape.share.as_deref() == Some(share)).0
    }

    /// The Share whose copy this object is.
    pub fn owner_of(&self, object: &ObjectRef) -> Option<String> {
        let (found, _) = self.select(&object.namespace, |copy| copy.kind == object.kind && *copy.name == object.name);
        found.first()?.shape.share.clone()
    }

    /// The namespaces that hold a copy of this Share.
    pub fn holders(&self, share: &str) -> Vec<Arc<str>> {
        let holds = |here: &InNamespace| here.copies.iter().any(|copy| copy.shape.share.as_deref() == Some(share));
        self.0.lock().namespaces.iter().filter(|(_, here)| holds(here)).map(|(name, _)| name.clone()).collect()
    }

    /// Takes an event from the watch. Returns the Shares that it is news to: none for the echo of our own write.
    pub fn watched(&self, namespace: &Arc<str>, seen: Seen, is_gone: bool) -> Vec<String> {
        let mut data = self.0.lock();
        let here = data.namespaces.entry(namespace.clone()).or_default();
        here.watched_to[seen.kind as usize] = seen.version.clone();
        let known = here.position(&seen).map(|at| &here.copies[at]);
        if known.is_some_and(|known| !is_newer(&seen.version, &known.version)) {
            return Vec::new();
        }
        let shares = known.into_iter().chain([&seen]).filter_map(|copy| copy.shape.share.clone()).collect();
        here.put(seen, is_gone);
        shares
    }

    /// Replaces what is known of one kind, in one namespace or in all.
    pub fn listed(&self, kind: Kind, within: Option<&str>, all: Vec<(Arc<str>, Seen)>) {
        let mut data = self.0.lock();
        data.epoch += 1;
        for (_, here) in data.namespaces.iter_mut().filter(|(name, _)| within.is_none_or(|it| it == &***name)) {
            here.copies.retain(|copy| copy.kind != kind);
            here.watched_to[kind as usize] = Box::default();
        }
        for (namespace, seen) in all {
            data.namespaces.entry(namespace).or_default().put(seen, false);
        }
    }

    /// Takes what a write returned, unless the watch may already have gone past it.
    pub fn wrote(&self, namespace: &Arc<str>, seen: Seen, epoch: u64) {
        let mut data = self.0.lock();
        if data.epoch == epoch {
            let here = data.namespaces.entry(namespace.clone()).or_default();
            if is_newer(&seen.version, &here.watched_to[seen.kind as usize]) {
                here.put(seen, false);
            }
        }
    }

    /// Forgets a copy that we have deleted.
    pub fn deleted(&self, namespace: &str, uid: &str) {
        if let Some(here) = self.0.lock().namespaces.get_mut(namespace) {
            here.copies.retain(|copy| *copy.uid != *uid);
        }
    }

    /// Frees the entry of a namespace that is gone, once its last copy is.
    pub fn forget_if_empty(&self, namespace: &str) {
        let mut data = self.0.lock();
        if data.namespaces.get(namespace).is_some_and(|here| here.copies.is_empty()) {
            data.namespaces.remove(namespace);
            data.epoch += 1;
        }
    }
}

impl InNamespace {
    fn position(&self, seen: &Seen) -> Option<usize> {
        self.copies.iter().position(|copy| copy.kind == seen.kind && copy.name == seen.name)
    }

    fn put(&mut self, seen: Seen, is_gone: bool) {
        if let Some(at) = self.position(&seen) {
            self.copies.swap_remove(at);
        }
        if !is_gone && seen.shape.share.is_some() {
            self.copies.reserve_exact(1);
            self.copies.push(seen);
        }
    }
}
