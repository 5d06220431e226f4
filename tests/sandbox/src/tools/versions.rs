//! The releases that the sandbox installs.

/// The tested releases of Kubernetes, the default first.
pub(super) const KUBERNETES: [&str; 2] = ["1.34.3", "1.33.4"];
pub(super) const ETCD: &str = "3.4.16";
pub(super) const HELM: &str = "4.2.0";
pub(super) const KUSTOMIZE: &str = "5.8.1";
pub(super) const PROMETHEUS: &str = "2.34.0";
