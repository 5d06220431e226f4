//! The Kubernetes client: kube builds the requests and makes the connections; deadlines, streaming and errors are ours.
//!
//! Calls are generic over serde types alone, so a caller can decode just the fields that it needs.

mod address;
mod error;
mod list;
mod objects;
mod split;
mod tls;
mod token;
mod transport;
mod watch;
mod watcher;

pub use kube::core::params::Preconditions;

pub use self::{
    address::{Address, Query, Resource},
    error::ApiError,
    transport::Client,
    watch::{Change, FirstLists},
};
