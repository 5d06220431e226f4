//! Pauses that grow between attempts.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Doubling pauses, each shortened at random by up to half so that replicas do not retry in step.
#[derive(Debug)]
pub struct Backoff {
    builder: ExponentialBuilder,
    pauses: ExponentialBackoff,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::between(Duration::from_millis(100), Duration::from_secs(5))
    }
}

impl Backoff {
    /// Pauses that start at no more than `first`, and never exceed `longest`.
    pub fn between(first: Duration, longest: Duration) -> Self {
        // Halved, because backon's jitter can double a pause.
        let builder = ExponentialBuilder::new().with_min_delay(first / 2).with_max_delay(longest / 2);
        let builder = builder.with_jitter().without_max_times();
        Self { builder, pauses: builder.build() }
    }

    /// Sleeps for the next pause.
    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }

    /// The pause that [`Self::wait`] would sleep, for a caller that may be woken sooner.
    pub fn next_pause(&mut self) -> Duration {
        self.pauses.next().unwrap_or_default()
    }

    /// Starts again from the shortest pause.
    pub fn reset(&mut self) {
        self.pauses = self.builder.build();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_never_run_out() {
        let mut backoff = Backoff::between(Duration::from_secs(2), Duration::from_secs(30));
        for _ in 0..2 {
            for most in [2, 4, 8, 16].into_iter().chain([30; 1000]).map(Duration::from_secs) {
                let pause = backoff.next_pause();
                assert!((most / 2..=most).contains(&pause), "{pause:?} where {most:?} is the most");
            }
            backoff.reset();
        }
    }
}
