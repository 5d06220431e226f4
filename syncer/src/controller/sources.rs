//! Follows the objects that a spec names, each by a watch on its name alone.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::StreamExt;
use podshare_api::{Object, ObjectRef};
use podshare_plan::{
    problem::Problem,
    share::AnyShare,
    source::{Source, Sources},
};
use podshare_runtime::{Change, Check, Resource};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::context::Context;

/// How long a source may stay unread before status says so.
const PATIENCE: Duration = Duration::from_secs(10);

type Followed = (watch::Receiver<Source>, AbortOnDropHandle<()>);

/// The sources of one Share or FleetShare.
pub struct SourceCache {
    followed: BTreeMap<ObjectRef, Followed>,
    /// Of the spec that they were listed for.
    generation: i64,
    /// Notified when a source changes.
    wake: Arc<Notify>,
}

impl SourceCache {
    pub fn new(wake: Arc<Notify>) -> Self {
        Self { followed: BTreeMap::new(), generation: 0, wake }
    }

    /// Follows exactly the sources that the spec names, and gives what is known of each.
    pub fn read(&mut self, context: &Context, share: &AnyShare) -> Sources {
        let wanted = share.spec.as_ref().map(|spec| spec.sources()).unwrap_or_default();
        // A source's watch may lag behind the Share's, and a resume must not let out content that was corrected just
        // before. So each spec has its sources listed anew, but for those that would keep it waiting in vain.
        let is_same_spec = std::mem::replace(&mut self.generation, share.generation) == share.generation;
        self.followed.retain(|place, (source, _)| {
            wanted.contains(place) && (is_same_spec || matches!(*source.borrow(), Source::Refused(_)))
        });
        let mut read = |place: &ObjectRef| {
            let followed =
                self.followed.entry(place.clone()).or_insert_with(|| follow(context, place, self.wake.clone()));
            followed.0.borrow().clone()
        };
        let source = |place: &ObjectRef| {
            (place.clone(), Source::unwatched(place, &context.scope).unwrap_or_else(|| read(place)))
        };
        wanted.iter().map(source).collect()
    }
}

fn follow(context: &Context, place: &ObjectRef, wake: Arc<Notify>) -> Followed {
    let query = Resource::from(place.kind).within(&place.namespace).name(&place.name);
    let (at, require_shareable, check) = (place.clone(), context.args.require_shareable, Check::detached());
    let mut changes =
        context.client.watch(query, check.clone(), move |object: Object| Source::new(&at, &object, require_shareable));
    let ((sender, receiver), place) = (watch::channel(Source::Pending), place.clone());
    let unreadable =
        move |why| Source::Refused(Problem::new("SourceUnreadable", format!("{place} cannot be followed: {why}")));
    let task = tokio::spawn(async move {
        let (mut last, mut problem) = (Source::Pending, None);
        loop {
            // A watch that fails delivers nothing, so after each silence its health check is read.
            (last, problem) = match tokio::time::timeout(PATIENCE, changes.next()).await {
                Ok(None) => return,
                Ok(Some(Change::Applied(source))) => (source, None),
                Ok(Some(Change::Listed(mut found))) => (found.pop().unwrap_or(Source::Missing), None),
                Ok(Some(Change::Deleted(_))) => (Source::Missing, None),
                Err(_) if check.problem() == problem => continue,
                Err(_) => (last, check.problem()),
            };
            sender.send_replace(problem.clone().map_or_else(|| last.clone(), &unreadable));
            wake.notify_one();
        }
    });
    (receiver, AbortOnDropHandle::new(task))
}
