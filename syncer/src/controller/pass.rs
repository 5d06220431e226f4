//! A keeper's loop: revise, observe, step the rollout, store that step, and only then act on it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_api::{FleetShareStatus, Revision, RolloutStatus, ShareStatus, Timestamp, names};
use podshare_plan::{
    rollout::{self, Health, Request},
    status::{self, Problem},
};
use podshare_runtime::{Backoff, EventType};
use tokio::sync::watch;

use super::{
    Assignment, Audience, Declared, Identity, Observation, Snapshot, Spec,
    finalize::{Life, finalize},
    query::Query,
    report::{Report, tell},
    revise::{Reviser, Supply},
};
use crate::{
    Context,
    revisions::{Error, Inventory},
};

/// How often the clocks of a wave are read.
const TICK: Duration = Duration::from_millis(500);
/// Status tells of a failure to store a revision only after this many, because Pods then start without the Share.
const PATIENCE: u32 = 4;

pub struct Keeper<A: Audience> {
    context: Arc<Context>,
    identity: Identity,
    audience: A,
    snapshots: watch::Receiver<Arc<Snapshot<A::Spec>>>,
    reviser: Reviser,
    report: Report,
    query: Query,
    /// The state that is acted on. With a policy, status holds it first.
    rollout: Option<RolloutStatus>,
    assigned: Option<Arc<Assignment<A::Spec>>>,
    /// What is wrong with the approval.
    notice: Option<String>,
    failures: u32,
    /// How long the last look at the targets took.
    effort: Duration,
}

/// When to look again, if nothing happens before.
type Again = Option<Duration>;

impl<A: Audience> Keeper<A> {
    pub fn new(
        context: Arc<Context>,
        identity: Identity,
        audience: A,
        inventory: Inventory,
        snapshots: watch::Receiver<Arc<Snapshot<A::Spec>>>,
    ) -> Self {
        let snapshot = snapshots.borrow().clone();
        audience.recall(&snapshot.status);
        let mut status = snapshot.status.summary.clone();
        let policy = snapshot.declared.as_ref().and_then(|object| object.spec.policy());
        if let Some((state, policy)) = status.rollout.as_mut().zip(policy) {
            rollout::take_over(state, policy, Timestamp::now());
        }
        Self {
            reviser: Reviser::new(&context, &identity, inventory, &status),
            report: Report::default(),
            query: Query::default(),
            rollout: status.rollout,
            assigned: None,
            notice: None,
            failures: 0,
            effort: Duration::ZERO,
            context,
            identity,
            audience,
            snapshots,
        }
    }

    pub async fn run(mut self) {
        let mut backoff = Backoff::default();
        loop {
            let snapshot = self.snapshots.borrow_and_update().clone();
            self.report.saw(&snapshot);
            let again = match self.pass(&snapshot).await {
                Ok(again) => {
                    backoff.reset();
                    again
                }
                // The object has changed, and its watch is about to say so.
                Err(Error::Api(error)) if error.is_conflict() => Some(backoff.next_pause()),
                Err(error) => {
                    tracing::warn!(object = self.identity.resource.kind, name = &*self.identity.name, "{error}");
                    Some(backoff.next_pause())
                }
            };
            // A fan-out wakes us for each copy; looking at every target each time would cost more than the writes.
            tokio::time::sleep((self.effort * 20).min(TICK)).await;
            tokio::select! {
                _ = self.snapshots.changed() => {}
                () = self.audience.changed().notified() => {}
                () = tokio::time::sleep(again.unwrap_or_default()), if again.is_some() => {}
            }
        }
    }

