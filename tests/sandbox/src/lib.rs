//! A real Kubernetes control plane on loopback, with podshare installed from its chart, for the demo, tests and
//! benchmarks.
//!
//! Every call blocks, and works on any thread, inside an async runtime or not. The sandbox never reads or writes the
//! user's kubeconfig, and its processes end with the program that started them, however that ends.

mod api;
pub mod chart;
mod cluster;
pub mod demo;
mod gate;
pub mod node;
mod pki;
mod podshare;
mod port;
mod process;
mod reviews;
mod scrape;
mod tools;
mod wait;
mod workdir;

pub use api::{Api, Credentials, Propagation, Refusal, Reply, documents};
pub use chart::{NAMESPACE, repository};
pub use cluster::{Cluster, Options};
pub use gate::Gate;
pub use pki::KeyPair;
pub use podshare::{Podshare, Replica};
pub use port::Port;
pub use process::{Log, Process, output};
pub use reviews::{WebhookConnection, review_of, webhook_tls};
pub use scrape::{fetch, metric};
pub use tools::{Tools, prometheus};
pub use wait::{PATIENCE, wait_for, wait_within};
pub use workdir::Workdir;
