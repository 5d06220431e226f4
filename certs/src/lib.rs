//! The webhook's CA and serving certificate: issue, share, rotate, reload.
//!
//! By default podshare issues its own and keeps them in a Secret. With `--tls-cert` it serves files instead.

mod certificate;
mod configuration;
mod controller;
mod files;
mod resolver;
mod schedule;
mod store;

use std::{path::PathBuf, sync::Arc, time::Duration};

use podshare_runtime::Process;
use rustls::server::ResolvesServerCert;

pub use crate::{configuration::CONFIGURATION, store::SECRET};
use crate::{controller::Controller, resolver::Resolver};

/// The webhook's certificate flags.
#[derive(clap::Args, Clone, Debug)]
#[group(skip)]
pub struct Options {
    /// How long each certificate and its CA are valid; both are replaced after a third of it
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = parse_lifetime)]
    pub cert_lifetime: Duration,

    /// Serve this PEM certificate chain, reloaded when it changes, and leave caBundle alone
    #[arg(long, value_name = "PATH", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The PEM private key of --tls-cert
    #[arg(long, value_name = "PATH", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
}

fn parse_lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let fits = (10..=10 * 366 * 86_400).contains(&lifetime.as_secs());
    fits.then_some(lifetime).ok_or_else(|| "give a duration from 10s to 10y".to_owned())
}

/// Starts keeping a certificate current, and returns at once. The process is unready until there is one.
pub fn start(process: &Process, options: &Options) -> Result<Arc<dyn ResolvesServerCert>, String> {
    let resolver = Arc::new(Resolver::new(&process.metrics));
    let check = process.health.check("certificate");
    if let (Some(chain), Some(key)) = (options.tls_cert.clone(), options.tls_key.clone()) {
        let files = files::Files { chain, key };
        resolver.set(&files.load()?);
        tokio::spawn(files.follow(resolver.clone(), check));
    } else {
        tokio::spawn(Controller::new(process, options.cert_lifetime, resolver.clone(), check).run());
    }
    Ok(resolver)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lifetime_too_short_to_rotate_in_is_refused() {
        assert_eq!(parse_lifetime("10s"), Ok(Duration::from_secs(10)));
        assert!(parse_lifetime("10y").is_ok());
        for bad in ["9s", "9000y"] {
            assert_eq!(parse_lifetime(bad).unwrap_err(), "give a duration from 10s to 10y");
        }
    }
}
