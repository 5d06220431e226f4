//! A blocking client for any kind of object, as JSON, acting as one user.
//!
//! Objects are named by kind (`"Secret"`, in any case), namespace and name. The namespace is `""` for a cluster-scoped
//! kind, and for a list across all namespaces.

mod discovery;
mod transport;

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, header};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use self::discovery::{Discovery, text};
use self::transport::Transport;
use crate::{KeyPair, Workdir, wait_for};

const JSON: &str = "application/json";
const STRICT: &str = "fieldManager=sandbox&fieldValidation=Strict";

/// How a user proves who they are.
#[derive(Clone)]
pub enum Credentials {
    /// A bearer token.
    Token(String),
    /// A client certificate.
    Certificate(KeyPair),
}

/// What becomes of a deleted object's dependents.
#[derive(Debug, Clone, Copy)]
pub enum Propagation {
    /// They are deleted after it.
    Background,
    /// They are deleted before it.
    Foreground,
    /// They stay.
    Orphan,
}

/// The answer to a request that was accepted.
#[derive(Debug, Clone)]
pub struct Reply {
    /// The body; a JSON string if it was not JSON.
    pub object: Value,
    /// The warnings that kubectl would print.
    pub warnings: Vec<String>,
}

/// The error for a request that the API server answered with a failure.
#[derive(Debug, Clone)]
pub struct Refusal {
    /// The HTTP status.
    pub code: u16,
    /// What kubectl would print.
    pub message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (HTTP {})", self.message, self.code)
    }
}

impl std::error::Error for Refusal {}

/// One user's connection to one API server.
#[derive(Clone)]
pub struct Api {
    workdir: Arc<Workdir>,
    url: String,
    authority: String,
    credentials: Credentials,
    kubeconfig: PathBuf,
    config: kube::Config,
    transport: Transport,
    discovery: Arc<Discovery>,
}

