//! One Share's or FleetShare's task. It makes no decision: it reads, calls `reconcile`, and does what that says.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_api::Timestamp;
use podshare_plan::{
    assignment::Assignment,
    check::Checks,
    copy::ReadBy,
    counts::TargetCounts,
    reconcile::{Input, Memory, reconcile},
    revision::History,
    share::AnyShare,
};
use podshare_runtime::{ApiError, Backoff};
use tokio::{
    sync::{Notify, Semaphore, watch},
    time::sleep,
};

use super::{
    Targets, finalize::finalize, in_turn, pace::Pace, revisions::Unstored, sources::SourceCache, status::StatusWriter,
};
use crate::{context::Context, prometheus::LastAnswer, store::Error};

/// A fan-out has news for each copy. Waiting this long lets one reconcile take in many.
const DEBOUNCE: Duration = Duration::from_millis(20);
/// Status tells of a failure to store only after this many, because Pods then start without the Share.
const STORE_RETRIES: u32 = 4;
/// How many tasks may be in a step at once, since each step takes tens of kilobytes.
static STEPS: Semaphore = Semaphore::const_new(64);

pub(super) struct Task<T> {
    pub context: Arc<Context>,
    pub targets: Arc<T>,
    pub share: AnyShare,
    /// When the task first saw its generation or approval.
    pub asked: Instant,
    pub history: History,
    /// The generation for which a predecessor's revisions were last looked for.
    pub looked_back: Option<i64>,
    pub checks: Checks,
    pub memory: Memory,
    assigned: Option<Arc<Assignment>>,
    pub counts: TargetCounts,
    pub pace: Pace,
    sources: SourceCache,
    answer: LastAnswer,
    status: StatusWriter,
    store_failures: u32,
}

/// Reconciles the object whenever it, a source or a target changes, until the task is dropped.
pub fn run<T: Targets>(
    context: Arc<Context>,
    targets: Arc<T>,
    history: History,
    watch: watch::Receiver<AnyShare>,
) -> impl Future<Output = ()> {
    let (share, wake) = (watch.borrow().clone(), Arc::new(Notify::new()));
    targets.open(&share, wake.clone());
    let task = Task {
        memory: Memory::recover(&share, &history, context.args.require_shareable, Timestamp::now()),
        asked: Instant::now(),
        looked_back: None,
        pace: Pace::default(),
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
    // An async function holds its arguments twice, so the task is boxed.
    keep_reconciling(Box::new(task), watch, wake)
}

async fn keep_reconciling<T: Targets>(mut task: Box<Task<T>>, mut watch: watch::Receiver<AnyShare>, wake: Arc<Notify>) {
    let mut backoff = Backoff::default();
    loop {
        // A step is boxed, so that a task which is idle or waits to take one is small.
        let step = async {
            let _turn = STEPS.acquire().await;
            task.catch_up(&watch.borrow_and_update());
            Box::pin(task.step()).await
        };
        let requeue_after = step.await.inspect(|_| backoff.reset()).unwrap_or_else(|error| {
            // A conflict means that the object has changed, and its watch is about to say so.
            if !matches!(&error, Error::Api(error) if error.is_conflict()) {
                tracing::warn!(object = T::RESOURCE.kind, name = &*task.share.id.name, "{error}");
            }
            Some(backoff.next_pause())
        });
        let requeue_after = requeue_after.into_iter().chain(task.sources.retry()).min();
        tokio::select! {
            _ = watch.changed() => {}
            () = async { sleep(DEBOUNCE).await; wake.notified().await } => {}
            () = sleep(requeue_after.unwrap_or_default()), if requeue_after.is_some() => {}
        }
    }
}

impl<T: Targets> Task<T> {
    fn catch_up(&mut self, watched: &AnyShare) {
        let asked = (self.share.generation, self.share.approval.clone());
        self.status.catch_up(&mut self.share, watched);
        // A resume or an approval must not let out content that was corrected just before.
        if asked != (self.share.generation, self.share.approval.clone()) {
            self.asked = Instant::now();
            self.sources.doubt();
        }
    }

    /// Acts on decisions until one leaves the input as it was. Returns when to start again, if nothing happens before.
    async fn step(&mut self) -> Result<Option<Duration>, Error> {
        if !finalize(&self.context, &*self.targets, &self.share, &mut self.counts).await? {
            return Ok(None);
        }
        let (context, id) = (self.context.clone(), self.share.id.clone());
        let (mut sources, store) = (self.sources.read(&context, &self.share).await?, context.store(&id));
        let (mut store_error, mut postponed) = (None::<ApiError>, None::<Instant>);
        loop {
            self.read_and_count(&store).await?;
            let mut decision = reconcile(Input {
                share: &self.share,
                sources: &sources,
                history: &self.history,
                checks: &self.checks,
                store_error: store_error.as_ref().map(ToString::to_string).as_deref(),
                is_postponed: postponed.is_some(),
                assigned: self.assigned.as_deref(),
                targets: &self.counts,
                answer: self.answer.get(),
                memory: &self.memory,
                scope: &context.scope,
                now: Timestamp::now(),
            });
            context.index.set_sources(&id, ReadBy::Revisions, self.history.sources());
            context.index.set_sources(&id, ReadBy::AsOriginal, decision.memory.originals.clone());
            decision.new_revision.take_if(|_| postponed.is_some());
            if decision.new_revision.is_none() && decision.records.is_empty() && decision.prune_record.is_none() {
                self.store_failures = 0;
            } else if store_error.is_none() {
                store_error = match self.store(&mut decision).await {
                    Ok(()) => None,
                    Err(Unstored::Behind) => return Ok(None),
                    Err(Unstored::Postponed(until)) => {
                        postponed = Some(until);
                        None
                    }
                    Err(Unstored::Outline) => {
                        sources = self.sources.read_whole(&context, &self.share).await?;
                        None
                    }
                    Err(Unstored::Api(error)) if error.is_throttled() => return Err(error.into()),
                    Err(Unstored::Api(error)) => Some(error),
                };
                self.store_failures += u32::from(store_error.is_some());
                match store_error.take_if(|_| self.store_failures <= STORE_RETRIES) {
                    Some(error) => return Err(error.into()),
                    None => continue,
                }
            }
            self.memory = decision.memory;
            let is_asked = self.answer.refresh(context.prometheus.as_ref(), decision.query).await;
            if decision.assignment.as_ref() != self.assigned.as_deref() {
                self.assigned = decision.assignment.map(Arc::new);
                self.targets.assign(&id, self.assigned.clone());
                continue;
            } else if is_asked {
                continue;
            }
            let Some(status) = decision.status else { return Ok(None) };
            let version = self.share.resource_version.clone();
            let wait =
                self.status.write(&context, &mut self.share, status, decision.is_transient, decision.events).await;
            if self.share.resource_version != version {
                continue;
            }
            for revision in &decision.expired {
                in_turn(store.remove(&mut self.history, *revision)).await?;
            }
            if decision.expired.is_empty() {
                store_error.map_or(Ok(()), Err)?;
                let postponed = postponed.map(|until| until.saturating_duration_since(Instant::now()));
                return Ok([wait?, decision.requeue_after, postponed].into_iter().flatten().min());
            }
        }
    }
}
