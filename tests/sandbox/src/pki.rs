//! The cluster's certificate authority, which signs the API server's certificate and those of users.

use std::net::IpAddr;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa};

/// A certificate and its private key, as PEM.
#[derive(Clone)]
pub struct KeyPair {
    /// The certificate.
    pub certificate: String,
    /// The private key.
    pub key: String,
}

pub(crate) struct Authority(CertifiedIssuer<'static, rcgen::KeyPair>);

impl Authority {
    pub(crate) fn new() -> Result<Self> {
        let mut params = named("podshare sandbox", Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self(CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate()?)?))
    }

    pub(crate) fn certificate(&self) -> String {
        self.0.pem()
    }

    /// A certificate that serves as the user `name`, and for a server at `address` or `localhost`.
    pub(crate) fn issue(&self, name: &str, address: IpAddr) -> Result<KeyPair> {
        let key = rcgen::KeyPair::generate()?;
        let certificate = named(name, vec![address.to_string(), "localhost".to_owned()])?.signed_by(&key, &self.0)?;
        Ok(KeyPair { certificate: certificate.pem(), key: key.serialize_pem() })
    }
}

fn named(name: &str, hosts: Vec<String>) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}
