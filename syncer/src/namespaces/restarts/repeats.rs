//! Spaces out restarts of one workload for one change, so that neither a refusal nor a GitOps tool makes a loop.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use podshare_api::Digest;
use podshare_plan::restart::{Mark, Owner};

/// If a GitOps tool takes the mark off while old Pods remain, it goes back on after this long, doubling each time.
const AFTER_RESTART: Duration = Duration::from_secs(60);
/// While a refused workload waits, the others get its place under the cap.
const AFTER_REFUSAL: Duration = Duration::from_secs(2);
const MEMORY: Duration = Duration::from_secs(180);

/// The last attempt at each workload.
#[derive(Default)]
pub struct Repeats(HashMap<(String, Owner), Attempt>);

struct Attempt {
    change: Change,
    made: bool,
    repeats: u32,
    not_before: Instant,
}

/// The digest and `resourceVersion` of each Share's copy.
type Change = BTreeMap<String, (Digest, String)>;

fn change(mark: &Mark) -> Change {
    mark.shares.iter().map(|(share, it)| (share.clone(), (it.digest, it.copy_version.clone()))).collect()
}

impl Repeats {
    fn earlier(&self, namespace: &str, owner: &Owner, mark: &Mark) -> Option<&Attempt> {
        self.0.get(&(namespace.to_owned(), owner.clone())).filter(|attempt| attempt.change == change(mark))
    }

    pub fn allows(&self, namespace: &str, owner: &Owner, mark: &Mark, now: Instant) -> bool {
        self.earlier(namespace, owner, mark).is_none_or(|attempt| now >= attempt.not_before)
    }

    /// Notes a restart that was `made`, or else refused.
    pub fn record(&mut self, namespace: String, owner: Owner, mark: &Mark, made: bool, now: Instant) {
        let earlier = self.earlier(&namespace, &owner, mark).filter(|attempt| attempt.made == made);
        let repeats = earlier.map_or(0, |attempt| attempt.repeats + 1);
        let first = if made { AFTER_RESTART } else { AFTER_REFUSAL };
        let not_before = now + podshare_runtime::pause_after(repeats, first, 64 * first);
        self.0.insert((namespace, owner), Attempt { change: change(mark), made, repeats, not_before });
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

    fn mark(copy_version: &str) -> Mark {
        let entry = serde_json::json!({"digest": "89g4tffbfk", "copyVersion": copy_version});
        serde_json::from_value(serde_json::json!({"at": "2026-01-01T00:00:00.000000Z", "shares": {"env": entry}}))
            .unwrap()
    }

    #[test]
    fn the_same_change_waits_twice_as_long_each_time_and_a_new_one_does_not_wait() {
        let owner = Owner { kind: "Deployment".into(), name: "web".into() };
        let (mut repeats, mut now) = (Repeats::default(), Instant::now());
        for (made, seconds) in [(false, 2), (false, 4), (true, 60), (true, 120), (true, 240)] {
            assert!(repeats.allows("a", &owner, &mark("1"), now));
            repeats.record("a".into(), owner.clone(), &mark("1"), made, now);
            assert!(!repeats.allows("a", &owner, &mark("1"), now));
            assert!(repeats.allows("a", &owner, &mark("2"), now) && repeats.allows("b", &owner, &mark("1"), now));
            let next = repeats.next_after(now).unwrap();
            assert_eq!(next - now, Duration::from_secs(seconds));
            now = next;
        }
    }
}
