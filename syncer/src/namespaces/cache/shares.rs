//! Each Share's assignment, and what has come of it in each namespace.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use podshare_api::{Digest, Timestamp};
use podshare_plan::{
    namespace::{Outcome, Synced},
    share::Identity,
};
use tokio::sync::Notify;

use crate::{namespaces::desired::Desired, objects::Following};

/// By name.
#[derive(Default)]
pub struct ShareCache(Mutex<HashMap<Arc<str>, Arc<ShareEntry>>>);

impl ShareCache {
    pub fn get(&self, name: &str) -> Option<Arc<ShareEntry>> {
        self.0.lock().get(name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<ShareEntry>> {
        self.0.lock().values().cloned().collect()
    }

    /// The Shares that follow their consumers.
    pub fn following(&self) -> Vec<Arc<ShareEntry>> {
        self.all()
            .into_iter()
            .filter(|share| share.desired().is_some_and(|it| it.assignment.follows_consumers()))
            .collect()
    }

    pub fn insert(&self, id: &Identity, wake: Arc<Notify>) {
        self.0.lock().insert(id.name.clone(), Arc::new(ShareEntry { id: id.clone(), wake, data: Mutex::default() }));
    }

    /// Takes a Share out, unless another has its name by now. A worker that still holds it starts no more work.
    pub fn remove(&self, id: &Identity) {
        let removed = self.0.lock().extract_if(|_, share| share.id == *id).next();
        removed.inspect(|(_, share)| share.set_desired(None));
    }
}

/// One Share.
pub struct ShareEntry {
    pub id: Identity,
    /// Wakes its controller task.
    wake: Arc<Notify>,
    data: Mutex<Data>,
}

#[derive(Default)]
struct Data {
    desired: Option<Arc<Desired>>,
    /// For targets, and for other namespaces while a write there is tried again.
    slots: HashMap<Arc<str>, Slot>,
    /// The generation and the epoch of the checks that the namespaces were last counted for; `None` if all must be again.
    counted: Option<(i64, u64)>,
    /// The namespaces that have changed since.
    changed: BTreeSet<Arc<str>>,
}

/// What the workers keep of one Share in one namespace.
#[derive(Clone, Default)]
pub struct Slot {
    pub synced: Synced,
    /// When this leader first saw the copy with its present digest and revision.
    pub changed: Timestamp,
    /// Of the exposure that new Pods here get, if they get any.
    pub injects: Option<Digest>,
    /// Absent while all is well, as it is for nearly every slot.
    pub retries: Option<Box<Retries>>,
}

#[derive(Clone, Default)]
pub struct Retries {
    /// Attempts that have failed in a row.
    pub failures: u32,
    /// Repairs in quick succession, and the time of the last.
    pub repairs: Option<(u32, Instant)>,
    /// During a conflict, the objects under the copy's names.
    pub obstacles: Vec<Arc<Following>>,
}

impl Retries {
    pub fn is_empty(&self) -> bool {
        self.failures == 0 && self.repairs.is_none() && self.obstacles.is_empty()
    }
}

impl ShareEntry {
    pub fn desired(&self) -> Option<Arc<Desired>> {
        self.data.lock().desired.clone()
    }

    pub fn set_desired(&self, desired: Option<Arc<Desired>>) {
        self.data.lock().desired = desired;
        self.recount(None);
    }

    pub fn slot(&self, namespace: &str) -> Option<Slot> {
        self.data.lock().slots.get(namespace).cloned()
    }

    /// The namespaces that have a slot.
    pub fn namespaces(&self) -> Vec<Arc<str>> {
        self.data.lock().slots.keys().cloned().collect()
    }

    /// Starts work on a namespace. It has a slot from now on, so that it is queued again if it is deselected meanwhile.
    pub fn begin(&self, namespace: &Arc<str>) -> Option<(Arc<Desired>, Slot)> {
        let mut data = self.data.lock();
        Some((data.desired.clone()?, data.slots.entry(namespace.clone()).or_default().clone()))
    }

    /// Keeps what came of that work.
    pub fn finish(&self, namespace: &Arc<str>, slot: Slot) {
        let slots = &mut self.data.lock().slots;
        if slot.synced.outcome == Outcome::None && slot.retries.is_none() {
            slots.remove(namespace);
        } else {
            slots.insert(namespace.clone(), slot);
        }
    }

    /// Has one namespace, or all, counted again for the Share's status.
    pub fn recount(&self, namespace: Option<&Arc<str>>) {
        let mut data = self.data.lock();
        match namespace {
            Some(namespace) => drop(data.changed.insert(namespace.clone())),
            None => data.counted = None,
        }
        self.wake.notify_one();
    }

    /// Has its status made again, with the namespaces as they are counted.
    pub fn wake(&self) {
        self.wake.notify_one();
    }

    /// The namespaces to count again for this generation and epoch; `None` for all.
    pub fn take_changed(&self, counting: (i64, u64)) -> Option<BTreeSet<Arc<str>>> {
        let mut data = self.data.lock();
        Some(std::mem::take(&mut data.changed)).filter(|_| data.counted.replace(counting) == Some(counting))
    }
}
