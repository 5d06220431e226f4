//! The write budget: a large object that is edited often would fill etcd with old versions of its copies and revisions.
//!
//! Each spender leaves a tenth of what the others have left, so none can shut the others out, and those that keep
//! asking come to equal parts. A write counts against the others only once it is stored.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;

const WINDOW: Duration = Duration::from_secs(60);
const SLICE: Duration = Duration::from_secs(1);

/// Who has a part of the budget, by the UID of a Share. Its revisions have their own, so that the correction of a
/// mistake does not wait behind the mistake's copies.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Spender {
    Copies(String),
    Revisions(String),
}

pub struct Budget {
    ledger: Mutex<Ledger>,
    waits: Counter,
}

/// Bytes that are being written. They count as stored when this is dropped.
pub struct Spending<'a> {
    budget: &'a Budget,
    spender: Spender,
    bytes: usize,
    is_stored: bool,
}

impl Budget {
    pub fn new(limit: usize, waits: Counter) -> Self {
        Self { ledger: Mutex::new(Ledger { limit, ..Ledger::default() }), waits }
    }

    /// Takes the bytes, or says when to ask again.
    pub fn take(&self, spender: Spender, bytes: usize) -> Result<Spending<'_>, Instant> {
        self.ledger.lock().take(&spender, bytes, Instant::now()).inspect_err(|_| _ = self.waits.inc())?;
        Ok(Spending { budget: self, spender, bytes, is_stored: true })
    }

    /// Counts bytes that cannot wait.
    pub fn charge(&self, spender: Spender, bytes: usize) {
        self.ledger.lock().store(spender, bytes, Instant::now());
    }
}

impl Spending<'_> {
    /// Gives the bytes back, for a write that stored nothing.
    pub fn refund(mut self) {
        self.is_stored = false;
    }
}

impl Drop for Spending<'_> {
    fn drop(&mut self) {
        self.budget.ledger.lock().settle(&self.spender, self.bytes, self.is_stored, Instant::now());
    }
}

#[derive(Default)]
struct Ledger {
    limit: usize,
    /// What was stored in the last minute, oldest first.
    slices: VecDeque<Slice>,
    in_flight: HashMap<Spender, usize>,
}

struct Slice {
    start: Instant,
    total: usize,
    by: HashMap<Spender, usize>,
}

impl Slice {
    fn expiry(&self) -> Instant {
        self.start + SLICE + WINDOW
    }
}

impl Ledger {
    fn take(&mut self, spender: &Spender, bytes: usize, now: Instant) -> Result<(), Instant> {
        self.slices.retain(|slice| slice.expiry() > now);
        let in_flight = self.in_flight.get(spender).copied().unwrap_or_default();
        let own: usize = self.slices.iter().filter_map(|slice| slice.by.get(spender)).sum();
        let others = self.slices.iter().map(|slice| slice.total).sum::<usize>() - own;
        let left = self.limit.saturating_sub(others);
        // A first write may take all that is left, and one above the whole budget gets a minute to itself.
        let fits = match own + in_flight {
            0 => bytes <= left || others == 0,
            spent => spent + bytes <= left - left / 10,
        };
        if !fits {
            // A write that is under way may yet be refunded.
            return Err(self.slices.front().filter(|_| in_flight == 0).map_or(now + SLICE, Slice::expiry));
        }
        self.in_flight.insert(spender.clone(), in_flight + bytes);
        Ok(())
    }

    fn settle(&mut self, spender: &Spender, bytes: usize, is_stored: bool, now: Instant) {
        let rest = self.in_flight.remove_entry(spender).filter(|(_, all)| *all > bytes);
        self.in_flight.extend(rest.map(|(spender, all)| (spender, all - bytes)));
        if is_stored {
            self.store(spender.clone(), bytes, now);
        }
    }

    fn store(&mut self, spender: Spender, bytes: usize, now: Instant) {
        self.slices.retain(|slice| slice.expiry() > now);
        let open = self.slices.pop_back_if(|slice| now < slice.start + SLICE);
        let mut slice = open.unwrap_or_else(|| Slice { start: now, total: 0, by: HashMap::new() });
        slice.total += bytes;
        *slice.by.entry(spender).or_default() += bytes;
        self.slices.push_back(slice);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    const LIMIT: usize = 1 << 20;

    fn ledger() -> Ledger {
        Ledger { limit: LIMIT, ..Ledger::default() }
    }

    fn share(number: u8) -> Spender {
        Spender::Copies(number.to_string())
    }

    fn write(ledger: &mut Ledger, spender: &Spender, bytes: usize, now: Instant) -> Result<(), Instant> {
        ledger.take(spender, bytes, now).map(|()| ledger.settle(spender, bytes, true, now))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

        #[test]
        fn no_minute_exceeds_the_budget_and_every_write_gets_its_turn(writes in vec((0..3_000u64, 0..3u8, 1..LIMIT / 3), 1..120)) {
            let (mut ledger, mut now, mut made) = (ledger(), Instant::now(), Vec::new());
            for (pause, number, bytes) in writes {
                now += Duration::from_millis(pause);
                let asked = now;
                while let Err(later) = write(&mut ledger, &share(number), bytes, now) {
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
    fn a_share_leaves_room_for_another_and_for_its_own_next_revision() {
        let (mut ledger, now) = (ledger(), Instant::now());
        while write(&mut ledger, &share(0), 1000, now).is_ok() {}
        assert_eq!((0..40).filter(|_| write(&mut ledger, &share(1), 1000, now).is_ok()).count(), 40);
        assert_eq!(write(&mut ledger, &Spender::Revisions("0".into()), 60_000, now), Ok(()));
    }

    #[test]
    fn shares_that_keep_asking_get_equal_parts_whoever_came_first() {
        let (mut ledger, start, mut written) = (ledger(), Instant::now(), [0, 0]);
        while write(&mut ledger, &share(0), 1000, start).is_ok() {}
        for turn in 0..4000 {
            let number = turn % 2;
            written[number] += usize::from(write(&mut ledger, &share(number as u8), 1000, start + 2 * WINDOW).is_ok());
        }
        assert!(written[0].abs_diff(written[1]) <= 1 && written[0] > 450, "{written:?}");
    }

    #[test]
    fn writes_under_way_hold_back_only_their_own_share_and_not_for_long() {
        let (mut ledger, now) = (ledger(), Instant::now());
        assert_eq!(ledger.take(&share(0), LIMIT / 2, now), Ok(()));
        assert_eq!(write(&mut ledger, &share(1), LIMIT / 4, now), Ok(()));
        assert_eq!(ledger.take(&share(0), LIMIT / 2, now), Err(now + SLICE));
        assert_eq!(write(&mut ledger, &share(1), LIMIT / 8, now), Ok(()));
        ledger.settle(&share(0), LIMIT / 2, false, now);
        assert_eq!(ledger.take(&share(0), LIMIT / 2, now), Ok(()));
    }

    #[test]
    fn an_object_above_the_budget_is_written_once_a_minute() {
        let (mut ledger, now) = (ledger(), Instant::now());
        assert_eq!(write(&mut ledger, &share(0), 2 * LIMIT, now), Ok(()));
        assert_eq!(write(&mut ledger, &share(0), 2 * LIMIT, now), Err(now + WINDOW + SLICE));
    }
}
