//! The serving certificate, its CA, and the `caBundle`.

use std::collections::HashSet;
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::{load::Load, relay::Relay, *};

fn ca_bundle(c: &Client) -> String {
    let configuration = c.get(CONFIGURATION, "", "podshare");
    let encoded = text(&configuration["webhooks"][0]["clientConfig"]["caBundle"]);
    String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
}

fn patch_webhook(c: &Client, op: &str, path: &str, value: Value) {
    c.patch(CONFIGURATION, "", "podshare", json!([{"op": op, "path": format!("/webhooks/0/{path}"), "value": value}]));
}

/// The certificate that a new connection gets, if `bundle` vouches for it now and under this name.
fn handshake(webhook: &Replica, name: &str, bundle: &str) -> io::Result<Vec<u8>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
    let config = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config =
        config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
    let mut connection = ClientConnection::new(Arc::new(config), name.to_owned().try_into().unwrap()).unwrap();
    connection.complete_io(&mut TcpStream::connect(webhook.address().unwrap())?)?;
    Ok(connection.peer_certificates().unwrap()[0].to_vec())
}

#[test]
fn certificate_and_ca_rotate_under_load_without_failing_a_pod() {
    let service = Relay::start(&[]);
    let c = Cluster::own().values(json!({"webhook": {"url": service.url("/mutate")}})).without_webhook().start();
    let ns = c.namespace("rotation", &[INJECT]);
    c.apply_ready(env_share("1"));
    let replicas = [(); 2].map(|()| c.spawn_other_webhook(&["--cert-lifetime", "12s"]));
    replicas.iter().for_each(|replica| ok(replica.wait_ready()));
    service.route(&replicas.each_ref().map(|replica| replica.address().unwrap()));
    let first_bundle = ca_bundle(&c);
    let load = Load::start(&c, &ns);

    // The API server keeps its connections, so we also make new ones, as a restarted API server would.
    let mut served = [HashSet::new(), HashSet::new()];
    let connect = || {
        for (replica, served) in replicas.iter().zip(&mut served) {
            let bundle = ca_bundle(&c);
            match handshake(replica, "127.0.0.1", &bundle) {
                Ok(certificate) => drop(served.insert(certificate)),
                Err(error) => assert_ne!(bundle, ca_bundle(&c), "caBundle does not cover what is served: {error}"),
            }
        }
        served.each_ref().map(HashSet::len)
    };
    eventually("three rotations", connect, |counts| counts.iter().all(|count| *count > 3));
    load.finish();

    let first_ca = first_bundle.split_inclusive("-----END CERTIFICATE-----").next().unwrap();
    eventually("the first CA to leave", || ca_bundle(&c), |bundle| !bundle.contains(first_ca));
}

#[test]
fn replicas_that_start_together_share_one_ca_and_keep_the_bundle_right() {
    let c = Cluster::own().without_webhook().without_syncer().start();
    let replicas = [(); 3].map(|()| c.spawn_other_webhook(&[]));
    replicas.iter().for_each(|replica| ok(replica.wait_ready()));
    // Start them again against a frozen API server, so that they all find the cluster empty at the same moment.
    replicas.iter().for_each(|replica| replica.kill());
    c.delete("Secret", NAMESPACE, "podshare-tls");
    let api_server = c.control_plane().api_server();
    ok(api_server.freeze());
    replicas.iter().for_each(|replica| ok(replica.respawn()));
    replicas.iter().for_each(|replica| wait_unready(replica, &["certificate"]));
    ok(api_server.thaw());
    replicas.iter().for_each(|replica| ok(replica.wait_ready()));
    let bundle = ca_bundle(&c);
    assert_eq!(bundle.matches("BEGIN CERTIFICATE").count(), 1);
    let served = replicas.each_ref().map(|replica| handshake(replica, "127.0.0.1", &bundle).unwrap());
    assert!(served.iter().all(|certificate| *certificate == served[0]));

    // Another manager adds a term, and the installer applies the configuration again without caBundle.
    let term = json!({"key": "control-plane", "operator": "DoesNotExist"});
    patch_webhook(&c, "add", "namespaceSelector/matchExpressions/0", term.clone());
    patch_webhook(&c, "remove", "clientConfig/caBundle", Value::Null);
    eventually_eq("caBundle", bundle, || ca_bundle(&c));
    let webhook = || c.get(CONFIGURATION, "", "podshare")["webhooks"][0].clone();
    assert_eq!(webhook()["namespaceSelector"]["matchExpressions"][0], term);

    // The certificate follows the name in the configuration, and a deleted Secret revokes it.
    patch_webhook(&c, "replace", "clientConfig/url", json!("https://localhost:1/mutate"));
    let trusted =
        |replica| eventually("a handshake", || handshake(replica, "localhost", &ca_bundle(&c)), Result::is_ok);
    replicas.iter().for_each(|replica| drop(trusted(replica)));
    let revoked = ca_bundle(&c);
    c.delete("Secret", NAMESPACE, "podshare-tls");
    eventually("a new CA", || ca_bundle(&c), |bundle| !revoked.contains(bundle) && !bundle.contains(&revoked));
    replicas.iter().for_each(|replica| drop(trusted(replica)));

    // Deleting the configuration is the emergency switch: it must hold.
    c.delete(CONFIGURATION, "", "podshare");
    assert!(!stays("the configuration", secs(1), || c.exists(CONFIGURATION, "", "podshare")));
    replicas.iter().for_each(|replica| ok(replica.wait_ready()));
}

/// Puts a self-signed certificate behind `folder/current` as a Secret volume does, and returns its PEM.
fn mount_certificate(folder: &Path) -> String {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let version = folder.join(unique("version"));
    fs::create_dir(&version).unwrap();
    fs::write(version.join("tls.crt"), issued.cert.pem()).unwrap();
    fs::write(version.join("tls.key"), issued.signing_key.serialize_pem()).unwrap();
    symlink(&version, folder.join("next")).unwrap();
    fs::rename(folder.join("next"), folder.join("current")).unwrap();
    issued.cert.pem()
}

#[test]
fn certificate_files_are_reloaded_and_the_bundle_is_left_to_their_issuer() {
    let (c, folder) = (Cluster::shared(), tempfile::tempdir().unwrap());
    let [chain, key] = ["tls.crt", "tls.key"].map(|name| format!("{}/current/{name}", folder.path().display()));
    let flags = ["--tls-cert", &chain, "--tls-key", &key];
    let early = c.spawn_other_webhook(&flags);
    assert!(!eventually("an exit", || early.exit_status(), Option::is_some).unwrap().success());
    assert_has(&early.log(), &["--tls-cert", &chain, "No such file"]);

    let (bundle, first) = (ca_bundle(&c), mount_certificate(folder.path()));
    let webhook = c.spawn_other_webhook(&flags);
    ok(webhook.wait_ready());
    handshake(&webhook, "127.0.0.1", &first).unwrap();
    assert!(ok(webhook.metric("podshare_certificate_expiry_timestamp_seconds", &[])) > 2e9);

    fs::write(&key, "half written").unwrap();
    eventually("a warning", || webhook.log(), |log| log.contains("still serving the previous certificate"));
    handshake(&webhook, "127.0.0.1", &first).unwrap();

    let second = mount_certificate(folder.path());
    eventually("the new certificate", || handshake(&webhook, "127.0.0.1", &second), Result::is_ok).unwrap();
    assert_eq!(ca_bundle(&c), bundle);
}
