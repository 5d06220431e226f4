//! The flags of `podshare webhook`.

use std::{net::SocketAddr, time::Duration};

/// Flags of `podshare webhook`.
#[derive(clap::Args, Clone, Debug)]
#[group(skip)]
pub struct Args {
    /// Address for admission reviews, at POST /mutate
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:10250")]
    pub listen: SocketAddr,

    /// How long Pods wait for a copy that does not exist yet; keep it well under the webhook's timeoutSeconds
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = parse_wait)]
    pub copy_wait: Duration,

    /// Containers that get no envFrom or volume in any Pod; an empty value skips none
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_values = podshare_inject::MESH_CONTAINERS)]
    pub skip_containers: Vec<String>,

    /// How long to go on serving after SIGTERM, while the API servers learn that this replica has left
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = humantime::parse_duration)]
    pub drain_delay: Duration,

    /// Where the serving certificate comes from.
    #[command(flatten)]
    pub certs: podshare_certs::Options,

    /// What both processes take.
    #[command(flatten)]
    pub runtime: podshare_runtime::Options,
}

fn parse_wait(text: &str) -> Result<Duration, String> {
    let wait = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let fits = wait <= Duration::from_secs(25);
    fits.then_some(wait).ok_or_else(|| "give at most 25s: an API server waits no longer than 30s for a webhook".into())
}
