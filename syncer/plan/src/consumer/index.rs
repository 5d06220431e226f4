//! Every Pod and workload, grouped so that news of one touches only its own workload.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use podshare_api::{Timestamp, Use};

use super::{Owner, Pod, Readiness, Reference, Workload, recent::Recent};

const POD: &str = "Pod";

/// Where a workload or bare Pod stands in the index.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, derive_more::Display)]
#[display("{owner} in {namespace}")]
pub struct Key {
    pub namespace: Arc<str>,
    pub owner: Owner,
}

/// The unfinished Pods of one controller, or one bare Pod.
#[derive(Clone, Debug, Default)]
pub struct Consumer {
    /// `None` for a kind that podshare does not watch.
    pub workload: Option<Box<Workload>>,
    pub pods: Vec<Pod>,
}

/// An object from a list or a watch. A workload comes with its kind, which the items of a list lack.
pub enum Observed {
    Pod(Box<Pod>),
    Workload(&'static str, Box<Workload>),
}

impl Observed {
    /// The namespace that it is in.
    pub fn namespace(&self) -> &str {
        self.place().0
    }

    fn place(&self) -> (&str, &str) {
        match self {
            Self::Pod(pod) => (&pod.namespace, &pod.name),
            Self::Workload(_, workload) => (&workload.namespace, &workload.name),
        }
    }
}

/// The consumers of all Shares, and those that may become one.
#[derive(Clone, Debug, Default)]
pub struct Index {
    consumers: BTreeMap<Key, Consumer>,
    /// Each Pod's owner, by its namespace and name. A Pod may be orphaned or adopted.
    owners: BTreeMap<(Arc<str>, Box<str>), Owner>,
    references: Recent<[Reference]>,
    uses: Recent<[(Box<str>, Use)]>,
}

impl Index {
    /// One consumer.
    pub fn get(&self, key: &Key) -> Option<&Consumer> {
        self.consumers.get(key)
    }

    /// Those of one namespace.
    pub fn within<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = (&'a Key, &'a Consumer)> {
        let first = Key { namespace: namespace.into(), owner: Owner::default() };
        self.consumers.range(first..).take_while(move |(key, _)| *key.namespace == *namespace)
    }

    /// Adds an object, or replaces it. Returns the consumers that this changes.
    pub fn insert(&mut self, object: Observed, now: Timestamp) -> Vec<Key> {
        let namespace = self.name_of(object.namespace());
        match object {
            // One that is being deleted counts until it is gone.
            Observed::Pod(pod) if pod.readiness == Readiness::Finished && pod.deleted.is_none() => {
                self.remove(&Observed::Pod(pod))
            }
            Observed::Pod(mut pod) => {
                let earlier = self.take_pod(&namespace, &pod.name);
                earlier.as_ref().inspect(|(_, earlier)| pod.follow(earlier, now));
                self.references.share(&mut pod.references);
                self.uses.share(&mut pod.uses);
                self.owners.insert((namespace.clone(), pod.name.clone()), pod.owner.clone());
                let key = Key { namespace, owner: pod.owner.clone() };
                let pods = &mut self.consumers.entry(key.clone()).or_default().pods;
                pods.reserve_exact(1);
                pods.push(*pod);
                earlier.map(|(left, _)| left).filter(|left| *left != key).into_iter().chain([key]).collect()
            }
            Observed::Workload(kind, mut workload) => {
                let key = Key { namespace, owner: Owner::new(kind, &workload.name) };
                let known = &mut self.consumers.entry(key.clone()).or_default().workload;
                workload.follow(known.as_deref(), now);
                *known = Some(workload);
                vec![key]
            }
        }
    }

    /// Takes an object out. Returns the consumers that this changes.
    pub fn remove(&mut self, object: &Observed) -> Vec<Key> {
        let (namespace, name) = (self.name_of(object.namespace()), object.place().1);
        Vec::from_iter(match object {
            Observed::Pod(_) => self.take_pod(&namespace, name).map(|(key, _)| key),
            Observed::Workload(kind, _) => {
                let key = Key { namespace, owner: Owner::new(kind, name) };
                self.change(&key, |consumer| consumer.workload.take()).map(|_| key)
            }
        })
    }

    /// Replaces all objects of one kind, in one namespace or in all.
    pub fn replace(&mut self, kind: &str, within: Option<&str>, listed: Vec<Observed>, now: Timestamp) {
        let present: BTreeSet<_> = listed.iter().map(Observed::place).collect();
        let is_gone = |namespace: &str, name: &str| {
            within.is_none_or(|within| within == namespace) && !present.contains(&(namespace, name))
        };
        self.owners.retain(|(namespace, name), _| kind != POD || !is_gone(namespace, name));
        self.consumers.retain(|Key { namespace, owner }, Consumer { workload, pods }| {
            pods.retain(|pod| kind != POD || !is_gone(namespace, &pod.name));
            workload.take_if(|_| owner.kind() == kind && is_gone(namespace, owner.name()));
            workload.is_some() || !pods.is_empty()
        });
        listed.into_iter().for_each(|object| drop(self.insert(object, now)));
    }

    /// Notes that a policy has refused to let a workload be restarted.
    pub fn deny(&mut self, key: &Key) {
        self.change(key, |consumer| consumer.workload.as_mut().map(|workload| workload.is_denied = true));
    }

    /// The name of a namespace, in the allocation that its other consumers have.
    fn name_of(&self, namespace: &str) -> Arc<str> {
        self.within(namespace).next().map_or_else(|| namespace.into(), |(key, _)| key.namespace.clone())
    }

    fn take_pod(&mut self, namespace: &Arc<str>, name: &str) -> Option<(Key, Pod)> {
        let key = Key { namespace: namespace.clone(), owner: self.owners.remove(&(namespace.clone(), name.into()))? };
        let pod = self.change(&key, |it| Some(it.pods.swap_remove(it.pods.iter().position(|pod| *pod.name == *name)?)));
        Some((key, pod?))
    }

    /// Changes a consumer, and forgets it if nothing is left of it.
    fn change<T>(&mut self, key: &Key, change: impl FnOnce(&mut Consumer) -> Option<T>) -> Option<T> {
        let consumer = self.consumers.get_mut(key)?;
        let result = change(consumer);
        if consumer.workload.is_none() && consumer.pods.is_empty() {
            self.consumers.remove(key);
        }
        result
    }
}
