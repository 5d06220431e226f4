//! Each way to reach a member, and what status says when one does not work.

use podshare_sandbox::{Credentials, Options};

use super::{proxy::Proxy, *};

const KUBECONFIG: (&str, &str) = ("podshare.dev/cluster", "true");

/// A `config` that gets its token from a command.
fn with_plugin(member: &Cluster, token: &str) -> Value {
    let version = "client.authentication.k8s.io/v1";
    let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
    let env = json!({"ANSWER": answer.to_string()});
    let plugin = json!({"apiVersion": version, "command": "printenv", "args": ["ANSWER"], "env": env});
    merged(with_token(member, ""), json!({"execProviderConfig": plugin}))
}

#[test]
fn a_member_is_reached_by_certificate_kubeconfig_proxy_and_each_tls_setting() {
    let f = Fleet::new("formats");
    let (url, by_token) = (f.us.api.url(), with_token(f.us, &token(f.us)));
    let Credentials::Certificate(pair) = f.us.user(CERTIFIED).api.credentials().clone() else { unreachable!() };
    let (certificate, key) = (BASE64_STANDARD.encode(pair.certificate), BASE64_STANDARD.encode(pair.key));
    let proxy = Proxy::to(url.trim_start_matches("https://").parse().unwrap());
    for (name, change) in [
        ("certificate", json!({"bearerToken": null, "tlsClientConfig": {"certData": certificate, "keyData": key}})),
        ("proxied", json!({"proxyUrl": format!("http://{}", proxy.address)})),
        ("insecure", json!({"tlsClientConfig": {"caData": null, "insecure": true}})),
        ("named", json!({"tlsClientConfig": {"serverName": "localhost"}})),
    ] {
        f.register_at(name, url, &merged(by_token.clone(), change));
    }
    let kubeconfig = std::fs::read_to_string(f.eu.service_account(NAMESPACE, "podshare-hub").api.kubeconfig()).unwrap();
    f.register_secret("eu", KUBECONFIG, &[("kubeconfig", &kubeconfig)]);

    f.declare("a", "{}");
    assert_eq!(entry(&f.wait_ready(5), "cluster-eu")["ready"], true, "with no key name, it has its Secret's");
    assert_eq!([f.value(f.eu), f.value(f.us)], ["a"; 2]);
    assert!(proxy.tunnels() > 0);
}

#[test]
fn a_rotated_token_is_used_with_no_restart() {
    let f = Fleet::new("rotate");
    let (pid, tokens) = (f.hub.syncer().pid(), [token(f.eu), "withdrawn-token".into(), token(f.eu)]);
    let rotate = |token: &str| f.register_at("eu", f.eu.api.url(), &with_token(f.eu, token));
    rotate(&tokens[0]);
    f.declare("a", "{}");
    f.wait_ready(1);

    rotate(&tokens[1]);
    assert_has(&f.wait_failure("eu", "Unauthorized"), &["does not accept the credentials", "argocd/cluster-eu"]);
    f.declare("b", "{}");
    rotate(&tokens[2]);
    f.wait_value(f.eu, "b");
    assert_eq!(f.hub.syncer().pid(), pid);
    f.assert_hidden(&tokens.each_ref().map(String::as_str));
}

