//! Turns a kubeconfig into a client's settings, as kubectl does.
//!
//! kube parses and merges the files. Its `Config::from_custom_kubeconfig` is not used: it takes an empty field for a
//! value, as the test below shows, and it fails on a `NO_PROXY` that kubectl accepts, as in the end-to-end test
//! `the_proxy_is_chosen_as_kubectl_chooses_it`.

use kube::config::{Config, ExecAuthCluster, Kubeconfig, KubeconfigError};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use secrecy::ExposeSecret;

use crate::proxy;

/// Why there is no client. It never quotes a kubeconfig, which holds credentials.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// Neither a kubeconfig nor a Pod's ServiceAccount.
    #[error("found no cluster ({0}): pass --kubeconfig, set KUBECONFIG, or run in a Pod with a ServiceAccount")]
    NoCluster(String),
    /// A kubeconfig that cannot be used.
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(String),
    /// A proxy's URL that cannot be used. It is not quoted, since it may hold a password.
    #[error("the proxy in proxy-url, HTTPS_PROXY or HTTP_PROXY is no http, https or socks5 URL; correct it")]
    Proxy,
    /// A certificate or credential that cannot be used.
    #[error("cannot set up a client for the cluster: {0}")]
    Client(String),
}

impl From<KubeconfigError> for ConnectError {
    fn from(error: KubeconfigError) -> Self {
        Self::Kubeconfig(match error {
            KubeconfigError::Parse(error) => match error.location() {
                Some(location) => format!("it is malformed at line {}", location.line()),
                None => "it is malformed".to_owned(),
            },
            KubeconfigError::LoadContext(name) => format!("it has no context {name:?}"),
            KubeconfigError::CurrentContextNotSet => "it has no current context: pass --context".to_owned(),
            other => other.to_string(),
        })
    }
}

/// Drops empty fields, which kubectl takes as absent, and the line breaks that tools leave in base64 and around tokens.
pub fn tidy(mut kubeconfig: Kubeconfig) -> Kubeconfig {
    let Kubeconfig { current_context, kind, api_version, clusters, contexts, auth_infos, .. } = &mut kubeconfig;
    let (mut texts, mut paths) = (vec![current_context, kind, api_version], Vec::new());
    let one_line = |text: &str| Some(text.replace(['\r', '\n'], "")).filter(|text| !text.is_empty());
    texts.extend(contexts.iter_mut().filter_map(|named| Some(&mut named.context.as_mut()?.namespace)));
    for cluster in clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        texts.extend([&mut cluster.certificate_authority_data, &mut cluster.proxy_url, &mut cluster.tls_server_name]);
        paths.push(&mut cluster.certificate_authority);
    }
    for user in auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        texts.extend([&mut user.username, &mut user.client_certificate_data]);
        texts.extend([&mut user.impersonate, &mut user.impersonate_uid]);
        paths.extend([&mut user.token_file, &mut user.client_certificate, &mut user.client_key]);
        user.client_key_data =
            user.client_key_data.take().and_then(|key| one_line(key.expose_secret())).map(Into::into);
        let token = user.token.as_ref().map(|token| token.expose_secret().trim());
        user.token = token.filter(|token| !token.is_empty()).map(Into::into);
    }
    for text in texts {
        *text = text.as_deref().and_then(one_line);
    }
    for path in paths {
        // When kube reads a file, it turns an empty path into that file's folder, with a closing slash.
        path.take_if(|path| path.is_empty() || path.ends_with('/'));
    }
    kubeconfig
}

