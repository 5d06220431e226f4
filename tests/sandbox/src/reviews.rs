//! Talks to a webhook directly, as an API server would, for tests and benchmarks of its server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};

use crate::{Api, PATIENCE};

/// The AdmissionReview of this Pod's creation.
pub fn review_of(pod: &Value) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": pod["metadata"]["namespace"],
        "operation": "CREATE",
        "userInfo": {"username": "admin", "groups": ["system:authenticated"]},
        "object": pod,
        "oldObject": null,
        "dryRun": false,
    }})
}

/// TLS settings that trust what the API server trusts for podshare's webhook.
pub fn webhook_tls(api: &Api) -> Result<ClientConfig> {
    let configuration = api.get("MutatingWebhookConfiguration", "", "podshare")?.unwrap_or_default();
    let bundle = configuration["webhooks"][0]["clientConfig"]["caBundle"].as_str().context("no caBundle yet")?;
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(&BASE64_STANDARD.decode(bundle)?) {
        roots.add(certificate?)?;
    }
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}

/// One HTTP/1.1 connection to a webhook.
pub struct WebhookConnection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl WebhookConnection {
    /// Connects to the podshare webhook at `address`.
    pub fn open(api: &Api, address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let tls = ClientConnection::new(webhook_tls(api)?.into(), address.ip().into())?;
        Ok(Self(BufReader::new(StreamOwned::new(tls, socket))))
    }

    /// Posts a body to `/mutate`, and gives the status and body of the response.
    pub fn post(&mut self, body: &[u8]) -> Result<(u16, String)> {
        self.send(&[Self::head(body.len()).as_bytes(), body].concat())?;
        self.receive()
    }

    /// The head of a post of this many bytes.
    pub fn head(length: usize) -> String {
        format!(
            "POST /mutate HTTP/1.1\r\nHost: podshare\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
        )
    }

    /// Sends any bytes.
    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.get_mut().write_all(bytes)?;
        Ok(self.0.get_mut().flush()?)
    }

    /// The status and body of the next response.
    pub fn receive(&mut self) -> Result<(u16, String)> {
        let head = (&mut self.0).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head: Vec<_> = head.collect::<Result<_, _>>()?;
        let status = head.first().and_then(|line| line.split(' ').nth(1)).context("the connection was closed")?;
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap_or("0");
        let mut body = vec![0; length.parse()?];
        self.0.read_exact(&mut body)?;
        Ok((status.parse()?, String::from_utf8(body)?))
    }
}
