//! The Namespaces in the files, and what applying them does to the Shares that reach them.

use anyhow::Result;
use podshare_api::{Namespace, ShareSpec, StringMap};
use podshare_runtime::Resource;
use serde::Deserialize;
use serde_json::Value;

use super::{Plan, Planner, edit::is_set_by};
use crate::model;

/// An apply leaves alone the labels that these field managers have set.
const BY_HAND: [&str; 3] = ["kubectl-label", "kubectl-edit", "kubectl-patch"];

impl Planner {
    /// Puts them into the world, and keeps in `relabelled` how those that change were before.
    pub(super) async fn apply_namespaces(&mut self) -> Result<()> {
        for written in &self.manifests.namespaces {
            let (name, address) = (&*written.name, Resource::NAMESPACE.named(None, &written.name));
            let live: Value = self.cluster.client.get(&address).await?.unwrap_or_default();
            let mut labels = Option::<StringMap>::deserialize(&live["metadata"]["labels"])?.unwrap_or_default();
            labels.retain(|key, _| is_set_by(&BY_HAND, &live, ["metadata", "labels", key]));
            labels.extend(written.labels.iter().map(|(key, value)| (key.into(), value.into())));
            let after = Namespace { labels: model::namespace(name, labels).labels, ..written.clone() };
            let before = self.world.namespaces.insert(name.into(), after.clone());
            if before.as_ref().is_none_or(|before| before.labels != after.labels) {
                self.relabelled.insert(name.into(), before);
            }
        }
        Ok(())
    }

    /// Whether one of them changes in a way that bears on a Share.
    pub(super) fn is_relabelled_for(&self, spec: &ShareSpec) -> bool {
        self.relabelled.iter().any(|(name, before)| {
            let sides = [before.as_ref(), self.world.namespaces.get(name)];
            let [was, is] = sides.map(|it| (self.selects(spec, it), self.injects(spec, it)));
            was != is || (is.0 && !spec.overlays.is_empty())
        })
    }

    /// Enters in a plan those where new Pods begin or cease to get its Share.
    pub(super) fn note_injection(&self, plan: &mut Plan) {
        let Some(old) = &plan.edit.before else { return };
        for (name, before) in &self.relabelled {
            let is_injected = self.injects(plan.edit.after.spec.share(), self.world.namespaces.get(name));
            if is_injected != self.injects(old.spec.share(), before.as_ref()) {
                plan.injection.insert(name.clone(), is_injected);
            }
        }
    }

    fn selects(&self, spec: &ShareSpec, namespace: Option<&Namespace>) -> bool {
        namespace.is_some_and(|it| spec.targets.selects(it, &self.world.scope))
    }

    fn injects(&self, spec: &ShareSpec, namespace: Option<&Namespace>) -> bool {
        spec.inject.is_some() && self.selects(spec, namespace.filter(|it| self.install.passes_over(it).is_none()))
    }
}
