//! Chooses the proxy for an API server as kubectl does.

use std::env;

use http::{Uri, uri::Authority};
use hyper_util::client::proxy::matcher::Matcher;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.0/8", "::1"];

/// The proxy that the environment gives for this server.
pub fn from_environment(server: &Uri) -> Option<String> {
    let set = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
    let variable = |name: &str| set(name).or_else(|| set(&name.to_lowercase()));
    let proxy = variable(if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" })?;
    is_proxied(server, &variable("NO_PROXY").unwrap_or_default()).then_some(proxy)
}

/// A proxy's URL, if kube can use it. One without a scheme is `http`.
pub fn parse(url: &str) -> Option<Uri> {
    let url: Uri = if url.contains("://") { url.parse() } else { format!("http://{url}").parse() }.ok()?;
    matches!(url.scheme_str()?, "http" | "https" | "socks5" | "socks5h").then_some(url)
}

fn is_proxied(server: &Uri, no_proxy: &str) -> bool {
    let port = server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 });
    // The matcher reads curl's syntax. kubectl's also has `HOST:PORT`, `*.DOMAIN`, and a `*` that covers addresses.
    let for_matcher = |entry: &str| {
        let with_port = entry.parse::<Authority>().ok().filter(|entry| entry.port_u16() == Some(port));
        match with_port.as_ref().map_or(entry, |entry| entry.host().trim_matches(['[', ']'])) {
            "*" => "*,0.0.0.0/0,::/0".to_owned(),
            host => host.replacen("*.", ".", 1),
        }
    };
    let entries: Vec<_> = no_proxy.split(',').map(str::trim).chain(LOOPBACK).map(for_matcher).collect();
    // The matcher gets a stand-in for the proxy: it would strip the real URL of the password, which kube needs there.
    Matcher::builder().all("proxy").no(entries.join(",")).build().intercept(server).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_what_no_proxy_covers_are_reached_directly() {
        for (host, direct, proxied) in [
            (
                "10.1.2.3:6443",
                "10.1.2.3, 10.0.0.0/8,10.1.2.3:6443,*",
                ",10.1.2.4,10.1.2.3:443,a b,/,<local>,10.0.0.0/99",
            ),
            ("[fd00::1]:6443", "fd00::1,fd00::/8,[fd00::1]:6443,*", "fd00::2,[fd00::1]:443"),
            ("api.eu.test", "API.eu.test,eu.test,.eu.test,*.eu.test,*.test:443,*", "u.test,eu.test:6443,*u.test"),
        ] {
            let server = format!("https://{host}").parse().unwrap();
            assert!(is_proxied(&server, proxied), "{host}");
            for entry in direct.split(',') {
                assert!(!is_proxied(&server, &format!("{proxied},{entry},")), "{host} with {entry}");
            }
        }
        for host in ["127.0.0.1:6443", "127.9.9.9", "localhost", "[::1]:6443"] {
            assert!(!is_proxied(&format!("https://{host}").parse().unwrap(), ""), "{host}");
        }
    }

    #[test]
    fn a_proxy_keeps_its_password_and_needs_no_scheme() {
        assert_eq!(parse("ann:pw@127.0.0.1:3128").unwrap(), "http://ann:pw@127.0.0.1:3128/");
        assert_eq!([parse("ftp://127.0.0.1"), parse("a b")], [None, None]);
    }
}
