//! Names for kinds, objects and sets of objects.

use derive_more::Display;
use kube::core::{
    ApiResource, DynamicObject, GroupVersionKind, Request, Resource as _,
    params::{ListParams, PatchParams, PostParams, WatchParams},
};
use podshare_api::{
    Kind, ObjectRef,
    names::{API_VERSION, FIELD_MANAGER},
};

/// What kube's request builder gives: the request, or why there is none, such as a name with a slash.
pub(super) type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// A kind of object that the API serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    /// As in a manifest: `v1`, `apps/v1`.
    pub api_version: &'static str,
    /// As in a manifest: `ConfigMap`.
    pub kind: &'static str,
    /// As in a URL or a Role: `configmaps`.
    pub plural: &'static str,
}

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
/// Of the kinds that podshare watches, those that have no namespace.
const CLUSTER_SCOPED: [Resource; 4] =
    [Resource::NAMESPACE, Resource::SHARE, Resource::FLEET_SHARE, Resource::MUTATING_WEBHOOK_CONFIGURATION];

impl Resource {
    pub const CONFIG_MAP: Self = Self::new("v1", "ConfigMap", "configmaps");
    pub const CRON_JOB: Self = Self::new("batch/v1", "CronJob", "cronjobs");
    pub const CUSTOM_RESOURCE_DEFINITION: Self =
        Self::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
    pub const DAEMON_SET: Self = Self::new("apps/v1", "DaemonSet", "daemonsets");
    pub const DEPLOYMENT: Self = Self::new("apps/v1", "Deployment", "deployments");
    pub const EVENT: Self = Self::new("v1", "Event", "events");
    pub const FLEET_SHARE: Self = Self::new(API_VERSION, "FleetShare", "fleetshares");
    pub const JOB: Self = Self::new("batch/v1", "Job", "jobs");
    pub const LEASE: Self = Self::new("coordination.k8s.io/v1", "Lease", "leases");
    pub const MUTATING_WEBHOOK_CONFIGURATION: Self =
        Self::new(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations");
    pub const NAMESPACE: Self = Self::new("v1", "Namespace", "namespaces");
    pub const POD: Self = Self::new("v1", "Pod", "pods");
    pub const REPLICA_SET: Self = Self::new("apps/v1", "ReplicaSet", "replicasets");
    pub const REPLICATION_CONTROLLER: Self = Self::new("v1", "ReplicationController", "replicationcontrollers");
    pub const SECRET: Self = Self::new("v1", "Secret", "secrets");
    pub const SERVICE_ACCOUNT: Self = Self::new("v1", "ServiceAccount", "serviceaccounts");
    pub const SHARE: Self = Self::new(API_VERSION, "Share", "shares");
    pub const STATEFUL_SET: Self = Self::new("apps/v1", "StatefulSet", "statefulsets");

    /// A kind that has no constant here.
    pub const fn new(api_version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { api_version, kind, plural }
    }

    /// One object; `namespace` is `None` for a cluster-scoped kind.
    pub fn named(self, namespace: Option<&str>, name: &str) -> Address {
        Address {
            resource: self,
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
            dry_run: false,
            is_strict: false,
        }
    }

    /// Every object of this kind in the cluster.
    pub fn all(self) -> Query {
        Query { resource: self, namespace: None, labels: None, fields: None, metadata_only: false, changes_only: false }
    }

    /// Every object of this kind in one namespace.
    pub fn within(self, namespace: &str) -> Query {
        self.all().within(namespace)
    }

    /// The name that its CRD has, if it is one of ours.
    pub(super) fn crd(self) -> Option<String> {
        (self.api_version == API_VERSION).then(|| format!("{}.podshare.dev", self.plural))
    }

    /// kube's builder of requests for this kind.
    fn collection(self, namespace: Option<&str>) -> Request {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", self.api_version));
        let kind = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, self.kind), self.plural);
        Request::new(DynamicObject::url_path(&kind, namespace))
    }
}

impl From<Kind> for Resource {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Secret => Self::SECRET,
            Kind::ConfigMap => Self::CONFIG_MAP,
        }
    }
}

/// One object. Displays as `Secret infra/harbor`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Display)]
#[display("{} {}{name}", resource.kind, namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default())]
pub struct Address {
    pub(super) resource: Resource,
    namespace: Option<String>,
    pub(super) name: String,
    pub(super) dry_run: bool,
    is_strict: bool,
}

