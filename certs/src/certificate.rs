//! Issues and reads X.509 certificates.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::{
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use time::OffsetDateTime;
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

use crate::schedule::{Names, Terms};

/// A certificate is valid from a while before it was made, for an API server whose clock is behind.
const BACKDATE: Duration = Duration::from_secs(3600);

/// A certificate chain with its key. It has no `Debug`, so that the key cannot be logged.
#[derive(Clone)]
pub struct Certificate {
    pub chain_pem: Vec<u8>,
    pub key_pem: Vec<u8>,
    pub key: Arc<CertifiedKey>,
    pub terms: Terms,
}

/// Why a certificate could not be read or made.
#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("found no PEM certificate")]
    Chain,
    #[error("found no unencrypted PEM private key")]
    Key,
    #[error("the key does not fit the certificate: {0}")]
    Mismatch(#[from] rustls::Error),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
}

impl Certificate {
    /// Makes a CA and one certificate signed by it, and gives the certificate and the CA's PEM.
    ///
    /// The CA's key is dropped here, so nobody can ever have it sign another name.
    pub fn issue(names: &Names, now: SystemTime, lifetime: Duration) -> Result<(Self, String), CertificateError> {
        let dated = |mut params: CertificateParams, common_name: String| {
            params.distinguished_name.push(DnType::CommonName, common_name);
            (params.not_before, params.not_after) = ((now - BACKDATE).into(), (now + lifetime).into());
            params
        };
        let stamp = OffsetDateTime::from(now).unix_timestamp_nanos();
        let mut authority = dated(CertificateParams::default(), format!("podshare CA {stamp}"));
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)?;

        let mut leaf = dated(CertificateParams::new(Vec::from_iter(names.iter().cloned()))?, "podshare".into());
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let chain = leaf.signed_by(&key, &authority)?.pem();
        Ok((Self::from_pem(chain.as_bytes(), key.serialize_pem().as_bytes())?, authority.pem()))
    }

    pub fn from_pem(chain_pem: &[u8], key_pem: &[u8]) -> Result<Self, CertificateError> {
        let [chain_pem, key_pem] = [chain_pem, key_pem].map(|pem| pem.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(pem));
        let chain: Vec<_> =
            CertificateDer::pem_slice_iter(chain_pem).collect::<Result<_, _>>().map_err(|_| CertificateError::Chain)?;
        let terms = chain.first().and_then(|leaf| terms(leaf)).ok_or(CertificateError::Chain)?;
        let key = PrivateKeyDer::from_pem_slice(key_pem).map_err(|_| CertificateError::Key)?;
        let key = Arc::new(CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider())?);
        Ok(Self { chain_pem: chain_pem.to_vec(), key_pem: key_pem.to_vec(), key, terms })
    }

    /// Whether a bundle of PEM certificates holds the CA that this one names as its issuer.
    pub fn is_trusted_by(&self, bundle: &[u8]) -> bool {
        let leaf = self.key.cert.first().and_then(|leaf| parse_x509_certificate(leaf).ok());
        let Some((_, leaf)) = leaf else { return false };
        CertificateDer::pem_slice_iter(bundle)
            .flatten()
            .any(|der| parse_x509_certificate(&der).is_ok_and(|(_, authority)| authority.subject() == leaf.issuer()))
    }
}

/// The PEM certificates of a bundle that have not expired, in order.
pub fn unexpired(bundle: &str, now: SystemTime) -> impl Iterator<Item = &str> {
    bundle.split_inclusive("-----END CERTIFICATE-----\n").filter(move |pem| {
        let terms = CertificateDer::from_pem_slice(pem.as_bytes()).ok().and_then(|der| terms(&der));
        terms.is_some_and(|terms| now < terms.expires)
    })
}

fn terms(der: &[u8]) -> Option<Terms> {
    let (_, certificate) = parse_x509_certificate(der).ok()?;
    let names = certificate.subject_alternative_name().ok()?;
    let names = names.iter().flat_map(|extension| &extension.value.general_names).filter_map(|name| match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok().map(|address| address.to_string())
        }
        _ => None,
    });
    let validity = certificate.validity();
    Some(Terms {
        issued: SystemTime::from(validity.not_before.to_datetime()) + BACKDATE,
        expires: validity.not_after.to_datetime().into(),
        names: names.collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);

    #[test]
    fn an_issued_certificate_reads_back_with_its_terms_and_only_its_own_ca() {
        let names = Names::from(["podshare.infra.svc", "127.0.0.1", "::1"].map(String::from));
        let now = SystemTime::UNIX_EPOCH + DAY * 20_000;
        let (first, first_ca) = Certificate::issue(&names, now, DAY).unwrap();
        let (_, second_ca) = Certificate::issue(&names, now + DAY / 2, DAY).unwrap();
        assert_eq!(first.terms, Terms { issued: now, expires: now + DAY, names });
        assert!(first.is_trusted_by(first_ca.as_bytes()) && !first.is_trusted_by(second_ca.as_bytes()));
        assert_eq!(Vec::from_iter(unexpired(&(first_ca + &second_ca), now + DAY)), [&second_ca]);
    }
}
