//! The work queue. A key is in it once, is worked on by one worker at a time, and is planned only when it leaves.

mod lanes;
mod turns;

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{sync::Notify, task::JoinSet};

use self::lanes::Lanes;
use crate::metrics::Metrics;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub share: Arc<str>,
    pub namespace: Arc<str>,
}

/// A set of slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Bulk,
    Urgent,
}

/// Why a key is queued, from least to most pressing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The Share changed. Shares take turns.
    Bulk,
    /// Somebody changed the copy. It goes ahead of its Share's bulk work.
    Repair,
    /// The namespace is new or relabelled, and Pods may be waiting.
    Urgent,
}

/// When a key comes back by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// At this time, or as soon as something changes.
    At(Instant),
    /// At this time, and sooner only if it becomes urgent. Edits meanwhile do not move the time, so they cannot starve it.
    NotBefore(Instant),
    /// Like `NotBefore`, and then in the urgent lane.
    Urgently(Instant),
}

impl Retry {
    pub fn time(&self) -> Instant {
        let (Self::At(time) | Self::NotBefore(time) | Self::Urgently(time)) = self;
        *time
    }
}

pub struct Queue {
    lanes: Mutex<Lanes>,
    /// By lane.
    work: [Notify; 2],
    timers: Notify,
    /// Urgent, bulk and waiting.
    depth: [Gauge; 3],
}

impl Queue {
    pub fn new(metrics: &Metrics) -> Arc<Self> {
        let depth =
            ["urgent", "bulk", "waiting"].map(|lane| metrics.queue_depth.get_or_create(&[("lane", lane)]).clone());
        Arc::new(Self { lanes: Mutex::default(), work: Default::default(), timers: Notify::new(), depth })
    }

    pub fn push(&self, share: &Arc<str>, namespace: &Arc<str>, need: Need) {
        self.change(|lanes| lanes.push(Key { share: share.clone(), namespace: namespace.clone() }, need));
    }

    /// Says how many slots each key of a Share takes, if not one.
    pub fn set_weight(&self, share: &Arc<str>, slots: usize) {
        let weights = &mut self.lanes.lock().weights;
        _ = if slots > 1 { weights.insert(share.clone(), slots) } else { weights.remove(share) };
    }

    /// Starts a worker for each slot of each lane. `work` says when a key should come back.
    pub fn start<F: Future<Output = Option<Retry>> + Send>(
        self: &Arc<Self>,
        tasks: &mut JoinSet<()>,
        slots: [(Lane, usize); 2],
        work: impl Fn(Key, Lane) -> F + Clone + Send + 'static,
    ) {
        slots.iter().for_each(|(lane, count)| self.lanes.lock().turns[*lane as usize].slots = *count);
        for lane in slots.into_iter().flat_map(|(lane, count)| std::iter::repeat_n(lane, count)) {
            let (queue, work) = (self.clone(), work.clone());
            tasks.spawn(async move {
                loop {
                    let key = queue.pop(lane).await;
                    // Boxed, so that an idle worker is small.
                    let retry = Box::pin(work(key.clone(), lane)).await;
                    queue.change(|lanes| lanes.finish(key, retry));
                    retry.inspect(|_| queue.timers.notify_one());
                }
            });
        }
        tasks.spawn(self.clone().run_timers());
    }

    async fn pop(&self, lane: Lane) -> Key {
        loop {
            let key = self.lanes.lock().pop(lane);
            if let Some(key) = key {
                // Notify keeps only one wake-up however many keys were pushed, so each worker wakes the next.
                self.work[lane as usize].notify_one();
                return key;
            }
            self.work[lane as usize].notified().await;
        }
    }

    /// How many keys wait for a time.
    pub fn waiting(&self) -> usize {
        self.lanes.lock().timers.len()
    }

    /// Whether a worker has one of a Share's keys in hand.
    pub fn is_running(&self, share: &str) -> bool {
        self.lanes.lock().turns.iter().any(|lane| lane.is_running(share))
    }

    /// Brings waiting keys back. Never returns.
    async fn run_timers(self: Arc<Self>) {
        loop {
            while self.change(|lanes| lanes.ring(Instant::now())).is_some() {}
            let next = self.lanes.lock().timers.first_key_value().map(|(timer, _)| timer.0);
            match next {
                Some(at) => drop(tokio::time::timeout_at(at.into(), self.timers.notified()).await),
                None => self.timers.notified().await,
            }
        }
    }

    fn change(&self, change: impl FnOnce(&mut Lanes) -> Option<Lane>) -> Option<Lane> {
        let mut lanes = self.lanes.lock();
        let lane = change(&mut lanes);
        for (gauge, depth) in self.depth.iter().zip(lanes.depths()) {
            gauge.set(depth as i64);
        }
        lane.inspect(|lane| self.work[*lane as usize].notify_one())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        for gauge in &self.depth {
            gauge.set(0);
        }
    }
}
