//! The lists of a Pod that podshare adds to, and which of their entries it added at an earlier admission.
//!
//! A Pod can come back: restored, cloned, or after another webhook. It is decided as if it lacked those entries, and
//! the patch then takes its lists from what they hold to what a fresh Pod's would.

use std::collections::BTreeMap;

use derive_more::Display;
use json_patch::Patch;
use podshare_api::{Added, Digest, names};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Pod, patch,
    pod::{Container, Place},
};

/// One list of a Pod. It prints as a JSON pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum List {
    #[display("/spec/imagePullSecrets")]
    PullSecrets,
    #[display("{_0}/env")]
    Env(Place),
    #[display("{_0}/envFrom")]
    EnvFrom(Place),
    #[display("{_0}/volumeMounts")]
    Mounts(Place),
    #[display("/spec/volumes")]
    Volumes,
}

impl List {
    /// Whether podshare's entries go before the Pod's own. Of two that set a variable, the last wins.
    pub(crate) fn is_prepended(self) -> bool {
        matches!(self, Self::Env(_) | Self::EnvFrom(_))
    }
}

/// An entry that a Share gives a Pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Addition {
    pub share: String,
    pub entry: Value,
    pub(crate) digest: Digest,
}

/// All that a Pod is given, in the order that it has in each list.
pub type Additions = BTreeMap<List, Vec<Addition>>;

impl Addition {
    /// `container` is empty for an entry of the Pod as a whole.
    pub(crate) fn new(share: &str, container: &str, entry: &impl Serialize) -> Self {
        Self { share: share.into(), entry: json!(entry), digest: digest(container, entry) }
    }
}

/// It covers the value, so an entry that a user or another webhook has edited is theirs from then on.
fn digest(container: &str, entry: &impl Serialize) -> Digest {
    Digest::of_json(&(container, entry))
}

/// The entries that a Pod's record says podshare added, by list and position, each with its Share.
#[derive(Default)]
pub struct Earlier(BTreeMap<(List, usize), (Digest, String)>);

impl Earlier {
    /// Those of this Pod.
    pub fn of(pod: &Pod<'_>) -> Self {
        let added = pod.record::<Added>(names::ADDED).into_iter();
        let mut recorded: BTreeMap<_, _> =
            added.flat_map(|(share, digests)| digests.into_iter().map(move |it| (it, share.clone()))).collect();
        let mut found = Self::default();
        if recorded.is_empty() {
            return found;
        }
        found.note(&mut recorded, List::PullSecrets, "", &pod.spec.image_pull_secrets);
        found.note(&mut recorded, List::Volumes, "", &pod.spec.volumes);
        let volumes: BTreeMap<_, _> = pod.spec.volumes.iter().enumerate().map(|(at, it)| (&it.name, at)).collect();
        for (place, container) in pod.containers() {
            found.note(&mut recorded, List::Env(place), &container.name, &container.env);
            found.note(&mut recorded, List::EnvFrom(place), &container.name, &container.env_from);
            found.note(&mut recorded, List::Mounts(place), &container.name, &container.volume_mounts);
            // A volume that somebody else has mounted too must stay, or Kubernetes would refuse the Pod.
            let own = found.own(List::Mounts(place), &container.volume_mounts);
            for at in Vec::from_iter(own.filter_map(|(_, mount)| volumes.get(&mount.name))) {
                found.0.remove(&(List::Volumes, *at));
            }
        }
        found
    }

    /// A digest counts once, since podshare adds no entry twice.
    fn note(&mut self, recorded: &mut BTreeMap<Digest, String>, list: List, owner: &str, entries: &[impl Serialize]) {
        for (at, entry) in entries.iter().enumerate() {
            self.0.extend(recorded.remove_entry(&digest(owner, entry)).map(|ours| ((list, at), ours)));
        }
    }

