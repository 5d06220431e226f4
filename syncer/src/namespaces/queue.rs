//! The work queue. A key is in it once, is worked on by one worker at a time, and is planned only when it leaves.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{sync::Notify, task::JoinSet};

use crate::metrics::Metrics;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub share: Arc<str>,
    pub namespace: Arc<str>,
}

/// A set of workers.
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

#[derive(Clone, Copy)]
enum Place {
    Queued(Need),
    /// With the need that has come up meanwhile.
    Running(Option<Need>),
    /// With the number of its timer.
    Waiting(Retry, u64),
}

#[derive(Default)]
struct Lanes {
    places: HashMap<Key, Place>,
    urgent: VecDeque<Key>,
    /// A key that moved up leaves an entry behind here, which is skipped.
    bulk: HashMap<Arc<str>, VecDeque<Arc<str>>>,
    turns: VecDeque<Arc<str>>,
    /// The number keeps keys with the same time in order.
    timers: BTreeMap<(Instant, u64), Key>,
    timers_set: u64,
}

impl Lanes {
    /// Returns the lane that has new work.
    fn push(&mut self, key: Key, need: Need) -> Option<Lane> {
        match self.places.get_mut(&key) {
            Some(Place::Running(again)) => {
                *again = Some(need).max(*again);
                return None;
            }
            Some(Place::Queued(queued)) if *queued >= need => return None,
            Some(Place::Waiting(Retry::NotBefore(_) | Retry::Urgently(_), _)) if need != Need::Urgent => return None,
            Some(Place::Waiting(retry, number)) => drop(self.timers.remove(&(retry.time(), *number))),
            Some(Place::Queued(_)) | None => {}
        }
        self.places.insert(key.clone(), Place::Queued(need));
        if need == Need::Urgent {
            self.urgent.push_back(key);
            return Some(Lane::Urgent);
        }
        let line = self.bulk.entry(key.share.clone()).or_insert_with(|| {
            self.turns.push_back(key.share);
            VecDeque::new()
        });
        if need == Need::Repair {
            line.push_front(key.namespace)
        } else {
            line.push_back(key.namespace)
        }
        Some(Lane::Bulk)
    }

    fn pop(&mut self, lane: Lane) -> Option<Key> {
        loop {
            let key = if lane == Lane::Urgent { self.urgent.pop_front()? } else { self.next_turn()? };
            if let Some(place @ Place::Queued(_)) = self.places.get_mut(&key)
                && matches!(place, Place::Queued(Need::Urgent)) == (lane == Lane::Urgent)
            {
                *place = Place::Running(None);
                return Some(key);
            }
        }
    }

    fn next_turn(&mut self) -> Option<Key> {
        let share = self.turns.pop_front()?;
        let line = self.bulk.get_mut(&share)?;
        let namespace = line.pop_front()?;
        if line.is_empty() {
            self.bulk.remove(&share);
        } else {
            self.turns.push_back(share.clone());
        }
        Some(Key { share, namespace })
    }

    fn finish(&mut self, key: Key, retry: Option<Retry>) -> Option<Lane> {
        let again = if let Some(Place::Running(again)) = self.places.remove(&key) { again } else { None };
        if let Some(retry) = retry {
            self.timers_set += 1;
            self.timers.insert((retry.time(), self.timers_set), key.clone());
            self.places.insert(key.clone(), Place::Waiting(retry, self.timers_set));
        } else if self.places.is_empty() {
            self.places.shrink_to(64);
        }
        self.push(key, again?)
    }

