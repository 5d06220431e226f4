//! The Secret through which replicas share certificates.

use std::time::{Duration, SystemTime};

use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};

use crate::{
    certificate::{Certificate, CertificateError, unexpired},
    schedule::Names,
};

/// The Secret, in podshare's namespace, through which replicas share the certificate.
pub const SECRET: &str = "podshare-tls";
const BUNDLE: &str = "ca.crt";
const SERVING: [&str; 2] = ["tls.crt", "tls.key"];
const STAGED: [&str; 2] = ["next.crt", "next.key"];
/// The most CAs in the bundle. Rotation needs three, but each change of the webhook's names adds another.
const MOST_AUTHORITIES: usize = 8;

/// The Secret's content. Whatever is unusable in it reads as absent, and so gets replaced.
#[derive(Default)]
pub struct Store {
    pub serving: Option<Certificate>,
    pub staged: Option<Certificate>,
    /// The CAs of these two and of their predecessors, which a replica that lags may still serve.
    pub bundle: String,
}

impl Store {
    pub fn read(secret: &Secret) -> Self {
        let value = |key: &str| Some(secret.data.as_ref()?.get(key)?.0.as_slice());
        let bundle = String::from_utf8_lossy(value(BUNDLE).unwrap_or_default()).into_owned();
        let certificate = |[chain, key]: [&str; 2]| {
            let certificate = Certificate::from_pem(value(chain)?, value(key)?).ok()?;
            certificate.is_trusted_by(bundle.as_bytes()).then_some(certificate)
        };
        Self { serving: certificate(SERVING), staged: certificate(STAGED), bundle }
    }

    /// Stages a new certificate, and adds its CA to the bundle.
    pub fn stage(&mut self, names: &Names, now: SystemTime, lifetime: Duration) -> Result<(), CertificateError> {
        let (certificate, authority) = Certificate::issue(names, now, lifetime)?;
        let authorities: Vec<_> = unexpired(&self.bundle, now).chain([authority.as_str()]).collect();
        self.bundle = authorities[authorities.len().saturating_sub(MOST_AUTHORITIES)..].concat();
        self.staged = Some(certificate);
        Ok(())
    }

    pub fn promote(&mut self) {
        self.serving = self.staged.take();
    }

    /// The Secret to write in place of `previous`, with its `resourceVersion`, so that a racing write conflicts.
    pub fn to_secret(&self, previous: Option<Secret>) -> Secret {
        let mut data = vec![(BUNDLE, self.bundle.as_bytes())];
        for ([chain, key], certificate) in [(SERVING, &self.serving), (STAGED, &self.staged)] {
            data.extend(certificate.iter().flat_map(|held| [(chain, &held.chain_pem[..]), (key, &held.key_pem[..])]));
        }
        let data = data.into_iter().map(|(key, value)| (key.to_owned(), ByteString(value.to_vec()))).collect();
        let new = || Secret {
            metadata: ObjectMeta { name: Some(SECRET.to_owned()), ..ObjectMeta::default() },
            type_: Some("kubernetes.io/tls".to_owned()),
            ..Secret::default()
        };
        Secret { data: Some(data), ..previous.unwrap_or_else(new) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bundle_covers_the_predecessor_and_a_damaged_entry_reads_as_absent() {
        let (names, lifetime, mut store) = (Names::from(["a".to_owned()]), Duration::from_secs(60), Store::default());
        let mut stage = |seconds| {
            store.promote();
            store.stage(&names, SystemTime::UNIX_EPOCH + Duration::from_secs(seconds), lifetime).unwrap();
            store.staged.clone().unwrap()
        };
        let [expired, predecessor, serving, staged] = [10_000, 10_020, 10_040, 10_060].map(&mut stage);
        let mut secret = store.to_secret(None);
        let read = Store::read(&secret);
        assert_eq!((read.serving.unwrap().terms, read.staged.unwrap().terms), (serving.terms, staged.terms));
        assert!(predecessor.is_trusted_by(read.bundle.as_bytes()) && !expired.is_trusted_by(read.bundle.as_bytes()));

        secret.data.as_mut().unwrap().insert("tls.key".into(), ByteString(b"damaged".into()));
        assert!(Store::read(&secret).serving.is_none() && Store::read(&secret).staged.is_some());
    }
}
