//! Watches that never end, of the whole cluster or of each namespace that an install is confined to.
//!
//! Written by hand because kube-runtime's watcher lists through kube, a whole page at a time, and by default takes
//! five minutes to notice a dead connection. The end-to-end tests in `operation/connection.rs` show the need: silent
//! connections are replaced within a minute, and a list that is cut short deletes nothing.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use futures::stream::{self, BoxStream, StreamExt};
use podshare_api::Scope;
use serde::de::DeserializeOwned;

use super::{Client, Query, Resource, watcher::Watcher};
use crate::Check;

/// What a watch reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change<U> {
    /// Every object that there is. It replaces all that was reported before.
    Listed(Vec<U>),
    /// An object was created or changed.
    Applied(U),
    /// An object was deleted, or left the query. This is its last state within it.
    Deleted(U),
}

impl<U> Default for Change<U> {
    /// An empty list.
    fn default() -> Self {
        Self::Listed(Vec::new())
    }
}

type Scoped<U> = BoxStream<'static, (Option<String>, Option<Change<U>>)>;

impl Client {
    /// Follows a query, giving what `keep` makes of each object.
    ///
    /// `check` passes once the first list has been taken from the stream and the watch is open.
    pub fn watch<T: DeserializeOwned, U: Send + 'static>(
        &self,
        query: Query,
        check: Check,
        keep: impl FnMut(T) -> U + Send + 'static,
    ) -> BoxStream<'static, Change<U>> {
        Watcher::new(self, query, check, keep).into_stream().filter_map(std::future::ready).boxed()
    }

    /// Like [`Self::watch`], but a confined install watches each of its namespaces by itself.
    ///
    /// Each change comes with the namespace that its watch covers: `None` for the whole cluster.
    ///
    /// Deleting a namespace deletes podshare's Role in it, which must not stop the work in the other namespaces. So a
    /// watch that is forbidden outside podshare's own namespace only warns. It gives `None` in place of a change, and
    /// a new list once it is allowed again.
    pub fn watch_scoped<T: DeserializeOwned, U: Send + 'static>(
        &self,
        scope: &Scope,
        query: Query,
        check: Check,
        keep: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Scoped<U> {
        self.watch_each(scope, query, check, keep, |namespace| namespace.is_some_and(|it| it != scope.own_namespace))
    }

    /// Like [`Self::watch_scoped`], for a right that podshare can do without: any watch that is forbidden only warns.
    pub fn watch_optional<T: DeserializeOwned, U: Send + 'static>(
        &self,
        scope: &Scope,
        query: Query,
        check: Check,
        keep: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Scoped<U> {
        self.watch_each(scope, query, check, keep, |_| true)
    }

    fn watch_each<T: DeserializeOwned, U: Send + 'static>(
        &self,
        scope: &Scope,
        query: Query,
        check: Check,
        keep: impl Fn(T) -> U + Send + Sync + 'static,
        is_dispensable: impl Fn(Option<&str>) -> bool,
    ) -> Scoped<U> {
        let keep = Arc::new(keep);
        let watches = watched(scope).into_iter().map(|namespace| {
            let query = query.clone().within(namespace);
            let dispensable = is_dispensable(namespace);
            let (keep, namespace) = (keep.clone(), namespace.map(str::to_owned));
            let mut watcher = Watcher::new(self, query, check.sibling(), move |item| keep(item));
            watcher.dispensable = dispensable;
            watcher.into_stream().map(move |change| (namespace.clone(), change))
        });
        let watches = stream::select_all(watches).boxed();
        // Each watch now has a check of its own. The original must pass, in case the caller kept a clone of it.
        check.ok();
        watches
    }
}

/// Tells when each of several watches has given its first list. Until then, the view that they feed is partial.
pub struct FirstLists {
    watches: usize,
    listed: HashSet<(Resource, Option<String>)>,
}

impl FirstLists {
    /// For `plain` calls of [`Client::watch`] and `scoped` calls of [`Client::watch_scoped`], each on another resource.
    pub fn new(scope: &Scope, plain: usize, scoped: usize) -> Self {
        Self { watches: plain + scoped * watched(scope).len(), listed: HashSet::new() }
    }

    /// Records a change from the watch of `resource` that covers this namespace, or the whole cluster.
    pub fn note<U>(&mut self, resource: Resource, within: Option<&str>, change: &Change<U>) {
        if matches!(change, Change::Listed(_)) {
            self.listed.insert((resource, within.map(str::to_owned)));
        }
    }

    /// Whether every watch has listed.
    pub fn are_complete(&self) -> bool {
        self.listed.len() == self.watches
    }
}

fn watched(scope: &Scope) -> BTreeSet<Option<&str>> {
    if scope.watched.is_empty() {
        return BTreeSet::from([None]);
    }
    scope.watched.iter().chain([&scope.own_namespace]).map(|namespace| Some(namespace.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_is_whole_only_when_every_namespace_of_every_watch_has_listed() {
        let scope = Scope { watched: vec!["shop".into()], ..Scope::default() };
        let (mut lists, listed) = (FirstLists::new(&scope, 1, 1), Change::<()>::Listed(Vec::new()));
        lists.note(Resource::NAMESPACE, None, &listed);
        lists.note(Resource::SECRET, Some("shop"), &listed);
        lists.note(Resource::SECRET, Some("shop"), &listed);
        lists.note(Resource::SECRET, Some(&scope.own_namespace), &Change::Applied(()));
        assert!(!lists.are_complete());
        lists.note(Resource::SECRET, Some(&scope.own_namespace), &listed);
        assert!(lists.are_complete());
    }
}
