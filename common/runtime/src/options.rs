//! The flags that both processes take.

use std::net::SocketAddr;

use podshare_api::{Scope, Selector};
use tracing::Level;

use crate::{Connection, LogFormat};

/// Flags of both `podshare webhook` and `podshare syncer`.
#[derive(clap::Args, Clone, Debug)]
#[group(skip)]
pub struct Options {
    /// podshare's own namespace
    #[arg(long, short, default_value = "podshare-system")]
    pub namespace: String,

    /// Address for /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDR")]
    pub admin_listen: Option<SocketAddr>,

    /// Inject in every namespace that is not labelled podshare.dev/inject=disabled
    #[arg(long)]
    pub inject_by_default: bool,

    /// Never inject in these namespaces
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub excluded_namespaces: Vec<String>,

    /// Inject only in namespaces whose labels also match this, such as 'tier=web,!legacy'
    #[arg(long, value_name = "SELECTOR")]
    pub namespace_selector: Option<Selector>,

    /// Work only in these namespaces and podshare's own
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub watch_namespaces: Vec<String>,

    /// How log lines are written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    /// One of error, warn, info, debug, trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: Level,

    /// Which cluster to use.
    #[command(flatten)]
    pub connection: Connection,
}

impl Options {
    /// The namespaces that this install works and injects in.
    pub fn scope(&self) -> Scope {
        Scope {
            own_namespace: self.namespace.clone(),
            inject_by_default: self.inject_by_default,
            excluded: names(&self.excluded_namespaces),
            selector: self.namespace_selector.clone().unwrap_or_default(),
            watched: names(&self.watch_namespaces),
        }
    }
}

/// Reads `a, b,` as `a,b`, and an empty flag as an absent one.
fn names(list: &[String]) -> Vec<String> {
    list.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}
