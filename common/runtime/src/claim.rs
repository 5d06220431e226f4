//! How long the leader may still write. The election moves that time, and the client checks it before it sends.

use parking_lot::Mutex;
use tokio::time::Instant;

/// The time until which this replica may act as leader. Once past, it never moves again.
pub(crate) struct Claim(Mutex<Instant>);

impl Claim {
    pub fn until(end: Instant) -> Self {
        Self(Mutex::new(end))
    }

    pub fn holds(&self) -> bool {
        Instant::now() < self.end()
    }

    pub fn end(&self) -> Instant {
        *self.0.lock()
    }

    pub fn move_to(&self, end: Instant) {
        let mut current = self.0.lock();
        if Instant::now() < *current {
            *current = end;
        }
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
