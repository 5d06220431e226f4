//! Kubeconfigs and proxy variables mean to podshare what they mean to kubectl.

use std::fs;

use super::*;
use crate::fleet::proxy::Proxy;

const CLUSTER: &str = "/clusters/0/cluster";
const USER: &str = "/users/0/user";

/// The administrator's kubeconfig, with more fields in its [`CLUSTER`] or [`USER`].
fn kubeconfig(c: &Cluster, part: &str, fields: Value) -> Value {
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(c.api.kubeconfig()).unwrap()).unwrap();
    let part = kubeconfig.pointer_mut(part).unwrap().as_object_mut().unwrap();
    part.extend(fields.as_object().unwrap().clone());
    kubeconfig
}

/// Lists Shares with `kubectl` or `podshare`, with these files in `KUBECONFIG`.
fn list(c: &Cluster, program: &str, files: &[&Value], variables: &[(&str, &str)]) -> Ran {
    let paths = Vec::from_iter(files.iter().map(|file| c.file(&unique("kubeconfig"), file.to_string())));
    let arguments: &[&str] = if program == "kubectl" { &["get", "shares"] } else { &["status"] };
    run(c.command(program).env("KUBECONFIG", paths.join(":")).envs(variables.iter().copied()).args(arguments))
}

#[test]
fn empty_fields_are_absent_and_base64_may_be_wrapped() {
    let c = &Cluster::shared();
    let blank = json!({"apiVersion": "v1", "kind": "Config", "current-context": ""});
    let whole = kubeconfig(c, USER, json!({}));
    let authority = text(&whole.pointer(CLUSTER).unwrap()["certificate-authority-data"]);
    let wrapped = format!("{}\n{}\n", &authority[..76], &authority[76..]);
    let cluster = json!({"certificate-authority-data": wrapped, "certificate-authority": "", "tls-server-name": "", "proxy-url": ""});
    let user = json!({"tokenFile": "", "client-certificate": "", "client-key": "", "username": "", "as": ""});
    for working in [whole.clone(), kubeconfig(c, CLUSTER, cluster), kubeconfig(c, USER, user)] {
        for program in ["kubectl", "podshare"] {
            list(c, program, &[&blank, &working], &[]).ok();
        }
    }
    assert_has(&list(c, "podshare", &[&blank], &[]).failed(), &["no current context"]);
}

#[test]
fn space_around_a_token_is_ignored_and_a_broken_token_is_not_shown() {
    let c = &Cluster::shared();
    let token = ok(c.api.token(NAMESPACE, "podshare"));
    let as_user = |program, user: Value| {
        let mut kubeconfig = kubeconfig(c, USER, json!({}));
        *kubeconfig.pointer_mut(USER).unwrap() = user;
        list(c, program, &[&kubeconfig], &[])
    };
    let in_file = |token: &str| json!({"token": "", "tokenFile": c.file(&unique("token"), token)});
    for spaced in [format!("{token}\n"), format!(" \t{token}\r\n\n")] {
        as_user("kubectl", in_file(&spaced)).ok();
        as_user("podshare", in_file(&spaced)).ok();
        as_user("podshare", json!({"token": spaced})).ok();
    }
    let broken = "hunter2\nhunter2";
    for user in [json!({"token": broken}), in_file(broken), in_file("\n")] {
        let Ran { code, stderr, .. } = as_user("podshare", user);
        assert!(code == 1 && stderr.contains("cannot load the credentials") && !stderr.contains("hunter2"), "{stderr}");
    }
}

#[test]
fn the_proxy_is_chosen_as_kubectl_chooses_it() {
    let c = &Cluster::shared();
    let loopback = c.api.url().trim_start_matches("https://");
    // Neither program counts 0.0.0.0 as loopback, yet Linux connects it there, so no packet leaves.
    let remote = &loopback.replace("127.0.0.1", "0.0.0.0");
    for (server, in_kubeconfig, no_proxy, is_proxied) in [
        (loopback, false, "", false),
        (loopback, false, "127.0.0.1,", false),
        (loopback, true, "127.0.0.1", true),
        (loopback, true, "*,,", true),
        (remote, false, "", true),
        (remote, false, ",a b,<local>,0.0.0.0:1,", true),
        (remote, false, ",a b, 0.0.0.0,", false),
        (remote, false, remote, false),
        (remote, false, "*", false),
    ] {
        for program in ["kubectl", "podshare"] {
            let proxy = Proxy::to(server.parse().unwrap());
            let address = proxy.address.to_string();
            let url = if in_kubeconfig { format!("http://{address}") } else { String::new() };
            let cluster =
                json!({"server": format!("https://{server}"), "tls-server-name": "localhost", "proxy-url": url});
            let variables = [("HTTPS_PROXY", if in_kubeconfig { "" } else { &address }), ("NO_PROXY", no_proxy)];
            list(c, program, &[&kubeconfig(c, CLUSTER, cluster)], &variables).ok();
            assert_eq!(proxy.tunnels() > 0, is_proxied, "{program} to {server} with {variables:?}");
        }
    }
    let unusable = kubeconfig(c, CLUSTER, json!({"proxy-url": "ftp://ann:hunter2@127.0.0.1"}));
    let error = list(c, "podshare", &[&unusable], &[]).failed();
    assert!(error.contains("no http, https or socks5 URL") && !error.contains("hunter2"), "{error}");
}
