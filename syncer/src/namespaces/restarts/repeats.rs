//! Spaces out restarts of one workload for one change, so that neither a refusal nor a GitOps tool makes a loop.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use podshare_api::{Digest, Revision};
use podshare_plan::consumer::{Key, restart::Restart};

/// If a GitOps tool takes the mark off while old Pods remain, it goes back on after this long, doubling each time.
const AFTER_RESTART: Duration = Duration::from_secs(60);
/// While a refused workload waits, the others get its place under the cap.
const AFTER_REFUSAL: Duration = Duration::from_secs(2);
const MEMORY: Duration = Duration::from_secs(180);

/// The last attempt at each workload.
#[derive(Default)]
pub struct Repeats(HashMap<Key, Attempt>);

struct Attempt {
    change: Change,
    made: bool,
    repeats: u32,
    not_before: Instant,
}

/// The digest and the revision of each Share that the restart is for.
type Change = BTreeMap<String, (Option<Digest>, Revision)>;

fn change(Restart { shares, mark, .. }: &Restart) -> Change {
    shares
        .iter()
        .map(|(share, revision)| (share.clone(), (mark.shares.get(share).map(|it| it.digest), *revision)))
        .collect()
}

impl Repeats {
    fn earlier(&self, restart: &Restart) -> Option<&Attempt> {
        self.0.get(&restart.key).filter(|attempt| attempt.change == change(restart))
    }

    pub fn allows(&self, restart: &Restart, now: Instant) -> bool {
        self.earlier(restart).is_none_or(|attempt| now >= attempt.not_before)
    }

    /// Notes a restart that was `made`, or else refused.
    pub fn record(&mut self, restart: &Restart, made: bool, now: Instant) {
        let earlier = self.earlier(restart).filter(|attempt| attempt.made == made);
        let repeats = earlier.map_or(0, |attempt| attempt.repeats + 1);
        let first = if made { AFTER_RESTART } else { AFTER_REFUSAL };
        let not_before = now + podshare_runtime::pause_after(repeats, first, 64 * first);
        self.0.insert(restart.key.clone(), Attempt { change: change(restart), made, repeats, not_before });
    }

    /// Forgets old attempts, and says when the next wait ends, of those that had not at `now`.
    pub fn next_after(&mut self, now: Instant) -> Option<Instant> {
        self.0.retain(|_, attempt| now < attempt.not_before + MEMORY);
        self.0.values().map(|attempt| attempt.not_before).filter(|at| *at > now).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restart(namespace: &str, revision: u64) -> Restart {
        let mark =
            serde_json::json!({"at": "2026-01-01T00:00:00.000000Z", "shares": {"env": {"digest": "89g4tffbfk"}}});
        Restart {
            key: Key { namespace: namespace.into(), owner: "Deployment web".into() },
            uid: String::new(),
            version: String::new(),
            mark: serde_json::from_value(mark).unwrap(),
            shares: vec![("env".into(), Revision(revision))],
        }
    }

    #[test]
    fn the_same_change_waits_twice_as_long_each_time_and_a_new_one_does_not_wait() {
        let (mut repeats, mut now) = (Repeats::default(), Instant::now());
        for (made, seconds) in [(false, 2), (false, 4), (true, 60), (true, 120), (true, 240)] {
            assert!(repeats.allows(&restart("a", 1), now));
            repeats.record(&restart("a", 1), made, now);
            assert!(!repeats.allows(&restart("a", 1), now));
            assert!(repeats.allows(&restart("a", 2), now) && repeats.allows(&restart("b", 1), now));
            let next = repeats.next_after(now).unwrap();
            assert_eq!(next - now, Duration::from_secs(seconds));
            now = next;
        }
    }
}
