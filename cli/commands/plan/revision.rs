//! Which revision a Share's or FleetShare's targets would end up with.

use std::sync::Arc;

use anyhow::{Error, Result, bail};
use podshare_api::{
    Changes, ContentError, Exposure, InjectionStatus, ObjectRef, Outcome, Recipe, Revision, Subject, Targets, Timestamp,
};
use podshare_plan::{
    problem::Problem,
    revision::History,
    source::{self, Source},
};

use super::Planner;
use crate::{
    cluster::{Tracked, revisions},
    model::{Checked, World},
};

/// The revision that targets end up with.
pub struct Planned {
    revision: Revision,
    pub recipe: Arc<Recipe>,
    /// Whether it must go through the waves.
    pub is_new: bool,
    history: History,
}

impl Planner {
    /// `None` if nothing would be written, for a reason that it adds to `notes`.
    pub(super) async fn revision(
        &self,
        tracked: &Tracked,
        world: &World,
        notes: &mut Vec<String>,
    ) -> Result<Option<Planned>> {
        let source = |place: ObjectRef| {
            let found =
                world.objects.get(&place).map(|object| Source::new(&place, &object, self.install.requires_shareable));
            let source = Source::unwatched(&place, &self.install.scope).or(found).unwrap_or(Source::Missing);
            (place, source)
        };
        let content = source::content(&tracked.spec, &tracked.spec.sources().into_iter().map(source).collect());
        if let Err(Problem { reason: Problem::SOURCE_NOT_SHAREABLE, message }) = &content {
            notes.push(format!("nothing would be written: {message}"));
            return Ok(None);
        }
        let pinned = tracked.spec.policy().pinned_revision;
        let history = match revisions::read(&self.cluster, &self.install, tracked).await {
            Err(error) if pinned.is_none() => {
                notes.push(format!("the stored revisions are not known, nor therefore the order of waves: {error:#}"));
                History::default()
            }
            read => read?,
        };
        let newest = history.highest(tracked.summary().revision).unwrap_or_default();
        let revision = match (pinned, content) {
            (Some(pinned), _) => {
                let unpin = tracked.unpin_command();
                notes.push(format!("revision {pinned} is pinned, so no other content goes out; to end that: {unpin}"));
                history.pinned(pinned, &tracked.spec).map(|_| pinned).map_err(Error::msg)?
            }
            (None, Ok(recipe)) if history.recipe(newest).is_none_or(|stored| **stored != recipe) => {
                let (revision, is_new) = (Revision(newest.0 + 1), !history.revisions.is_empty());
                return Ok(Some(Planned { revision, recipe: recipe.into(), is_new, history }));
            }
            (None, Ok(_)) => newest,
            (None, Err(Problem { reason: ContentError::SOURCE_MISSING | Problem::SOURCE_NOT_WATCHED, message })) => {
                notes.push(format!("it would not be Ready: {message}"));
                tracked.summary().rollout.as_ref().map_or(newest, |rollout| rollout.revision)
            }
            (None, Err(problem)) => bail!("{} would not be Ready: {}", tracked.address(), problem.message),
        };
        let is_rejected = history.record(Some(revision)).is_some_and(|record| record.outcome == Outcome::Rejected);
        let stable = stable(tracked).filter(|stable| is_rejected && pinned.is_none() && *stable != revision);
        notes.extend(stable.map(|_| format!("revision {revision} was rejected, so it goes no further")));
        let revision = stable.unwrap_or(revision);
        Ok(history.recipe(revision).cloned().map(|recipe| Planned { revision, recipe, is_new: false, history }))
    }
}

impl Planned {
    /// What Pods would get. Content that fails a check for one of these targets is an error.
    pub fn check<'a>(&self, tracked: &Tracked, targets: impl Iterator<Item = Subject<'a>>) -> Result<InjectionStatus> {
        let stable = stable(tracked).and_then(|stable| Some((stable, self.history.recipe(stable)?)));
        match Checked::new(&tracked.spec, (self.revision, &self.recipe), stable, targets) {
            Checked { problem: Some(problem), .. } => {
                bail!("{} would not be Ready: {}", tracked.address(), problem.message)
            }
            checked => Ok(checked.injection),
        }
    }

    /// The namespaces that it was meant for, if those are not simply the spec's.
    pub fn only(&self, tracked: &Tracked) -> Option<&Targets> {
        let record = self.history.record(Some(self.revision)).filter(|_| !tracked.spec.covers(&self.recipe))?;
        Some(&record.selection.targets)
    }

    /// The changes of a source that stands in a copy's place, and whether the last of them would be this one.
    pub fn source_changes(&self) -> (Option<Changes>, bool) {
        let newest = self.history.records().next_back().filter(|_| self.recipe.source_in_place().is_some());
        let Some((newest, record)) = newest else { return (None, false) };
        let is_edited = self.is_new && self.history.recipe(newest).is_some_and(|it| it.base != self.recipe.base);
        (
            Some(if is_edited { record.source_changes().and(None, Timestamp::now()) } else { record.source_changes() }),
            is_edited,
        )
    }

    /// The exposure of the Share's first revision, if it is known.
    pub fn first_exposure(&self) -> Option<&Exposure> {
        self.history.records().next_back().map(|(_, record)| &record.first_exposure)
    }
}

fn stable(tracked: &Tracked) -> Option<Revision> {
    tracked.summary().rollout.as_ref().map(|rollout| rollout.stable_revision)
}
