//! Tells of changes to single Secrets and ConfigMaps, such as sources and the objects that have a copy's name.
//!
//! However many are followed, it takes a few watches: one for each namespace that has any, or else one for the cluster.
//! These get only metadata, list nothing and keep nothing. Copies are left out, since their own watch reports here.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use parking_lot::Mutex;
use podshare_api::{Kind, ObjectRef, names};
use podshare_runtime::{Change, Check, Resource};
use serde::Deserialize;
use tokio::{sync::Notify, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::context::Context;

/// With objects of one kind in more namespaces than this, one watch covers the cluster, unless the install is confined.
const MOST_NAMESPACES: usize = 8;
/// While a watch fails, its objects count as changed this often, so that their followers read them.
const POLL: Duration = Duration::from_secs(10);

/// The objects that are followed.
#[derive(Clone, Default)]
pub struct Objects(Arc<Inner>);

#[derive(Default)]
struct Inner {
    followers: Mutex<Followers>,
    /// Notified when a namespace gets its first followed object of a kind, or loses its last.
    places_changed: Notify,
}

/// The followers in one namespace, by the object's name and a number of their own.
type InNamespace = BTreeMap<(String, u64), Box<dyn Fn() + Send>>;

#[derive(Default)]
struct Followers {
    all: BTreeMap<(Kind, String), InNamespace>,
    numbers_given: u64,
}

/// An object is followed until this is dropped.
pub struct Following {
    objects: Objects,
    pub place: ObjectRef,
    number: u64,
}

impl Objects {
    /// Calls `changed` whenever the object may have changed, and once now. It runs under a lock, so it should only wake.
    pub fn follow(&self, place: ObjectRef, changed: impl Fn() + Send + 'static) -> Following {
        let Followers { all, numbers_given } = &mut *self.0.followers.lock();
        changed();
        *numbers_given += 1;
        let here = all.entry((place.kind, place.namespace.clone())).or_default();
        if here.is_empty() {
            self.0.places_changed.notify_one();
        }
        here.insert((place.name.clone(), *numbers_given), Box::new(changed));
        Following { objects: self.clone(), place, number: *numbers_given }
    }

    /// Tells the followers of one object.
    pub fn changed(&self, ObjectRef { kind, namespace, name }: ObjectRef) {
        if let Some(here) = self.0.followers.lock().all.get(&(kind, namespace)) {
            here.range((name.clone(), 0)..=(name, u64::MAX)).for_each(|(_, changed)| changed());
        }
    }

    /// Tells the followers of every object of a kind, in one namespace or in all.
    pub fn all_changed(&self, kind: Kind, within: Option<&str>) {
        let all = &self.0.followers.lock().all;
        let covered = all.iter().filter(|(place, _)| place.0 == kind && within.is_none_or(|it| it == place.1));
        covered.flat_map(|(_, here)| here.values()).for_each(|changed| changed());
    }

    /// The kind and the namespace of each watch that is needed.
    fn watches(&self, is_confined: bool) -> BTreeSet<(Kind, Option<String>)> {
        let all = &self.0.followers.lock().all;
        let is_spread = Kind::ALL.map(|kind| all.keys().filter(|place| place.0 == kind).count() > MOST_NAMESPACES);
        let covering = |(kind, namespace): &(Kind, String)| {
            (*kind, (is_confined || !is_spread[*kind as usize]).then(|| namespace.clone()))
        };
        all.keys().map(covering).collect()
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let (inner, ObjectRef { kind, namespace, name }) = (&self.objects.0, self.place.clone());
        let (all, place) = (&mut inner.followers.lock().all, (kind, namespace));
        if all.get_mut(&place).is_some_and(|here| here.remove(&(name, self.number)).is_some() && here.is_empty()) {
            all.remove(&place);
            inner.places_changed.notify_one();
        }
    }
}

/// Keeps the watches open that are needed. Never returns.
pub async fn run(context: &Arc<Context>) {
    let mut open = HashMap::new();
    loop {
        let needed = context.objects.watches(!context.scope.watched.is_empty());
        open.retain(|place, _| needed.contains(place));
        for (kind, within) in needed {
            let start = || AbortOnDropHandle::new(tokio::spawn(watch(context.clone(), kind, within.clone())));
            open.entry((kind, within.clone())).or_insert_with(start);
        }
        context.objects.0.places_changed.notified().await;
    }
}

#[derive(Deserialize)]
struct Named {
    metadata: Name,
}

#[derive(Deserialize)]
struct Name {
    namespace: String,
    name: String,
}

async fn watch(context: Arc<Context>, kind: Kind, within: Option<String>) {
    let query = Resource::from(kind).all().within(within.as_deref()).labels(format!("!{}", names::SHARE));
    let place = move |Named { metadata: Name { namespace, name } }| ObjectRef { kind, namespace, name };
    let check = Check::detached();
    let mut changes = context.client.watch(query.metadata_only().changes_only(), check.clone(), place);
    loop {
        match timeout(POLL, changes.next()).await {
            Ok(Some(Change::Applied(place) | Change::Deleted(place))) => context.objects.changed(place),
            Err(_) if check.problem().is_none() => {}
            _ => context.objects.all_changed(kind, within.as_deref()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    fn place(namespace: usize, name: usize) -> ObjectRef {
        ObjectRef::new(Kind::Secret, &namespace.to_string(), &name.to_string())
    }

    #[test]
    fn watches_follow_the_namespaces_up_to_a_limit_and_never_the_objects() {
        let objects = Objects::default();
        let follow =
            |namespaces| Vec::from_iter((0..100).map(|name| objects.follow(place(name % namespaces, name), || {})));
        let few = follow(2);
        assert_eq!(objects.watches(false).len(), 2);
        let many = follow(MOST_NAMESPACES + 1);
        assert_eq!(objects.watches(false), [(Kind::Secret, None)].into());
        assert_eq!(objects.watches(true).len(), MOST_NAMESPACES + 1);
        drop((few, many));
        assert!(objects.watches(false).is_empty());
    }

    #[test]
    fn a_follower_hears_at_once_then_of_its_own_object_and_no_more_when_dropped() {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let objects = Objects::default();
        let following = objects.follow(place(0, 1), || _ = CALLS.fetch_add(1, SeqCst));
        for (namespace, name) in [(0, 1), (0, 10), (1, 1)] {
            objects.changed(place(namespace, name));
        }
        objects.all_changed(Kind::ConfigMap, None);
        objects.all_changed(Kind::Secret, Some("0"));
        drop(following);
        objects.changed(place(0, 1));
        assert_eq!(CALLS.load(SeqCst), 3);
    }
}
