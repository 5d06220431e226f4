//! How podshare is installed, read from its webhook configuration, which exists also where no Deployment does.

use k8s_openapi::api::coordination::v1::Lease;
use podshare_api::{Labels, Namespace, Operator, Scope, Selector, names};
use podshare_inject::MESH_CONTAINERS;
use podshare_runtime::{ApiError, LEASE, Resource};
use serde::Deserialize;
use serde_json::Value;

use super::{Cluster, permitted};
use crate::{
    json::{items_at, text_at},
    model::{World, reasons},
};

/// The settings of an install. Those that cannot be read are the chart's defaults.
pub struct Install {
    pub scope: Scope,
    /// podshare's entry in the MutatingWebhookConfiguration; null if there is none, or it may not be read.
    pub webhook: Value,
    /// Whether the configuration is known not to exist.
    pub is_absent: bool,
    /// Where a hub finds its clusters.
    pub cluster_namespace: String,
    /// A hub's `--argo-projects`.
    pub argo_projects: Vec<String>,
    /// The syncer's `--require-shareable`.
    pub requires_shareable: bool,
    skip_containers: Vec<String>,
}

impl Install {
    /// Reads as much as the user may.
    pub async fn find(cluster: &Cluster) -> Result<Self, ApiError> {
        let address = Resource::MUTATING_WEBHOOK_CONFIGURATION.named(None, podshare_certs::CONFIGURATION);
        let configuration = permitted(cluster.client.get::<Value>(&address).await)?;
        let is_absent = matches!(configuration, Some(None));
        let webhook = configuration.flatten().map_or(Value::Null, |found| found["webhooks"][0].clone());
        let mut scope = scope(&webhook);
        if webhook["clientConfig"]["service"].is_null() {
            scope.own_namespace = leased_namespace(cluster).await?.unwrap_or(scope.own_namespace);
        }

        let mut arguments = Vec::new();
        for name in ["podshare", "podshare-syncer"] {
            let address = Resource::DEPLOYMENT.named(Some(&scope.own_namespace), name);
            let deployment: Value = permitted(cluster.client.get(&address).await)?.flatten().unwrap_or_default();
            let containers = items_at(&deployment, "/spec/template/spec/containers");
            arguments.extend(containers.iter().flat_map(|container| items_at(container, "/args")).cloned());
        }
        let flag = |name: &str| arguments.iter().find_map(|it| it.as_str()?.strip_prefix(name)?.strip_prefix('='));
        let list = |name: &str| flag(name).iter().flat_map(|list| list.split(',')).map(str::to_owned).collect();
        if !arguments.is_empty() {
            // The selector's term for these looks like one that a user may add.
            scope.watched = list("--watch-namespaces");
        }
        let skipped = flag("--skip-containers").map_or(MESH_CONTAINERS.to_vec(), |list| list.split(',').collect());
        Ok(Self {
            cluster_namespace: flag("--cluster-namespace").unwrap_or(&scope.own_namespace).to_owned(),
            argo_projects: list("--argo-projects"),
            requires_shareable: arguments.contains(&"--require-shareable".into()),
            skip_containers: skipped.into_iter().map(str::to_owned).collect(),
            scope,
            webhook,
            is_absent,
        })
    }

    /// An empty cluster with these settings.
    pub fn world(&self) -> World {
        World::new(self.scope.clone(), self.skip_containers.clone())
    }

    /// Why no Pod of this namespace is injected; `None` if they are.
    pub fn passes_over(&self, namespace: &Namespace) -> Option<String> {
        let absent = || self.is_absent.then(|| "podshare's webhook is not installed; see podshare doctor".to_owned());
        reasons::injection_off(&self.scope, namespace).or_else(absent)
    }

    /// Why the API server does not show a Pod with these labels to the webhook; `None` if it does.
    pub fn passes_over_pod(&self, labels: &Labels) -> Option<String> {
        let wanted = Selector::deserialize(&self.webhook["objectSelector"]).ok().filter(|it| !it.matches(labels))?;
        Some(format!("the labels do not match the webhook's objectSelector, {wanted}"))
    }
}

/// Where a syncer led last. With no Service, a webhook configuration need not name podshare's namespace at all.
async fn leased_namespace(cluster: &Cluster) -> Result<Option<String>, ApiError> {
    let leases = permitted(cluster.list::<Lease>(Resource::LEASE.all().name(LEASE)).await)?;
    let latest = leases.into_iter().flatten().max_by_key(|it| Some(it.spec.as_ref()?.renew_time.as_ref()?.0));
    Ok(latest.and_then(|lease| lease.metadata.namespace))
}

/// The chart writes the scope as its namespace selector's first terms, with its own namespace after `kube-system`.
fn scope(webhook: &Value) -> Scope {
    let selector = Selector::deserialize(&webhook["namespaceSelector"]).unwrap_or_default();
    let terms = &selector.match_expressions;
    let values = |key: &str, operator| {
        terms.iter().find(|term| term.key == key && term.operator == operator).map(|term| term.values.clone())
    };
    let excluded = values("kubernetes.io/metadata.name", Operator::NotIn).unwrap_or_default();
    let service = Some(text_at(webhook, "/clientConfig/service/namespace")).filter(|name| !name.is_empty());
    let own_namespace = service.or(excluded.get(1).map(String::as_str)).map(str::to_owned);
    Scope {
        own_namespace: own_namespace.unwrap_or(Scope::default().own_namespace),
        inject_by_default: values(names::INJECT, Operator::NotIn).is_some(),
        watched: values("kubernetes.io/metadata.name", Operator::In).unwrap_or_default(),
        excluded,
        selector,
    }
}
