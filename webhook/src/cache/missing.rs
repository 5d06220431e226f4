//! What reviews have found out about missing copies: what stands under their names, and which are awaited.

use std::{collections::HashMap, sync::Arc, time::Duration};

use podshare_api::{ObjectRef, StringMap};
use podshare_inject::Rule;
use tokio::{sync::OnceCell, time::Instant};

/// How long we believe, without a watch, that a namespace still has its own object under a name, or none.
const REMEMBER: Duration = Duration::from_secs(10);

/// One read, which the first Pod makes for all. It gives podshare's annotations on the object, if that exists.
pub type Read = Arc<OnceCell<Option<StringMap>>>;

/// Saves later Pods from repeating an earlier Pod's API read, or its wait.
#[derive(Default)]
pub struct Missing {
    /// With when each expires.
    pub reads: HashMap<ObjectRef, (Read, Instant)>,
    /// By namespace: the Shares whose copy is awaited, and until when. A past deadline stays until the copy comes.
    waits: HashMap<String, Vec<(Rule, Instant)>>,
    /// A wait has run out, and no copy has been written anywhere since: the syncer may be down.
    pub stalled: bool,
}

impl Missing {
    /// The recent read of an object, or else a new one.
    pub fn read(&mut self, object: &ObjectRef) -> Read {
        let now = Instant::now();
        if let Some((read, _)) = self.reads.get(object).filter(|(_, until)| *until > now) {
            return read.clone();
        }
        // Expired entries are dropped just before the map would grow.
        if self.reads.len() == self.reads.capacity() {
            self.reads.retain(|_, (_, until)| *until > now);
        }
        self.reads.entry(object.clone()).insert_entry((Read::default(), now + REMEMBER)).get().0.clone()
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
