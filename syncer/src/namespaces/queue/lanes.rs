//! Where each key is: in a lane, with a worker, or waiting for a time.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Instant,
};

use super::{Key, Lane, Need, Retry, turns::Turns};

#[derive(Clone, Copy)]
enum Place {
    Queued(Need),
    /// With its lane, the slots that it takes, and the need that has come up meanwhile.
    Running(Lane, usize, Option<Need>),
    /// With the number of its timer.
    Waiting(Retry, u64),
}

#[derive(Default)]
pub struct Lanes {
    places: HashMap<Key, Place>,
    /// By lane. A key that moved up leaves an entry behind there, which is skipped.
    pub turns: [Turns; 2],
    /// By Share, the slots that a key takes, if not one.
    pub weights: HashMap<Arc<str>, usize>,
    /// The number keeps keys with the same time in order.
    pub timers: BTreeMap<(Instant, u64), Key>,
    timers_set: u64,
}

impl Lanes {
    /// Returns the lane that has new work.
    pub fn push(&mut self, key: Key, need: Need) -> Option<Lane> {
        match self.places.get_mut(&key) {
            Some(Place::Running(.., again)) => {
                *again = Some(need).max(*again);
                return None;
            }
            Some(Place::Queued(queued)) if *queued >= need => return None,
            Some(Place::Waiting(Retry::NotBefore(_) | Retry::Urgently(_), _)) if need != Need::Urgent => return None,
            Some(Place::Waiting(retry, number)) => drop(self.timers.remove(&(retry.time(), *number))),
            Some(Place::Queued(_)) | None => {}
        }
        self.places.insert(key.clone(), Place::Queued(need));
        let lane = if need == Need::Urgent { Lane::Urgent } else { Lane::Bulk };
        self.turns[lane as usize].push(key, need == Need::Repair);
        Some(lane)
    }

    pub fn pop(&mut self, lane: Lane) -> Option<Key> {
        loop {
            let key = self.turns[lane as usize].pop()?;
            if let Some(place @ Place::Queued(_)) = self.places.get_mut(&key)
                && matches!(place, Place::Queued(Need::Urgent)) == (lane == Lane::Urgent)
            {
                let weight = self.weights.get(&key.share).copied().unwrap_or(1);
                self.turns[lane as usize].occupy(&key.share, weight);
                *place = Place::Running(lane, weight, None);
                return Some(key);
            }
        }
    }

    pub fn finish(&mut self, key: Key, retry: Option<Retry>) -> Option<Lane> {
        let Some(Place::Running(lane, weight, again)) = self.places.remove(&key) else { return None };
        self.turns[lane as usize].vacate(&key.share, weight);
        if let Some(retry) = retry {
            self.timers_set += 1;
            self.timers.insert((retry.time(), self.timers_set), key.clone());
            self.places.insert(key.clone(), Place::Waiting(retry, self.timers_set));
        } else if self.places.is_empty() {
            self.places.shrink_to(64);
        }
        self.push(key, again?)
    }

    /// How many keys are urgent, how many are bulk or being worked on, and how many wait for a time.
    pub fn depths(&self) -> [usize; 3] {
        let (urgent, waiting) = (self.turns[Lane::Urgent as usize].queued, self.timers.len());
        [urgent, self.places.len().saturating_sub(urgent + waiting), waiting]
    }

    /// Queues the first key whose time has come.
    pub fn ring(&mut self, now: Instant) -> Option<Lane> {
        let key = self.timers.first_entry().filter(|timer| timer.key().0 <= now)?.remove();
        let is_urgent = matches!(self.places.remove(&key), Some(Place::Waiting(Retry::Urgently(_), _)));
        self.push(key, if is_urgent { Need::Urgent } else { Need::Bulk })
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
        lanes.turns.iter_mut().for_each(|lane| lane.slots = 16);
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
