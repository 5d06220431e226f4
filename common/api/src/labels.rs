//! Labels and annotations: as Kubernetes writes them, and packed for the caches.

use std::collections::BTreeMap;

/// Labels or annotations, as Kubernetes writes them.
pub type StringMap = BTreeMap<String, String>;

/// A label set, packed into one allocation: the webhook and the syncer each hold one for every namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Box<str>);

/// Ends each key and each value in the packed text. No valid label contains this character.
const END: char = '\0';

impl Labels {
    /// Each key with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut parts = self.0.split(END);
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }

    /// The value of one label.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find_map(|(found, value)| (found == key).then_some(value))
    }
}

impl From<StringMap> for Labels {
    fn from(map: StringMap) -> Self {
        let parts = map.iter().flat_map(|(key, value)| [key, value]);
        let packed: String = parts.flat_map(|part| part.chars().filter(|c| *c != END).chain([END])).collect();
        Self(packed.as_str().into())
    }
}
