//! The names of the variables that an `envFrom` entry gives. Each object is read once, and no value is kept.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use podshare_api::{Kind, ObjectRef};
use podshare_runtime::ApiError;
use serde_json::Value;

use super::{Cluster, permitted};
use crate::json::text_at;

/// Names, or why they are not known.
type Names = Result<BTreeSet<String>, &'static str>;

/// The keys of the objects that have been read.
#[derive(Default)]
pub struct Keys(BTreeMap<ObjectRef, Names>);

impl Keys {
    /// The object that an entry names.
    pub fn object(namespace: &str, entry: &Value) -> Option<ObjectRef> {
        let named = |(kind, field): (Kind, &str)| Some(ObjectRef::new(kind, namespace, entry[field]["name"].as_str()?));
        [(Kind::ConfigMap, "configMapRef"), (Kind::Secret, "secretRef")].into_iter().find_map(named)
    }

    /// The variables that an entry makes of that object.
    pub async fn variables(&mut self, cluster: &Cluster, object: ObjectRef, entry: &Value) -> Result<Names, ApiError> {
        let keys = match self.0.entry(object) {
            Entry::Occupied(read) => read.into_mut(),
            Entry::Vacant(unread) => {
                let keys = match permitted(cluster.object(unread.key()).await)? {
                    None => Err("you may not read it, so its variables are not listed"),
                    Some(None) => Err("the object does not exist"),
                    // The kubelet takes no variable from binaryData.
                    Some(Some(object)) => Ok(object.data.unwrap_or_default().into_keys().collect()),
                };
                unread.insert(keys)
            }
        };
        Ok(keys.clone().map(|keys| keys.iter().map(|key| [text_at(entry, "/prefix"), key].concat()).collect()))
    }
}
