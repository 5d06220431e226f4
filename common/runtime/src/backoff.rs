//! Pauses that grow between attempts.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(5);

/// Doubling pauses of up to five seconds, with jitter so that replicas do not retry in step.
#[derive(Debug, Default)]
pub struct Backoff {
    last: Duration,
}

impl Backoff {
    /// Sleeps longer than last time.
    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }

    /// The pause that [`Self::wait`] would sleep, for a caller that may be woken sooner.
    pub fn next_pause(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(FIRST, LONGEST);
        self.last.mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    /// Starts again from the shortest pause.
    pub fn reset(&mut self) {
        self.last = Duration::ZERO;
    }
}
