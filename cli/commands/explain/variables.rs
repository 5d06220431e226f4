//! Which entry of a container wins for each variable. Only names are read out, never values.

use std::collections::{BTreeMap, btree_map::Entry};

use anyhow::Result;
use podshare_api::{Injected, Kind, ObjectRef};
use serde::Serialize;
use serde_json::Value;

use crate::{
    cluster::{Cluster, permitted},
    json::{items_at, text_at},
    output::{Page, Table, Tone},
};

/// The variables of one container.
#[derive(Serialize)]
pub struct Container {
    name: String,
    variables: BTreeMap<String, Variable>,
    /// The `envFrom` entries whose keys are not known, and why.
    unknown: Vec<String>,
}

#[derive(Default, Serialize)]
struct Variable {
    from: String,
    overrides: Vec<String>,
}

/// An object's keys, or why they are not known.
type Keys = Result<Vec<String>, &'static str>;

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items_at(pod, "/spec/initContainers").iter().chain(items_at(pod, "/spec/containers"))
}

fn reference(entry: &Value, kind: Kind) -> &str {
    text_at(entry, if kind == Kind::Secret { "/secretRef/name" } else { "/configMapRef/name" })
}

/// The variables of each container, going by the keys that its ConfigMaps and Secrets hold now.
pub async fn of(cluster: &Cluster, pod: &Value, injected: &Injected) -> Result<Vec<Container>> {
    let (mut known, mut found) = (BTreeMap::<ObjectRef, Keys>::new(), Vec::new());
    for spec in containers(pod) {
        let mut container =
            Container { name: text_at(spec, "/name").into(), variables: BTreeMap::new(), unknown: vec![] };
        for entry in items_at(spec, "/envFrom") {
            let Some(kind) = Kind::ALL.into_iter().find(|kind| !reference(entry, *kind).is_empty()) else { continue };
            let at = ObjectRef::new(kind, &cluster.namespace, reference(entry, kind));
            let share = injected.iter().find(|(_, used)| used.kind == kind && used.name == at.name);
            let origin = share.map_or(format!("{kind} {}", at.name), |(share, _)| format!("Share {share}"));
            let keys = match known.entry(at) {
                Entry::Occupied(read) => read.into_mut(),
                Entry::Vacant(unread) => {
                    let keys = keys(cluster, unread.key()).await?;
                    unread.insert(keys)
                }
            };
            match keys {
                Ok(keys) => {
                    keys.iter().for_each(|key| container.set([text_at(entry, "/prefix"), key].concat(), &origin))
                }
                Err(why) => container.unknown.push(format!("{origin}: {why}")),
            }
        }
        items_at(spec, "/env")
            .iter()
            .for_each(|entry| container.set(text_at(entry, "/name").into(), "the container's env"));
        found.push(container);
    }
    Ok(found)
}

async fn keys(cluster: &Cluster, at: &ObjectRef) -> Result<Keys> {
    Ok(match permitted(cluster.object(at).await)? {
        None => Err("you may not read it, so its variables are not listed"),
        Some(None) => Err("the object does not exist"),
        // The kubelet takes no variable from binaryData.
        Some(Some(object)) => Ok(object.data.unwrap_or_default().into_keys().collect()),
    })
}

impl Container {
    fn set(&mut self, name: String, origin: &str) {
        let variable = self.variables.entry(name).or_default();
        let earlier = std::mem::replace(&mut variable.from, origin.into());
        if !earlier.is_empty() {
            variable.overrides.insert(0, earlier);
        }
    }

    /// Adds its section, if it has any variable.
    pub fn show(&self, page: &mut Page) {
        if self.variables.is_empty() && self.unknown.is_empty() {
            return;
        }
        let mut table = Table::new(&["VARIABLE", "FROM", "WINS OVER"]);
        for (name, Variable { from, overrides }) in &self.variables {
            table.row([name.into(), from.into(), Tone::Warning.of(overrides.join(", "))]);
        }
        page.heading(Tone::Strong.of(format!("Container {}", self.name)));
        page.indent(table);
        page.indent(self.unknown.iter().map(|why| Tone::Warning.of("? ") + why).collect::<Page>());
    }
}
