//! Makes a revision whenever the content changes, and finds out whether there is one that may be served.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use podshare_api::{Condition, ObjectRef, Revision, ShareStatus};
use podshare_plan::{
    copy::{PruneRecord, ReadBy},
    status::Problem,
};
use podshare_runtime::EventType;
use tokio::sync::Notify;

use super::{
    Declared, Identity, Spec,
    history::History,
    report::tell,
    sources::{Sources, Unread},
};
use crate::{
    Context,
    revisions::{Error, Inventory},
};

/// Whether an object's targets can be served.
pub enum Supply {
    /// Its sources have not been read yet.
    Waiting,
    /// Nothing may be written.
    Blocked(Problem),
    /// They can. With a problem, `newest` is older than what the spec asks for.
    Ready { newest: Revision, problem: Option<Problem> },
}

pub struct Reviser {
    pub history: History,
    /// When the content last changed, as far as this leader knows.
    pub revised: Instant,
    pub source_version: Option<String>,
    sources: Sources,
    /// The sources that were no copies when they were last seen.
    originals: BTreeSet<ObjectRef>,
    last: Option<Attempt>,
    /// A source lacked its label. That withdraws consent, so not even the last revision spreads until all have it.
    withdrawn: Option<Problem>,
}

/// The last try at a recipe, which is not repeated until its inputs change.
struct Attempt {
    generation: i64,
    versions: Vec<String>,
    problem: Option<Problem>,
}

impl Reviser {
    pub fn new(context: &Context, identity: &Identity, inventory: Inventory, status: &ShareStatus) -> Self {
        let refusal = status.condition(Condition::READY).filter(|ready| ready.reason == Problem::SOURCE_NOT_SHAREABLE);
        Self {
            withdrawn: refusal
                .filter(|_| context.args.require_shareable)
                .map(|it| Problem::new(Problem::SOURCE_NOT_SHAREABLE, &it.message)),
            originals: inventory.originals().collect(),
            history: History::new(context, identity, inventory, status.revision),
            revised: Instant::now(),
            source_version: status.source_version.clone(),
            sources: Sources::default(),
            last: None,
        }
    }

    /// Brings the revisions and the prune record up to date. `changed` is notified when a source changes.
    pub async fn revise<S: Spec>(
        &mut self,
        context: &Context,
        object: &Declared<S>,
        changed: &Arc<Notify>,
    ) -> Result<Supply, Error> {
        let supply = self.follow_sources(context, object, changed).await;
        self.index_sources(context, &object.identity);
        let record = object.prune_record(self.history.sources());
        self.history
            .keep_prune_record(record.map(|it| PruneRecord { originals: self.originals.clone(), ..it }))
            .await?;
        supply
    }

    /// Tells the other Shares which objects the stored revisions were made from.
    pub fn index_sources(&mut self, context: &Context, identity: &Identity) {
        self.originals.retain(|original| self.history.sources().any(|source| source == *original));
        context.index.set_sources(&identity.reader(ReadBy::Revisions), self.history.sources());
        context.index.set_sources(&identity.reader(ReadBy::AsOriginal), self.originals.clone());
    }

    async fn follow_sources<S: Spec>(
        &mut self,
        context: &Context,
        object: &Declared<S>,
        changed: &Arc<Notify>,
    ) -> Result<Supply, Error> {
        let wanted = object.spec.sources();
        let present = match self.sources.read(context, &wanted, changed) {
            Ok(present) => present,
            Err(Unread::Yet) => return Ok(Supply::Waiting),
            Err(Unread::Because(problem)) => {
                if problem.reason == Problem::SOURCE_NOT_SHAREABLE {
                    self.withdrawn = Some(problem.clone());
                }
                return Ok(self.supply(Some(problem)));
            }
        };
        self.originals.retain(|source| !present.contains_key(source));
        self.originals.extend(present.iter().filter(|(_, found)| !found.is_copy).map(|(source, _)| source.clone()));
        self.withdrawn.take_if(|_| wanted.iter().all(|source| present.contains_key(source)));
        let (generation, versions) = (object.generation, present.values().map(|it| it.version.clone()).collect());
        if let Some(last) = self.last.as_ref().filter(|last| last.generation == generation && last.versions == versions)
        {
            return Ok(self.supply(last.problem.clone()));
        }
        let problem = match object.spec.recipe(&|source| present.get(source).map(|source| source.content.clone())) {
            Ok(recipe) => {
                if let Some(revision) = self.history.record(&object.identity, recipe).await? {
                    self.revised = Instant::now();
                    context.metrics.revisions.inc();
                    let message = format!("the content is now revision {revision}");
                    tell(context, &object.identity, EventType::Normal, "NewRevision", &message);
                }
                self.source_version = object.spec.source().and_then(|it| present.get(it)).map(|it| it.version.clone());
                None
            }
            Err(error) => Some(Problem::from(error)),
        };
        self.last = Some(Attempt { generation, versions, problem: problem.clone() });
        Ok(self.supply(problem))
    }

    fn supply(&self, problem: Option<Problem>) -> Supply {
        if let Some(withdrawn) = &self.withdrawn {
            return Supply::Blocked(withdrawn.clone());
        }
        match self.history.newest() {
            Some(newest) => Supply::Ready { newest, problem },
            None => Supply::Blocked(problem.unwrap_or_else(|| Problem::new("NoRevision", "there is no revision yet"))),
        }
    }

    /// What is wrong with the spec's `pinnedRevision`, if anything.
    pub async fn check_pin(&mut self, spec: &impl Spec) -> Result<Option<Problem>, Error> {
        let Some(pin) = spec.policy().and_then(|policy| policy.pinned_revision) else { return Ok(None) };
        let why = match self.history.get(pin).await? {
            Some(recipe) if recipe.is_made_from(spec.sources()) => return Ok(None),
            Some(_) => "was made from other sources than the spec names; name those again, or remove the pin".into(),
            None => {
                let stored: Vec<_> = self.history.stored().map(|revision| revision.to_string()).collect();
                format!("is not stored; pin one of {}, or remove the pin", stored.join(", "))
            }
        };
        Ok(Some(Problem::new("InvalidPin", format!("rollout.pinnedRevision: revision {pin} {why}"))))
    }
}
