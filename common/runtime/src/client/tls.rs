//! Accepts two kinds of certificate that openssl makes by default and kubectl takes, but rustls refuses: a server's
//! that is its own CA, and a client's of X.509 version 1.

use std::{fs, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::{client::ConfigExt, config::AuthInfo};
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
use tower::{BoxError, ServiceBuilder};
use x509_parser::{parse_x509_certificate, x509::X509Version};

/// kube's own client, unless the configuration holds such a certificate. Only kube's can go through a proxy.
pub(super) fn client(mut config: kube::Config) -> Result<kube::Client, kube::Error> {
    let (verifier, identity) = (SelfSigned::find(&config), version_1_identity(&config.auth_info));
    if config.proxy_url.is_some() || (verifier.is_none() && identity.is_none()) {
        return config.try_into();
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

/// The user's certificate and key, if the certificate is of version 1. It is for the server to judge it.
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
mod tests {
    use std::{
        io::{BufRead, BufReader, Write},
        net::TcpListener,
    };

    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, date_time_ymd};
    use rustls::{ServerConfig, ServerConnection, StreamOwned};

    use super::*;
    use crate::client::error::describe;

    /// From `openssl x509 -req` with no extensions.
    const VERSION_1: &str = "\
-----BEGIN CERTIFICATE-----
MIIBETCBuQIUMAa/Qx2zZ6yJdnkh8ZjCBe9aMjcwCgYIKoZIzj0EAwIwDDEKMAgG
A1UEAwwBdTAeFw0yNjEyMjUxMTA5MjdaFw0yNzAxMjQxMTA5MjdaMAwxCjAIBgNV
BAMMAXUwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAARwKlTDIvpPqp9a/XaNhKt6
sg4gggXHNf4XHaAz68h5+HNJI2cQzcPBnXs/AcMrYNDXjtAen9CjVzr6jDaelU75
MAoGCCqGSM49BAMCA0cAMEQCIBqj1aUELFY3TvKYF7KbKMjs7ZpHVJ7nxTQMMO0O
ceC8AiAk1qytRVInbUFIZPWH5jg33uTd6dAmNdIPW7G/xUPjiw==
-----END CERTIFICATE-----";

    type Authority = CertifiedIssuer<'static, KeyPair>;

    fn self_signed(host: &str, last_year: i32) -> Authority {
        let mut params = CertificateParams::new([host.to_owned()]).unwrap();
        (params.is_ca, params.not_after) = (IsCa::Ca(BasicConstraints::Unconstrained), date_time_ymd(last_year, 1, 1));
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    }

    /// A request's head, as it reaches a server that presents `served`.
    async fn request(served: &Authority, trusted: &Authority) -> Result<String, String> {
        let _ = aws_lc_rs::default_provider().install_default();
        let key = PrivateKeyDer::try_from(served.key().serialize_der()).unwrap();
        let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = tls.with_single_cert(vec![served.der().clone()], key);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut config = kube::Config::new(format!("https://{}", listener.local_addr().unwrap()).parse().unwrap());
        (config.root_cert, config.auth_info.token) = (Some(vec![trusted.der().to_vec()]), Some("abc".into()));
        std::thread::spawn(move || {
            let connection = ServerConnection::new(tls.unwrap().into()).unwrap();
            let mut stream = StreamOwned::new(connection, listener.accept().unwrap().0);
            let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{head}", head.len())
        });
        let request = http::Request::get("/echo").body(Vec::new()).unwrap();
        client(config).unwrap().request_text(request).await.map_err(|error| describe(&error))
    }

    #[tokio::test]
    async fn a_server_may_present_the_configured_ca_if_that_names_it_and_is_in_date() {
        let good = self_signed("127.0.0.1", 4000);
        let head = request(&good, &good).await.unwrap();
        assert!(head.starts_with("GET /echo") && head.contains("Bearer abc"), "{head}");

        let [stranger, elsewhere, expired] =
            [("127.0.0.1", 4000), ("localhost", 4000), ("127.0.0.1", 2001)].map(|(host, end)| self_signed(host, end));
        for (served, trusted, cause) in
            [(&stranger, &good, "CaUsed"), (&elsewhere, &elsewhere, "CaUsed"), (&expired, &expired, "Expired")]
        {
            let error = request(served, trusted).await.unwrap_err();
            assert!(error.contains("invalid peer certificate") && error.contains(cause), "{error}");
        }
    }

    #[tokio::test]
    async fn a_client_certificate_of_version_1_is_loaded() {
        let mut config = kube::Config::new("https://127.0.0.1".parse().unwrap());
        let key = KeyPair::generate().unwrap().serialize_pem();
        config.root_cert = Some(vec![self_signed("localhost", 4000).der().to_vec()]);
        config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(VERSION_1));
        config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        let by_kube = kube::Client::try_from(config.clone()).map(drop);
        assert!(describe(&by_kube.unwrap_err()).contains("UnsupportedCertVersion"));
        assert!(client(config).is_ok());
    }
}
