//! Makes one planned write, and keeps track of what then stands in the namespace.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_api::{Content, ContentError, Kind, Namespace, Object, Recipe, Revision};
use podshare_plan::{
    copy::{Goal, How, Rendered, Seen, Write},
    problem::Problem,
};
use podshare_runtime::{Address, ApiError, Preconditions, Resource};
use serde::de::IgnoredAny;

use super::{
    desired::Desired,
    queue::{Key, Lane, Need},
    state::State,
};
use crate::{
    budget::{Spender, Spending},
    store::{self, Contents},
};

/// What etcd stores of an object beside its keys, values and annotations, roughly.
const OVERHEAD: usize = 1024;
/// When the budget has room again, a revision that waits gets this head start, since it may correct what copies wait for.
const REVISION_FIRST: Duration = Duration::from_millis(500);

/// Why a namespace is not served now.
#[derive(derive_more::From)]
pub enum Stop {
    /// The write must wait until then, as when the write budget is spent.
    Later(Instant),
    /// The Share is being deleted, or its revision is lost. Its task is about to act on that.
    Outdated,
    Conflict(String),
    /// It stays so until the Share or the namespace changes.
    Lasting(Problem),
    Failed(Problem),
    #[from]
    Api(ApiError),
}

impl From<ContentError> for Stop {
    fn from(error: ContentError) -> Self {
        Self::Lasting(error.into())
    }
}

impl From<store::Error> for Stop {
    fn from(error: store::Error) -> Self {
        if let store::Error::Api(error) = error { Self::Api(error) } else { Self::Outdated }
    }
}

pub struct Writer<'a> {
    pub state: &'a State,
    pub key: &'a Key,
    pub lane: Lane,
    pub desired: Arc<Desired>,
    /// The one that the namespace should hold.
    pub revision: Revision,
    /// The Share's copies here, and the other objects that we have met.
    pub seen: Vec<Seen>,
    /// Of the cache that `seen` came from.
    pub epoch: u64,
    pub wrote: bool,
}

impl<'a> Writer<'a> {
    pub fn goal(&self) -> &Goal {
        self.desired.goal(self.revision)
    }

    /// Makes the write, or learns why it no longer fits. Either way the caller plans again.
    pub async fn write(&mut self, mut write: Write, wanted: &Rendered, namespace: &Namespace) -> Result<(), Stop> {
        let (kind, name) = (self.goal().kind, write.object.metadata.name.clone().unwrap_or_default());
        if write.restores_owner && !self.share_is_alive().await? {
            return Err(Stop::Outdated);
        }
        let bytes = weight(&write.object, &wanted.content);
        let spending = self.spend(bytes)?;
        // The revision is held until the write is made, so that the next worker need not read it again.
        let _held = match self.fill(&mut write.object, wanted, namespace).await {
            Ok(held) => held,
            Err(stop) => {
                spending.into_iter().for_each(Spending::refund);
                return Err(stop);
            }
        };
        let error = match self.store(&self.address(kind, &name), &write).await {
            Ok(object) => {
                self.state.context.metrics.written_bytes.inc_by(bytes as u64);
                self.wrote = true;
                self.remember(kind, object);
                return Ok(());
            }
            Err(error) => error,
        };
        // Namespaces that refuse every write must not use up the budget of those that would take one.
        spending.into_iter().filter(|_| !error.is_in_doubt()).for_each(Spending::refund);
        let is_gone = error.is_not_found() && matches!(write.how, How::Replace);
        if is_gone || error.is_already_exists() || error.is_conflict() {
            return Ok(self.refresh(kind, &name).await?);
        }
        Err(error.into())
    }

    /// Gives an object the values that `wanted` omits, and returns the revision that they are from.
    async fn fill(
        &self,
        object: &mut Object,
        wanted: &Rendered,
        namespace: &Namespace,
    ) -> Result<Option<Arc<Recipe>>, Stop> {
        if wanted.content.is_whole() {
            return Ok(None);
        }
        let whole = self.whole().await?;
        let Object { data, binary_data, .. } = whole.render(namespace.into())?.to_object(Default::default());
        (object.data, object.binary_data) = (data, binary_data);
        Ok(Some(whole))
    }

    /// The revision with all its values.
    pub async fn whole(&self) -> Result<Arc<Recipe>, store::Error> {
        Contents::whole(&self.state.context, &self.desired.assignment, self.revision).await
    }

    /// The names that the copy and its version take.
    pub fn names(&self, wanted: &Rendered) -> Vec<String> {
        self.goal().version_name(wanted.digest).into_iter().chain([self.goal().name.clone()]).collect()
    }

    /// Reads whatever stands under the copy's names and is not known yet.
    pub async fn look(&mut self, wanted: &Rendered) -> Result<(), ApiError> {
        let kind = self.goal().kind;
        for name in self.names(wanted) {
            if !self.seen.iter().any(|seen| seen.kind == kind && *seen.name == name) {
                self.refresh(kind, &name).await?;
            }
        }
        Ok(())
    }

    /// What the plain copy holds, which the cache does not keep.
    pub async fn read_plain(&self) -> Result<Option<Content>, ApiError> {
        let Goal { kind, name, .. } = self.goal();
        Ok(self.state.context.client.get(&self.address(*kind, name)).await?.map(|copy| Content::stored(*kind, &copy)))
    }

