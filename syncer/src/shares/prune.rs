//! Deletes the copies that a namespace no longer needs, once no Pod does either.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use podshare_api::Object;
use podshare_plan::copy::{Disposal, References, Seen};
use podshare_runtime::{ApiError, Resource};
use serde::de::IgnoredAny;

use super::{state::Outcome, writer::Writer};

/// The bounds of the pause between looks at a copy in use, which grows with the time that it has waited.
const SHORTEST_POLL: Duration = Duration::from_secs(5);
const LONGEST_POLL: Duration = Duration::from_secs(30);
/// The pause is at least this for every key that waits, which bounds the rate of Pod lists.
const POLL_EACH: Duration = Duration::from_millis(50);

/// Since when each copy has been unwanted, by UID.
pub type Clocks = BTreeMap<Box<str>, Instant>;

impl Writer<'_> {
    /// Prunes what may go now, and says when to look at the rest.
    pub async fn prune(&mut self, outcome: &Outcome, clocks: &mut Clocks) -> Result<Option<Instant>, ApiError> {
        let (seen, now) = (self.seen.clone(), Instant::now());
        let (goal, namespace) = (&self.order.goal, &self.key.namespace);
        let leftovers = match outcome {
            Outcome::Holds(held) => goal.leftovers(namespace, Some(held.digest), &seen),
            Outcome::Failed(_) => goal.leftovers_of_failed(namespace, &seen),
            Outcome::None | Outcome::IsSource => goal.leftovers(namespace, None, &seen),
        };
        clocks.retain(|uid, _| leftovers.iter().any(|(copy, _)| copy.uid == *uid));

        let (mut references, mut again) = (None, Vec::new());
        for (copy, disposal) in leftovers {
            if disposal == Disposal::DeleteWhenUnused {
                let since = *clocks.entry(copy.uid.clone()).or_insert(now);
                if let Some(later) = self.needed_until(copy, since, &mut references).await? {
                    again.push(later);
                    continue;
                }
            }
            match disposal {
                Disposal::Release => self.release(copy).await?,
                Disposal::Delete | Disposal::DeleteWhenUnused => self.delete(copy).await?,
            }
            clocks.remove(&copy.uid);
        }
        Ok(again.into_iter().min())
    }

    /// When to ask again, if a Pod may need the copy. `references` is filled at the first need.
    async fn needed_until(
        &self,
        copy: &Seen,
        since: Instant,
        references: &mut Option<References>,
    ) -> Result<Option<Instant>, ApiError> {
        // A Pod that was admitted with this copy may not be stored yet.
        let grace = self.engine.context.args.prune_grace;
        if (self.order.injected || copy.is_version()) && since.elapsed() < grace {
            return Ok(Some(since + grace));
        }
        let references = match references {
            Some(references) => references,
            None => references.insert(self.references().await?),
        };
        let pause = (since.elapsed() / 10).clamp(SHORTEST_POLL, LONGEST_POLL);
        let pause = pause.max(POLL_EACH * self.engine.queue.waiting() as u32);
        Ok(references.contains(copy.kind, &copy.name).then(|| Instant::now() + pause))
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
