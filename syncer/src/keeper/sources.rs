//! Follows the objects that a spec names, each by a watch on its name alone.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use podshare_api::{Content, Object, ObjectRef, names};
use podshare_plan::status::Problem;
use podshare_runtime::{Change, Check, Resource};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::Context;

/// How long a source may stay unread before status says so.
const PATIENCE: Duration = Duration::from_secs(10);
pub const NOT_SHAREABLE: &str = "SourceNotShareable";

/// What a source holds.
#[derive(Clone)]
pub struct Source {
    pub content: Content,
    pub version: String,
    shareable: bool,
}

#[derive(Clone)]
enum Reading {
    Pending,
    Absent,
    Present(Arc<Source>),
}

struct Followed {
    reading: watch::Receiver<Reading>,
    check: Check,
    since: Instant,
    _task: AbortOnDropHandle<()>,
}

/// Why there is no view of the sources.
pub enum Unread {
    /// A moment more should do.
    Yet,
    Because(Problem),
}

#[derive(Default)]
pub struct Sources(BTreeMap<ObjectRef, Followed>);

impl Sources {
    /// Follows exactly the `wanted` objects, and gives those of them that exist.
    pub fn read(
        &mut self,
        context: &Context,
        wanted: &[ObjectRef],
        changed: &Arc<Notify>,
    ) -> Result<BTreeMap<ObjectRef, Arc<Source>>, Unread> {
        let refuse = |reason, message: String| Err(Unread::Because(Problem::new(reason, message)));
        self.0.retain(|source, _| wanted.contains(source));
        if let Some(source) = wanted.iter().find(|source| !context.scope.watches(&source.namespace)) {
            return refuse("SourceNotWatched", format!("{source} is outside --watch-namespaces; add its namespace"));
        }
        for source in wanted {
            self.0.entry(source.clone()).or_insert_with(|| follow(context, source, changed.clone()));
        }
        let mut present = BTreeMap::new();
        for (source, followed) in &self.0 {
            match followed.reading.borrow().clone() {
                Reading::Pending if followed.since.elapsed() < PATIENCE => return Err(Unread::Yet),
                Reading::Pending => {
                    let why = followed.check.problem();
                    return refuse("SourceUnreadable", why.unwrap_or(format!("{source} has not been read yet")));
                }
                Reading::Present(found) if context.args.require_shareable && !found.shareable => {
                    return refuse(NOT_SHAREABLE, format!("{source} lacks the label {}=true", names::SHAREABLE));
                }
                Reading::Present(found) => drop(present.insert(source.clone(), found)),
                Reading::Absent => {}
            }
        }
        Ok(present)
    }
}

fn follow(context: &Context, source: &ObjectRef, changed: Arc<Notify>) -> Followed {
    let (kind, check) = (source.kind, Check::detached());
    let query = Resource::from(kind).within(&source.namespace).name(&source.name);
    let mut changes = context.client.watch(query, check.clone(), move |object: Object| {
        Reading::Present(Arc::new(Source {
            content: Content::stored(kind, &object),
            shareable: object.label(names::SHAREABLE) == Some("true"),
            version: object.metadata.resource_version.unwrap_or_default(),
        }))
    });
    let (sender, reading) = watch::channel(Reading::Pending);
    let task = tokio::spawn(async move {
        while let Some(change) = changes.next().await {
            sender.send_replace(match change {
                Change::Applied(found) => found,
                Change::Listed(mut found) => found.pop().unwrap_or(Reading::Absent),
                Change::Deleted(_) => Reading::Absent,
            });
            changed.notify_one();
        }
    });
    Followed { reading, check, since: Instant::now(), _task: AbortOnDropHandle::new(task) }
}
