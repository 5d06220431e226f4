//! The workloads whose next Pods a plan would change, or leave without a key that they need.

use std::collections::BTreeSet;

use anyhow::Result;
use podshare_api::{Content, Digest, Kind, Namespace, ObjectRef, Share, names};
use podshare_inject::{Pod, ShareRules};
use podshare_plan::consumer;
use podshare_runtime::{ApiError, Resource};
use podshare_syncer::consumers::WORKLOADS;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Planner, Workload};
use crate::{
    json::{items_at, text_at},
    model::{World, workload},
};

/// A workload whose next Pods would differ from those that it gets today.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct NextPods {
    #[serde(flatten)]
    pub of: Workload,
    /// The keys that they name, and that the copy would no longer have.
    pub lack: BTreeSet<String>,
}

/// What a new Pod has of one Share.
#[derive(Default, PartialEq)]
struct Admitted {
    spec: Value,
    /// The content that its containers see.
    content: Option<Content>,
    lacks: BTreeSet<String>,
}

impl Planner {
    /// Each workload with the Pod that it would make next.
    pub(super) async fn templates(&self) -> Result<Vec<(Workload, Value)>, ApiError> {
        let mut all = Vec::new();
        for kind in WORKLOADS.iter().filter_map(|it| workload::Kind::of(it.api_version, it.kind)) {
            for pod in self.cluster.client.list(&kind.resource.all(), |object| kind.pod(&object)).await? {
                let workload = format!("{} {}", kind.resource.kind, text_at(&pod, "/metadata/name"));
                all.push((Workload { namespace: text_at(&pod, "/metadata/namespace").into(), workload }, pod));
            }
        }
        Ok(all)
    }

    /// Each other controller with its Pods that use a Share, since those are all that is known of it.
    pub(super) async fn other_controllers(&self) -> Result<Vec<(Workload, Value)>, ApiError> {
        let has_template = |kind: &str| ["Pod", "Job"].contains(&kind) || WORKLOADS.iter().any(|it| it.kind == kind);
        let of_other = |pod: Value| {
            let known =
                consumer::Pod::deserialize(&pod).ok().filter(|it| it.is_live() && !has_template(it.owner.kind()))?;
            Some((Workload { namespace: known.namespace.into(), workload: known.owner.to_string() }, pod))
        };
        let query = Resource::POD.all().labels(format!("{}=true", names::INJECTED));
        Ok(self.cluster.client.list(&query, of_other).await?.into_iter().flatten().collect())
    }

    /// Compares what each of these Pods would get from a Share in an earlier world with what it would get now.
    pub(super) fn next_pods(
        &self,
        pods: &[(Workload, Value)],
        (world, before): (&World, Option<&Share>),
        after: &Share,
    ) -> Result<BTreeSet<NextPods>> {
        let mut changed = BTreeSet::new();
        for (of, pod) in pods {
            let Some(namespace) = self.world.namespaces.get(&of.namespace) else { continue };
            let earlier = self.relabelled.get(&of.namespace).and_then(Option::as_ref).unwrap_or(namespace);
            let bears_on_it = |share: &Share| {
                let copy = ObjectRef::new(share.spec.kind(), &of.namespace, share.spec.copy_name());
                share.spec.targets.selects(namespace, &self.world.scope) || self.world.objects.contains(&copy)
            };
            if !before.into_iter().chain([after]).any(bears_on_it) {
                continue;
            }
            let untouched = || {
                let spec = self.admitted(world, &[], earlier, pod)?["spec"].take();
                Ok(Admitted { spec, ..Admitted::default() })
            };
            let old = before.map_or_else(untouched, |before| self.admit(world, before, earlier, pod))?;
            let new = self.admit(&self.world, after, namespace, pod)?;
            changed.extend((old != new).then(|| NextPods { of: of.clone(), lack: &new.lacks - &old.lacks }));
        }
        Ok(changed)
    }

    /// A new Pod, in a world with only these Shares.
    fn admitted(&self, world: &World, shares: &[Share], namespace: &Namespace, pod: &Value) -> Result<Value> {
        let pod = pod.clone();
        Ok(if self.install.passes_over(namespace).is_none() {
            world.admit(shares, namespace, pod, None)?.pod
        } else {
            pod
        })
    }

    fn admit(&self, world: &World, share: &Share, namespace: &Namespace, pod: &Value) -> Result<Admitted> {
        let mut pod = self.admitted(world, std::slice::from_ref(share), namespace, pod)?;
        let at = ObjectRef::new(share.spec.kind(), &namespace.name, &ShareRules::new(share).get(namespace).copy_name);
        let ways = serde_json::from_str::<Pod>(&pod.to_string())?.ways_to(at.kind, &at.name);
        let (copy, needed) = (world.content(&at), needed_keys(&pod["spec"], &at));
        let lacks = needed.into_iter().filter(|key| copy.as_ref().is_some_and(|it| !it.entries.contains_key(key)));
        let (lacks, is_seen) = (lacks.collect(), ways.iter().any(|way| *way != "imagePullSecrets"));
        Ok(Admitted { spec: pod["spec"].take(), content: copy.filter(|_| is_seen), lacks })
    }
}

/// The keys of a copy that a Pod names without `optional`: in a variable, a volume's `items` or a `subPath`.
fn needed_keys(spec: &Value, copy: &ObjectRef) -> BTreeSet<String> {
    let (variable, volume) = match copy.kind {
        Kind::ConfigMap => ("configMapKeyRef", "configMap"),
        Kind::Secret => ("secretKeyRef", "secret"),
    };
    let needs = |reference: &&Value| {
        let name = reference["name"].as_str().unwrap_or(text_at(reference, "/secretName"));
        reference["optional"] != true && (name == copy.name || Digest::in_versioned_name(name, &copy.name).is_some())
    };
    let containers = || items_at(spec, "/initContainers").iter().chain(items_at(spec, "/containers"));
    let variables = containers().flat_map(|it| items_at(it, "/env")).map(|it| &it["valueFrom"][variable]);
    let mut keys: Vec<_> = variables.filter(needs).map(|reference| &reference["key"]).collect();
    for it in items_at(spec, "/volumes") {
        let sources = items_at(it, "/projected/sources").iter().chain([it]).map(|source| &source[volume]);
        keys.extend(sources.filter(needs).flat_map(|source| items_at(source, "/items")).map(|item| &item["key"]));
        if needs(&&it[volume]) && it[volume]["items"].is_null() {
            let mounts = containers().flat_map(|container| items_at(container, "/volumeMounts"));
            keys.extend(mounts.filter(|mount| mount["name"] == it["name"]).map(|mount| &mount["subPath"]));
        }
    }
    keys.into_iter().filter_map(Value::as_str).filter(|key| !key.is_empty()).map(Into::into).collect()
}