    /// The JSON pointer of each, and its Share.
    pub fn shares(&self) -> BTreeMap<String, String> {
        self.0.iter().map(|((list, at), (_, share))| (format!("{list}/{at}"), share.clone())).collect()
    }

    /// The keys that one Share's variables and mounts name.
    pub fn keys<'p>(&self, pod: &'p Pod<'_>, share: &str) -> Vec<&'p str> {
        let is_of_share = |list, at: &usize| self.0.get(&(list, *at)).is_some_and(|(_, of)| of == share);
        let mut keys = Vec::new();
        for (place, Container { env, volume_mounts: mounts, .. }) in pod.containers() {
            let variables = (0..env.len()).filter(|at| is_of_share(List::Env(place), at));
            keys.extend(variables.filter_map(|at| env[at].key_of(&env[at].name)));
            let mounted = (0..mounts.len()).filter(|at| is_of_share(List::Mounts(place), at));
            keys.extend(mounted.map(|at| &*mounts[at].sub_path).filter(|key| !key.is_empty()));
        }
        keys
    }

    pub(crate) fn contains(&self, entry: (List, usize)) -> bool {
        self.0.contains_key(&entry)
    }

    /// The other entries of a list, with their positions.
    pub(crate) fn own<'a, T>(&self, list: List, entries: &'a [T]) -> impl Iterator<Item = (usize, &'a T)> + Clone {
        entries.iter().enumerate().filter(move |(at, _)| !self.contains((list, *at)))
    }

    /// Makes `additions` the only entries of podshare's in the Pod.
    pub(crate) fn replace(&self, pod: &Pod<'_>, additions: &Additions, patch: &mut Patch) {
        let of_containers = pod.containers().flat_map(|(place, it)| {
            [
                (List::Env(place), it.env.len()),
                (List::EnvFrom(place), it.env_from.len()),
                (List::Mounts(place), it.volume_mounts.len()),
            ]
        });
        let of_pod = [(List::PullSecrets, pod.spec.image_pull_secrets.len()), (List::Volumes, pod.spec.volumes.len())];
        for (list, length) in of_containers.chain(of_pod) {
            let present = (0..length).map(|at| self.0.get(&(list, at)).map(|(digest, _)| *digest));
            rewrite(list, present.collect(), additions.get(&list).map_or(&[], Vec::as_slice), patch);
        }
    }
}

/// `present` has a digest for each of podshare's entries. One that is still wanted is moved, not written anew, and so
/// keeps the fields that others have set and that are not read here.
fn rewrite(list: List, mut present: Vec<Option<Digest>>, wanted: &[Addition], patch: &mut Patch) {
    let is_stale = |entry: &Option<Digest>| entry.is_some_and(|digest| wanted.iter().all(|it| it.digest != digest));
    // An empty list may be absent or null in the Pod, and then cannot be inserted into.
    if present.iter().all(is_stale) {
        if !wanted.is_empty() {
            patch::add(patch, list, Value::from_iter(wanted.iter().map(|it| it.entry.clone())));
        } else if !present.is_empty() {
            patch::remove(patch, list);
        }
        return;
    }
    for at in (0..present.len()).rev().filter(|at| is_stale(&present[*at])) {
        patch::remove(patch, format_args!("{list}/{at}"));
    }
    present.retain(|entry| !is_stale(entry));
    // From the list's end inwards, so that no entry shifts one that has been placed.
    for placed in 0..wanted.len() {
        let Addition { entry, digest, .. } =
            &wanted[if list.is_prepended() { placed } else { wanted.len() - 1 - placed }];
        let from = present.iter().position(|it| *it == Some(*digest));
        from.map(|from| present.remove(from));
        let to = if list.is_prepended() { placed } else { present.len() - placed };
        present.insert(to, Some(*digest));
        match from {
            None => patch::add(patch, format_args!("{list}/{to}"), entry.clone()),
            Some(from) if from != to => patch::shift(patch, list, from, to),
            Some(_) => {}
        }
    }
}
