//! Assertions about time: that something comes to be, and that something stays as it is.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use anyhow::ensure;
use podshare_sandbox::{PATIENCE, wait_within};

use super::ok;

/// Looks until what it sees passes `test`, and returns that. A failure shows what it saw last.
#[track_caller]
pub fn eventually<T: Debug>(what: &str, look: impl FnMut() -> T, test: impl Fn(&T) -> bool) -> T {
    eventually_within(PATIENCE, what, look, test)
}

/// [`eventually`], for a deadline that is part of the promise under test.
#[track_caller]
pub fn eventually_within<T: Debug>(
    limit: Duration,
    what: &str,
    mut look: impl FnMut() -> T,
    test: impl Fn(&T) -> bool,
) -> T {
    ok(wait_within(limit, what, || {
        let seen = look();
        ensure!(test(&seen), "last saw {seen:?}");
        Ok(seen)
    }))
}

/// Looks until it sees `wanted`.
#[track_caller]
pub fn eventually_eq<T: Debug + PartialEq<W>, W: Debug>(what: &str, wanted: W, look: impl FnMut() -> T) {
    eventually(&format!("{what} to be {wanted:?}"), look, |seen| *seen == wanted);
}

/// Asserts that what it sees at first is what it sees all through `period`, and returns that.
#[track_caller]
pub fn stays<T: Debug + PartialEq>(what: &str, period: Duration, mut look: impl FnMut() -> T) -> T {
    let (first, start) = (look(), Instant::now());
    while start.elapsed() < period {
        std::thread::sleep(Duration::from_millis(200));
        assert_eq!(look(), first, "{what} changed after {:?}", start.elapsed());
    }
    first
}

/// A number of seconds.
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
