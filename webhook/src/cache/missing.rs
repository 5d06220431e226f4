//! What reviews have found out about missing copies: which other objects have their names, and which are awaited.

use std::{collections::HashMap, time::Duration};

use podshare_api::ObjectRef;
use podshare_inject::Rule;
use tokio::time::Instant;

/// How long we believe, without a watch, that a namespace still has its own object.
const REMEMBER: Duration = Duration::from_secs(10);

/// Saves later Pods from repeating an earlier Pod's API read, or its wait.
#[derive(Default)]
pub struct Missing {
    /// Objects that are no copies, and when each entry expires.
    others: HashMap<ObjectRef, Instant>,
    /// By namespace: the Shares whose copy is awaited, and until when. A past deadline stays until the copy comes.
    waits: HashMap<String, Vec<(Rule, Instant)>>,
    /// A wait has run out, and no copy has been written anywhere since: the syncer may be down.
    pub stalled: bool,
}

impl Missing {
    /// Whether a recent read found the namespace's own object here.
    pub fn has_other(&self, object: &ObjectRef) -> bool {
        self.others.get(object).is_some_and(|until| *until > Instant::now())
    }

    /// Notes that a read found the namespace's own object here.
    pub fn remember_other(&mut self, object: ObjectRef) {
        let now = Instant::now();
        // Expired entries are dropped just before the map would grow.
        if self.others.len() == self.others.capacity() {
            self.others.retain(|_, until| *until > now);
        }
        self.others.insert(object, now + REMEMBER);
    }

    /// Forgets the namespaces' own objects, so that the next Pod reads each again.
    pub fn forget_others(&mut self) {
        self.others.clear();
    }

    /// When the one wait for this copy ends, or ended. If there has been none, it starts now.
    pub fn deadline(&mut self, namespace: &str, rule: &Rule, wait: Duration) -> Instant {
        let waits = self.waits.entry(namespace.to_owned()).or_default();
        let started = waits.iter().find(|(awaited, _)| awaited.share == rule.share).map(|(_, deadline)| *deadline);
        started.unwrap_or_else(|| {
            let deadline = Instant::now() + wait;
            waits.push((rule.clone(), deadline));
            deadline
        })
    }

    /// Keeps the waits that pass `awaited`, in one namespace or in all. A copy whose wait is dropped can be awaited again.
    pub fn retain_waits(&mut self, within: Option<&str>, awaited: impl Fn(&str, &Rule) -> bool) {
        let keep = |namespace: &str, waits: &mut Vec<(Rule, Instant)>| {
            waits.retain(|(rule, _)| awaited(namespace, rule));
            !waits.is_empty()
        };
        match within {
            None => self.waits.retain(|namespace, waits| keep(namespace, waits)),
            Some(namespace) => {
                if self.waits.get_mut(namespace).is_some_and(|waits| !keep(namespace, waits)) {
                    self.waits.remove(namespace);
                }
            }
        }
    }
}
