//! Follows the objects that a spec names, each by a watch on its name alone.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::StreamExt;
use podshare_api::{Content, Object, ObjectRef, names};
use podshare_plan::status::Problem;
use podshare_runtime::{Change, Check, Resource};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::Context;

/// How long a source may stay unread before status says so.
const PATIENCE: Duration = Duration::from_secs(10);

/// What a source holds.
#[derive(Clone)]
pub struct Source {
    pub content: Content,
    pub version: String,
    pub is_copy: bool,
    shareable: bool,
}

#[derive(Clone)]
enum Reading {
    Pending,
    Unreadable(String),
    Absent,
    Present(Arc<Source>),
}

impl Reading {
    fn after(change: Change<Self>) -> Self {
        match change {
            Change::Applied(found) => found,
            Change::Listed(mut found) => found.pop().unwrap_or(Self::Absent),
            Change::Deleted(_) => Self::Absent,
        }
    }
}

struct Followed {
    reading: watch::Receiver<Reading>,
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
        let refuse = |problem: Problem| Err(Unread::Because(problem));
        self.0.retain(|source, _| wanted.contains(source));
        if let Some(source) = wanted.iter().find(|source| !context.scope.watches(&source.namespace)) {
            return refuse(Problem::source_not_watched(source));
        }
        for source in wanted {
            self.0.entry(source.clone()).or_insert_with(|| follow(context, source, changed.clone()));
        }
        let mut present = BTreeMap::new();
        for (source, followed) in &self.0 {
            match followed.reading.borrow().clone() {
                Reading::Pending => return Err(Unread::Yet),
                Reading::Unreadable(why) => {
                    return refuse(Problem::new("SourceUnreadable", format!("{source} cannot be followed: {why}")));
                }
                Reading::Present(found) if context.args.require_shareable && !found.shareable => {
                    return refuse(Problem::source_not_shareable(source));
                }
                Reading::Present(found) => drop(present.insert(source.clone(), found)),
                Reading::Absent => {}
            }
        }
        Ok(present)
    }
}

fn follow(context: &Context, source: &ObjectRef, changed: Arc<Notify>) -> Followed {
    let (place, check) = (source.clone(), Check::detached());
    let query = Resource::from(source.kind).within(&source.namespace).name(&source.name);
    let mut changes = context.client.watch(query, check.clone(), move |object: Object| {
        Reading::Present(Arc::new(Source {
            content: Content::stored(place.kind, &object),
            is_copy: names::copy_claim(object.metadata.annotations.as_ref(), &place.namespace, &place.name).is_some(),
            shareable: object.is_shareable(),
            version: object.metadata.resource_version.unwrap_or_default(),
        }))
    });
    let (sender, reading) = watch::channel(Reading::Pending);
    let task = tokio::spawn(async move {
        let (mut last, mut problem) = (Reading::Pending, None);
        loop {
            // A watch that fails is silent, so each silence is a time to ask how it does.
            match tokio::time::timeout(PATIENCE, changes.next()).await {
                Ok(None) => return,
                Ok(Some(change)) => (last, problem) = (Reading::after(change), None),
                Err(_) if check.problem() == problem => continue,
                Err(_) => problem = check.problem(),
            }
            sender.send_replace(problem.clone().map_or_else(|| last.clone(), Reading::Unreadable));
            changed.notify_one();
        }
    });
    Followed { reading, _task: AbortOnDropHandle::new(task) }
}
