//! Hands the revisions of a Share to the Share that comes back under its name, with a new UID.

use std::time::Instant;

use podshare_plan::{
    revision::History,
    share::{Identity, Spec},
};
use podshare_runtime::ApiError;
use tokio::sync::Mutex;

use super::{Store, listing};
use crate::context::Context;

/// The owners of the revisions that have lost their owner reference, and when that list began.
///
/// Such a list costs the API server a pass over all revisions, so Shares that come together share one.
#[derive(Default)]
pub struct Predecessors(Mutex<Option<(Instant, Vec<Identity>)>>);

impl Predecessors {
    /// The earlier UIDs of a Share, by a list that began after `since`.
    pub async fn of(context: &Context, share: &Identity, since: Instant) -> Result<Vec<String>, ApiError> {
        let mut last = context.predecessors.0.lock().await;
        if last.as_ref().is_none_or(|(began, _)| *began < since) {
            let (began, all) =
                (Instant::now(), listing::ownerless(&context.client, &context.scope.own_namespace).await?);
            *last = Some((began, all.into_values().map(|history| history.owner).collect()));
        }
        let is_earlier = |it: &&Identity| (it.kind, &it.name) == (share.kind, &share.name) && it.uid != share.uid;
        Ok(last.iter().flat_map(|(_, all)| all).filter(is_earlier).map(|it| it.uid.clone()).collect())
    }
}

impl Store {
    /// Moves the revisions of one of these earlier UIDs into `history`, if there are any that this spec may have.
    ///
    /// It can be repeated after a crash: none is deleted before all are copied, and the newest goes last.
    pub(crate) async fn take_over(
        &self,
        history: &mut History,
        spec: &Spec,
        uids: &[String],
    ) -> Result<bool, ApiError> {
        let (owner, mut candidates) = (history.owner.clone(), Vec::new());
        for uid in uids {
            candidates.push(Store::new(&self.client, &self.namespace, uid).history().await?);
        }
        let last_made = |it: &History| it.records().next_back().map(|(_, record)| record.created_at.0);
        let candidates = candidates.into_iter().filter(|it| it.may_pass_to(spec));
        let Some(mut theirs) = candidates.max_by_key(last_made) else { return Ok(false) };

        let from = Store::new(&self.client, &self.namespace, &theirs.owner.uid);
        let parts = theirs.parts.iter().map(|(revision, part)| (*revision, Some(part.as_str())));
        for (revision, part) in Vec::from_iter(parts.chain(theirs.revisions.keys().map(|revision| (*revision, None)))) {
            if let Some(entries) = from.read(revision, part).await? {
                self.write(&owner, revision, part, entries).await?;
            }
        }
        *history = History { owner, prune_record: history.prune_record.clone(), ..self.history().await? };
        from.remove_all(&mut theirs).await.map(|()| true)
    }
}
