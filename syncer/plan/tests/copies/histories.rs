//! No history of edits and deletions, worked off in any order, writes a source or deletes a copy in use.
//!
//! Every object is the ConfigMap `cfg`, so that Shares, sources and copies get in each other's way all the time.

use std::collections::{BTreeMap, BTreeSet};

use podshare_api::{Content, DigestKey, Kind, Namespace, Object, ObjectRef, Prune, Recipe, Share, Timestamp, names};
use podshare_plan::copy::{Disposal, Goal, Next, PruneRecord, ReadBy, References, Rendered, Seen, ShareIndex, Target};
use podshare_plan::share::Identity;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{select, subsequence},
};
use serde_json::{Value, json};

const NAMESPACES: &[&str] = &["a", "b", "c"];
const SHARES: &[&str] = &["one", "two", "three"];

#[derive(Clone, Debug)]
enum Step {
    Apply(&'static str, Value),
    Delete(&'static str),
    /// A user writes the namespace's own object, unless a copy stands there.
    Write(&'static str, u8),
    /// A user deletes whatever stands there.
    Remove(&'static str),
    /// A Pod begins or ceases to use it.
    Use(&'static str, bool),
    Revise(&'static str),
    Work(&'static str, &'static str),
    Settle,
}

fn step() -> impl Strategy<Value = Step> {
    let spec = (
        select(&["a", "b", "c", "typo", "inline"]),
        subsequence(NAMESPACES, 0..=3),
        select(&["Skip", "AdoptIfIdentical", "Overwrite"]),
        select(&["WhenUnused", "WhenUnused", "Immediately", "Never"]),
        // Swapped keys change the content on each way round a ring.
        select(vec![json!([]), json!([{"key": "x", "as": "y"}, {"key": "y", "as": "x"}])]),
    )
        .prop_map(|(source, targets, on_conflict, prune, keys)| {
            let list: Value = targets.iter().map(|name| json!({"name": name})).collect();
            let copy = json!({"onConflict": on_conflict, "prune": prune, "keys": keys});
            let mut spec = json!({"targets": {"includedNamespaces": {"list": list}}, "copy": copy});
            match source {
                "inline" => spec["resource"] = original("", 0),
                _ => spec["source"] = json!(place(source)),
            }
            spec
        });
    let (share, namespace) = (select(SHARES), select(NAMESPACES));
    prop_oneof![
        5 => (share.clone(), spec).prop_map(|(share, spec)| Step::Apply(share, spec)),
        2 => share.clone().prop_map(Step::Delete),
        2 => (namespace.clone(), 0..2_u8).prop_map(|(namespace, value)| Step::Write(namespace, value)),
        1 => namespace.clone().prop_map(Step::Remove),
        2 => (namespace.clone(), any::<bool>()).prop_map(|(namespace, uses)| Step::Use(namespace, uses)),
        2 => share.clone().prop_map(Step::Revise),
        4 => (share, namespace).prop_map(|(share, namespace)| Step::Work(share, namespace)),
        3 => Just(Step::Settle),
    ]
}

fn place(namespace: &str) -> ObjectRef {
    ObjectRef::new(Kind::ConfigMap, namespace, "cfg")
}

fn original(namespace: &str, value: u8) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"namespace": namespace, "name": "cfg"}, "data": {"x": value.to_string(), "y": "y"}})
}

#[derive(Default)]
struct Cluster {
    /// By namespace.
    objects: BTreeMap<String, Object>,
    pods: BTreeSet<&'static str>,
    shares: BTreeMap<&'static str, (Share, Vec<Recipe>)>,
    deleted: BTreeMap<&'static str, PruneRecord>,
    /// By Share: the sources that were no copies when it last saw them.
    originals: BTreeMap<String, BTreeSet<ObjectRef>>,
    index: ShareIndex,
    writes: u32,
}

impl Cluster {
    fn take(&mut self, step: Step) {
        match step {
            Step::Apply(name, spec) => {
                let share: Share =
                    serde_json::from_value(json!({"metadata": {"name": name, "uid": name}, "spec": spec})).unwrap();
                self.index.insert(name, name, Some(crate::goal(&share)));
                self.index.set_sources(&id(name), ReadBy::Spec, share.spec.sources());
                let revisions = self.shares.remove(name).map(|(_, revisions)| revisions);
                self.shares.insert(name, (share, revisions.unwrap_or_default()));
            }
            Step::Delete(name) => self.delete_share(name),
            Step::Write(namespace, value) if self.owner_of(&place(namespace)).is_none() => {
                self.objects.insert(namespace.into(), serde_json::from_value(original(namespace, value)).unwrap());
            }
            Step::Write(..) => {}
            Step::Remove(namespace) => drop(self.objects.remove(namespace)),
            Step::Use(namespace, true) => drop(self.pods.insert(namespace)),
            Step::Use(namespace, false) => drop(self.pods.remove(namespace)),
            Step::Revise(name) => self.revise(name),
            Step::Work(name, namespace) => self.work(name, namespace),
            Step::Settle => self.settle(),
        }
    }

    fn settle(&mut self) {
        let is_quiet = |_: &u32| {
            let before = self.writes;
            for name in SHARES {
                self.revise(name);
                NAMESPACES.iter().for_each(|namespace| self.work(name, namespace));
            }
            self.writes == before
        };
        assert!((0..20).find(is_quiet).is_some(), "the Shares never come to rest");
    }

    fn revise(&mut self, name: &str) {
        let Some((share, revisions)) = self.shares.get_mut(name) else { return };
        let read = |at: &ObjectRef| Some(Content::stored(at.kind, self.objects.get(&at.namespace)?));
        if let Some(recipe) = Recipe::new(&share.spec, read).ok().filter(|recipe| revisions.last() != Some(recipe)) {
            revisions.push(recipe);
            self.writes += 1;
            self.index.set_sources(&id(name), ReadBy::Revisions, revisions.iter().flat_map(Recipe::sources));
        }
        let read: Vec<_> = revisions.iter().flat_map(Recipe::sources).collect();
        for source in read.into_iter().filter(|source| self.objects.contains_key(&source.namespace)) {
            let is_original = self.owner_of(&source).is_none();
            let originals = self.originals.entry(name.into()).or_default();
            originals.remove(&source);
            originals.extend(is_original.then_some(source));
            self.index.set_sources(&id(name), ReadBy::AsOriginal, originals.clone());
        }
    }

    fn delete_share(&mut self, name: &'static str) {
        // The garbage collector goes by owner references, so this much the syncer must have done before.
        NAMESPACES.iter().for_each(|namespace| self.work(name, namespace));
        let Some((share, revisions)) = self.shares.remove(name) else { return };
        self.index.remove(name, name);
        self.originals.remove(name);
        [ReadBy::Spec, ReadBy::Revisions, ReadBy::AsOriginal]
            .iter()
            .for_each(|by| drop(self.index.set_sources(&id(name), *by, [])));
        for namespace in NAMESPACES {
            let mut owners =
                self.objects.get(*namespace).into_iter().flat_map(|it| &it.metadata.owner_references).flatten();
            if owners.any(|owner| owner.uid == name) {
                assert!(share.spec.sources().all(|source| source != place(namespace)));
                self.delete_copy(namespace, name, share.spec.copy.prune);
            }
        }
        if !revisions.is_empty() {
            let record = PruneRecord::new(name, &share.spec, revisions.iter().flat_map(Recipe::sources));
            self.index.set_sources(&id(name), ReadBy::Deleted, record.sources.clone());
            self.index.insert_deleted(Goal::deleted(record.clone()));
            self.deleted.insert(name, record);
        }
    }

    /// What the syncer does for one Share in one namespace.
    fn work(&mut self, name: &'static str, at: &'static str) {
        let namespace = &Namespace::new(at, Default::default());
        let (goal, prune) = match (self.shares.get(name).cloned(), self.deleted.get(name)) {
            (Some((share, revisions)), _) => {
                let Some(recipe) = revisions.last() else { return };
                self.deleted.remove(name);
                self.index.remove_deleted(name);
                self.index.set_sources(&id(name), ReadBy::Deleted, []);
                self.serve(&share, recipe, namespace);
                (crate::goal(&share), share.spec.copy.prune)
            }
            (None, Some(record)) => (Goal::deleted(record.clone()), record.prune),
            (None, None) => return,
        };
        let (seen, mut references) = (self.seen(at), References::default());
        if self.pods.contains(at) {
            references.add("Pod", &json!({"spec": {"volumes": [{"configMap": {"name": "cfg"}}]}}));
        }
        for (copy, disposal) in goal.unwanted(namespace, &seen, &self.index) {
            let is_unused =
                disposal == Disposal::DeleteWhenUnused && references.user_of(copy.kind, &copy.name).is_none();
            if disposal == Disposal::Delete || is_unused {
                self.delete_copy(at, name, prune);
            }
        }
    }

    fn serve(&mut self, share: &Share, recipe: &Recipe, namespace: &Namespace) {
        let (goal, at) = (crate::goal(share), &*namespace.name);
        let wanted = Rendered::new(recipe, namespace, &DigestKey::new(b"key")).unwrap();
        let target = Target {
            namespace,
            seen: &self.seen(at),
            index: &self.index,
            owner_of: &|it| self.owner_of(it),
            now: Timestamp::UNIX_EPOCH,
        };
        if share.spec.targets.selects(namespace, &Default::default())
            && let Next::Write(write) = goal.serve(target, &wanted, Timestamp::UNIX_EPOCH)
        {
            if let Some(before) = self.objects.get(at).filter(|_| self.is_read(at)) {
                let owner = self.owner_of(&place(at));
                assert!(owner.is_some(), "{} writes the source in {at}", goal.share);
                assert!(
                    owner.as_ref() == Some(&goal.share) || before.data == write.object.data,
                    "it changes hands and content"
                );
            }
            let is_awaited = self.originals.values().any(|originals| originals.contains(&place(at)));
            assert!(self.objects.contains_key(at) || !is_awaited, "{} takes the place of a missing source", goal.share);
            let had_copies = self.deleted.values().any(|record| record.sources.contains(&place(at)));
            assert!(!(write.adopts && had_copies), "{} takes the original of a deleted Share", goal.share);
            self.objects.insert(at.into(), write.object);
            self.writes += 1;
        }
        if let Some(owners) = self.seen(at).first().and_then(|copy| goal.released(at, copy, &self.index)) {
            self.objects.get_mut(at).unwrap().metadata.owner_references = Some(owners);
        }
    }

    fn delete_copy(&mut self, namespace: &str, share: &str, prune: Prune) {
        assert_eq!(self.owner_of(&place(namespace)).as_deref(), Some(share), "what is deleted in {namespace}");
        assert!(!self.is_read(namespace), "{share} deletes the source in {namespace}");
        assert!(prune == Prune::Immediately || (prune == Prune::WhenUnused && !self.pods.contains(namespace)));
        self.objects.remove(namespace);
        self.writes += 1;
    }

    /// Worked out apart from the index.
    fn is_read(&self, namespace: &str) -> bool {
        self.shares.values().any(|(share, revisions)| {
            share.spec.sources().chain(revisions.iter().flat_map(Recipe::sources)).any(|it| it == place(namespace))
        })
    }

    fn owner_of(&self, at: &ObjectRef) -> Option<String> {
        names::copy_owner(self.objects.get(&at.namespace)?.annotation(names::COPY)?, &at.namespace, &at.name)
            .map(Into::into)
    }

    fn seen(&self, namespace: &str) -> Vec<Seen> {
        self.objects
            .get(namespace)
            .map(|object| Seen::new(Kind::ConfigMap, object.clone(), &DigestKey::new(b"key")))
            .into_iter()
            .collect()
    }
}

fn id(name: &str) -> Identity {
    Identity { kind: "Share", name: name.into(), uid: name.into() }
}

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn no_history_writes_a_source_deletes_a_copy_in_use_or_makes_a_ring(steps in vec(step(), 1..50)) {
        let mut cluster = Cluster::default();
        let start = [Step::Write("a", 0), Step::Write("b", 0)];
        start.into_iter().chain(steps).chain([Step::Settle]).for_each(|step| cluster.take(step));
    }
}
