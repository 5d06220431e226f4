//! How a task reads, checks and stores its revisions.

use std::time::Instant;

use podshare_api::{Recipe, Revision};
use podshare_plan::{event::Event, reconcile::Decision, revision::Record};
use podshare_runtime::ApiError;

use super::{Targets, in_turn, task::Task};
use crate::{
    budget::Spender,
    store::{Error, Predecessors, Store},
};

/// What etcd stores of a revision beside its values, roughly.
const OVERHEAD: usize = 4 << 10;

/// Why what a decision asks for was not stored.
#[derive(derive_more::From)]
pub enum Unstored {
    /// The Share has changed, and its watch is about to say so.
    Behind,
    /// The new revision must wait until then.
    Postponed(Instant),
    /// The new revision was made from the outline of a source.
    Outline,
    #[from]
    Api(ApiError),
}

impl<T: Targets> Task<T> {
    /// Reads the revisions that the next decision needs, checks them and counts the targets. It keeps only outlines.
    pub async fn read_and_count(&mut self, store: &Store) -> Result<(), Error> {
        self.look_back(store).await?;
        let Self { context, targets, share, history, checks, memory, counts, .. } = self;
        let Some(spec) = &share.spec else {
            targets.count(share, checks, counts);
            return Ok(());
        };
        history.migrate(spec, &share.status.summary);
        let needed = memory.needed(share, history);
        if context.contents.take_lost(&share.id.uid) {
            history.forget_outlines();
        }
        loop {
            store.load(history, &needed).await?;
            checks.update(spec, share.generation, history.loaded());
            targets.count(share, checks, counts);
            if !checks.lacks_values() {
                break;
            }
            history.forget_outlines();
        }
        history.omit_values();
        checks.update(spec, share.generation, history.loaded());
        Ok(())
    }

    /// Takes over the revisions of an earlier UID, if this Share has none. It looks once for each generation.
    async fn look_back(&mut self, store: &Store) -> Result<(), ApiError> {
        let Self { context, share, history, .. } = self;
        let Some(spec) = &share.spec else { return Ok(()) };
        // An earlier leader may have died in the middle of taking over, which it does before it writes status.
        let may_be_partial = self.looked_back.is_none() && share.status.summary.revision.is_none();
        if (history.revisions.is_empty() || may_be_partial) && self.looked_back != Some(share.generation) {
            let uids = Predecessors::of(context, &share.id, self.asked).await?;
            if !uids.is_empty() && in_turn(store.take_over(history, spec, &uids)).await? {
                let event = Event::normal("Restored", "took over the revisions of an earlier UID");
                context.events.publish(&share.id, &event);
            }
        }
        self.looked_back = Some(share.generation);
        Ok(())
    }

    /// Stores the new revision, or else the records, which the next decision would change for that revision.
    pub async fn store(&mut self, decision: &mut Decision) -> Result<(), Unstored> {
        let (store, mut outcome) = (self.context.store(&self.share.id), Ok(()));
        if let Some((revision, recipe, record)) = decision.new_revision.take() {
            outcome = self.insert(&store, revision, recipe, record).await;
            if !matches!(&outcome, Err(Unstored::Api(error)) if !error.is_throttled()) {
                return outcome;
            }
        }
        for (revision, record) in std::mem::take(&mut decision.records) {
            in_turn(store.update(&mut self.history, revision, record)).await?;
        }
        if let Some(record) = decision.prune_record.take() {
            in_turn(store.write_prune_record(&record)).await?;
            self.history.prune_record = Some(record);
        }
        outcome
    }

    async fn insert(
        &mut self,
        store: &Store,
        revision: Revision,
        recipe: Recipe,
        record: Record,
    ) -> Result<(), Unstored> {
        let Self { context, share, history, pace, .. } = self;
        let (spender, bytes) = (Spender::Revisions(share.id.uid.clone()), OVERHEAD + recipe.size());
        pace.check(Instant::now()).map_err(Unstored::Postponed)?;
        // A first revision never waits, because Pods may be waiting for it.
        let spending = (!history.revisions.is_empty()).then(|| context.budget.take(spender.clone(), bytes));
        let spending = spending.transpose().map_err(Unstored::Postponed)?;
        let outcome = in_turn(async {
            if !recipe.is_whole() {
                return Err(Unstored::Outline);
            }
            // A source's watch may be quicker than the Share's, and its edit must not get past a pause or a wave that
            // was set just before.
            if recipe.sources().next().is_some() {
                let live = context.client.get_metadata(&T::RESOURCE.named(None, &share.id.name)).await?;
                if live.and_then(|it| it.resource_version).as_ref() != Some(&share.resource_version) {
                    return Err(Unstored::Behind);
                }
            }
            Ok(store.insert(history, revision, recipe, record).await?)
        })
        .await;
        match spending {
            Some(spending) if outcome.is_err() => spending.refund(),
            None if outcome.is_ok() => context.budget.charge(spender, bytes),
            _ => {}
        }
        outcome?;
        pace.count(Instant::now());
        context.metrics.revisions.inc();
        context
            .events
            .publish(&share.id, &Event::normal("NewRevision", format!("the content is now revision {revision}")));
        Ok(())
    }
}
