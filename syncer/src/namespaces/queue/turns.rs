//! One lane: Shares take turns, and a Share gets a slot only while it holds fewer than are free.
//!
//! So a Share alone has half of the slots, and however slow its writes are, the other half is there for the next.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use super::Key;

#[derive(Default)]
pub struct Turns {
    pub slots: usize,
    pub queued: usize,
    /// By Share, the namespaces that are queued.
    lines: HashMap<Arc<str>, VecDeque<Arc<str>>>,
    /// The Shares that have a line, the next first.
    order: VecDeque<Arc<str>>,
    /// By Share, the slots that it holds.
    held: HashMap<Arc<str>, usize>,
}

impl Turns {
    pub fn push(&mut self, Key { share, namespace }: Key, at_front: bool) {
        self.queued += 1;
        let line = self.lines.entry(share.clone()).or_insert_with(|| {
            self.order.push_back(share);
            VecDeque::new()
        });
        if at_front { line.push_front(namespace) } else { line.push_back(namespace) }
    }

    /// The next key of the first Share that may have a slot.
    pub fn pop(&mut self) -> Option<Key> {
        let free = self.slots.checked_sub(self.held.values().sum()).filter(|free| *free > 0)?;
        let at = self.order.iter().position(|share| self.held.get(share).is_none_or(|held| *held < free))?;
        let share = self.order.remove(at)?;
        let line = self.lines.get_mut(&share)?;
        let namespace = line.pop_front()?;
        if line.is_empty() {
            self.lines.remove(&share);
        } else {
            self.order.push_back(share.clone());
        }
        self.queued -= 1;
        Some(Key { share, namespace })
    }

    pub fn occupy(&mut self, share: &Arc<str>, slots: usize) {
        *self.held.entry(share.clone()).or_default() += slots;
    }

    pub fn vacate(&mut self, share: &str, slots: usize) {
        let rest = self.held.remove_entry(share).filter(|(_, held)| *held > slots);
        self.held.extend(rest.map(|(share, held)| (share, held - slots)));
    }

    pub fn is_running(&self, share: &str) -> bool {
        self.held.contains_key(share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Queues 100 keys of a Share, and returns how many start while no write ends.
    fn start(turns: &mut Turns, share: &str, weight: usize) -> usize {
        (0..100).for_each(|at| turns.push(Key { share: share.into(), namespace: at.to_string().into() }, false));
        std::iter::from_fn(|| turns.pop().inspect(|key| turns.occupy(&key.share, weight))).count()
    }

    #[test]
    fn each_slow_share_leaves_half_of_what_it_finds() {
        let mut turns = Turns { slots: 48, ..Turns::default() };
        assert_eq!(["a", "b", "c", "d", "e"].map(|share| start(&mut turns, share, 1)), [24, 12, 6, 3, 2]);
    }

    #[test]
    fn the_share_that_came_first_does_not_keep_its_larger_part() {
        let mut turns = Turns { slots: 48, ..Turns::default() };
        assert_eq!(["a", "b"].map(|share| start(&mut turns, share, 1)), [24, 12]);
        turns.vacate("a", 24);
        start(&mut turns, "a", 1);
        assert!(turns.held["a"] <= 16 && turns.held["b"] >= 16, "{:?}", turns.held);
    }

    #[test]
    fn large_writes_are_few_at_a_time_and_leave_room_for_small_ones() {
        let mut turns = Turns { slots: 48, ..Turns::default() };
        assert_eq!([start(&mut turns, "large", 10), start(&mut turns, "small", 1)], [3, 9]);
    }
}
