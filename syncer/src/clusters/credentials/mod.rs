//! Reads how to reach a cluster from its Secret. No error quotes a value.

use std::collections::BTreeMap;

use http::Uri;
use kube::config::{AuthInfo, Config, ExecInteractiveMode, Kubeconfig, KubeconfigError};
use podshare_api::Content;
use podshare_plan::fleet::Format;
use podshare_runtime::{ConnectError, kubeconfig};
use serde::Deserialize;
use serde_json::{Value, json};

const IN_CLUSTER: [&str; 2] = ["kubernetes.default.svc", "kubernetes.default.svc.cluster.local"];

/// The way to a member.
#[derive(Clone)]
pub enum Access {
    /// The member is the hub itself.
    Own,
    Remote(Box<Config>),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it has no key {0} with text in it; add that")]
    Missing(&'static str),
    #[error("its key {key} is malformed at line {line}; correct it")]
    Malformed { key: &'static str, line: u64 },
    #[error("in its key config, the field {0} is incomplete or has the wrong type; correct it")]
    Field(String),
    #[error("{0}")]
    Invalid(&'static str),
    #[error(
        "its credentials run a command or read a file ({0}), which the hub refuses; \
         give a token or a client certificate inline, or start the hub with --allow-exec-credentials"
    )]
    NotAllowed(&'static str),
    #[error("it has no credentials of a kind that podshare supports; give a bearer token or a client certificate")]
    NoCredentials,
}

const BAD_SERVER: Error = Error::Invalid("its server is no http or https URL; write it as https://HOST:PORT");
const BAD_PROXY: Error = Error::Invalid("its proxy is no http, https or socks5 URL; write it as http://HOST:PORT");
const BAD_CONTEXT: Error =
    Error::Invalid("its kubeconfig has no current context with a cluster; use kubectl config view --minify --flatten");

impl Error {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::NotAllowed(_) | Self::NoCredentials => "UnsupportedCredentials",
            _ => "InvalidClusterSecret",
        }
    }
}

/// Unless `allow_exec` is set, this reads no file, and what it gives runs no command.
pub fn read(format: Format, content: &Content, allow_exec: bool) -> Result<Access, Error> {
    let mut kubeconfig = current_only(kubeconfig::tidy(match format {
        Format::ArgoCd => from_argo_cd(content)?,
        Format::Kubeconfig => from_kubeconfig(content)?,
    }))?;
    let cluster = kubeconfig.clusters.first().and_then(|named| named.cluster.clone()).ok_or(BAD_CONTEXT)?;
    let server = url(cluster.server.as_deref().unwrap_or_default(), &["http", "https"]).ok_or(BAD_SERVER)?;
    let proxy = cluster.proxy_url.as_deref();
    let proxy = proxy.map(|it| url(it, &["http", "https", "socks5", "socks5h"]).ok_or(BAD_PROXY)).transpose()?;
    // Through a proxy, that name means the cluster in which the proxy runs.
    if proxy.is_none() && server.host().is_some_and(|host| IN_CLUSTER.contains(&host)) {
        return Ok(Access::Own);
    }

    let user = kubeconfig.auth_infos.first_mut().and_then(|it| it.auth_info.as_mut()).ok_or(Error::NoCredentials)?;
    let outside = reaches_outside(user).or(cluster.certificate_authority.map(|_| "certificate-authority"));
    if let Some(field) = outside.filter(|_| !allow_exec) {
        return Err(Error::NotAllowed(match (format, field) {
            (Format::ArgoCd, _) => "execProviderConfig or awsAuthConfig",
            (Format::Kubeconfig, field) => field,
        }));
    }
    let inline = user.token.is_some() || user.password.is_some() || user.client_certificate_data.is_some();
    if !inline && reaches_outside(user).is_none() {
        return Err(Error::NoCredentials);
    }
    if let Some(exec) = &mut user.exec {
        // Otherwise the plugin would share our log, and could print a token there.
        exec.interactive_mode = Some(ExecInteractiveMode::Never);
    }
    let config = kubeconfig::resolve(&kubeconfig, None).map_err(|error| match error {
        ConnectError::Proxy => Error::Invalid("the hub's HTTPS_PROXY or HTTP_PROXY cannot be read; correct it"),
        _ => Error::Invalid("its CA cannot be read; give base64 of PEM certificates"),
    })?;
    Ok(Access::Remote(Box::new(config)))
}

fn url(text: &str, schemes: &[&str]) -> Option<Uri> {
    text.parse().ok().filter(|url: &Uri| url.scheme_str().is_some_and(|scheme| schemes.contains(&scheme)))
}

/// The first field that would run a command or read one of the hub's files.
fn reaches_outside(user: &AuthInfo) -> Option<&'static str> {
    let fields = [
        ("exec", user.exec.is_some()),
        ("auth-provider", user.auth_provider.is_some()),
        ("tokenFile", user.token_file.is_some()),
        ("client-certificate", user.client_certificate.is_some()),
        ("client-key", user.client_key.is_some()),
    ];
    fields.into_iter().find(|(_, is_set)| *is_set).map(|(field, _)| field)
}

/// Drops all but the current context's cluster and user, so that what is checked is all that can be used.
fn current_only(mut kubeconfig: Kubeconfig) -> Result<Kubeconfig, Error> {
    let current = kubeconfig.current_context.take();
    kubeconfig.contexts.retain(|named| current.as_ref().is_none_or(|current| named.name == *current));
    let [named] = kubeconfig.contexts.as_slice() else { return Err(BAD_CONTEXT) };
    let context = named.context.clone().ok_or(BAD_CONTEXT)?;
    kubeconfig.current_context = Some(named.name.clone());
    kubeconfig.clusters.retain(|named| named.name == context.cluster);
    kubeconfig.auth_infos.retain(|named| Some(&named.name) == context.user.as_ref());
    Ok(kubeconfig)
}

