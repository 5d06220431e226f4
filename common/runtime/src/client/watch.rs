//! Watches that never end: list, follow, resume, and list again only when the server demands it.
//!
//! Written by hand because kube-runtime's watcher lists through kube, a whole page at a time, and by default takes
//! five minutes to notice a dead connection. The end-to-end tests in `operation/connection.rs` show the need: silent
//! connections are replaced within a minute, and a list that is cut short deletes nothing.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::{Buf, Bytes};
use futures::stream::{self, BoxStream, StreamExt};
use podshare_api::Scope;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{
    ApiError, Client, Query, Resource,
    error::Cause,
    list::{Head, decode},
    transport::{Answer, Call},
};
use crate::{Backoff, Check};

/// The server is asked to end each watch after about this many seconds, so a longer silence means a dead connection.
const LIFETIME: std::ops::RangeInclusive<u32> = 24..=30;
const LONGEST_SILENCE: Duration = Duration::from_secs(*LIFETIME.end() as u64 + 5);
/// A watch that ends sooner than this is not opened again without a pause.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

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
            let watcher = Watcher { dispensable, ..Watcher::new(self, query, check.sibling(), move |item| keep(item)) };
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

type Keep<U> = Box<dyn FnMut(&Query, &[u8]) -> Option<U> + Send>;

struct Watcher<U> {
    client: Client,
    query: Query,
    check: Check,
    keep: Keep<U>,
    /// Where to resume; `None` when a list is due.
    version: Option<String>,
    lines: Option<Lines>,
    backoff: Backoff,
    /// Whether the process stays ready while this watch is forbidden.
    dispensable: bool,
    is_forbidden: bool,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl<U: Send + 'static> Watcher<U> {
    fn new<T: DeserializeOwned>(
        client: &Client,
        query: Query,
        check: Check,
        mut keep: impl FnMut(T) -> U + Send + 'static,
    ) -> Self {
        Self {
            client: client.clone(),
            query,
            check,
            keep: Box::new(move |query, item| decode(query, item).map(&mut keep)),
            version: None,
            lines: None,
            backoff: Backoff::default(),
            dispensable: false,
            is_forbidden: false,
        }
    }

    fn into_stream(self) -> BoxStream<'static, Option<Change<U>>> {
        stream::unfold(self, |mut watcher| async { Some((watcher.next().await, watcher)) }).boxed()
    }

    async fn next(&mut self) -> Option<Change<U>> {
        loop {
            match self.step().await {
                Ok(Some(change)) => {
                    self.is_forbidden = false;
                    return Some(change);
                }
                Ok(None) => {}
                Err(error) if self.dispensable && error.is_forbidden() => {
                    self.check.warn(&error);
                    self.version = None;
                    // Pause before reporting too: where lists are allowed and watches are not, this would spin.
                    self.backoff.wait().await;
                    if !std::mem::replace(&mut self.is_forbidden, true) {
                        return None;
                    }
                }
                Err(error) => self.recover(&error).await,
            }
        }
    }

    async fn step(&mut self) -> Result<Option<Change<U>>, ApiError> {
        let Some(version) = &self.version else { return self.list().await.map(Some) };
        let Some(mut lines) = self.lines.take() else {
            self.lines = Some(Lines::open(&self.client, &self.query, version).await?);
            self.check.ok();
            return Ok(None);
        };
        let Some(line) = lines.next().await? else {
            if lines.opened.elapsed() < SHORTEST_LIFE {
                self.backoff.wait().await;
            } else {
                self.backoff.reset();
            }
            return Ok(None);
        };
        let change = self.read_event(&lines.answer.call, &line)?;
        self.lines = self.version.is_some().then_some(lines);
        self.backoff.reset();
        Ok(change)
    }

    async fn list(&mut self) -> Result<Change<U>, ApiError> {
        let Self { client, query, keep, .. } = self;
        let mut kept = Vec::new();
        self.version = Some(client.each_item(query, &mut |item| kept.extend(keep(query, item))).await?);
        Ok(Change::Listed(kept))
    }

    fn read_event(&mut self, call: &Call, line: &[u8]) -> Result<Option<Change<U>>, ApiError> {
        let event: Event = serde_json::from_slice(line).map_err(|error| call.error(error))?;
        let object = event.object.get().as_bytes();
        if event.r#type == "ERROR" {
            let status = serde_json::from_slice(object).map_err(|error| call.error(error))?;
            return Err(call.error(Cause::refused(status, call.resource, false)));
        }
        let head: Head = serde_json::from_slice(object).map_err(|error| call.error(error))?;
        self.version = Some(head.metadata.resource_version);
        Ok(match event.r#type {
            "ADDED" | "MODIFIED" => (self.keep)(&self.query, object).map(Change::Applied),
            "DELETED" => {
                let last = (self.keep)(&self.query, object);
                if last.is_none() {
                    // The deleted object cannot be decoded, so only a new list can remove it from the caller's cache.
                    self.version = None;
                }
                last.map(Change::Deleted)
            }
            _ => None,
        })
    }

    async fn recover(&mut self, error: &ApiError) {
        let expired = error.code() == Some(410);
        // After etcd was restored, our version lies in the server's future.
        let ahead =
            matches!(&error.cause, Cause::Refused { message, .. } if message.contains("Too large resource version"));
        if expired || ahead || error.is_not_found() || matches!(error.cause, Cause::Json(_)) {
            self.version = None;
        }
        if expired {
            tracing::debug!("{error}; listing again");
        } else {
            self.check.report(error, error.needs_person());
        }
        self.backoff.wait().await;
    }
}

/// An open watch, which sends one event a line.
struct Lines {
    answer: Answer,
    unread: Bytes,
    opened: Instant,
}

impl Lines {
    async fn open(client: &Client, query: &Query, version: &str) -> Result<Self, ApiError> {
        let call = Call { action: format!("watch {query}"), resource: query.resource };
        let answer = client.open(call, query.watch(version, fastrand::u32(LIFETIME))).await?;
        Ok(Self { answer, unread: Bytes::new(), opened: Instant::now() })
    }

    /// The next whole line, or `None` when the server has ended the watch.
    async fn next(&mut self) -> Result<Option<Vec<u8>>, ApiError> {
        let mut line = Vec::new();
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                line.extend_from_slice(&self.unread[..end]);
                self.unread.advance(end + 1);
                return Ok(Some(line));
            }
            line.extend_from_slice(&std::mem::take(&mut self.unread));
            let Some(chunk) = self.answer.chunk(LONGEST_SILENCE).await? else { return Ok(None) };
            self.unread = chunk;
        }
    }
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
