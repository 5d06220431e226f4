//! Accepts two kinds of certificate that openssl makes by default and kubectl takes, but rustls refuses: a server's
//! that is its own CA, and a client's of X.509 version 1. The tests show kube's own client failing on each.

use std::{fs, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::{
    client::{ClientBuilder, ConfigExt},
    config::AuthInfo,
};
use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder, util::MapRequestLayer};
use x509_parser::{parse_x509_certificate, x509::X509Version};

use super::token;

/// kube's own client, unless the configuration holds one of those two kinds of certificate. With a proxy it is always
/// kube's, since the client that is put together here cannot use one.
pub(super) fn client(mut config: kube::Config) -> Result<kube::Client, kube::Error> {
    let token_file = MapRequestLayer::new(token::take_file(&mut config.auth_info).map_err(kube::Error::Auth)?);
    let (verifier, identity) = (SelfSigned::find(&config), version_1_identity(&config.auth_info));
    if config.proxy_url.is_some() || (verifier.is_none() && identity.is_none()) {
        return Ok(ClientBuilder::try_from(config)?.with_layer(&token_file).build());
    }
    if identity.is_some() {
        let user = &mut config.auth_info;
        (user.client_certificate, user.client_certificate_data) = (None, None);
        (user.client_key, user.client_key_data) = (None, None);
    }
    let mut tls = config.rustls_client_config()?;
    if let Some(verifier) = verifier {
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    if let Some(identity) = identity {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = server_name(&config) {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let connections = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(https.enable_http1().build());
    let service = ServiceBuilder::new()
        .layer(token_file)
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(connections);
    Ok(kube::Client::new(service, config.default_namespace))
}

fn server_name(config: &kube::Config) -> Option<ServerName<'static>> {
    let name = config.tls_server_name.as_deref().or(config.cluster_url.host())?;
    name.trim_matches(['[', ']']).to_owned().try_into().ok()
}

/// The user's certificate and key, if the certificate is of version 1. They are sent unchecked: the server checks them.
fn version_1_identity(user: &AuthInfo) -> Option<CertifiedKey> {
    let load = |data: Option<&str>, path: &Option<String>| match data {
        Some(data) => BASE64_STANDARD.decode(data.trim()).ok(),
        None => fs::read(path.as_ref()?).ok(),
    };
    let chain = load(user.client_certificate_data.as_deref(), &user.client_certificate)?;
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&chain).collect::<Result<_, _>>().ok()?;
    if parse_x509_certificate(chain.first()?).ok()?.1.version() != X509Version::V1 {
        return None;
    }
    let key = load(user.client_key_data.as_ref().map(ExposeSecret::expose_secret), &user.client_key)?;
    let key = aws_lc_rs::sign::any_supported_type(&PrivateKeyDer::from_pem_slice(&key).ok()?).ok()?;
    Some(CertifiedKey::new(chain, key))
}

/// Lets the server present one of the configured CAs itself, if that names it and is in date.
#[derive(Debug)]
struct SelfSigned {
    certificates: Vec<CertificateDer<'static>>,
    others: Arc<WebPkiServerVerifier>,
}

impl SelfSigned {
    /// `None` unless one of the CAs names the server.
    fn find(config: &kube::Config) -> Option<Self> {
        let name = server_name(config).filter(|_| !config.accept_invalid_certs)?;
        let authorities = || config.root_cert.iter().flatten().cloned().map(CertificateDer::from);
        let certificates: Vec<_> = authorities().filter(|it| verify_name(it, &name).is_ok()).collect();
        if certificates.is_empty() {
            return None;
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities());
        let others = WebPkiServerVerifier::builder_with_provider(roots.into(), aws_lc_rs::default_provider().into());
        Some(Self { certificates, others: others.build().ok()? })
    }
}

fn verify_name(certificate: &CertificateDer<'_>, name: &ServerName<'_>) -> Result<(), Error> {
    verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
}

impl ServerCertVerifier for SelfSigned {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.certificates.contains(presented) {
            return self.others.verify_server_cert(presented, intermediates, name, ocsp, now);
        }
        verify_name(presented, name)?;
        let (_, parsed) = parse_x509_certificate(presented).map_err(|_| CertificateError::BadEncoding)?;
        match now.as_secs().cast_signed() {
            now if now < parsed.validity().not_before.timestamp() => Err(CertificateError::NotValidYet.into()),
            now if now > parsed.validity().not_after.timestamp() => Err(CertificateError::Expired.into()),
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.others.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.others.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.others.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests;
