//! Pauses that grow between attempts.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Doubling pauses, each shortened at random by up to half so that replicas do not retry in step.
#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        // backon's jitter can double a pause, so these are half of the 100 ms and 5 s that are meant.
        let (first, longest) = (Duration::from_millis(50), Duration::from_millis(2500));
        Self(
            ExponentialBuilder::new()
                .with_min_delay(first)
                .with_max_delay(longest)
                .with_jitter()
                .without_max_times()
                .build(),
        )
    }
}

impl Backoff {
    /// Sleeps for the next pause.
    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }

    /// The pause that [`Self::wait`] would sleep, for a caller that may be woken sooner.
    pub fn next_pause(&mut self) -> Duration {
        self.0.next().unwrap_or_default()
    }

    /// Tries until it works, and hands each error to `report`.
    pub async fn insist<T, E, F: Future<Output = Result<T, E>>>(attempt: impl Fn() -> F, report: impl Fn(E)) -> T {
        let mut backoff = Self::default();
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(error) => report(error),
            }
            backoff.wait().await;
        }
    }

    /// Starts again from the shortest pause.
    pub fn reset(&mut self) {
        *self = Self::default();
    }
}

/// The pause after so many earlier failures, without jitter. It is for a caller that has many things to retry, and keeps
/// only a count for each.
pub fn pause_after(failures: u32, first: Duration, longest: Duration) -> Duration {
    let pauses = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).with_max_times(32);
    pauses.build().nth(failures as usize).unwrap_or(longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_never_run_out() {
        let mut backoff = Backoff::default();
        for _ in 0..2 {
            for most in [100, 200, 400, 800, 1600, 3200].into_iter().chain([5000; 1000]).map(Duration::from_millis) {
                let pause = backoff.next_pause();
                assert!((most / 2..=most).contains(&pause), "{pause:?} where {most:?} is the most");
            }
            backoff.reset();
        }
    }
}
