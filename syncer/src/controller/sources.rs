//! Follows the objects that a spec names, each by a watch on its name alone.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::StreamExt;
use podshare_api::{Object, ObjectRef};
use podshare_plan::{
    problem::Problem,
    share::AnyShare,
    source::{Source, Sources},
};
use podshare_runtime::{Address, Change, Check, Resource};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::context::Context;

/// How long a source may stay unread before status says so.
const PATIENCE: Duration = Duration::from_secs(10);

type Followed = (watch::Receiver<Source>, AbortOnDropHandle<()>);

/// The sources of one Share or FleetShare.
pub struct SourceCache {
    followed: BTreeMap<ObjectRef, Followed>,
    /// Notified when a source changes.
    wake: Arc<Notify>,
}

impl SourceCache {
    pub fn new(wake: Arc<Notify>) -> Self {
        Self { followed: BTreeMap::new(), wake }
    }

    /// Drops each watch that is behind its source, so that the next read lists that again. One whose source cannot be
    /// read now stays, or a pin would wait for it.
    pub async fn drop_stale(&mut self, context: &Context) {
        for (place, followed) in std::mem::take(&mut self.followed) {
            let live = context.client.get_metadata(&Address::from(&place)).await;
            let known = followed.0.borrow().present().map(|source| source.resource_version.clone());
            if !live.is_ok_and(|live| live.and_then(|it| it.resource_version) != known) {
                self.followed.insert(place, followed);
            }
        }
    }

    /// Follows exactly the sources that the spec names, and gives what is known of each.
    pub fn read(&mut self, context: &Context, share: &AnyShare) -> Sources {
        let wanted = share.spec.as_ref().map(|spec| spec.sources()).unwrap_or_default();
        self.followed.retain(|place, _| wanted.contains(place));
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
