//! The copies that exist, as the watches and our own writes tell of them.

use std::{collections::HashMap, sync::Arc};

use podshare_api::{Kind, ObjectRef};
use podshare_plan::copy::{Seen, Shape, is_newer};

/// Every object that is some Share's copy, by namespace.
#[derive(Default)]
pub struct Copies {
    namespaces: HashMap<Arc<str>, Holdings>,
    /// Rises whenever we forget how far a watch has come. What a worker learnt before may be out of date.
    pub epoch: u64,
}

#[derive(Default)]
struct Holdings {
    copies: Vec<Seen>,
    /// By kind, the last `resourceVersion` that the watch has delivered here.
    heard: [Box<str>; 2],
}

/// Lets copies with equal metadata share one allocation, which is most of the syncer's memory saved.
#[derive(Default)]
pub struct Shapes {
    /// The last shape of each Share's plain copies, and of its versions.
    last: HashMap<(Option<String>, bool), Arc<Shape>>,
}

impl Shapes {
    pub fn share(&mut self, seen: &mut Seen) {
        if self.last.len() == self.last.capacity() {
            self.last.retain(|_, shape| Arc::strong_count(shape) > 1);
        }
        let last = self.last.entry((seen.shape.share.clone(), seen.shape.immutable)).or_default();
        if *last == seen.shape {
            seen.shape = last.clone();
        } else {
            *last = seen.shape.clone();
        }
    }
}

impl Copies {
    pub fn in_namespace(&self, namespace: &str) -> &[Seen] {
        self.namespaces.get(namespace).map_or(&[], |holdings| &holdings.copies)
    }

    /// The Share whose copy this object is.
    pub fn owner_of(&self, object: &ObjectRef) -> Option<String> {
        let mut copies = self.in_namespace(&object.namespace).iter();
        copies.find(|copy| copy.kind == object.kind && *copy.name == object.name)?.shape.share.clone()
    }

    /// The namespaces that hold a copy of this Share.
    pub fn holders(&self, share: &str) -> impl Iterator<Item = &Arc<str>> {
        let is_its = move |copy: &Seen| copy.shape.share.as_deref() == Some(share);
        self.namespaces.iter().filter(move |(_, holdings)| holdings.copies.iter().any(is_its)).map(|(name, _)| name)
    }

    /// Takes an event from the watch. Returns the Shares that it is news to: none for the echo of our own write.
    pub fn heard(&mut self, namespace: &Arc<str>, seen: Seen, gone: bool) -> Vec<String> {
        let holdings = self.namespaces.entry(namespace.clone()).or_default();
        holdings.heard[seen.kind as usize] = seen.version.clone();
        let known = holdings.position(&seen).map(|at| &holdings.copies[at]);
        if known.is_some_and(|known| !is_newer(&seen.version, &known.version)) {
            return Vec::new();
        }
        let shares = known.into_iter().chain([&seen]).filter_map(|copy| copy.shape.share.clone()).collect();
        holdings.put(seen, gone);
        shares
    }

    /// Takes what a write returned, unless the watch has already gone past it.
    pub fn wrote(&mut self, namespace: &Arc<str>, seen: Seen) {
        let holdings = self.namespaces.entry(namespace.clone()).or_default();
        if is_newer(&seen.version, &holdings.heard[seen.kind as usize]) {
            holdings.put(seen, false);
        }
    }

    /// Forgets a copy that we have deleted.
    pub fn deleted(&mut self, namespace: &str, uid: &str) {
        if let Some(holdings) = self.namespaces.get_mut(namespace) {
            holdings.copies.retain(|copy| *copy.uid != *uid);
        }
    }

    /// Replaces what is known of one kind, in one namespace or in all.
    pub fn listed(&mut self, kind: Kind, within: Option<&str>, all: Vec<(Arc<str>, Seen)>) {
        self.epoch += 1;
        for (_, holdings) in self.namespaces.iter_mut().filter(|(name, _)| within.is_none_or(|it| it == &***name)) {
            holdings.copies.retain(|copy| copy.kind != kind);
            holdings.heard[kind as usize] = Box::default();
        }
        for (namespace, seen) in all {
            self.namespaces.entry(namespace).or_default().put(seen, false);
        }
    }

    /// Frees the entry of a namespace that is gone, once its last copy is.
    pub fn forget_if_empty(&mut self, namespace: &str) {
        if self.in_namespace(namespace).is_empty() && self.namespaces.remove(namespace).is_some() {
            self.epoch += 1;
        }
    }
}

impl Holdings {
    fn position(&self, seen: &Seen) -> Option<usize> {
        self.copies.iter().position(|copy| copy.kind == seen.kind && copy.name == seen.name)
    }

    fn put(&mut self, seen: Seen, gone: bool) {
        if let Some(at) = self.position(&seen) {
            self.copies.swap_remove(at);
        }
        if !gone && seen.shape.share.is_some() {
            self.copies.reserve_exact(1);
            self.copies.push(seen);
        }
    }
}