    async fn store(&mut self, address: &Address, write: &Write) -> Result<Object, ApiError> {
        let context = &self.state.context;
        if let How::Recreate(old) = &write.how {
            // The old copy goes only if the new one would be accepted.
            match context.client.create::<IgnoredAny>(&address.clone().dry_run(), &write.object).await {
                Err(error) if !error.is_already_exists() && !quota_is_just_full(&error) => return Err(error),
                _ => {
                    delete_copy(self.state, &self.key.namespace, old).await?;
                    self.seen.retain(|other| other.uid != old.uid);
                }
            }
        }
        let (verb, stored) = match write.how {
            How::Replace => ("update", context.client.replace(address, &write.object).await),
            How::Create | How::Recreate(_) => ("create", context.client.create(address, &write.object).await),
        };
        context.metrics.count_write(verb, &stored);
        stored
    }

    /// Takes the Share's owner reference off the copies that must outlive it, and every mark off one that is an original now.
    pub async fn release(&mut self) -> Result<(), Stop> {
        let (context, desired, namespace) = (&self.state.context, self.desired.clone(), &self.key.namespace);
        let goal = desired.goal(self.revision);
        for copy in self.seen.clone() {
            let owners = goal.released(namespace, &copy, &context.index.lock());
            let is_source = goal.reads_own(namespace, &copy);
            if owners.is_none() && !is_source {
                continue;
            }
            let address = self.address(copy.kind, &copy.name);
            let object = context.client.get::<Object>(&address).await?;
            // If it has changed, its watch brings this key back.
            let Some(mut object) = object.filter(|it| it.metadata.resource_version.as_deref() == Some(&copy.version))
            else {
                continue;
            };
            let is_unmarked = is_source && goal.unmark_if_edited(&mut object, &self.state.key.key);
            match owners {
                Some(owners) => object.metadata.owner_references = Some(owners),
                None if is_unmarked => {}
                None => continue,
            }
            let spending = self.spend(weight(&object, &Content::stored(copy.kind, &object)))?;
            let released = context.client.replace(&address, &object).await;
            context.metrics.count_write("update", &released);
            let is_refused = released.as_ref().is_err_and(|error| !error.is_in_doubt());
            spending.into_iter().filter(|_| is_refused).for_each(Spending::refund);
            self.remember(copy.kind, released?);
        }
        Ok(())
    }

    fn address(&self, kind: Kind, name: &str) -> Address {
        Resource::from(kind).named(Some(&self.key.namespace), name)
    }

    /// Takes the bytes from the write budget. The urgent lane does not count against it.
    fn spend(&self, bytes: usize) -> Result<Option<Spending<'a>>, Stop> {
        let take = || self.state.context.budget.take(Spender::Copies(self.goal().uid.clone()), bytes);
        (self.lane == Lane::Bulk).then(take).transpose().map_err(|until| Stop::Later(until + REVISION_FIRST))
    }

    async fn share_is_alive(&self) -> Result<bool, ApiError> {
        let share = self.state.context.client.get_metadata(&Resource::SHARE.named(None, &self.key.share)).await?;
        Ok(share.is_some_and(|it| it.deletion_timestamp.is_none() && it.uid.as_ref() == Some(&self.goal().uid)))
    }

    /// Reads an object live. It may lack our label, so only the watch may put it in the cache.
    async fn refresh(&mut self, kind: Kind, name: &str) -> Result<(), ApiError> {
        let object = self.state.context.client.get(&self.address(kind, name)).await?;
        self.seen.retain(|seen| seen.kind != kind || *seen.name != *name);
        self.seen.extend(object.map(|object| Seen::new(kind, object, &self.state.key.key)));
        Ok(())
    }

    fn remember(&mut self, kind: Kind, object: Object) {
        let written = self.state.copies.reduce(kind, object, &self.state.key.key);
        self.state.copies.wrote(&self.key.namespace, written.clone(), self.epoch);
        let replaced = self.seen.extract_if(.., |seen| seen.kind == written.kind && seen.name == written.name).last();
        // A Share that has handed a copy over no longer counts it, and no watch tells of our own write.
        if let Some(other) = replaced.and_then(|it| it.shape.share.clone()).filter(|it| **it != *self.key.share) {
            self.state.queue.push(&other.into(), &self.key.namespace, Need::Bulk);
        }
        self.seen.push(written);
    }
}

/// Deletes an object if it is still exactly the one that was seen.
pub async fn delete_copy(state: &State, namespace: &str, seen: &Seen) -> Result<(), ApiError> {
    let preconditions =
        Preconditions { uid: Some(seen.uid.to_string()), resource_version: Some(seen.version.to_string()) };
    let address = Resource::from(seen.kind).named(Some(namespace), &seen.name);
    let deleted = state.context.client.delete(&address, preconditions).await;
    state.context.metrics.count_write("delete", &deleted);
    deleted?;
    state.copies.deleted(namespace, &seen.uid);
    Ok(())
}

/// About how many bytes etcd stores for an object that holds this content.
fn weight(object: &Object, content: &Content) -> usize {
    let annotations = object.metadata.annotations.iter().flatten().map(|(key, value)| key.len() + value.len());
    OVERHEAD + content.size() + content.entries.keys().map(String::len).chain(annotations).sum::<usize>()
}

/// Whether a quota refused, and would have room once one object is gone. One that is overdrawn would not.
fn quota_is_just_full(error: &ApiError) -> bool {
    let message = error.to_string();
    let figures = message.split_once("exceeded quota").and_then(|(_, rest)| rest.split_once(", used: "));
    figures.and_then(|(_, rest)| rest.split_once(", limited: ")).is_some_and(|(used, limit)| used == limit)
}
