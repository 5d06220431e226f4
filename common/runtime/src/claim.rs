//! How long the leader may still write. The election moves that time, and the client checks it before it sends.

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

/// The time until which this replica may act as leader. Once past, it never moves again.
pub(crate) struct Claim {
    end: Mutex<Instant>,
    given_up: Notify,
}

impl Claim {
    pub fn until(end: Instant) -> Self {
        Self { end: Mutex::new(end), given_up: Notify::new() }
    }

    pub fn holds(&self) -> bool {
        Instant::now() < self.end()
    }

    pub fn end(&self) -> Instant {
        *self.end.lock()
    }

    pub fn move_to(&self, end: Instant) {
        let mut current = self.end.lock();
        if Instant::now() < *current {
            *current = end;
        }
    }

    pub fn give_up(&self) {
        self.move_to(Instant::now());
        self.given_up.notify_one();
    }

    /// Returns once it has been given up.
    pub async fn given_up(&self) {
        self.given_up.notified().await;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_claim_that_ran_out_is_not_revived_by_a_late_renewal() {
        let later = Instant::now() + Duration::from_secs(3600);
        let claim = Claim::until(later);
        assert!(claim.holds());
        claim.move_to(Instant::now());
        claim.move_to(later);
        assert!(!claim.holds());
    }
}
