//! The syncer's flags.

use std::{path::PathBuf, time::Duration};

use http::Uri;
use podshare_runtime::LONGEST_LEASE;

/// Flags of `podshare syncer`.
#[derive(clap::Args, Clone, Debug)]
#[group(skip)]
pub struct Args {
    /// Bytes a minute that revisions and bulk writes of copies may store, such as 64Mi
    #[arg(long, value_name = "BYTES", default_value = "256Mi", value_parser = bytes)]
    pub write_budget: usize,

    /// How long an unwanted copy stays if Pods get it injected, since an admitted Pod may not be stored yet
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = humantime::parse_duration)]
    pub prune_grace: Duration,

    /// Read only sources that are labelled podshare.dev/shareable=true
    #[arg(long)]
    pub require_shareable: bool,

    /// Serve spec.serviceAccounts, which needs the right to watch and patch ServiceAccounts
    #[arg(long)]
    pub service_accounts: bool,

    /// The Prometheus that answers each wave's healthyQuery
    #[arg(long, value_name = "URL")]
    pub prometheus_url: Option<Uri>,

    /// A file with the bearer token for that Prometheus, and for no other server
    #[arg(long, value_name = "FILE", requires = "prometheus_url")]
    pub prometheus_token_file: Option<PathBuf>,

    /// A PEM file with the CAs that it is verified by [default: the system's]
    #[arg(long, value_name = "FILE", requires = "prometheus_url")]
    pub prometheus_ca_file: Option<PathBuf>,

    /// Be a hub: serve FleetShares to the clusters that Secrets register
    #[arg(long)]
    pub fleet: bool,

    /// The namespace of the cluster Secrets [default: podshare's own]
    #[arg(long, value_name = "NAME", requires = "fleet")]
    pub cluster_namespace: Option<String>,

    /// Serve the clusters of these Argo CD projects too, whose teams choose the labels
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "fleet")]
    pub argo_projects: Vec<String>,

    /// Accept cluster credentials that run a command or read a file
    #[arg(long, requires = "fleet")]
    pub allow_exec_credentials: bool,

    /// How long a silent leader keeps the Lease before another takes over
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = lease_duration)]
    pub lease_duration: Duration,

    #[command(flatten)]
    pub runtime: podshare_runtime::Options,
}

/// Reads a size such as `256Mi`. It must be whole: to Kubernetes `5m` is five thousandths, not five megabytes.
fn bytes(text: &str) -> Result<usize, &'static str> {
    let size = parse_size::parse_size(text).ok().filter(|size| *size > 0 && !text.contains(['.', 'm']));
    size.and_then(|size| size.try_into().ok()).ok_or("give a whole number of bytes above zero, such as 256Mi or 1G")
}

/// A Lease holds its duration in whole seconds.
fn lease_duration(text: &str) -> Result<Duration, &'static str> {
    let fits = |duration: &Duration| !duration.is_zero() && *duration <= LONGEST_LEASE && duration.subsec_nanos() == 0;
    humantime::parse_duration(text).ok().filter(fits).ok_or("give whole seconds, from 1s to 1h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_duration_must_fit_the_lease_object() {
        assert_eq!(lease_duration("2s"), Ok(Duration::from_secs(2)));
        for bad in ["0s", "1500ms", "2h"] {
            assert!(lease_duration(bad).unwrap_err().contains("whole seconds"));
        }
    }

    #[test]
    fn sizes_read_as_kubernetes_writes_them() {
        for (text, size) in [("1", 1), ("256Mi", 256 << 20), ("256MiB", 256 << 20), ("3 KiB", 3072), ("2M", 2_000_000)]
        {
            assert_eq!(bytes(text), Ok(size), "{text}");
        }
        for (text, size) in [("64Ki", 64 << 10), ("1Gi", 1 << 30), ("1G", 1_000_000_000), ("5k", 5000), ("5KB", 5000)] {
            assert_eq!(bytes(text), Ok(size), "{text}");
        }
        for text in ["", "0", "-1", "1.5Gi", "Mi", "5m", "99999999999999999Gi"] {
            assert!(bytes(text).is_err(), "{text}");
        }
    }
}
