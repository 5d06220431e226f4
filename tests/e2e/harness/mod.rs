//! What tests are written with. Everything blocks, and panics on failure unless its name starts with `try_`.
//!
//! ```ignore
//! use crate::harness::*;
//!
//! #[test]
//! fn a_pod_gets_the_shared_environment() {
//!     let c = Cluster::shared();
//!     let ns = c.namespace("env", &[INJECT]);
//!     c.apply_ready(share(&ns, format!("
//!         resource: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: env}}, data: {{A: b}}}}
//!         targets: {{includedNamespaces: {{list: [{{name: {ns}}}]}}}}
//!         inject: {{envFrom: {{}}}}")));
//!     let pod = c.create(pod(&ns, "web")).object;
//!     assert_eq!(pod["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"], "env");
//!     eventually_eq("the copy", json!({"A": "b"}), || c.data("ConfigMap", &ns, "env"));
//! }
//! ```
//!
//! A test on [`Cluster::shared`] keeps to namespaces and Shares with [`unique`] names, and its Shares target only
//! those. Any other takes [`Cluster::own`]. A failing test prints the end of each process's log.
#![allow(dead_code, unused_imports, reason = "each test binary uses a part of the harness")]

mod client;
mod cluster;
mod invalid;
mod objects;
mod run;
mod waiting;

pub use std::time::Duration;

pub use client::Client;
pub use cluster::{Cluster, Setup};
pub use invalid::{invalid_shares, valid_share};
pub use objects::*;
pub use podshare_sandbox::{NAMESPACE, PATIENCE, Port, Process, Propagation, Replica, Reply, repository};
pub use run::{BINARY, Ran, cannot_run, offline, prometheus, run, run_with_input, tool};
pub use serde_json::{Value, json};
pub use waiting::*;

/// Unwraps, with the whole chain of causes as the panic's message.
#[track_caller]
pub fn ok<T>(result: anyhow::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}
