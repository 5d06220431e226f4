//! What is made of each kind of cluster Secret. Nothing here connects.

use podshare_api::{Entry, Kind};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const SERVER: &str = "https://127.0.0.1:6443";

fn access(format: Format, data: &[(&str, &str)], allow_exec: bool) -> Result<Access, Error> {
    let entries = data.iter().map(|(key, text)| (key.to_string(), Entry::text(Kind::Secret, text))).collect();
    let content = Content { kind: Kind::Secret, secret_type: None, entries };
    read(format, &content, allow_exec)
}

fn argo(config: Value, allow_exec: bool) -> Result<Access, Error> {
    access(Format::ArgoCd, &[("server", SERVER), ("config", &config.to_string())], allow_exec)
}

fn kubeconfig(cluster: &str, user: &str) -> String {
    format!(
        "clusters: [{{name: c, cluster: {{server: '{SERVER}', {cluster}}}}}]\n\
         users: [{{name: unused, user: {{exec: {{command: other}}}}}}, {{name: u, user: {{{user}}}}}]\n\
         contexts: [{{name: x, context: {{cluster: c, user: u}}}}]\n"
    )
}

fn remote(access: Result<Access, Error>) -> Config {
    match access.unwrap() {
        Access::Remote(config) => *config,
        Access::Own => unreachable!("this is not the in-cluster address"),
    }
}

fn user(config: &Config) -> Value {
    serde_json::to_value(&config.auth_info).unwrap()
}

#[test]
fn argo_cds_fields_reach_the_client() {
    let tls = json!({"insecure": true, "serverName": "api.internal", "caData": null, "certData": ""});
    let config = json!({"bearerToken": "t\n", "tlsClientConfig": tls, "proxyUrl": "socks5://127.0.0.1:1080"});
    let config = remote(argo(config, false));
    assert_eq!(user(&config), json!({"token": "t"}));
    assert!(config.accept_invalid_certs);
    assert_eq!(config.tls_server_name.as_deref(), Some("api.internal"));
    assert_eq!(config.proxy_url.unwrap(), "socks5://127.0.0.1:1080/");

    let basic = json!({"username": "u", "password": "p"});
    assert_eq!(user(&remote(argo(basic.clone(), false))), basic);
}

#[test]
fn argo_cds_fields_are_read_in_any_letter_case() {
    let ca = "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCkFRSUQKLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo=";
    let exec = json!({"Command": "plugin", "APIVersion": "v1", "Env": {"AWS_Profile": "Prod"}});
    let config =
        json!({"proxyURL": "http://127.0.0.1:1", "TLSClientConfig": {"CAData": ca}, "ExecProviderConfig": exec});
    let config = remote(argo(config, true));
    assert_eq!(user(&config)["exec"]["env"], json!([{"name": "AWS_Profile", "value": "Prod"}]));
    assert_eq!(config.root_cert, Some(vec![vec![1, 2, 3]]));
    assert_eq!(config.proxy_url.unwrap(), "http://127.0.0.1:1/");
}

#[test]
fn an_aws_config_runs_argo_cds_command_if_that_is_allowed() {
    let config = json!({"awsAuthConfig": {"clusterName": "eu", "roleARN": "arn:role"}});
    assert!(matches!(argo(config.clone(), false), Err(Error::NotAllowed(_))));
    let exec = &user(&remote(argo(config, true)))["exec"];
    assert_eq!(exec["command"], "argocd-k8s-auth");
    assert_eq!(exec["args"], json!(["aws", "--cluster-name", "eu", "--role-arn", "arn:role"]));
    assert_eq!(exec["interactiveMode"], "Never");
}

#[test]
fn each_way_to_a_command_or_a_file_is_refused_by_name() {
    for (cluster, user, field) in [
        ("", "exec: {command: plugin}", "exec"),
        ("", "token: t, auth-provider: {name: gcp}", "auth-provider"),
        ("", "tokenFile: token", "tokenFile"),
        ("", "token: t, client-certificate: tls.crt", "client-certificate"),
        ("", "token: t, client-key: tls.key", "client-key"),
        ("certificate-authority: ca.crt", "token: t", "certificate-authority"),
    ] {
        let refusal = access(Format::Kubeconfig, &[("kubeconfig", &kubeconfig(cluster, user))], false).err();
        assert_eq!(refusal, Some(Error::NotAllowed(field)));
    }
}

#[test]
fn a_kubeconfig_as_an_editor_saves_it_reads_like_a_clean_one() {
    let saved = format!("\u{feff}# eu-1\n---\n{}---\n", kubeconfig("", "token: t")).replace('\n', "\r\n");
    assert_eq!(user(&remote(access(Format::Kubeconfig, &[("kubeconfig", &saved)], false))), json!({"token": "t"}));
}

#[test]
fn a_kubeconfigs_empty_fields_and_line_breaks_do_no_harm() {
    let templated = kubeconfig("certificate-authority: '', proxy-url: ''", r#"token: "t\n", client-key: ''"#);
    assert_eq!(user(&remote(access(Format::Kubeconfig, &[("kubeconfig", &templated)], false))), json!({"token": "t"}));
}

#[test]
fn the_in_cluster_address_is_the_hub_itself_unless_a_proxy_stands_between() {
    for server in ["https://kubernetes.default.svc", "https://kubernetes.default.svc.cluster.local:443/\n"] {
        assert!(matches!(access(Format::ArgoCd, &[("server", server)], false), Ok(Access::Own)));
        let config = r#"{"bearerToken": "t", "proxyUrl": "http://127.0.0.1:3128"}"#;
        remote(access(Format::ArgoCd, &[("server", server), ("config", config)], false));
    }
}

#[test]
fn a_broken_secret_is_told_what_it_lacks() {
    assert_eq!(access(Format::ArgoCd, &[], false).err(), Some(Error::Missing("server")));
    assert_eq!(access(Format::ArgoCd, &[("server", "eu-1")], false).err(), Some(BAD_SERVER));
    assert_eq!(argo(json!({"kerberos": {}}), false).err(), Some(Error::NoCredentials));
    assert_eq!(argo(json!({"proxyUrl": "ftp://u:hunter2@127.0.0.1"}), false).err(), Some(BAD_PROXY));
    assert_eq!(access(Format::Kubeconfig, &[("kubeconfig", "kind: Config")], false).err(), Some(BAD_CONTEXT));
    let malformed = access(Format::ArgoCd, &[("server", SERVER), ("config", "{\n\"bearerToken\" 7}")], false);
    assert_eq!(malformed.err(), Some(Error::Malformed { key: "config", line: 2 }));
    assert_eq!(argo(json!({"bearerToken": 7}), false).err(), Some(Error::Field("bearertoken".into())));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_damage_brings_a_credential_into_a_message(at in 0usize..400, cut in 0usize..8, noise in "[ -~\n]{0,3}") {
        let config = json!({"bearerToken": "hunter2", "tlsClientConfig": {"caData": "hunter2!"}}).to_string();
        let kubeconfig = kubeconfig("certificate-authority-data: hunter2!", "token: hunter2");
        for (format, key, mut text) in [(Format::ArgoCd, "config", config), (Format::Kubeconfig, "kubeconfig", kubeconfig)] {
            let at = at % text.len();
            text.replace_range(at..text.len().min(at + cut), &noise);
            if let Err(error) = access(format, &[("server", SERVER), (key, &text)], false) {
                prop_assert!(!error.to_string().contains("hunter"), "{error}");
            }
        }
    }
}