fn text(content: &Content, key: &'static str) -> Result<String, Error> {
    let text = content.entries.get(key).and_then(|entry| String::from_utf8(entry.bytes()).ok());
    let text = text.map(|text| text.trim_start_matches('\u{feff}').trim_end().to_owned());
    text.filter(|text| !text.is_empty()).ok_or(Error::Missing(key))
}

fn from_kubeconfig(content: &Content) -> Result<Kubeconfig, Error> {
    Kubeconfig::from_yaml(&text(content, "kubeconfig")?).map_err(|error| {
        let line = if let KubeconfigError::Parse(error) = error { error.location().map(|it| it.line()) } else { None };
        Error::Malformed { key: "kubeconfig", line: line.unwrap_or(1) }
    })
}

/// The key `config` of an Argo CD cluster Secret, after [`lower_case`].
#[derive(Deserialize)]
struct ArgoConfig {
    username: Option<String>,
    password: Option<String>,
    #[serde(rename = "bearertoken")]
    bearer_token: Option<String>,
    #[serde(rename = "tlsclientconfig")]
    tls_client_config: Option<ArgoTls>,
    #[serde(rename = "proxyurl")]
    proxy_url: Option<String>,
    #[serde(rename = "execproviderconfig")]
    exec_provider_config: Option<ArgoExec>,
    #[serde(rename = "awsauthconfig")]
    aws_auth_config: Option<ArgoAws>,
}

#[derive(Default, Deserialize)]
struct ArgoTls {
    insecure: Option<bool>,
    #[serde(rename = "servername")]
    server_name: Option<String>,
    #[serde(rename = "cadata")]
    ca_data: Option<String>,
    #[serde(rename = "certdata")]
    cert_data: Option<String>,
    #[serde(rename = "keydata")]
    key_data: Option<String>,
}

#[derive(Deserialize)]
struct ArgoExec {
    command: String,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<String, String>>,
    #[serde(rename = "apiversion")]
    api_version: Option<String>,
}

#[derive(Deserialize)]
struct ArgoAws {
    #[serde(rename = "clustername")]
    cluster_name: Option<String>,
    #[serde(rename = "rolearn")]
    role_arn: Option<String>,
    profile: Option<String>,
}

/// Argo CD, like any Go program, reads the names of fields in any letter case. The keys of `env` are not such names.
fn lower_case(config: Value) -> Value {
    let Value::Object(fields) = config else { return config };
    let lowered = fields.into_iter().map(|(name, value)| match name.to_ascii_lowercase() {
        name if name == "env" => (name, value),
        name => (name, lower_case(value)),
    });
    lowered.collect()
}

impl From<ArgoAws> for ArgoExec {
    /// The command that Argo CD runs for it.
    fn from(aws: ArgoAws) -> Self {
        let flags = [("--cluster-name", aws.cluster_name), ("--role-arn", aws.role_arn), ("--profile", aws.profile)];
        let flags = flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.to_owned(), value.filter(|it| !it.is_empty())?]))
            .flatten();
        Self {
            command: "argocd-k8s-auth".into(),
            args: Some(["aws".to_owned()].into_iter().chain(flags).collect()),
            env: None,
            api_version: Some("client.authentication.k8s.io/v1beta1".into()),
        }
    }
}

impl From<ArgoExec> for Value {
    fn from(exec: ArgoExec) -> Self {
        let env: Self =
            exec.env.into_iter().flatten().map(|(name, value)| json!({"name": name, "value": value})).collect();
        json!({"apiVersion": exec.api_version, "command": exec.command, "args": exec.args, "env": env})
    }
}

fn from_argo_cd(content: &Content) -> Result<Kubeconfig, Error> {
    let malformed = |error: serde_json::Error| Error::Malformed { key: "config", line: error.line().max(1) as u64 };
    let server = text(content, "server")?;
    let config = serde_json::from_str(text(content, "config").as_deref().unwrap_or("{}")).map_err(malformed)?;
    let config: ArgoConfig =
        serde_path_to_error::deserialize(lower_case(config)).map_err(|error| Error::Field(error.path().to_string()))?;
    let tls = config.tls_client_config.unwrap_or_default();
    let cluster = json!({
        "server": server.trim(),
        "insecure-skip-tls-verify": tls.insecure,
        "tls-server-name": tls.server_name,
        "certificate-authority-data": tls.ca_data,
        "proxy-url": config.proxy_url,
    });
    let mut user = match config.aws_auth_config.map(ArgoExec::from).or(config.exec_provider_config) {
        Some(exec) => json!({"exec": Value::from(exec)}),
        None => json!({
            "token": config.bearer_token,
            "username": config.username,
            "password": config.password.filter(|it| !it.is_empty()),
        }),
    };
    (user["client-certificate-data"], user["client-key-data"]) = (tls.cert_data.into(), tls.key_data.into());
    serde_json::from_value(json!({
        "clusters": [{"name": "member", "cluster": cluster}],
        "users": [{"name": "hub", "user": user}],
        "contexts": [{"name": "member", "context": {"cluster": "member", "user": "hub"}}],
    }))
    .map_err(malformed)
}

#[cfg(test)]
mod tests;
