//! The write budget: a large object that is edited often would fill etcd with its copies' old versions.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

const WINDOW: Duration = Duration::from_secs(60);
const SLICE: Duration = Duration::from_secs(1);
/// Writes above this size leave a tenth of the budget, so that one large Share does not stop the small ones.
const LARGE: usize = 16 << 10;

/// Bytes written in the last minute, by slices of a second.
pub struct Budget {
    limit: usize,
    slices: VecDeque<(Instant, usize)>,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, slices: VecDeque::new() }
    }

    /// Takes the bytes, or says when to ask again. An object above the whole budget gets a minute to itself.
    pub fn take(&mut self, bytes: usize, now: Instant) -> Result<(), Instant> {
        let expiry = |(start, _): &(Instant, usize)| *start + SLICE + WINDOW;
        self.slices.retain(|slice| expiry(slice) > now);
        let limit = if bytes > LARGE { self.limit - self.limit / 10 } else { self.limit };
        let spent: usize = self.slices.iter().map(|(_, bytes)| bytes).sum();
        if let Some(oldest) = self.slices.front().filter(|_| spent + bytes > limit) {
            return Err(expiry(oldest));
        }
        match self.slices.back_mut() {
            Some((start, spent)) if now < *start + SLICE => *spent += bytes,
            _ => self.slices.push_back((now, bytes)),
        }
        Ok(())
    }

    /// Gives back what was taken at that time, for a write that stored nothing.
    pub fn refund(&mut self, bytes: usize, taken: Instant) {
        if let Some((_, spent)) = self.slices.iter_mut().rfind(|(start, _)| *start <= taken) {
            *spent = spent.saturating_sub(bytes);
        }
        self.slices.retain(|(_, spent)| *spent > 0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    const LIMIT: usize = 1 << 20;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

        #[test]
        fn no_minute_exceeds_the_budget_and_every_write_gets_its_turn(writes in vec((0..3_000u64, 1..LIMIT / 3), 1..120)) {
            let (mut budget, mut now, mut made) = (Budget::new(LIMIT), Instant::now(), Vec::new());
            for (pause, bytes) in writes {
                now += Duration::from_millis(pause);
                let asked = now;
                while let Err(later) = budget.take(bytes, now) {
                    prop_assert!(later > now && later <= asked + WINDOW + SLICE);
                    now = later;
                }
                made.push((now, bytes));
                let minute: usize = made.iter().filter(|(at, _)| now - *at <= WINDOW).map(|(_, bytes)| bytes).sum();
                prop_assert!(minute <= LIMIT);
            }
        }
    }

    #[test]
    fn large_writes_leave_room_for_small_ones() {
        let (mut budget, now) = (Budget::new(LIMIT), Instant::now());
        while budget.take(LARGE + 1, now).is_ok() {}
        assert_eq!((0..100).filter(|_| budget.take(1000, now).is_ok()).count(), 100);
    }

    #[test]
    fn a_refund_frees_what_its_write_took_and_no_more() {
        let (mut budget, start) = (Budget::new(LIMIT), Instant::now());
        let later = start + 2 * SLICE;
        assert_eq!((budget.take(LIMIT / 2, start), budget.take(LIMIT / 4, later)), (Ok(()), Ok(())));
        budget.refund(LIMIT / 2, start);
        assert_eq!(budget.take(LIMIT / 2, later), Ok(()));
        assert_eq!(budget.take(LIMIT / 4, later), Err(later + WINDOW + SLICE));
    }

    #[test]
    fn an_object_above_the_budget_is_written_once_a_minute() {
        let (mut budget, now) = (Budget::new(LIMIT), Instant::now());
        assert_eq!(budget.take(2 * LIMIT, now), Ok(()));
        assert_eq!(budget.take(2 * LIMIT, now), Err(now + WINDOW + SLICE));
    }
}