    /// Queues the first key whose time has come.
    fn ring(&mut self, now: Instant) -> Option<Lane> {
        let key = self.timers.first_entry().filter(|timer| timer.key().0 <= now)?.remove();
        let is_urgent = matches!(self.places.remove(&key), Some(Place::Waiting(Retry::Urgently(_), _)));
        self.push(key, if is_urgent { Need::Urgent } else { Need::Bulk })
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

    /// Starts so many workers in each lane. `work` says when a key should come back.
    pub fn start<F: Future<Output = Option<Retry>> + Send>(
        self: &Arc<Self>,
        tasks: &mut JoinSet<()>,
        workers: [(Lane, usize); 2],
        work: impl Fn(Key, Lane) -> F + Clone + Send + 'static,
    ) {
        for lane in workers.into_iter().flat_map(|(lane, count)| std::iter::repeat_n(lane, count)) {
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
        self.lanes.lock().places.iter().any(|(key, place)| matches!(place, Place::Running(_)) && *key.share == *share)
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
        let (urgent, waiting) = (lanes.urgent.len(), lanes.timers.len());
        for (gauge, depth) in
            self.depth.iter().zip([urgent, lanes.places.len().saturating_sub(urgent + waiting), waiting])
        {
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn key(text: &str) -> Key {
        let (share, namespace) = text.split_once('/').unwrap();
        Key { share: share.into(), namespace: namespace.into() }
    }

    fn queued(keys: &[(&str, Need)]) -> Lanes {
        let mut lanes = Lanes::default();
        for (text, need) in keys {
            lanes.push(key(text), *need);
        }
        lanes
    }

    fn drain(lanes: &mut Lanes, lane: Lane) -> Vec<String> {
        std::iter::from_fn(|| lanes.pop(lane)).map(|key| format!("{}/{}", key.share, key.namespace)).collect()
    }

    #[test]
    fn shares_take_turns_and_changes_merge() {
        let mut lanes = queued(&["a/1", "a/2", "a/1", "a/3", "b/1", "b/2"].map(|key| (key, Need::Bulk)));
        assert_eq!(drain(&mut lanes, Lane::Bulk), ["a/1", "b/1", "a/2", "b/2", "a/3"]);
    }

    #[test]
    fn a_key_moves_up_and_is_served_once() {
        let mut lanes = queued(&["a/1", "a/2", "a/3"].map(|key| (key, Need::Bulk)));
        lanes.push(key("a/3"), Need::Repair);
        lanes.push(key("a/2"), Need::Urgent);
        assert_eq!(drain(&mut lanes, Lane::Bulk), ["a/3", "a/1"]);
        assert_eq!(drain(&mut lanes, Lane::Urgent), ["a/2"]);
    }

    #[test]
    fn a_change_during_work_waits_for_it_and_is_not_lost() {
        let mut lanes = queued(&[("a/1", Need::Bulk)]);
        let running = lanes.pop(Lane::Bulk).unwrap();
        lanes.push(key("a/1"), Need::Urgent);
        assert_eq!(lanes.pop(Lane::Urgent), None);
        assert_eq!(lanes.finish(running, None), Some(Lane::Urgent));
        assert_eq!(drain(&mut lanes, Lane::Urgent), ["a/1"]);
    }

    #[test]
    fn an_urgent_retry_keeps_its_lane_through_bulk_changes() {
        let (mut lanes, later) = (queued(&[("a/1", Need::Urgent)]), Instant::now() + Duration::from_secs(60));
        let running = lanes.pop(Lane::Urgent).unwrap();
        lanes.finish(running, Some(Retry::Urgently(later)));
        assert_eq!(lanes.push(key("a/1"), Need::Bulk), None);
        assert_eq!(lanes.ring(later), Some(Lane::Urgent));
        assert_eq!(drain(&mut lanes, Lane::Urgent), ["a/1"]);
    }

    #[test]
    fn only_an_urgent_need_ends_a_firm_wait() {
        let mut lanes = queued(&["a/1", "a/2", "a/3"].map(|key| (key, Need::Bulk)));
        let later = Instant::now() + Duration::from_secs(60);
        for retry in [Retry::At(later), Retry::NotBefore(later), Retry::NotBefore(later)] {
            let running = lanes.pop(Lane::Bulk).unwrap();
            lanes.finish(running, Some(retry));
        }
        for (text, need) in [("a/1", Need::Bulk), ("a/2", Need::Repair), ("a/3", Need::Urgent)] {
            lanes.push(key(text), need);
        }
        assert_eq!(lanes.ring(Instant::now()), None);
        assert_eq!(drain(&mut lanes, Lane::Bulk), ["a/1"]);
        assert_eq!(drain(&mut lanes, Lane::Urgent), ["a/3"]);
        while lanes.ring(later).is_some() {}
        assert_eq!(drain(&mut lanes, Lane::Bulk), ["a/2"]);
    }
}
