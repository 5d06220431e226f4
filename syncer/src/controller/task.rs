//! One Share's or FleetShare's task. It makes no decision: it reads, calls `reconcile`, and does what that says.

use std::{sync::Arc, time::Duration};

use podshare_api::Timestamp;
use podshare_plan::{
    assignment::Assignment,
    check::Checks,
    copy::ReadBy,
    counts::TargetCounts,
    event::Event,
    reconcile::{Decision, Input, Memory, reconcile},
    revision::History,
    share::AnyShare,
};
use podshare_runtime::{ApiError, Backoff};
use tokio::{
    sync::{Notify, Semaphore, watch},
    time::sleep,
};

use super::{Targets, finalize::finalize, sources::SourceCache, status::StatusWriter};
use crate::{
    context::Context,
    prometheus::LastAnswer,
    store::{Error, Store},
};

/// A fan-out has news for each copy. Waiting this long lets one reconcile take in many.
const DEBOUNCE: Duration = Duration::from_millis(20);
/// Status tells of a failure to store only after this many, because Pods then start without the Share.
const STORE_RETRIES: u32 = 4;
/// How many tasks may call the API server at once. More would overflow podshare's queue there, which the Lease shares.
static CALLERS: Semaphore = Semaphore::const_new(32);

struct Task<T> {
    context: Arc<Context>,
    targets: Arc<T>,
    share: AnyShare,
    history: History,
    /// The generation for which a predecessor's revisions were last looked for.
    looked_back: Option<i64>,
    checks: Checks,
    memory: Memory,
    assigned: Option<Arc<Assignment>>,
    counts: TargetCounts,
    sources: SourceCache,
    answer: LastAnswer,
    status: StatusWriter,
    store_failures: u32,
}

/// Reconciles the object whenever it, a source or a target changes, until the task is dropped.
pub async fn run<T: Targets>(
    context: Arc<Context>,
    targets: Arc<T>,
    history: History,
    mut watch: watch::Receiver<AnyShare>,
) {
    let (share, wake, mut backoff) = (watch.borrow().clone(), Arc::new(Notify::new()), Backoff::default());
    targets.open(&share, wake.clone());
    let mut task = Task {
        memory: Memory::recover(&share, &history, context.args.require_shareable, Timestamp::now()),
        looked_back: None,
        checks: Checks::default(),
        assigned: None,
        counts: TargetCounts::default(),
        sources: SourceCache::new(wake.clone()),
        answer: LastAnswer::default(),
        status: StatusWriter::new(T::RESOURCE),
        store_failures: 0,
        context,
        targets,
        share,
        history,
    };
    loop {
        let asked = (task.share.generation, task.share.approval.clone());
        task.status.catch_up(&mut task.share, &watch.borrow_and_update());
        // A resume or an approval must not let out content that was corrected just before.
        if asked != (task.share.generation, task.share.approval.clone()) {
            let _permit = CALLERS.acquire().await;
            task.sources.drop_stale(&task.context).await;
        }
        let requeue_after = task.step().await.inspect(|_| backoff.reset()).unwrap_or_else(|error| {
            // A conflict means that the object has changed, and its watch is about to say so.
            if !matches!(&error, Error::Api(error) if error.is_conflict()) {
                tracing::warn!(object = T::RESOURCE.kind, name = &*task.share.id.name, "{error}");
            }
            Some(backoff.next_pause())
        });
        tokio::select! {
            _ = watch.changed() => {}
            () = async { sleep(DEBOUNCE).await; wake.notified().await } => {}
            () = sleep(requeue_after.unwrap_or_default()), if requeue_after.is_some() => {}
        }
    }
}

