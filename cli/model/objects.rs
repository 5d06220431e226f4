//! The Secrets and ConfigMaps of a [`World`](super::World). A Share's copies mostly differ only in where they stand, so
//! such copies are kept once.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use podshare_api::{Digest, Kind, Object, ObjectRef, names};

/// What [`is_key`] asks for.
pub const KEY_RULE: &str = "a key needs 1 to 253 letters, digits, '-', '_' and '.', and no leading '..'";

/// Whether a Secret or ConfigMap may have this key. Never show one that it may not: a typo can make a value part of it.
pub fn is_key(key: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=253).contains(&key.len()) && key.chars().all(is_allowed) && key != "." && !key.starts_with("..")
}

#[derive(Clone, Default)]
pub struct Objects {
    /// By kind and namespace, sorted by name.
    all: [BTreeMap<String, Vec<Arc<Stored>>>; 2],
    /// By name, the last that was added.
    last: HashMap<String, Arc<Stored>>,
    /// By Share, how the names of its copies begin.
    stems: HashMap<String, BTreeSet<String>>,
}

#[derive(PartialEq)]
struct Stored {
    name: String,
    /// The Share whose copy it is.
    share: Option<String>,
    /// Without its namespace, and without the marker of a copy, which names that.
    object: Object,
}

impl Stored {
    fn in_namespace(&self, namespace: &str) -> Object {
        let mut object = self.object.clone();
        object.metadata.namespace = Some(namespace.into());
        if let Some(share) = &self.share {
            let marker = names::copy_marker(share, namespace, &self.name);
            object.metadata.annotations.get_or_insert_default().insert(names::COPY.into(), marker);
        }
        object
    }
}

impl Objects {
    /// Adds an object, or replaces it.
    pub fn insert(&mut self, ObjectRef { kind, namespace, name }: ObjectRef, mut object: Object) {
        let share = object.annotation(names::COPY).and_then(|it| names::copy_owner(it, &namespace, &name));
        let share = share.map(str::to_owned);
        object.metadata.namespace = None;
        if let Some((share, annotations)) = share.as_ref().zip(object.metadata.annotations.as_mut()) {
            annotations.remove(names::COPY);
            self.stems.entry(share.clone()).or_default().insert(Digest::stem_of(&name).into());
        }
        let stored = Stored { name: name.clone(), share, object };
        let equal = self.last.get(&name).filter(|last| ***last == stored).cloned();
        let stored = equal.unwrap_or_else(|| Arc::new(stored));
        let here = self.all[kind as usize].entry(namespace).or_default();
        match here.binary_search_by(|it| it.name.cmp(&name)) {
            Ok(at) => here[at] = stored.clone(),
            Err(at) => here.insert(at, stored.clone()),
        }
        self.last.insert(name, stored);
    }

    pub fn get(&self, at: &ObjectRef) -> Option<Object> {
        self.find(at).map(|stored| stored.in_namespace(&at.namespace))
    }

    pub fn contains(&self, at: &ObjectRef) -> bool {
        self.find(at).is_some()
    }

    /// The Share whose copy an object is.
    pub fn owner_of(&self, at: &ObjectRef) -> Option<&str> {
        self.find(at)?.share.as_deref()
    }

    /// Every object of one kind in a namespace.
    pub fn within(&self, kind: Kind, namespace: &str) -> impl Iterator<Item = Object> {
        self.starting(kind, namespace, "").map(move |stored| stored.in_namespace(namespace))
    }

    /// Those of them that bear on a Share: its copies, and whatever has this name or that of one of its versions.
    pub fn around(&self, kind: Kind, namespace: &str, share: &str, name: &str) -> Vec<Object> {
        let stems = self.stems.get(share).into_iter().flatten().map(String::as_str).chain([Digest::stem_of(name)]);
        let bears = |it: &&Stored| {
            it.share.as_deref() == Some(share) || it.name == name || Digest::in_versioned_name(&it.name, name).is_some()
        };
        let found = stems.flat_map(|stem| self.starting(kind, namespace, stem)).filter(bears);
        let by_name: BTreeMap<_, _> = found.map(|it| (&it.name, it)).collect();
        by_name.into_values().map(|stored| stored.in_namespace(namespace)).collect()
    }

    fn find(&self, at: &ObjectRef) -> Option<&Stored> {
        let here = self.all[at.kind as usize].get(&at.namespace)?;
        Some(&here[here.binary_search_by(|it| it.name.cmp(&at.name)).ok()?])
    }

    fn starting<'a>(
        &'a self,
        kind: Kind,
        namespace: &str,
        prefix: &'a str,
    ) -> impl Iterator<Item = &'a Stored> + use<'a> {
        let here = self.all[kind as usize].get(namespace).map_or(&[][..], Vec::as_slice);
        let from = here[here.partition_point(|it| *it.name < *prefix)..].iter();
        from.map(|stored| &**stored).take_while(move |stored| stored.name.starts_with(prefix))
    }
}

impl Extend<(ObjectRef, Object)> for Objects {
    fn extend<I: IntoIterator<Item = (ObjectRef, Object)>>(&mut self, objects: I) {
        objects.into_iter().for_each(|(at, object)| self.insert(at, object));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(namespace: &str, name: &str, share: &str) -> (ObjectRef, Object) {
        let annotations = json!({names::COPY: names::copy_marker(share, namespace, name)});
        let object = json!({"metadata": {"namespace": namespace, "name": name, "annotations": annotations}});
        (ObjectRef::new(Kind::Secret, namespace, name), serde_json::from_value(object).unwrap())
    }

    #[test]
    fn copies_are_kept_once_and_each_comes_back_as_it_went_in() {
        let (mut objects, copies) = (Objects::default(), ["a", "b"].map(|namespace| object(namespace, "env", "ours")));
        objects.extend(copies.clone());
        assert!(copies.iter().all(|(at, copy)| objects.get(at).as_ref() == Some(copy)));
        assert!(std::ptr::eq(objects.find(&copies[0].0).unwrap(), objects.find(&copies[1].0).unwrap()));
    }

    #[test]
    fn a_share_meets_its_copies_and_what_has_its_names_and_nothing_else() {
        let mut objects = Objects::default();
        let all = [("old-89g4tffbfk", "ours"), ("env", "x"), ("env-89g4tffbfk", "x"), ("env-2", "x"), ("older", "x")];
        objects.extend(all.map(|(name, share)| object("a", name, share)));
        let names = objects.around(Kind::Secret, "a", "ours", "env").into_iter().flat_map(|it| it.metadata.name);
        assert_eq!(Vec::from_iter(names), ["env", "env-89g4tffbfk", "old-89g4tffbfk"]);
    }
}
