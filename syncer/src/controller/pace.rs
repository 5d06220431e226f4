//! Spaces out one Share's revisions, so that a flood of edits merges into a few. Each revision stays in etcd for a while,
//! and each leaves a version in every target of a versioned Share.

use std::time::{Duration, Instant};

/// This many may come at once, which is more than a person makes.
const BURST: u32 = 10;
/// After those, one may come in each such time.
const INTERVAL: Duration = Duration::from_secs(3);

/// When the revisions so far would all have been stored, had they kept the interval.
#[derive(Default)]
pub struct Pace(Option<Instant>);

impl Pace {
    /// When the next revision may be stored, if not now.
    pub fn check(&self, now: Instant) -> Result<(), Instant> {
        let ahead = self.0.map_or(Duration::ZERO, |end| end.saturating_duration_since(now));
        ahead.checked_sub((BURST - 1) * INTERVAL).filter(|wait| !wait.is_zero()).map_or(Ok(()), |wait| Err(now + wait))
    }

    pub fn count(&mut self, now: Instant) {
        self.0 = Some(self.0.map_or(now, |end| end.max(now)) + INTERVAL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_then_one_an_interval_and_after_a_rest_a_burst_again() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut passing = |now| (0..100).filter(|_| pace.check(now).map(|()| pace.count(now)).is_ok()).count();
        let times = [0, 0, 1, 2, 100].map(|intervals| start + intervals * INTERVAL);
        assert_eq!(times.map(&mut passing), [10, 0, 1, 1, 10]);
        assert_eq!(pace.check(times[4]), Err(times[4] + INTERVAL));
    }
}
