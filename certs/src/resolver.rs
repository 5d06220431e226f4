//! The certificate that new connections get, swapped without a restart.

use std::{sync::Arc, time::SystemTime};

use arc_swap::ArcSwapOption;
use podshare_runtime::Metrics;
use prometheus_client::metrics::gauge::Gauge;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use time::OffsetDateTime;

use crate::certificate::Certificate;

/// Hands rustls the current certificate, and reports its expiry as a metric.
#[derive(Debug)]
pub struct Resolver {
    current: ArcSwapOption<CertifiedKey>,
    expiry: Gauge,
}

impl Resolver {
    pub fn new(metrics: &Metrics) -> Self {
        let help = "When the served certificate expires; 0 until there is one";
        let expiry = metrics.register("certificate_expiry_timestamp_seconds", help, Gauge::default());
        Self { current: ArcSwapOption::empty(), expiry }
    }

    pub fn set(&self, certificate: &Certificate) {
        let previous = self.current.swap(Some(certificate.key.clone()));
        if previous.is_none_or(|previous| previous.cert != certificate.key.cert) {
            let terms = &certificate.terms;
            self.expiry.set(OffsetDateTime::from(terms.expires).unix_timestamp());
            let expires = humantime::format_rfc3339_seconds(terms.expires.max(SystemTime::UNIX_EPOCH));
            tracing::info!(names = ?terms.names, %expires, "serving a certificate");
        }
    }

    pub fn is_expired(&self) -> bool {
        self.expiry.get() <= OffsetDateTime::now_utc().unix_timestamp()
    }
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.current.load_full()
    }
}