impl Api {
    pub(crate) fn new(workdir: &Arc<Workdir>, url: &str, authority: &str, credentials: Credentials) -> Result<Self> {
        let encode = |pem: &str| BASE64_STANDARD.encode(pem);
        let user = match &credentials {
            Credentials::Token(token) => json!({"token": token}),
            Credentials::Certificate(pair) => {
                json!({"client-certificate-data": encode(&pair.certificate), "client-key-data": encode(&pair.key)})
            }
        };
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": {"server": url, "certificate-authority-data": encode(authority)}}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
        });
        let mut config = kube::Config::new(url.parse()?);
        config.auth_info = serde_json::from_value(user)?;
        config.root_cert = Some(vec![CertificateDer::from_pem_slice(authority.as_bytes())?.to_vec()]);
        config.default_retry = false;
        Ok(Self {
            workdir: workdir.clone(),
            url: url.to_owned(),
            authority: authority.to_owned(),
            credentials,
            kubeconfig: workdir.write("kubeconfig", format!("{kubeconfig:#}"))?,
            transport: Transport::new(config.clone())?,
            config,
            discovery: Arc::default(),
        })
    }

    /// The same server as another user.
    pub fn with_credentials(&self, credentials: Credentials) -> Result<Self> {
        let discovery = self.discovery.clone();
        Ok(Self { discovery, ..Self::new(&self.workdir, &self.url, &self.authority, credentials)? })
    }

    /// The same user through another address, such as a relay's.
    pub fn with_url(&self, url: &str) -> Result<Self> {
        Self::new(&self.workdir, url, &self.authority, self.credentials.clone())
    }

    /// The same server as an existing ServiceAccount, by a new token.
    pub fn as_service_account(&self, namespace: &str, name: &str) -> Result<Self> {
        self.with_credentials(Credentials::Token(self.token(namespace, name)?))
    }

    /// A new token of an existing ServiceAccount. It lasts 30 days, or until the account is deleted.
    pub fn token(&self, namespace: &str, name: &str) -> Result<String> {
        let path = self.path("ServiceAccount", namespace, &format!("{name}/token"))?;
        let reply = self.request("POST", &path, JSON, &json!({"spec": {"expirationSeconds": 30 * 24 * 3600}}))?;
        Ok(text(&reply.object["status"]["token"]).to_owned())
    }

    /// `https://ADDRESS:PORT`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The CA that signed the server's certificate, as PEM.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// This user's token or certificate.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// A self-contained kubeconfig file for this user.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The settings from which to make a `kube::Client` for this user.
    pub fn config(&self) -> kube::Config {
        self.config.clone()
    }

    /// A command that finds this server and user in `KUBECONFIG`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.workdir.command(program);
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }

    /// The path of an object, or of its collection if `name` is empty. `name` may end in a subresource: `web/status`.
    pub fn path(&self, kind: &str, namespace: &str, name: &str) -> Result<String> {
        let collection = self.discovery.collection(kind, namespace, |path| self.read(path))?;
        Ok(if name.is_empty() { collection } else { format!("{collection}/{name}") })
    }

    /// Any request; a null `body` sends none. A failure status gives a [`Refusal`].
    pub fn request(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Result<Reply> {
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
        let (head, body) = self.transport.send(request.body(body)?)?.into_parts();
        let object: Value = serde_json::from_str(&body).unwrap_or_else(|_| body.as_str().into());
        if !head.status.is_success() {
            let message = object["message"].as_str().map_or(body, str::to_owned);
            return Err(Refusal { code: head.status.as_u16(), message }.into());
        }
        Ok(Reply { object, warnings: head.headers.get_all(header::WARNING).iter().map(warning).collect() })
    }

    /// The body at `path`.
    pub fn read(&self, path: &str) -> Result<Value> {
        Ok(self.request("GET", path, JSON, &Value::Null)?.object)
    }

    /// An object, or `None` if there is none.
    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<Value>> {
        match self.read(&self.path(kind, namespace, name)?) {
            Err(error) if error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.code == 404) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The objects that match a label selector, which may be empty.
    pub fn list(&self, kind: &str, namespace: &str, selector: &str) -> Result<Vec<Value>> {
        let selector: String = selector.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let mut list = self.read(&format!("{}?labelSelector={selector}", self.path(kind, namespace, "")?))?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    /// Creates or updates an object by forced server-side apply. Unknown fields are refused, as kubectl has it.
    pub fn apply(&self, object: &Value) -> Result<Reply> {
        let path = format!("{}?{STRICT}&force=true", self.path_of(object, text(&object["metadata"]["name"]))?);
        self.request("PATCH", &path, "application/apply-patch+yaml", object)
    }

    /// Creates an object.
    pub fn create(&self, object: &Value) -> Result<Reply> {
        self.request("POST", &format!("{}?{STRICT}", self.path_of(object, "")?), JSON, object)
    }

    /// Takes a new object through admission, and stores nothing.
    pub fn dry_run(&self, object: &Value) -> Result<Reply> {
        self.request("POST", &format!("{}?{STRICT}&dryRun=All", self.path_of(object, "")?), JSON, object)
    }

    /// Replaces an object whole.
    pub fn replace(&self, object: &Value) -> Result<Reply> {
        let path = self.path_of(object, text(&object["metadata"]["name"]))?;
        self.request("PUT", &format!("{path}?{STRICT}"), JSON, object)
    }

    /// Changes an object by a merge patch, or by a JSON patch if `patch` is a list.
    pub fn patch(&self, kind: &str, namespace: &str, name: &str, patch: &Value) -> Result<Reply> {
        let format = if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        self.request("PATCH", &format!("{}?{STRICT}", self.path(kind, namespace, name)?), format, patch)
    }

    /// Asks for an object's deletion, and does not wait for it.
    pub fn delete(&self, kind: &str, namespace: &str, name: &str, propagation: Propagation) -> Result<Reply> {
        let options = json!({"propagationPolicy": format!("{propagation:?}")});
        self.request("DELETE", &self.path(kind, namespace, name)?, JSON, &options)
    }

    /// Waits for a namespace's default ServiceAccount, without which it takes no Pod.
    pub fn wait_for_namespace(&self, namespace: &str) -> Result<()> {
        wait_for(&format!("the default ServiceAccount of {namespace}"), || {
            self.get("ServiceAccount", namespace, "default")?.map(drop).context("the controllers have not made it")
        })
    }

    fn path_of(&self, object: &Value, name: &str) -> Result<String> {
        let kind = object["kind"].as_str().context("the object has no kind")?;
        self.path(kind, object["metadata"]["namespace"].as_str().unwrap_or("default"), name)
    }
}

/// The text of a header such as `299 - "text"`.
fn warning(header: &header::HeaderValue) -> String {
    let header = String::from_utf8_lossy(header.as_bytes());
    let quoted = header.find('"').and_then(|start| serde_json::from_str(&header[start..]).ok());
    quoted.unwrap_or_else(|| header.into_owned())
}

/// The documents of a YAML or JSON text, less the empty ones.
pub fn documents(text: &str) -> Result<Vec<Value>> {
    let mut documents: Vec<Value> = serde_saphyr::from_str_multiple(text)?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}
