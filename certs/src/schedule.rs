//! When to issue a certificate and when to start serving it. Pure: the time is an argument.
//!
//! A successor is staged after a third of the lifetime, which puts its CA into the bundle beside the older ones.
//! It is served once the API servers have had time to read that bundle.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

/// The longest time that API servers get to read a new bundle before its certificate is served.
const LONGEST_SETTLING: Duration = Duration::from_secs(600);

/// DNS names and IP addresses.
pub type Names = BTreeSet<String>;

/// When, and for which names, a certificate is valid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terms {
    pub issued: SystemTime,
    pub expires: SystemTime,
    pub names: Names,
}

/// The state that a reconcile has read, from which the next step follows.
pub struct Situation<'a> {
    pub serving: Option<&'a Terms>,
    pub staged: Option<&'a Terms>,
    /// Since when the staged certificate's CA has been in `caBundle` without a break.
    pub staged_trusted_since: Option<SystemTime>,
    pub names: &'a Names,
    pub lifetime: Duration,
    pub now: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// No stored certificate is usable: issue one and serve it at once.
    Replace,
    /// Issue the successor.
    Stage,
    /// Serve the successor.
    Promote,
    /// Nothing is due before then.
    WaitUntil(SystemTime),
}

impl Situation<'_> {
    pub fn step(&self) -> Step {
        let usable = |terms: &&Terms| self.now < terms.expires && terms.names.is_superset(self.names);
        let (due, step) = match (self.serving.filter(usable), self.staged.filter(usable)) {
            (None, None) => return Step::Replace,
            (None, Some(_)) => return Step::Promote,
            (Some(serving), None) => (serving.issued + self.life(serving) / 3, Step::Stage),
            (Some(serving), Some(staged)) => {
                let Some(trusted) = self.staged_trusted_since else {
                    return Step::WaitUntil(serving.expires.min(staged.expires));
                };
                // After a long outage a certificate may be about to expire, so wait at most half of the time left.
                let left = between(trusted, serving.expires.min(staged.expires));
                (trusted + (self.life(staged) / 6).min(LONGEST_SETTLING).min(left / 2), Step::Promote)
            }
        };
        if self.now < due { Step::WaitUntil(due) } else { step }
    }

    /// A shorter `--cert-lifetime` also applies to certificates that were issued before it was set.
    fn life(&self, terms: &Terms) -> Duration {
        between(terms.issued, terms.expires).min(self.lifetime)
    }
}

pub fn between(earlier: SystemTime, later: SystemTime) -> Duration {
    later.duration_since(earlier).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    /// The Secret and the bundle, with a replica that acts on them.
    struct World {
        serving: Option<Terms>,
        staged: Option<Terms>,
        trusted_since: Option<SystemTime>,
        names: Names,
        lifetime: Duration,
        now: SystemTime,
    }

    impl World {
        fn new(seconds: u64) -> Self {
            let (names, lifetime) = (Names::from(["a".to_owned()]), Duration::from_secs(seconds));
            Self { serving: None, staged: None, trusted_since: None, names, lifetime, now: SystemTime::UNIX_EPOCH }
        }

        /// Acts until nothing is due, and gives the steps taken and the time of the next.
        fn settle(&mut self) -> (Vec<Step>, SystemTime) {
            let mut steps = Vec::new();
            loop {
                let Self { trusted_since: staged_trusted_since, lifetime, now, ref names, .. } = *self;
                let (serving, staged) = (self.serving.as_ref(), self.staged.as_ref());
                let step = Situation { serving, staged, staged_trusted_since, names, lifetime, now }.step();
                let fresh = Some(Terms { issued: now, expires: now + lifetime, names: names.clone() });
                match step {
                    Step::WaitUntil(due) => return (steps, due),
                    Step::Replace => (self.serving, self.staged) = (fresh, None),
                    Step::Stage => (self.staged, self.trusted_since) = (fresh, Some(now)),
                    Step::Promote => self.serving = self.staged.take(),
                }
                steps.push(step);
                assert!(steps.len() <= 3, "no end of {steps:?}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_replica_that_runs_late_still_rotates_with_overlap(
            seconds in prop_oneof![10..100_u64, 100..40_000_000_u64], delays in vec(0.0..0.2_f64, 20),
        ) {
            let mut world = World::new(seconds);
            let (_, mut due) = world.settle();
            let mut promotions = 0;
            for delay in delays {
                world.now = due + world.lifetime.mul_f64(delay);
                prop_assert!(world.now < world.serving.as_ref().unwrap().expires, "served an expired certificate");
                let trusted_for = world.trusted_since.map(|since| between(since, world.now));
                let steps;
                (steps, due) = world.settle();
                prop_assert!(!steps.contains(&Step::Replace));
                if steps.contains(&Step::Promote) {
                    prop_assert!(trusted_for >= Some((world.lifetime / 6).min(LONGEST_SETTLING)));
                    promotions += 1;
                }
            }
            prop_assert!(promotions >= 10);
        }

        #[test]
        fn after_any_outage_rename_or_new_lifetime_the_served_certificate_is_right(
            changes in vec((0..200_u64, "[ab]", 10..100_u64), 1..20),
        ) {
            let mut world = World::new(10);
            for (outage, name, seconds) in changes {
                world.now += Duration::from_secs(outage);
                (world.names, world.lifetime) = ([name].into(), Duration::from_secs(seconds));
                let (_, due) = world.settle();
                let serving = world.serving.as_ref().unwrap();
                prop_assert_eq!(&serving.names, &world.names);
                prop_assert!(world.now < due && due < serving.expires);
            }
        }
    }

    #[test]
    fn a_successor_that_the_api_server_does_not_trust_is_not_served() {
        let mut world = World::new(60);
        world.now = world.settle().1;
        assert_eq!(world.settle().0, [Step::Stage]);
        world.trusted_since = None;
        world.now += Duration::from_secs(39);
        assert_eq!(world.settle().0, []);
    }
}