impl Address {
    /// Writes to this address are admitted and validated, but not stored.
    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    /// A create or replace at this address is refused if the server does not know one of its fields.
    pub fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// Adds that to a request, since kube has the parameter only for patches.
    pub(super) fn validated(&self, mut request: http::Request<Vec<u8>>) -> Built {
        if self.is_strict {
            let uri = http::Uri::try_from(format!("{}&fieldValidation=Strict", request.uri()));
            *request.uri_mut() = uri.map_err(|error| kube::core::request::Error::BuildRequest(error.into()))?;
        }
        Ok(request)
    }

    pub(super) fn collection(&self) -> Request {
        self.resource.collection(self.namespace.as_deref())
    }

    pub(super) fn post_params(&self) -> PostParams {
        PostParams { dry_run: self.dry_run, field_manager: Some(FIELD_MANAGER.into()) }
    }

    pub(super) fn patch_params(&self) -> PatchParams {
        PatchParams { dry_run: self.dry_run, field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
    }
}

impl From<&ObjectRef> for Address {
    fn from(object: &ObjectRef) -> Self {
        Resource::from(object.kind).named(Some(&object.namespace), &object.name)
    }
}

/// A set of objects to list or watch. Displays as `secrets in infra`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Display)]
#[display("{}{}", resource.plural, namespace.as_ref().map(|it| format!(" in {it}")).unwrap_or_default())]
pub struct Query {
    pub(super) resource: Resource,
    namespace: Option<String>,
    labels: Option<String>,
    fields: Option<String>,
    metadata_only: bool,
    pub(super) changes_only: bool,
}

impl Query {
    /// Only those in this namespace, or with `None` those in any.
    pub fn within<'a>(self, namespace: impl Into<Option<&'a str>>) -> Self {
        Self { namespace: namespace.into().map(str::to_owned), ..self }
    }

    /// Only those that match a label selector.
    pub fn labels(self, selector: impl Into<String>) -> Self {
        Self { labels: Some(selector.into()), ..self }
    }

    /// Only the one of this name. A Role with `resourceNames` allows such a query.
    pub fn name(self, name: &str) -> Self {
        Self { fields: Some(format!("metadata.name={name}")), ..self }
    }

    /// The server sends each object's `metadata` and nothing else.
    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    /// A watch of it lists nothing. Its empty list says that any object may have changed unseen.
    pub fn changes_only(self) -> Self {
        Self { changes_only: true, ..self }
    }

    /// A query for at most one object of the same kind, which needs no more rights and costs the server no search.
    pub(super) fn cheapest(&self) -> Self {
        let has_namespaces = !CLUSTER_SCOPED.contains(&self.resource);
        let namespace = self.namespace.as_deref().or(has_namespaces.then_some("default"));
        let any = self.resource.all().within(namespace).name("podshare-probe").metadata_only();
        Self { fields: self.fields.clone().or(any.fields), ..any }
    }

    /// The request for one page of the list.
    pub(super) fn list(&self, limit: u32, continue_token: Option<String>) -> Built {
        let (label_selector, field_selector) = (self.labels.clone(), self.fields.clone());
        let params = ListParams { label_selector, field_selector, continue_token, ..ListParams::default() };
        let list = if self.metadata_only { Request::list_metadata } else { Request::list };
        list(&self.resource.collection(self.namespace.as_deref()), &params.limit(limit))
    }

    /// The request for the changes after `version`, which the server ends after `seconds`.
    pub(super) fn watch(&self, version: &str, seconds: u32) -> Built {
        let (label_selector, field_selector) = (self.labels.clone(), self.fields.clone());
        let params = WatchParams { label_selector, field_selector, ..WatchParams::default() };
        let watch = if self.metadata_only { Request::watch_metadata } else { Request::watch };
        watch(&self.resource.collection(self.namespace.as_deref()), &params.timeout(seconds), version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_selectors_stay_in_their_place_in_a_url() {
        let url = |request: Built| request.map(|request| request.uri().to_string()).map_err(|error| error.to_string());
        let get = |namespace, name| url(Resource::SECRET.collection(Some(namespace)).get(name, &Default::default()));
        assert_eq!(get("../a?", "b?c#d").unwrap(), "/api/v1/namespaces/..%2Fa%3F/secrets/b%3Fc%23d");
        for (name, why) in [("../b?c", "contain '/'"), ("..", "be '..'"), ("%2F", "contain '%'"), ("", "non-empty")] {
            assert!(get("a", name).unwrap_err().contains(why), "{name}");
        }
        assert_eq!(
            url(Resource::SHARE.all().labels("x/y=z&a").list(5, None)).unwrap(),
            "/apis/podshare.dev/v1alpha1/shares?&labelSelector=x%2Fy%3Dz%26a&limit=5"
        );
    }
}
