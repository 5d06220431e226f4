//! Rolls the workloads whose Pods missed a Share by moments. It lists Pods when a Share becomes ready to inject in a
//! namespace, and so needs no lasting watch.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use podshare_api::{Namespace, Share, Timestamp};
use podshare_inject::{MESH_CONTAINERS, Rule, ShareRules};
use podshare_plan::consumer::{
    Current, Index, Pod,
    missed::{self, MOMENTS},
};
use podshare_runtime::{ApiError, Resource};
use tokio::sync::Notify;

use crate::{
    consumers,
    namespaces::{queue::Key, state::State},
};

/// Time for the API server and every webhook to learn of the Share and the label, and for the Pods that they admitted
/// before that to be stored.
const DELAY: Duration = Duration::from_secs(2);
/// With more namespaces than this, one list of the whole cluster is cheaper than one of each.
const MOST_LISTS: usize = 20;

/// By namespace, the Shares that have become ready to inject there, and when.
type Ready = BTreeMap<Arc<str>, BTreeMap<Arc<str>, Timestamp>>;

/// The namespaces that have yet to be looked at.
#[derive(Default)]
pub struct Missed {
    ready: Mutex<Ready>,
    news: Notify,
}

impl Missed {
    pub fn push(&self, Key { share, namespace }: &Key, since: Timestamp) {
        self.ready.lock().entry(namespace.clone()).or_default().insert(share.clone(), since);
        self.news.notify_one();
    }
}

/// Never returns.
pub async fn mend(state: Arc<State>) {
    loop {
        state.missed.news.notified().await;
        let mut ready = std::mem::take(&mut *state.missed.ready.lock());
        tokio::time::sleep(DELAY).await;
        if let Err(error) = mend_all(&state, &mut ready).await {
            tracing::warn!("{error}");
        }
        for (namespace, shares) in ready {
            for (share, since) in shares.into_iter().filter(|(_, since)| Timestamp::now() < *since + MOMENTS) {
                state.missed.push(&Key { share, namespace: namespace.clone() }, since);
            }
        }
    }
}

/// Leaves in `ready` what must be tried again.
async fn mend_all(state: &State, ready: &mut Ready) -> Result<(), ApiError> {
    let suspects = suspects(state, ready).await?;
    ready.retain(|namespace, _| suspects.contains(&**namespace));
    for (namespace, shares) in ready.clone() {
        if mend_namespace(state, &namespace, &shares).await? {
            ready.remove(&namespace);
        }
    }
    Ok(())
}

/// The namespaces with a young Pod that may lack a Share which is ready there.
async fn suspects(state: &State, ready: &Ready) -> Result<BTreeSet<String>, ApiError> {
    // Looking at a copy can render it, so each is looked at once, and only if a young Pod asks for it.
    let mut copies = BTreeMap::new();
    let mut suspect = |pod: Pod| {
        let (namespace, shares) = ready.get_key_value(&*pod.namespace)?;
        let mut recent = shares.iter().filter(|(_, since)| **since < pod.created + MOMENTS);
        let is_suspect = recent.any(|(share, _)| {
            let copy = copies.entry((namespace, share)).or_insert_with(|| copy_in(state, share, namespace));
            copy.as_ref().is_some_and(|copy| missed::may_lack(&pod, copy))
        });
        is_suspect.then(|| namespace.to_string())
    };
    let is_whole = ready.len() > MOST_LISTS && state.context.scope.watched.is_empty();
    let lists = if is_whole { vec![None] } else { ready.keys().map(|namespace| Some(&**namespace)).collect() };
    let mut suspects = BTreeSet::new();
    for within in lists {
        let query = Resource::POD.all().within(within).metadata_only();
        match state.context.client.list(&query, |pod| suspects.extend(suspect(pod))).await {
            // In a confined install, a namespace takes podshare's Role with it when it is deleted.
            Err(error) if error.is_forbidden() => tracing::warn!("{error}"),
            listed => drop(listed?),
        }
    }
    Ok(suspects)
}

/// Returns whether nothing is left to do there.
async fn mend_namespace(
    state: &State,
    name: &Arc<str>,
    shares: &BTreeMap<Arc<str>, Timestamp>,
) -> Result<bool, ApiError> {
    let Some(namespace) = state.namespaces.get(name) else { return Ok(true) };
    let (mut copies, mut rules) = (Vec::new(), Vec::new());
    for (share, since) in shares {
        if let Some((copy, rule)) = served(state, share, &namespace).await? {
            copies.push((copy, *since));
            rules.push(rule);
        }
    }
    let (client, mut index, skipped) = (&state.context.client, Index::default(), MESH_CONTAINERS.map(String::from));
    let inspect = |pod: &mut Pod, json: &str| {
        copies
            .iter()
            .zip(&rules)
            .for_each(|((copy, _), rule)| missed::note_lack(pod, json, copy, &namespace, rule, &skipped))
    };
    consumers::list_pods(client, &mut index, Some(name), inspect).await?;
    if index.within(name).flat_map(|(_, consumer)| &consumer.pods).any(|pod| !pod.lacks.is_empty()) {
        consumers::list_workloads(client, &mut index, Some(name)).await?;
    }
    let mut is_done = true;
    for (key, consumer) in index.within(name) {
        let Some((restart, deletions)) = missed::mend(key, consumer, &copies, Timestamp::now()) else { continue };
        if let Some(value) = consumer.workload.as_ref().and_then(|workload| workload.permission.unknown_value()) {
            restart
                .shares
                .iter()
                .for_each(|(share, _)| super::warn_of_unknown_value(state, share, key, &restart.uid, value));
        } else if let Err(error) = super::make(state, &restart).await {
            is_done &= error.is_refusal() || error.is_not_found();
        } else {
            for deletion in &deletions {
                super::delete(state, deletion, "which lacked the Share").await;
            }
        }
    }
    Ok(is_done)
}

/// A Share's copy in a namespace, and the rule that the webhook has for it.
async fn served(state: &State, name: &str, namespace: &Namespace) -> Result<Option<(Current, Rule)>, ApiError> {
    let share: Option<Share> = state.context.client.get(&Resource::SHARE.named(None, name)).await?;
    let copy = copy_in(state, name, &namespace.name);
    Ok(copy.zip(share.map(|share| Rule::clone(ShareRules::new(&share).get(namespace)))))
}

fn copy_in(state: &State, share: &str, namespace: &Arc<str>) -> Option<Current> {
    state.shares.get(share).and_then(|entry| state.view(&entry, namespace).copy(&state.context.scope))
}
