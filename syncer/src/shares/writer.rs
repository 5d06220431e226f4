//! Makes one planned write, and keeps track of what then stands in the namespace.

use std::{sync::Arc, time::Instant};

use podshare_api::{Kind, Object};
use podshare_plan::{
    copy::{How, Rendered, Seen, Write},
    status::Problem,
};
use podshare_runtime::{Address, ApiError, Preconditions, Resource};
use serde::de::IgnoredAny;

use super::{
    Engine,
    queue::{Key, Lane},
    state::Order,
};

/// What etcd stores of an object beside its values, roughly.
const OVERHEAD: usize = 1024;

/// Why a namespace is not served now.
pub enum Stop {
    /// The write budget is spent until then.
    Budget(Instant),
    /// The Share is being deleted.
    Deleting,
    Conflict(String),
    /// It stays so until the Share or the namespace changes.
    Lasting(Problem),
    Failed(Problem),
    Api(ApiError),
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

pub struct Writer<'a> {
    pub engine: &'a Engine,
    pub key: &'a Key,
    pub lane: Lane,
    pub order: Arc<Order>,
    /// The Share's copies here, and the other objects that we have met.
    pub seen: Vec<Seen>,
    /// Of the index that `seen` came from.
    pub epoch: u64,
    pub wrote: bool,
}

impl Writer<'_> {
    /// Makes the write, or learns why it no longer fits. Either way the caller plans again.
    pub async fn write(&mut self, write: Write, wanted: &Rendered, look_first: &mut bool) -> Result<(), Stop> {
        let (kind, name) = (self.order.goal.kind, write.object.metadata.name.clone().unwrap_or_default());
        if matches!(write.how, How::Create) && std::mem::take(look_first) {
            return Ok(self.refresh(kind, &name).await?);
        }
        if write.restores_owner && !self.share_is_alive().await? {
            return Err(Stop::Deleting);
        }
        let bytes = wanted.content.size() + OVERHEAD;
        self.spend(bytes)?;
        match self.store(&self.address(kind, &name), &write).await {
            Ok(object) => {
                self.engine.context.metrics.written_bytes.inc_by(bytes as u64);
                self.wrote = true;
                self.remember(Seen::new(kind, object));
                Ok(())
            }
            Err(error) if error.is_already_exists() || error.is_conflict() => Ok(self.refresh(kind, &name).await?),
            Err(error) if error.is_not_found() && matches!(write.how, How::Replace) => {
                Ok(self.refresh(kind, &name).await?)
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn store(&mut self, address: &Address, write: &Write) -> Result<Object, ApiError> {
        let context = &self.engine.context;
        if let How::Recreate(old) = &write.how {
            // The old copy goes only if the new one would be accepted. A full quota has room once it is gone.
            match context.client.create::<IgnoredAny>(&address.clone().dry_run(), &write.object).await {
                Err(error) if !error.is_already_exists() && !error.to_string().contains("exceeded quota") => {
                    return Err(error);
                }
                _ => self.delete(old).await?,
            }
        }
        let (verb, stored) = match write.how {
            How::Replace => ("update", context.client.replace(address, &write.object).await),
            How::Create | How::Recreate(_) => ("create", context.client.create(address, &write.object).await),
        };
        context.metrics.count_write(verb, &stored);
        stored
    }

    /// Deletes an object if it is still exactly the one that was seen.
    pub async fn delete(&mut self, seen: &Seen) -> Result<(), ApiError> {
        let preconditions =
            Preconditions { uid: Some(seen.uid.to_string()), resource_version: Some(seen.version.to_string()) };
        let deleted = self.engine.context.client.delete(&self.address(seen.kind, &seen.name), preconditions).await;
        self.engine.context.metrics.count_write("delete", &deleted);
        deleted?;
        self.seen.retain(|other| other.uid != seen.uid);
        self.engine.state.lock().copies.deleted(&self.key.namespace, &seen.uid);
        Ok(())
    }

    pub fn address(&self, kind: Kind, name: &str) -> Address {
        Resource::from(kind).named(Some(&self.key.namespace), name)
    }

    fn spend(&self, bytes: usize) -> Result<(), Stop> {
        if self.lane == Lane::Urgent {
            return Ok(());
        }
        let taken = self.engine.budget.lock().take(bytes, Instant::now());
        taken.map_err(Stop::Budget).inspect_err(|_| _ = self.engine.context.metrics.budget_waits.inc())
    }

    async fn share_is_alive(&self) -> Result<bool, ApiError> {
        let share = self.engine.context.client.get_metadata(&Resource::SHARE.named(None, &self.key.share)).await?;
        Ok(share.is_some_and(|it| it.deletion_timestamp.is_none() && it.uid.as_ref() == Some(&self.order.goal.uid)))
    }

    /// Reads an object live. It may lack our label, so the index is left to the watch.
    async fn refresh(&mut self, kind: Kind, name: &str) -> Result<(), ApiError> {
        let object = self.engine.context.client.get(&self.address(kind, name)).await?;
        self.seen.retain(|seen| seen.kind != kind || *seen.name != *name);
        self.seen.extend(object.map(|object| Seen::new(kind, object)));
        Ok(())
    }

    fn remember(&mut self, mut written: Seen) {
        let mut state = self.engine.state.lock();
        state.shapes.share(&mut written);
        if state.copies.epoch == self.epoch {
            state.copies.wrote(&self.key.namespace, written.clone());
        }
        self.seen.retain(|seen| seen.kind != written.kind || seen.name != written.name);
        self.seen.push(written);
    }
}