    async fn pass(&mut self, snapshot: &Snapshot<A::Spec>) -> Result<Again, Error> {
        match finalize(&self.context, &self.identity, &self.audience, snapshot).await? {
            Life::GoesOn => {}
            Life::Changes => return Ok(None),
            Life::Lingers(observation, problem) => {
                return self.publish(snapshot, self.rollout.clone(), *observation, Some(&problem)).await;
            }
        }
        let Some(object) = &snapshot.declared else {
            let message = "the stored spec does not fit this version's CRD; correct it, and apply it again";
            return self.stand_still(snapshot, &Problem::new("InvalidSpec", message)).await;
        };
        let supply = self.reviser.revise(&self.context, object, self.audience.changed()).await;
        self.failures = if supply.is_ok() { 0 } else { self.failures + 1 };
        match supply {
            Ok(Supply::Waiting) => Ok(Some(TICK)),
            Ok(Supply::Blocked(problem)) => self.stand_still(snapshot, &problem).await,
            Ok(Supply::Ready { newest, problem }) => self.roll(snapshot, object, newest, problem).await,
            Err(error) if self.failures <= PATIENCE => Err(error),
            Err(error) => {
                let problem = Problem::new("RevisionFailed", &error);
                match self.reviser.history.newest() {
                    Some(newest) => self.roll(snapshot, object, newest, Some(problem)).await?,
                    None => self.stand_still(snapshot, &problem).await?,
                };
                Err(error)
            }
        }
    }

    /// Leaves every target as it is, and says why.
    async fn stand_still(&mut self, snapshot: &Snapshot<A::Spec>, problem: &Problem) -> Result<Again, Error> {
        if self.assigned.take().is_some() {
            self.audience.assign(None);
        }
        let mut observation = snapshot.declared.as_ref().map(|object| self.observe(object, None)).unwrap_or_default();
        // The webhook takes a Share with a revision for one whose copies are on their way, unless their targets fail.
        if self.reviser.history.highest().is_some() {
            observation.unserved.iter().for_each(|target| observation.tally.fail(target, problem));
        }
        self.publish(snapshot, self.rollout.clone(), observation, Some(problem)).await
    }

    async fn roll(
        &mut self,
        snapshot: &Snapshot<A::Spec>,
        object: &Arc<Declared<A::Spec>>,
        newest: Revision,
        problem: Option<Problem>,
    ) -> Result<Again, Error> {
        let policy = object.spec.policy().cloned().unwrap_or_default();
        let request = Request { policy: &policy, newest, approval: snapshot.approval.as_deref() };
        self.note(request.approval_problem());
        let (bad_pin, lost) = (self.reviser.check_pin(&object.spec).await?, self.check_state(request).await?);
        if let Some(problem) = lost.as_ref().or(bad_pin.as_ref().filter(|_| self.rollout.is_none())) {
            return self.stand_still(snapshot, problem).await;
        }

        let observation = self.observe(object, Some(request.wanted()));
        let health = self.health(object, &observation).await;
        let next = match &self.rollout {
            Some(state) if bad_pin.is_some() => state.clone(),
            state => rollout::next(state.as_ref(), request, &health, Timestamp::now()),
        };
        if object.spec.policy().is_none() {
            // With no waves to resume, status need not come first.
            self.rollout = Some(next.clone());
            self.assign(object).await?;
        }
        let published = self.publish(snapshot, Some(next.clone()), observation, bad_pin.or(problem).as_ref()).await;
        if matches!(published, Ok(None)) {
            self.rollout = Some(next);
        }
        self.assign(object).await?;

        let in_use = self.rollout.iter().flat_map(|state| [state.revision, state.stable_revision]);
        let in_use: Vec<_> = in_use.chain(policy.pinned_revision).collect();
        self.reviser.history.prune(policy.history(), &in_use).await?;
        self.reviser.index_sources(&self.context, &self.identity);
        let tick = self.rollout.as_ref().is_some_and(rollout::is_watching).then_some(TICK);
        Ok(published?.into_iter().chain(tick).min())
    }

    /// Starts afresh if the state names a revision whose Secrets were deleted, unless that would skip waves.
    async fn check_state(&mut self, request: Request<'_>) -> Result<Option<Problem>, Error> {
        let Some(state) = &self.rollout else { return Ok(None) };
        let (history, revision, stable) = (&mut self.reviser.history, state.revision, state.stable_revision);
        if history.get(revision).await?.is_some() && history.get(stable).await?.is_some() {
            return Ok(None);
        }
        if revision != stable && !request.policy.waves.is_empty() && !request.is_urgent() {
            let cure =
                format!("to send the newest everywhere, annotate with {}={}/all", names::APPROVE, request.newest);
            return Ok(Some(Problem::new(
                "RevisionLost",
                format!("revision {stable} or {revision} was deleted; {cure}"),
            )));
        }
        self.rollout = None;
        Ok(None)
    }

