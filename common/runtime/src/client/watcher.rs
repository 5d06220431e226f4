//! One watch: it lists, follows, resumes, and lists again whenever it may have missed a change.
//!
//! A restored etcd gives out the same versions a second time, and the API server accepts a watch from any of them. So a
//! watch does not resume where the server may have been restarted: after it could not be reached, if it is behind us, or
//! if this process was frozen.

use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use futures::stream::{self, BoxStream, StreamExt};
use podshare_api::is_newer;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{
    ApiError, Change, Client, Query,
    error::Cause,
    list::{Head, decode},
    transport::{Answer, Call},
};
use crate::{Backoff, Check};

/// The server is asked to end each watch after about this many seconds, so a longer silence means a dead connection.
const LIFETIME: std::ops::RangeInclusive<u32> = 24..=30;
const LONGEST_SILENCE: Duration = Duration::from_secs(*LIFETIME.end() as u64 + 5);
/// Even a watch that goes silent at the last moment has ended by this age, unless this process was not running.
const OVERDUE: Duration = LONGEST_SILENCE.saturating_mul(2);
/// A watch that ends sooner than this is not opened again without a pause.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

type Keep<U> = Box<dyn FnMut(&Query, &[u8]) -> Option<U> + Send>;

/// What a watcher does when it has no open watch.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    List,
    /// The last watch broke off: see that the server is not behind us.
    Compare,
    Resume,
}

pub(super) struct Watcher<U> {
    client: Client,
    query: Query,
    check: Check,
    keep: Keep<U>,
    /// The last that the server has told of.
    version: String,
    next: Next,
    lines: Option<Lines>,
    backoff: Backoff,
    /// Whether the process stays ready while this watch is forbidden.
    pub dispensable: bool,
    is_forbidden: bool,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl<U: Send + 'static> Watcher<U> {
    pub fn new<T: DeserializeOwned>(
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
            version: String::new(),
            next: Next::List,
            lines: None,
            backoff: Backoff::default(),
            dispensable: false,
            is_forbidden: false,
        }
    }

    pub fn into_stream(self) -> BoxStream<'static, Option<Change<U>>> {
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
                    self.next = Next::List;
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
        let Some(mut lines) = self.lines.take() else { return self.connect().await };
        let line = lines.next().await;
        let life = lines.opened.elapsed();
        if life > OVERDUE {
            self.next = Next::List;
            return Ok(None);
        }
        let Some(line) = line? else {
            if life.as_secs() + 1 >= u64::from(*LIFETIME.start()) {
                self.next = Next::Resume;
            }
            if life < SHORTEST_LIFE {
                self.backoff.wait().await;
            } else {
                self.backoff.reset();
            }
            return Ok(None);
        };
        let change = self.read_event(&lines.answer.call, &line)?;
        self.lines = (self.next != Next::List).then_some(lines);
        self.backoff.reset();
        Ok(change)
    }

    /// Takes one step towards an open watch.
    async fn connect(&mut self) -> Result<Option<Change<U>>, ApiError> {
        let step = self.next;
        let outcome = self.try_connect(step).await;
        if let Err(error) = &outcome {
            // A server that asks for a pause is running, and a list would add to its load.
            self.next = if error.is_throttled() && step != Next::List { Next::Compare } else { Next::List };
        }
        outcome
    }

    async fn try_connect(&mut self, step: Next) -> Result<Option<Change<U>>, ApiError> {
        let (Self { client, query, keep, .. }, mut kept) = (&mut *self, Vec::new());
        let current = match step {
            Next::Resume => {
                self.lines = Some(Lines::open(&self.client, &self.query, &self.version).await?);
                self.next = Next::Compare;
                self.check.ok();
                return Ok(None);
            }
            Next::List if !query.changes_only => {
                client.each_item(query, &mut |it| kept.extend(keep(query, it))).await?
            }
            Next::List | Next::Compare => client.current_version(query).await?,
        };
        let is_restored = is_newer(&self.version, &current);
        if is_restored {
            tracing::warn!("{} have gone back in time, as after a restore of etcd; listing again", self.query);
            self.client.note_restore();
        }
        self.next = if is_restored && step == Next::Compare { Next::List } else { Next::Resume };
        if is_restored || step == Next::List {
            self.version = current;
        }
        Ok((step == Next::List).then_some(Change::Listed(kept)))
    }

    fn read_event(&mut self, call: &Call, line: &[u8]) -> Result<Option<Change<U>>, ApiError> {
        let event: Event = serde_json::from_slice(line).map_err(|error| call.error(error))?;
        let object = event.object.get().as_bytes();
        if event.r#type == "ERROR" {
            let status = serde_json::from_slice(object).map_err(|error| call.error(error))?;
            return Err(call.error(Cause::refused(status, call.resource, false)));
        }
        let head: Head = serde_json::from_slice(object).map_err(|error| call.error(error))?;
        self.version = head.metadata.resource_version;
        Ok(match event.r#type {
            "ADDED" | "MODIFIED" => (self.keep)(&self.query, object).map(Change::Applied),
            "DELETED" => {
                let last = (self.keep)(&self.query, object);
                if last.is_none() {
                    // The deleted object cannot be decoded, so only a new list can remove it from the caller's cache.
                    self.next = Next::List;
                }
                last.map(Change::Deleted)
            }
            _ => None,
        })
    }

    async fn recover(&mut self, error: &ApiError) {
        let expired = error.code() == Some(410);
        if expired || matches!(error.cause, Cause::Json(_)) {
            self.next = Next::List;
        }
        if self.next == Next::List {
            tracing::debug!("{error}; listing again");
        }
        if !expired {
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
