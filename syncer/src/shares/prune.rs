//! Deletes the copies that a namespace no longer needs, once no Pod does either.

use std::time::{Duration, Instant};

use podshare_api::{Digest, Object};
use podshare_plan::copy::{Disposal, References, Seen};
use podshare_runtime::{ApiError, Resource};
use serde::de::IgnoredAny;

use super::writer::Writer;

/// A copy in use is looked at again after this long, or after `POLL_EACH` for every key that waits.
const POLL: Duration = Duration::from_secs(5);
const POLL_EACH: Duration = Duration::from_millis(50);

impl Writer<'_> {
    /// Prunes what may go now, and says when to look at the rest. `unwanted` holds their clocks, by UID.
    pub async fn prune(
        &mut self,
        holds: Option<Digest>,
        unwanted: &mut Vec<(Box<str>, Instant)>,
    ) -> Result<Option<Instant>, ApiError> {
        let (seen, now) = (self.seen.clone(), Instant::now());
        let leftovers = self.order.goal.leftovers(&self.key.namespace, holds, &seen);
        let since = |copy: &Seen| unwanted.iter().find(|(uid, _)| *uid == copy.uid).map_or(now, |(_, since)| *since);
        let clocks: Vec<_> = leftovers.iter().map(|(copy, _)| (copy.uid.clone(), since(copy))).collect();
        unwanted.clone_from(&clocks);

        let (mut references, mut again) = (None, Vec::new());
        for ((copy, disposal), (_, since)) in leftovers.into_iter().zip(clocks) {
            // A Pod that was admitted with this copy may not be stored yet.
            let needs_grace = self.order.injected || copy.is_version();
            let due = since + if needs_grace { self.engine.context.args.prune_grace } else { Duration::ZERO };
            if disposal == Disposal::DeleteWhenUnused {
                if now < due {
                    again.push(due);
                    continue;
                }
                if references.is_none() {
                    references = Some(self.references().await?);
                }
                if references.as_ref().is_some_and(|references| references.contains(copy.kind, &copy.name)) {
                    again.push(now + POLL.max(POLL_EACH * self.engine.queue.waiting() as u32));
                    continue;
                }
            }
            if disposal == Disposal::Release {
                self.release(copy).await?
            } else {
                self.delete(copy).await?
            }
            unwanted.retain(|(uid, _)| *uid != copy.uid);
        }
        Ok(again.into_iter().min())
    }

    /// By a live list: Pods that nothing was injected into are not watched.
    async fn references(&self) -> Result<References, ApiError> {
        let (mut references, pods) = (References::default(), Resource::POD.within(&self.key.namespace));
        self.engine.context.client.list(&pods, |pod| references.add_pod(&pod)).await?;
        Ok(references)
    }

    async fn release(&self, copy: &Seen) -> Result<(), ApiError> {
        let (context, address) = (&self.engine.context, self.address(copy.kind, &copy.name));
        let object = context.client.get::<Object>(&address).await?;
        // If it has changed, its watch brings this key back.
        let Some(mut object) = object.filter(|it| it.metadata.resource_version.as_deref() == Some(&copy.version))
        else {
            return Ok(());
        };
        object.metadata.owner_references.get_or_insert_default().retain(|owner| owner.uid != self.order.goal.uid);
        let released = context.client.replace::<IgnoredAny>(&address, &object).await;
        context.metrics.count_write("update", &released);
        released.map(drop)
    }
}