    fn observe(&mut self, object: &Declared<A::Spec>, wanted: Option<Revision>) -> Observation {
        let start = Instant::now();
        let observation = self.audience.observe(object, wanted);
        self.effort = start.elapsed();
        observation
    }

    /// The health of the current wave: its targets first, then its query.
    async fn health(&mut self, object: &Declared<A::Spec>, observation: &Observation) -> Health {
        let assigned = self.assigned.as_ref().filter(|it| it.object.generation == object.generation);
        let state = assigned.map(|it| &it.rollout).filter(|state| Some(*state) == self.rollout.as_ref());
        let (health, wave) = match (state.filter(|state| rollout::is_watching(state)), object.spec.policy()) {
            (Some(state), Some(policy)) => (observation.wave.health(state), policy.wave(&state.wave)),
            (Some(_), None) if !observation.tally.busy => (Health::Healthy, None),
            _ => (Health::Unknown, None),
        };
        let Some(query) = wave.and_then(|wave| wave.healthy_query.as_ref()).filter(|_| health == Health::Healthy)
        else {
            self.query.forget();
            return health;
        };
        match self.query.failure(self.context.prometheus.as_ref(), query).await {
            Some(why) => Health::Unhealthy { done: observation.wave.done, why: format!("healthyQuery fails: {why}") },
            None => health,
        }
    }

    /// Hands the state that is acted on to the audience, if it has not got it.
    async fn assign(&mut self, object: &Arc<Declared<A::Spec>>) -> Result<(), Error> {
        let Some(rollout) = self.rollout.clone() else { return Ok(()) };
        let Reviser { history, revised, .. } = &mut self.reviser;
        let news = (object.generation, &rollout, *revised);
        if self.assigned.as_ref().is_some_and(|it| (it.object.generation, &it.rollout, it.revised) == news) {
            return Ok(());
        }
        let recipes = (history.get(rollout.revision).await?, history.get(rollout.stable_revision).await?);
        if let (Some(candidate), Some(stable)) = recipes {
            let assignment = Assignment { object: object.clone(), rollout, candidate, stable, revised: *revised };
            let start = |it: &Assignment<A::Spec>| it.rollout.progress.started_at.clone();
            if self.assigned.as_deref().map(start) != Some(start(&assignment)) {
                self.query.forget();
            }
            self.assigned = Some(Arc::new(assignment));
            self.audience.assign(self.assigned.clone());
            self.audience.changed().notify_one();
        }
        Ok(())
    }

    /// Stores status with this rollout state. `None` means that it is stored.
    async fn publish(
        &mut self,
        snapshot: &Snapshot<A::Spec>,
        rollout: Option<RolloutStatus>,
        Observation { tally, restarts, clusters, retained, prune_problem, .. }: Observation,
        problem: Option<&Problem>,
    ) -> Result<Again, Error> {
        let spec = snapshot.declared.as_ref().map(|object| &object.spec);
        let is_ungated = spec.is_some_and(|spec| spec.policy().is_none());
        let just_begun = is_ungated && problem.is_none() && rollout.as_ref().is_some_and(rollout::is_watching);
        let fleeting = (tally.busy || just_begun) && rollout == self.rollout;
        let mut summary = ShareStatus {
            observed_generation: Some(snapshot.generation),
            kind: spec.map(Spec::kind),
            revision: self.reviser.history.highest(),
            source_version: self.reviser.source_version.clone(),
            rollout,
            restarts,
            retained,
            ..self.report.stored.summary.clone()
        };
        let notices: Vec<_> = self.notice.iter().chain(&prune_problem).map(String::as_str).collect();
        status::conclude(&mut summary, tally, problem, &notices, Timestamp::now());
        let status = FleetShareStatus { summary, clusters };
        Ok(self.report.publish(&self.context, &self.identity, status, fleeting).await?)
    }

    /// Tells of a bad approval once, and keeps it for status.
    fn note(&mut self, notice: Option<String>) {
        if let Some(message) = notice.as_ref().filter(|_| notice != self.notice) {
            tell(&self.context, &self.identity, EventType::Warning, "InvalidApproval", message);
        }
        self.notice = notice;
    }
}
