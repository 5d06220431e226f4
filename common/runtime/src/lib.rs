//! What both processes need: client, watches, Lease, admin port, shutdown.

mod admin;
mod backoff;
mod claim;
mod client;
mod connection;
mod election;
mod health;
pub mod kubeconfig;
mod logging;
mod options;
mod process;
mod proxy;
mod replicas;

pub use admin::Metrics;
pub use backoff::{Backoff, pause_after};
pub use client::{Address, ApiError, Change, Client, FirstLists, Preconditions, Query, Resource};
pub use connection::Connection;
pub use election::{Election, LEASE, LONGEST_LEASE, Term, lease_duration};
pub use health::{Check, Health};
pub use kubeconfig::ConnectError;
pub use logging::LogFormat;
pub use options::Options;
pub use process::Process;
