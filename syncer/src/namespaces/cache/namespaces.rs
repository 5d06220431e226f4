//! Every namespace.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use podshare_api::Namespace;
use podshare_runtime::Change;

#[derive(Default)]
pub struct NamespaceCache(Mutex<Namespaces>);

#[derive(Default)]
struct Namespaces {
    all: BTreeMap<Arc<str>, Namespace>,
    last_added: Option<Instant>,
}

impl NamespaceCache {
    pub fn get(&self, name: &str) -> Option<Namespace> {
        self.0.lock().all.get(name).cloned()
    }

    pub fn names(&self, is_wanted: impl Fn(&Namespace) -> bool) -> Vec<Arc<str>> {
        self.0.lock().all.values().filter(|it| is_wanted(it)).map(|it| it.name.clone()).collect()
    }

    /// When the last one appeared.
    pub fn last_added(&self) -> Option<Instant> {
        self.0.lock().last_added
    }

    /// Takes news from the watch, and returns the names of the namespaces that came, changed or went.
    pub fn apply(&self, change: Change<Namespace>) -> Vec<Arc<str>> {
        let Namespaces { all, last_added } = &mut *self.0.lock();
        let (present, mut changed) = match change {
            Change::Applied(namespace) => (vec![namespace], Vec::new()),
            Change::Deleted(namespace) => (Vec::new(), vec![namespace.name]),
            Change::Listed(listed) => {
                let names: BTreeSet<_> = listed.iter().map(|namespace| &namespace.name).collect();
                let gone = all.keys().filter(|name| !names.contains(name)).cloned().collect();
                (listed, gone)
            }
        };
        changed.iter().for_each(|gone| drop(all.remove(gone)));
        for mut namespace in present {
            match all.get(&namespace.name) {
                Some(known) if *known == namespace => continue,
                // The other caches share this allocation of the name.
                Some(known) => namespace.name = known.name.clone(),
                None => *last_added = Some(Instant::now()),
            }
            changed.push(namespace.name.clone());
            all.insert(namespace.name.clone(), namespace);
        }
        changed
    }
}