/// The settings for a context, or for the current one, of a kubeconfig that has been through [`tidy`].
pub fn resolve(kubeconfig: &Kubeconfig, context: Option<&str>) -> Result<Config, ConnectError> {
    let name = context.or(kubeconfig.current_context.as_deref()).ok_or(KubeconfigError::CurrentContextNotSet)?;
    let context = kubeconfig.contexts.iter().find(|it| it.name == name).and_then(|it| it.context.as_ref());
    let context = context.ok_or_else(|| KubeconfigError::LoadContext(name.into()))?;
    let cluster = kubeconfig.clusters.iter().find(|it| it.name == context.cluster).and_then(|it| it.cluster.as_ref());
    let cluster = cluster.ok_or_else(|| KubeconfigError::LoadClusterOfContext(context.cluster.clone()))?;
    let user = kubeconfig.auth_infos.iter().find(|it| Some(&it.name) == context.user.as_ref());

    let server = cluster.server.as_ref().ok_or(KubeconfigError::MissingClusterUrl)?;
    let mut config = Config::new(server.parse().map_err(KubeconfigError::ParseClusterUrl)?);
    config.default_namespace = context.namespace.clone().unwrap_or(config.default_namespace);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name.clone();
    config.auth_info = user.and_then(|it| it.auth_info.clone()).unwrap_or_default();
    let proxy = cluster.proxy_url.clone().or_else(|| proxy::from_environment(&config.cluster_url));
    config.proxy_url = proxy.map(|url| proxy::parse(&url).ok_or(ConnectError::Proxy)).transpose()?;

    // This is the description of the cluster that a credential plugin gets. Making it loads the CA.
    let loaded = ExecAuthCluster::try_from(cluster)?;
    if let Some(pem) = &loaded.certificate_authority_data {
        let roots: Result<_, _> = CertificateDer::pem_slice_iter(pem).map(|root| root.map(|it| it.to_vec())).collect();
        config.root_cert = Some(roots.map_err(|_| ConnectError::Kubeconfig("its CA is not valid PEM".into()))?);
    }
    if let Some(exec) = config.auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(loaded);
    }
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_kubeconfig_is_located_but_not_quoted() {
        let error = Kubeconfig::from_yaml("kind: Config\nusers: [{token: hunter2\nclusters: ]").unwrap_err();
        let message = ConnectError::from(error).to_string();
        assert!(message.contains("malformed at line") && !message.contains("hunter2"), "{message}");
    }

    fn kubeconfig(cluster: &str, user: &str) -> Kubeconfig {
        let yaml = format!(
            "current-context: x\n\
             clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1', {cluster}}}}}]\n\
             users: [{{name: u, user: {{{user}}}}}]\n\
             contexts: [{{name: x, context: {{cluster: c, user: u, namespace: ''}}}}]"
        );
        Kubeconfig::from_yaml(&yaml).unwrap()
    }

    #[test]
    fn an_empty_field_is_absent_where_kube_takes_it_for_a_value() {
        let blank = Kubeconfig::from_yaml("current-context: ''").unwrap();
        let working = kubeconfig("tls-server-name: ''", "token: '', tokenFile: file, as: ''");
        let by_kube = Config::try_from(blank.clone().merge(working.clone()).unwrap());
        assert!(matches!(by_kube, Err(KubeconfigError::LoadContext(name)) if name.is_empty()));

        let config = resolve(&tidy(blank).merge(tidy(working)).unwrap(), None).unwrap();
        assert_eq!((config.default_namespace.as_str(), config.tls_server_name), ("default", None));
        assert_eq!(serde_json::to_string(&config.auth_info).unwrap(), r#"{"tokenFile":"file"}"#);
    }

    #[test]
    fn a_whole_kubeconfig_gives_the_settings_that_kube_would() {
        let pem = rcgen::generate_simple_self_signed([]).unwrap().cert.pem().repeat(2);
        let cluster = format!(
            "certificate-authority-data: {}, insecure-skip-tls-verify: true, tls-server-name: api",
            base64::Engine::encode(&base64::prelude::BASE64_STANDARD, pem)
        );
        let mut whole = kubeconfig(&cluster, "as: ann, exec: {command: plugin, provideClusterInfo: true}");
        whole.contexts[0].context.as_mut().unwrap().namespace = Some("shop".into());
        let mut by_kube = Config::try_from(whole.clone()).unwrap();
        by_kube.proxy_url = None;
        assert_eq!(format!("{:?}", resolve(&tidy(whole), None).unwrap()), format!("{by_kube:?}"));
    }
}
