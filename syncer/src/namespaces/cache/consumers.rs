//! Every Pod and workload, and how each stands towards the Shares that follow their consumers. It is empty while none does.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::{Mutex, MutexGuard};
use podshare_api::Timestamp;
use podshare_plan::assignment::Assignment;
use podshare_plan::consumer::{Current, Index, Key, Observed, Summary, Survey};
use podshare_runtime::Change;

#[derive(Default)]
pub struct ConsumerCache(Mutex<Consumers>);

#[derive(Default)]
pub struct Consumers {
    pub index: Index,
    /// By Share.
    pub surveys: BTreeMap<Arc<str>, Survey>,
    /// By namespace, the kinds that podshare may not list there.
    forbidden: BTreeMap<String, BTreeSet<&'static str>>,
    /// Whether every watch has listed.
    is_synced: bool,
}

/// Whom a change is news to.
pub enum News {
    /// Every Share, in every namespace.
    All,
    /// Every Share, in a namespace that has got its first consumer or lost its last.
    Namespace(Arc<str>),
    Shares(Vec<Arc<str>>),
}

impl ConsumerCache {
    /// No other lock may be taken while this one is held.
    pub fn lock(&self) -> MutexGuard<'_, Consumers> {
        self.0.lock()
    }
}

impl Consumers {
    /// The kinds that podshare may not list in a namespace; `None` until every watch has listed.
    pub fn forbidden(&self, namespace: &str) -> Option<BTreeSet<&'static str>> {
        self.is_synced.then(|| self.forbidden.get(namespace).cloned().unwrap_or_default())
    }

    /// Takes news from the watch of `kind` that covers one namespace or all; `None` if that watch is forbidden.
    pub fn apply(
        &mut self,
        kind: &'static str,
        within: Option<&str>,
        change: Option<Change<Observed>>,
        is_synced: bool,
    ) -> News {
        let now = Timestamp::now();
        self.is_synced = is_synced;
        let listed = match change {
            Some(Change::Applied(object)) => {
                let is_first = self.index.within(object.namespace()).next().is_none();
                let keys = self.index.insert(object, now);
                return self.update(&keys, is_first);
            }
            Some(Change::Deleted(object)) => {
                let keys = self.index.remove(&object);
                let was_last = self.index.within(object.namespace()).next().is_none();
                return self.update(&keys, was_last);
            }
            Some(Change::Listed(all)) => Some(all),
            None => None,
        };
        if let Some(kinds) = within.map(|namespace| self.forbidden.entry(namespace.into()).or_default()) {
            _ = if listed.is_some() { kinds.remove(kind) } else { kinds.insert(kind) };
        }
        self.index.replace(kind, within, listed.unwrap_or_default(), now);
        for survey in self.surveys.values_mut() {
            let covered =
                Vec::from_iter(survey.namespaces().filter(|it| within.is_none_or(|within| *within == ***it)).cloned());
            covered.iter().for_each(|namespace| survey.update_within(namespace, &self.index, now));
        }
        News::All
    }

    /// Judges some workloads of one namespace again, for every Share.
    pub fn update(&mut self, keys: &[Key], is_first_or_last: bool) -> News {
        let (now, mut shares) = (Timestamp::now(), Vec::new());
        for (share, survey) in &mut self.surveys {
            shares.extend(keys.iter().filter(|key| survey.update(key, &self.index, now)).map(|_| share.clone()));
        }
        keys.first()
            .filter(|_| is_first_or_last)
            .map_or(News::Shares(shares), |key| News::Namespace(key.namespace.clone()))
    }

    /// Replaces a Share's copy in a namespace, and returns whether that is news.
    pub fn set_copy(&mut self, share: &Arc<str>, namespace: &Arc<str>, copy: Option<Current>) -> bool {
        let survey = if copy.is_some() {
            Some(self.surveys.entry(share.clone()).or_default())
        } else {
            self.surveys.get_mut(share)
        };
        survey.is_some_and(|survey| survey.set_copy(namespace, copy, &self.index, Timestamp::now()))
    }

    /// How a Share's consumers stand. The survey of one that no longer follows them is dropped.
    pub fn summarise(&mut self, share: &Arc<str>, assignment: Option<&Assignment>) -> Summary {
        let Some(Assignment { rollout, .. }) = assignment.filter(|it| it.follows_consumers() && self.is_synced) else {
            self.surveys.remove(share);
            return Summary::default();
        };
        let survey = self.surveys.entry(share.clone()).or_default();
        survey.summarise(rollout.revision, &rollout.failed, &self.index, Timestamp::now())
    }
}
