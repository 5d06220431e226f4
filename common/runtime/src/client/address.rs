//! Names for kinds, objects and sets of objects, and their URLs.

use std::fmt::{self, Display, Write};

use podshare_api::{Kind, names::API_VERSION};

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

    /// The kinds that podshare restarts.
    pub const WORKLOADS: [Self; 3] = [Self::DEPLOYMENT, Self::STATEFUL_SET, Self::DAEMON_SET];

    /// A kind that has no constant here.
    pub const fn new(api_version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { api_version, kind, plural }
    }

    /// One object; `namespace` is `None` for a cluster-scoped kind.
    pub fn named(self, namespace: Option<&str>, name: &str) -> Address {
        Address { resource: self, namespace: namespace.map(str::to_owned), name: name.to_owned(), dry_run: false }
    }

    /// Every object of this kind in the cluster.
    pub fn all(self) -> Query {
        Query { resource: self, namespace: None, labels: None, fields: None, metadata_only: false }
    }

    /// Every object of this kind in one namespace.
    pub fn within(self, namespace: &str) -> Query {
        self.all().within(namespace)
    }

    /// The name that its CRD has, if it is one of ours.
    pub(super) fn crd(self) -> Option<String> {
        (self.api_version == API_VERSION).then(|| format!("{}.podshare.dev", self.plural))
    }

    fn path(self, namespace: Option<&str>) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let Self { api_version, plural, .. } = self;
        match namespace {
            Some(namespace) => format!("/{root}/{api_version}/namespaces/{}/{plural}", Escaped(namespace)),
            None => format!("/{root}/{api_version}/{plural}"),
        }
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
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub(super) resource: Resource,
    namespace: Option<String>,
    pub(super) name: String,
    pub(super) dry_run: bool,
}

impl Address {
    /// Writes to this address are admitted and validated, but not stored.
    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    pub(super) fn collection_path(&self) -> String {
        self.resource.path(self.namespace.as_deref())
    }

    pub(super) fn path(&self) -> String {
        format!("{}/{}", self.collection_path(), Escaped(&self.name))
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.resource.kind, self.name),
            None => write!(f, "{} {}", self.resource.kind, self.name),
        }
    }
}

/// A set of objects to list or watch. Displays as `secrets in infra`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub(super) resource: Resource,
    namespace: Option<String>,
    labels: Option<String>,
    fields: Option<String>,
    pub(super) metadata_only: bool,
}

impl Query {
    /// Only those in this namespace.
    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    /// Only those that match a label selector.
    pub fn labels(self, selector: impl Into<String>) -> Self {
        Self { labels: Some(selector.into()), ..self }
    }

    /// Only those that match a field selector.
    pub fn fields(self, selector: impl Into<String>) -> Self {
        Self { fields: Some(selector.into()), ..self }
    }

    /// Only the one of this name. A Role with `resourceNames` allows such a query.
    pub fn name(self, name: &str) -> Self {
        self.fields(format!("metadata.name={name}"))
    }

    /// The server sends each object's `metadata` and nothing else.
    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub(super) fn url(&self, parameters: &[(&str, &str)]) -> String {
        let selectors = [("labelSelector", &self.labels), ("fieldSelector", &self.fields)];
        let selectors = selectors.into_iter().filter_map(|(key, value)| Some((key, value.as_deref()?)));
        let pairs = selectors.chain(parameters.iter().copied()).filter(|(_, value)| !value.is_empty());
        let pairs: Vec<_> = pairs.map(|(key, value)| format!("{key}={}", Escaped(value))).collect();
        format!("{}?{}", self.resource.path(self.namespace.as_deref()), pairs.join("&"))
    }
}

impl Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.resource.plural)?;
        self.namespace.as_ref().map_or(Ok(()), |namespace| write!(f, " in {namespace}"))
    }
}

/// Percent-encoded text, which cannot leave its place in a URL.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.bytes().try_for_each(|byte| match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' => f.write_char(byte.into()),
            _ => write!(f, "%{byte:02X}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_selectors_stay_in_their_place_in_a_url() {
        assert_eq!(Resource::SECRET.named(Some("a"), "../b?c").path(), "/api/v1/namespaces/a/secrets/..%2Fb%3Fc");
        assert_eq!(
            Resource::SHARE.all().labels("x/y=z").url(&[("limit", "5"), ("continue", "")]),
            "/apis/podshare.dev/v1alpha1/shares?labelSelector=x%2Fy%3Dz&limit=5"
        );
    }
}