#[test]
fn each_member_that_cannot_be_served_is_told_the_cause_and_the_cure_and_the_rest_are_served() {
    let f = Fleet::new("causes");
    let (bare, closed) = (ok(podshare_sandbox::Cluster::start(Options::default())), ok(Port::reserve()));
    let (url, good) = (f.us.api.url(), token(f.us));
    let powerless = ok(f.us.api.token("default", "default"));
    let config = |change: &str| merged(with_token(f.us, &good), change);
    let kubeconfig = std::fs::read_to_string(bare.admin().kubeconfig()).unwrap();

    f.register("eu", f.eu);
    f.register_secret("bare", KUBECONFIG, &[("name", "bare"), ("kubeconfig", &kubeconfig)]);
    f.register_secret("torn", KUBECONFIG, &[("name", "torn"), ("kubeconfig", "users: [{token: torn-token\n")]);
    f.register_at("powerless", url, &with_token(f.us, &powerless));
    f.register_at("plugin", url, &with_plugin(f.us, &good));
    f.register_at("aws", url, &config("awsAuthConfig: {clusterName: us}"));
    f.register_at("unknown", url, &config("{bearerToken: null, kerberos: {keytab: keytab-bytes}}"));
    f.register_at("basic", url, &config("{bearerToken: null, username: hub, password: basic-pw}"));
    f.register_at("keyless", url, &config("tlsClientConfig: {certData: bm8=, keyData: not-a-key}"));
    f.register_at("other-ca", url, &with_token(f.eu, &good));
    f.register_at("misnamed", url, &config("tlsClientConfig: {serverName: other.test}"));
    f.register_at("closed", url, &config(&format!("proxyUrl: 'http://hub:proxy-pw@{}'", closed.address())));
    f.declare("a", "{}");

    for (cluster, reason, words) in [
        ("bare", "NotInstalled", ["podshare is not installed", "install it"]),
        ("torn", "InvalidClusterSecret", ["Secret argocd/cluster-torn", "kubeconfig is malformed"]),
        ("powerless", "Forbidden", ["cannot get", "podshare-hub"]),
        ("plugin", "UnsupportedCredentials", ["execProviderConfig", "--allow-exec-credentials"]),
        ("aws", "UnsupportedCredentials", ["awsAuthConfig", "--allow-exec-credentials"]),
        ("unknown", "UnsupportedCredentials", ["no credentials of a kind", "bearer token"]),
        // An API server takes a password as no credentials at all.
        ("basic", "Forbidden", ["system:anonymous", "podshare-hub"]),
        ("keyless", "InvalidCredentials", ["cannot be loaded", "check its certificates"]),
        ("other-ca", "Unreachable", ["certificate", "CA in Secret argocd/cluster-other-ca"]),
        ("misnamed", "Unreachable", ["certificate", "other.test"]),
        ("closed", "Unreachable", ["out of reach", "check the cluster"]),
    ] {
        assert_has(&f.wait_failure(cluster, reason), &words);
    }
    f.wait(|it| entry(it, "eu")["ready"] == true && it["status"]["failed"] == 11);
    f.assert_hidden(&[&good, &powerless, "torn-token", "keytab-bytes", "basic-pw", "not-a-key", "proxy-pw"]);

    f.hub.delete("FleetShare", "", &f.name);
    let waiting = f.wait(|it| condition(it, "Ready")["reason"] == "DeletionWaiting");
    assert!(entry(&waiting, "bare").is_null(), "a cluster without the CRD can hold no Share");
}

#[test]
fn a_credential_plugin_runs_once_the_hub_allows_it() {
    let f = Fleet::new("plugin");
    let restart = |more: &[&str]| {
        ok(f.hub.syncer().terminate());
        ok(f.hub.syncer().restart_with(&[&HUB_FLAGS, more].concat()));
    };
    let token = token(f.eu);
    let garbled = json!({"execProviderConfig": {"env": {"ANSWER": "printed-token"}}});
    f.register_at("eu", f.eu.api.url(), &with_plugin(f.eu, &token));
    f.register_at("garbled", f.us.api.url(), &merged(with_plugin(f.us, ""), garbled));
    f.declare("a", "{}");
    f.wait_failure("eu", "UnsupportedCredentials");

    restart(&["--allow-exec-credentials"]);
    f.wait_value(f.eu, "a");
    assert_has(&f.wait_failure("garbled", "InvalidCredentials"), &["plugin's command"]);
    f.assert_hidden(&[&token, "printed-token"]);
    restart(&[]);
}

#[test]
fn content_goes_to_the_namespace_that_a_cluster_secret_names() {
    let f = Fleet::new("elsewhere");
    let namespace = f.us.namespace("podshare", &[]);
    f.register("us", f.us);
    f.edit_registration("us", json!({"metadata": {"annotations": {"podshare.dev/namespace": namespace}}}));
    f.declare("a", "{}");
    assert_has(&f.wait_failure("us", "Forbidden"), &[&namespace, "podshare.dev/namespace"]);

    let rules = f.us.get("Role", NAMESPACE, "podshare-hub")["rules"].clone();
    f.us.grant("system:serviceaccount:podshare-system:podshare-hub", &namespace, rules);
    f.wait_ready(1);
    assert_eq!(f.us.share(&f.name)["spec"]["source"]["namespace"], namespace);
    assert_eq!(f.value(f.us), "a");
}
