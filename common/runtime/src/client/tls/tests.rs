//! Handshakes with a TLS server on loopback, by our client and by kube's.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, date_time_ymd};
use rustls::{
    DistinguishedName, ServerConfig, ServerConnection, StreamOwned,
    crypto::verify_tls13_signature_with_raw_key,
    server::{
        NoClientAuth,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};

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

/// The configuration for a new server that presents `served`, and answers one request with that request's head.
fn serve(
    (served, key): (&CertificateDer<'static>, &KeyPair),
    trusted: &Authority,
    clients: impl ClientCertVerifier + 'static,
) -> kube::Config {
    let _ = aws_lc_rs::default_provider().install_default();
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_client_cert_verifier(Arc::new(clients));
    let tls = tls.with_single_cert(vec![served.clone()], key).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut config = kube::Config::new(format!("https://{}", listener.local_addr().unwrap()).parse().unwrap());
    (config.root_cert, config.auth_info.token) = (Some(vec![trusted.der().to_vec()]), Some("abc".into()));
    std::thread::spawn(move || {
        let mut stream = StreamOwned::new(ServerConnection::new(tls.into()).unwrap(), listener.accept().unwrap().0);
        let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
        let head: String = lines.take_while(|line| !line.is_empty()).collect();
        // After a failed handshake this fails too, and the client has the alert.
        let _ = write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{head}", head.len());
        // Closing with bytes unread would reset the connection, and the client might lose the alert.
        std::io::copy(&mut stream.sock, &mut std::io::sink())
    });
    config
}

async fn echo(client: Result<kube::Client, kube::Error>) -> Result<String, String> {
    let request = http::Request::get("/echo").body(Vec::new()).unwrap();
    async { client?.request_text(request).await }.await.map_err(|error| describe(&error))
}

#[tokio::test]
async fn a_server_may_present_the_configured_ca_if_that_names_it_and_is_in_date() {
    let server = |served: &Authority, trusted| serve((served.der(), served.key()), trusted, NoClientAuth);
    let good = self_signed("127.0.0.1", 4000);
    let by_kube = echo(server(&good, &good).try_into()).await.unwrap_err();
    assert!(by_kube.contains("CaUsedAsEndEntity"), "{by_kube}");
    let head = echo(client(server(&good, &good))).await.unwrap();
    assert!(head.starts_with("GET /echo") && head.contains("Bearer abc"), "{head}");

    let [stranger, elsewhere, expired] =
        [("127.0.0.1", 4000), ("localhost", 4000), ("127.0.0.1", 2001)].map(|(host, end)| self_signed(host, end));
    for (served, trusted, cause) in
        [(&stranger, &good, "CaUsed"), (&elsewhere, &elsewhere, "CaUsed"), (&expired, &expired, "Expired")]
    {
        let error = echo(client(server(served, trusted))).await.unwrap_err();
        assert!(error.contains("invalid peer certificate") && error.contains(cause), "{error}");
    }
}

/// Demands this one client certificate, and proof of its key. rustls' own verifier refuses version 1.
#[derive(Debug)]
struct Only(Vec<u8>);

impl ClientCertVerifier for Only {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        (**presented == self.0).then(ClientCertVerified::assertion).ok_or(CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        unreachable!("both sides prefer TLS 1.3")
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse_x509_certificate(certificate).unwrap().1.tbs_certificate.subject_pki.raw.into();
        let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &key, signature, &algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256]
    }
}

/// [`VERSION_1`] with another P-256 key, so that no private key need be committed. [`Only`] ignores its signature.
fn version_1_for(key: &KeyPair) -> Vec<u8> {
    let der = CertificateDer::from_pem_slice(VERSION_1.as_bytes()).unwrap();
    let old = parse_x509_certificate(&der).unwrap().1.tbs_certificate.subject_pki.subject_public_key.data;
    let start = der.windows(old.len()).position(|window| *window == *old).unwrap();
    [&der[..start], key.public_key_raw(), &der[start + old.len()..]].concat()
}

#[tokio::test]
async fn a_client_certificate_of_version_1_passes_the_handshake_with_its_own_key_only() {
    let authority = self_signed("localhost", 4000);
    let [server_key, key, other_key] = [(); 3].map(|()| KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
    let served = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&server_key, &authority).unwrap();
    let certificate = version_1_for(&key);
    let pem =
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----", BASE64_STANDARD.encode(&certificate));
    let signing_with = |key: &KeyPair| {
        let mut config = serve((served.der(), &server_key), &authority, Only(certificate.clone()));
        config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(&pem));
        config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key.serialize_pem()).into());
        config
    };

    let by_kube = echo(signing_with(&key).try_into()).await.unwrap_err();
    assert!(by_kube.contains("UnsupportedCertVersion"), "{by_kube}");
    assert!(echo(client(signing_with(&key))).await.unwrap().starts_with("GET /echo"));
    let error = echo(client(signing_with(&other_key))).await.unwrap_err();
    assert!(error.contains("DecryptError"), "{error}");
}
