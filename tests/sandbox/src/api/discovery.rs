//! Turns a kind into the path under which the API server keeps it.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::wait_within;

/// A CRD is served a moment after it is stored.
const NEW_KIND_DELAY: Duration = Duration::from_secs(20);

/// The kinds that one API server is known to serve.
#[derive(Default)]
pub(crate) struct Discovery(Mutex<Vec<Resource>>);

#[derive(Clone)]
struct Resource {
    root: String,
    kind: String,
    plural: String,
    namespaced: bool,
}

impl Discovery {
    /// The path of the objects of `kind` in `namespace`, or in all if that is empty. `read` GETs a path.
    pub(super) fn collection(
        &self,
        kind: &str,
        namespace: &str,
        read: impl Fn(&str) -> Result<Value>,
    ) -> Result<String> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let find = |all: &[Resource]| all.iter().find(|resource| resource.kind.eq_ignore_ascii_case(kind)).cloned();
        let Resource { root, plural, namespaced, .. } = match find(&known) {
            Some(resource) => resource,
            None => wait_within(NEW_KIND_DELAY, &format!("the kind {kind}"), || {
                *known = resources(&read)?;
                find(&known).context("the API server does not serve it")
            })?,
        };
        let scope =
            if namespaced && !namespace.is_empty() { format!("/namespaces/{namespace}") } else { String::new() };
        Ok(format!("{root}{scope}/{plural}"))
    }
}

/// Everything served: the core group first, and each other's preferred version before its others.
fn resources(read: impl Fn(&str) -> Result<Value>) -> Result<Vec<Resource>> {
    let groups = read("/apis")?;
    let versions = items(&groups["groups"]).flat_map(|group| items(&group["versions"]));
    let roots = versions.map(|version| format!("/apis/{}", text(&version["groupVersion"])));
    let mut all = Vec::new();
    for root in std::iter::once("/api/v1".to_owned()).chain(roots) {
        let served = read(&root)?;
        all.extend(items(&served["resources"]).filter(|one| !text(&one["name"]).contains('/')).map(|one| Resource {
            root: root.clone(),
            kind: text(&one["kind"]).to_owned(),
            plural: text(&one["name"]).to_owned(),
            namespaced: one["namespaced"] == true,
        }));
    }
    Ok(all)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
