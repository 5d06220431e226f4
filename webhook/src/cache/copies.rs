//! The copies that exist, at about 70 bytes each.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use podshare_api::{Digest, Kind, Object, names};
use podshare_inject::{Found, Rule};
use podshare_runtime::Change;

/// One labelled object in a namespace.
struct Labelled {
    name: Arc<str>,
    /// The Share whose copy it is. Empty if it has the label but is no copy, such as a user's duplicate of one.
    share: Arc<str>,
    kind: Kind,
    digest: Option<Digest>,
    /// Its keys, with a slash between them, if they are known.
    keys: Option<Arc<str>>,
}

/// A labelled object and its namespace.
pub struct Namespaced(pub Arc<str>, Labelled);

impl Namespaced {
    pub fn new(kind: Kind, object: Object, interner: &mut Interner) -> Self {
        let keys = object.managed_keys().map(|keys| interner.intern(&Vec::from_iter(keys).join("/")));
        let metadata = object.metadata;
        let (namespace, name) = (metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default());
        let (share, digest) = names::copy_claim(metadata.annotations.as_ref(), &namespace, &name).unwrap_or_default();
        let object = Labelled { name: interner.intern(&name), share: interner.intern(share), kind, digest, keys };
        Self(interner.intern(&namespace), object)
    }
}

/// Keeps one allocation for each name, since thousands of copies have the same.
#[derive(Default)]
pub struct Interner {
    names: HashSet<Arc<str>>,
    sweep_at: usize,
}

impl Interner {
    fn intern(&mut self, name: &str) -> Arc<str> {
        if let Some(known) = self.names.get(name) {
            return known.clone();
        }
        if self.names.len() >= self.sweep_at {
            self.names.retain(|name| Arc::strong_count(name) > 1);
            self.sweep_at = 2 * self.names.len() + 64;
        }
        let name = Arc::<str>::from(name);
        self.names.insert(name.clone());
        name
    }
}

/// Every object with the label of a copy: by namespace, and there sorted by kind and name.
#[derive(Default)]
pub struct Copies(HashMap<Arc<str>, Vec<Labelled>>);

impl Copies {
    /// What stands under this name, if it has the label. An object without it can only be found by a read.
    pub fn find(&self, namespace: &str, rule: &Rule, name: &str) -> Option<Found> {
        let object = self.get(namespace, rule.kind, name)?;
        Some(match &*object.share {
            "" => Found::Other,
            share if share == rule.share => Found::Copy(object.digest),
            _ => Found::OtherCopy,
        })
    }

    /// Whether a Share has no plain copy in this namespace, or one that has yet to get a key.
    pub fn lacks(&self, namespace: &str, rule: &Rule) -> bool {
        !matches!(self.find(namespace, rule, &rule.copy_name), Some(Found::Copy(_)))
            || rule.is_ahead_of(|key| self.lacks_key(namespace, rule, key))
    }

    /// Whether the object under the copy's plain name is known to lack a key.
    pub fn lacks_key(&self, namespace: &str, rule: &Rule, key: &str) -> bool {
        let keys = self.get(namespace, rule.kind, &rule.copy_name).and_then(|object| object.keys.as_ref());
        keys.is_some_and(|keys| keys.split('/').all(|it| it != key))
    }

    fn get(&self, namespace: &str, kind: Kind, name: &str) -> Option<&Labelled> {
        let objects = self.0.get(namespace)?;
        Some(&objects[position(objects, kind, name).ok()?])
    }

    /// Applies a change from the watch of one kind, which covers one namespace or, with `None`, all.
    pub fn change(&mut self, kind: Kind, covered: Option<&str>, change: Change<Namespaced>) {
        match change {
            Change::Applied(Namespaced(namespace, object)) => {
                let objects = self.0.entry(namespace).or_default();
                match position(objects, kind, &object.name) {
                    Ok(at) => objects[at] = object,
                    Err(at) => {
                        // A Vec grows by doubling, which over thousands of namespaces would leave a third of the memory unused.
                        objects.reserve_exact(1);
                        objects.insert(at, object);
                    }
                }
            }
            Change::Deleted(Namespaced(namespace, object)) => {
                let Some(objects) = self.0.get_mut(&namespace) else { return };
                objects.retain(|other| (other.kind, &other.name) != (kind, &object.name));
                if objects.is_empty() {
                    self.0.remove(&namespace);
                }
            }
            Change::Listed(objects) => {
                self.0.retain(|namespace, objects| {
                    objects
                        .retain(|object| object.kind != kind || covered.is_some_and(|covered| *covered != **namespace));
                    !objects.is_empty()
                });
                objects.into_iter().for_each(|object| self.change(kind, covered, Change::Applied(object)));
            }
        }
    }
}

fn position(objects: &[Labelled], kind: Kind, name: &str) -> Result<usize, usize> {
    objects.binary_search_by(|object| (object.kind, &*object.name).cmp(&(kind, name)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A ConfigMap or Secret at `namespace/name`, marked as Share `env`'s copy at `marked`.
    fn object(kind: Kind, namespace: &str, name: &str, marked: &str) -> Namespaced {
        let annotations = json!({names::COPY: format!("env/{marked}"), names::DIGEST: "2222222222"});
        let wire = json!({"metadata": {"namespace": namespace, "name": name, "annotations": annotations}});
        Namespaced::new(kind, serde_json::from_value(wire).unwrap(), &mut Interner::default())
    }

    fn find(copies: &Copies, share: &str, kind: Kind, namespace: &str) -> Option<Found> {
        let (share, copy_name) = (share.into(), "x".into());
        let rule = Rule { share, kind, copy_name, ..Rule::default() };
        copies.find(namespace, &rule, "x")
    }

    #[test]
    fn a_copy_counts_only_for_its_share_and_where_its_marker_says() {
        let (mut copies, kind) = (Copies::default(), Kind::Secret);
        copies.change(kind, None, Change::Listed(vec![object(kind, "a", "x", "a/x"), object(kind, "b", "x", "a/x")]));
        assert_eq!(find(&copies, "env", kind, "a"), Some(Found::Copy("2222222222".parse().ok())));
        assert_eq!(find(&copies, "rival", kind, "a"), Some(Found::OtherCopy));
        assert_eq!(find(&copies, "env", kind, "b"), Some(Found::Other));
        assert_eq!(find(&copies, "env", Kind::ConfigMap, "a"), None);
        copies.change(kind, None, Change::Deleted(object(kind, "a", "x", "a/x")));
        assert_eq!(find(&copies, "env", kind, "a"), None);
    }

    #[test]
    fn a_new_list_replaces_only_what_its_watch_covers() {
        let mut copies = Copies::default();
        let places = [(Kind::Secret, "a"), (Kind::Secret, "b"), (Kind::ConfigMap, "a")];
        for (kind, namespace) in places {
            copies.change(kind, None, Change::Applied(object(kind, namespace, "x", "")));
        }
        let known = |copies: &Copies| places.map(|(kind, namespace)| find(copies, "env", kind, namespace).is_some());
        copies.change(Kind::Secret, Some("a"), Change::Listed(vec![]));
        assert_eq!(known(&copies), [false, true, true]);
        copies.change(Kind::Secret, None, Change::Listed(vec![]));
        assert_eq!(known(&copies), [false, false, true]);
    }

    #[test]
    fn names_that_nothing_uses_do_not_pile_up() {
        let mut names = Interner::default();
        let kept = names.intern("kept");
        (0..1000).for_each(|index| drop(names.intern(&index.to_string())));
        assert!(names.names.len() < 100 && Arc::ptr_eq(&kept, &names.intern("kept")));
    }
}
