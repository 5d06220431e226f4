//! What each container has: which entry wins for each variable, and where Shares are mounted. Only names are read out, never values.

use std::collections::BTreeMap;

use anyhow::Result;
use podshare_api::{Injected, names};
use podshare_inject::{Addition, Additions, Earlier, Pod};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Keys},
    json::{items_at, text_at},
    model::workload,
    output::{Page, Table, Tone},
};

/// The variables and mounts of one container.
#[derive(Serialize)]
pub struct Container {
    name: String,
    variables: BTreeMap<String, Variable>,
    /// The `envFrom` entries whose keys are not known, and why.
    unknown: Vec<String>,
    mounts: Vec<Mount>,
}

/// A mount of a Share's copy.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Mount {
    mount_path: String,
    sub_path: String,
    share: String,
}

#[derive(Default, Serialize)]
struct Variable {
    from: String,
    overrides: Vec<String>,
}

/// The variables of each container, going by the keys that its ConfigMaps and Secrets hold now. `hidden` are those of
/// Shares that it is not given, because it has another of the same name.
pub async fn of(cluster: &Cluster, pod: &Value, hidden: &Additions) -> Result<Vec<Container>> {
    let injected: Injected = workload::record(pod, names::INJECTED_SHARES).unwrap_or_default();
    let added = Earlier::of(&serde_json::from_str(&pod.to_string())?).shares();
    let hidden: BTreeMap<_, _> = hidden.iter().map(|(list, entries)| (list.to_string(), entries)).collect();
    let lists = ["/spec/initContainers", "/spec/containers"].into_iter();
    let containers = lists.flat_map(|list| (0..).map(move |at| format!("{list}/{at}")).zip(items_at(pod, list)));
    let (mut keys, mut found) = (Keys::default(), Vec::new());
    for (place, spec) in containers {
        let (name, mounts) = (text_at(spec, "/name").into(), mounts(pod, spec, &injected));
        let mut container = Container { name, variables: BTreeMap::new(), unknown: vec![], mounts };
        for entry in items_at(spec, "/envFrom") {
            let Some(at) = Keys::object(&cluster.namespace, entry) else { continue };
            let share = injected.iter().find(|(_, used)| used.kind == at.kind && used.name == at.name);
            let origin = share.map_or(format!("{} {}", at.kind, at.name), |(share, _)| format!("Share {share}"));
            match keys.variables(cluster, at, entry).await? {
                Ok(names) => names.into_iter().for_each(|name| container.set(name, &origin)),
                Err(why) => container.unknown.push(format!("{origin}: {why}")),
            }
        }
        for Addition { share, entry, .. } in hidden.get(&format!("{place}/env")).copied().into_iter().flatten() {
            // A running Pod may be older than the variable that would hide this one.
            if items_at(spec, "/env").iter().any(|it| it["name"] == entry["name"]) {
                container.set(text_at(entry, "/name").into(), &format!("Share {share}'s env"));
            }
        }
        for (at, entry) in items_at(spec, "/env").iter().enumerate() {
            let share = added.get(&format!("{place}/env/{at}"));
            let origin = share.map_or("the container's env".into(), |share| format!("Share {share}'s env"));
            container.set(text_at(entry, "/name").into(), &origin);
        }
        found.push(container);
    }
    Ok(found)
}

fn mounts(pod: &Value, container: &Value, injected: &Injected) -> Vec<Mount> {
    let mut found = Vec::new();
    for mount in items_at(container, "/volumeMounts") {
        let volume = items_at(pod, "/spec/volumes").iter().find(|volume| volume["name"] == mount["name"]);
        let alone = json!({"spec": {"volumes": [volume.unwrap_or(&json!({}))]}}).to_string();
        let Ok(alone) = serde_json::from_str::<Pod>(&alone) else { continue };
        for (share, _) in injected.iter().filter(|(_, used)| !alone.ways_to(used.kind, &used.name).is_empty()) {
            let [mount_path, sub_path] = ["/mountPath", "/subPath"].map(|field| text_at(mount, field).into());
            found.push(Mount { mount_path, sub_path, share: share.clone() });
        }
    }
    found
}

impl Container {
    fn set(&mut self, name: String, origin: &str) {
        let variable = self.variables.entry(name).or_default();
        let earlier = std::mem::replace(&mut variable.from, origin.into());
        if !earlier.is_empty() {
            variable.overrides.insert(0, earlier);
        }
    }

    /// Adds its section, if it has any variable or mount.
    pub fn show(&self, page: &mut Page) {
        if self.variables.is_empty() && self.unknown.is_empty() && self.mounts.is_empty() {
            return;
        }
        let mut table = Table::new(&["VARIABLE", "FROM", "WINS OVER"]);
        for (name, Variable { from, overrides }) in &self.variables {
            table.row([name.into(), from.into(), Tone::Warning.of(overrides.join(", "))]);
        }
        page.heading(Tone::Strong.of(format!("Container {}", self.name)));
        page.indent(table);
        page.indent(self.unknown.iter().map(|why| Tone::Warning.of("? ") + why).collect::<Page>());
        let mut mounts = Table::new(&["MOUNT", "FROM", "KEY"]);
        for Mount { mount_path, sub_path, share } in &self.mounts {
            mounts.row([mount_path.into(), format!("Share {share}").into(), sub_path.into()]);
        }
        if !self.variables.is_empty() && !self.mounts.is_empty() {
            page.gap();
        }
        page.indent(mounts);
    }
}
