//! Labels and annotations: as Kubernetes writes them, and packed for the caches.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

/// Labels or annotations, as Kubernetes writes them.
pub type StringMap = BTreeMap<String, String>;

/// A label set, packed into one allocation: the webhook and the syncer each hold one for every namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Box<str>);

/// Ends each key and each value in the packed text. No valid label contains this character.
const END: char = '\0';

impl Labels {
    /// The value of one label.
    pub fn get(&self, key: &str) -> Option<&str> {
        let mut parts = self.0.split(END);
        std::iter::from_fn(|| parts.next().zip(parts.next())).find_map(|(found, value)| (found == key).then_some(value))
    }
}

impl From<StringMap> for Labels {
    fn from(map: StringMap) -> Self {
        let parts = map.iter().flat_map(|(key, value)| [key, value]);
        let packed: String = parts.flat_map(|part| part.chars().filter(|c| *c != END).chain([END])).collect();
        Self(packed.as_str().into())
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect::<StringMap>().into()
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::<StringMap>::deserialize(deserializer)?.unwrap_or_default().into())
    }
}