impl<T: Targets> Task<T> {
    /// Acts on decisions until one leaves the input as it was. Returns when to start again, if nothing happens before.
    async fn step(&mut self) -> Result<Option<Duration>, Error> {
        if !finalize(&self.context, &*self.targets, &self.share, &mut self.counts).await? {
            return Ok(None);
        }
        let (context, id) = (self.context.clone(), self.share.id.clone());
        let (sources, store) = (self.sources.read(&context, &self.share), context.store(&id));
        let mut store_error = None::<ApiError>;
        loop {
            let permit = CALLERS.acquire().await;
            self.read_revisions(&store).await?;
            self.targets.count(&self.share, &mut self.checks, &mut self.counts);
            let mut decision = reconcile(Input {
                share: &self.share,
                sources: &sources,
                history: &self.history,
                checks: &self.checks,
                store_error: store_error.as_ref().map(ToString::to_string).as_deref(),
                assigned: self.assigned.as_deref(),
                targets: &self.counts,
                answer: self.answer.get(),
                memory: &self.memory,
                scope: &context.scope,
                now: Timestamp::now(),
            });
            if decision.new_revision.is_some() && !sources.is_empty() && self.is_behind().await? {
                return Ok(None);
            }
            context.index.set_sources(&id, ReadBy::Revisions, self.history.sources());
            context.index.set_sources(&id, ReadBy::AsOriginal, decision.memory.originals.clone());
            if decision.new_revision.is_none() && decision.records.is_empty() && decision.prune_record.is_none() {
                self.store_failures = 0;
            } else if store_error.is_none() {
                store_error = self.store(&mut decision).await.err();
                self.store_failures += u32::from(store_error.is_some());
                match store_error.take_if(|_| self.store_failures <= STORE_RETRIES) {
                    Some(error) => return Err(error.into()),
                    None => continue,
                }
            }
            self.memory = decision.memory;
            drop(permit);
            let is_asked = self.answer.refresh(context.prometheus.as_ref(), decision.query).await;
            if decision.assignment.as_ref() != self.assigned.as_deref() {
                self.assigned = decision.assignment.map(Arc::new);
                self.targets.assign(&id, self.assigned.clone());
                continue;
            } else if is_asked {
                continue;
            }
            let Some(status) = decision.status else { return Ok(None) };
            let _permit = CALLERS.acquire().await;
            let version = self.share.resource_version.clone();
            let wait =
                self.status.write(&context, &mut self.share, status, decision.is_transient, decision.events).await;
            if self.share.resource_version != version {
                continue;
            }
            for revision in &decision.expired {
                store.remove(&mut self.history, *revision).await?;
            }
            if decision.expired.is_empty() {
                store_error.map_or(Ok(()), Err)?;
                return Ok(wait?.into_iter().chain(decision.requeue_after).min());
            }
        }
    }

    /// Whether the object's watch has yet to tell of a change. A source's watch may be quicker, and its edit must not
    /// get past a pause or a wave that was set just before.
    async fn is_behind(&self) -> Result<bool, ApiError> {
        let live = self.context.client.get_metadata(&T::RESOURCE.named(None, &self.share.id.name)).await?;
        Ok(live.and_then(|it| it.resource_version).as_ref() != Some(&self.share.resource_version))
    }

    /// Brings the revisions that the next decision needs into memory, and checks them.
    async fn read_revisions(&mut self, store: &Store) -> Result<(), Error> {
        let Self { context, share, history, .. } = self;
        let Some(spec) = &share.spec else { return Ok(()) };
        // An earlier leader may have died in the middle of taking over, which it does before it writes status.
        let may_be_partial = self.looked_back.is_none() && share.status.summary.revision.is_none();
        if (history.revisions.is_empty() || may_be_partial)
            && self.looked_back != Some(share.generation)
            && store.take_over(history, spec).await?
        {
            context.events.publish(&share.id, &Event::normal("Restored", "took over the revisions of an earlier UID"));
        }
        self.looked_back = Some(share.generation);
        history.migrate(spec, &share.status.summary);
        let needed = self.memory.needed(share, history);
        store.load(history, &needed).await?;
        self.checks.update(spec, share.generation, history.loaded());
        Ok(())
    }

    /// Stores the new revision, or else the records, which the next decision would change for that revision.
    async fn store(&mut self, decision: &mut Decision) -> Result<(), ApiError> {
        let (store, mut outcome) = (self.context.store(&self.share.id), Ok(()));
        if let Some((revision, recipe, record)) = decision.new_revision.take() {
            outcome = store.insert(&mut self.history, revision, recipe, record).await;
            if outcome.is_ok() {
                self.context.metrics.revisions.inc();
                let event = Event::normal("NewRevision", format!("the content is now revision {revision}"));
                self.context.events.publish(&self.share.id, &event);
                return outcome;
            }
        }
        for (revision, record) in std::mem::take(&mut decision.records) {
            store.update(&mut self.history, revision, record).await?;
        }
        if let Some(record) = decision.prune_record.take() {
            store.write_prune_record(&record).await?;
            self.history.prune_record = Some(record);
        }
        outcome
    }
}
