//! `healthyQuery`, against a real Prometheus, and against a gateway such as stands in front of one.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use super::rig::{Rig, wave};
use crate::harness::*;

fn ask(rig: &Rig<'_>, query: &str) {
    rig.edit(json!({"rollout": {"waves": [wave("canary", json!({"healthyQuery": query}))]}}));
}

#[test]
fn only_a_non_empty_answer_in_time_passes_a_wave() {
    let Some(program) = prometheus() else { return };
    let port = ok(Port::reserve());
    let c = Cluster::own().syncer_flags(&[&format!("--prometheus-url=http://{}/prom", port.address())]).start();
    let rig = Rig::new(&c, "{}");
    let (_canary, rest) = (rig.namespace("canary"), rig.namespace("rest"));
    let wait_held = |why: &str, value: &str| {
        rig.wait_message(why);
        assert_eq!(rig.value(&rest), value, "{why}");
    };
    let holds = r#"up{job="podshare"} == 1 and on() vector(1 + 1)"#;
    ask(&rig, holds);
    rig.set("two");
    wait_held("healthyQuery fails: Prometheus is out of reach", "one");

    ask(&rig, "vector(1) > 2");
    let job = json!({"job_name": "podshare", "static_configs": [{"targets": [c.syncer().admin_address()]}]});
    let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]});
    let workdir = c.control_plane().workdir();
    let mut command = workdir.command(program);
    command.arg(format!("--config.file={}", c.file("prometheus.yaml", config.to_string())));
    command.arg(format!("--storage.tsdb.path={}", workdir.fresh("series").display()));
    command.arg(format!("--web.listen-address={}", port.address()));
    command.arg(format!("--web.external-url=http://{}/prom", port.address()));
    let server = ok(Process::spawn(workdir, "prometheus", command));
    wait_held("its result is empty", "one");
    for (query, why) in [("sum(", "parse error"), ("1 + 2", "it gives a scalar")] {
        ask(&rig, query);
        wait_held(why, "one");
    }
    ask(&rig, holds);
    rig.wait_rollout("{phase: Complete, revision: 2}");

    ok(server.freeze());
    rig.set("three");
    wait_held("did not answer within 5s", "two");
    ok(server.thaw());
    rig.wait_value(&rest, "three");
}

#[test]
fn without_a_prometheus_a_query_never_holds() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, "rollout: {onFailure: Rollback}");
    let (canary, rest) = (rig.namespace("canary"), rig.namespace("rest"));
    let untouched = rig.version(&rest);
    ask(&rig, "vector(1)");
    rig.set("two");
    rig.wait_message("the syncer has no --prometheus-url");
    rig.edit("rollout: {progressDeadline: 1s}");
    rig.wait_rollout("phase: RolledBack");
    rig.wait_value(&canary, "one");
    assert_eq!(rig.version(&rest), untouched);
}

/// Serves HTTPS with a certificate of its own, and gives `answer` to whoever has the token `s3cr3t`.
fn gateway(answer: Arc<Mutex<Value>>) -> (String, String) {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(pair.signing_key.serialize_der());
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![pair.cert.der().clone()], key.into()).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket);
            let head: Vec<_> =
                BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let status = if head.contains(&"authorization: Bearer s3cr3t".into()) { 200 } else { 401 };
            let body = answer.lock().unwrap().to_string();
            let _ = write!(
                stream,
                "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    (url, pair.cert.pem())
}

#[test]
fn a_token_and_a_private_ca_reach_a_gateway_and_only_whole_answers_without_a_gap_are_a_soak() {
    let answer = Arc::new(Mutex::new(json!({"error": "x".repeat(900_000)})));
    let ((url, ca), files) = (gateway(answer.clone()), tempfile::tempdir().unwrap());
    let [token_file, ca_file] = ["token", "ca.crt"].map(|name| files.path().join(name));
    let flags = [
        format!("--prometheus-url={url}"),
        format!("--prometheus-token-file={}", token_file.display()),
        format!("--prometheus-ca-file={}", ca_file.display()),
    ];
    let c = Cluster::own().syncer_flags(&flags.each_ref().map(String::as_str)).start();
    let rig = Rig::new(&c, json!({"rollout": {"waves": [wave("canary", "{healthyQuery: up, soak: 1h}")]}}));
    let _namespaces = (rig.namespace("canary"), rig.namespace("rest"));
    rig.set("two");
    rig.wait_message("cannot read --prometheus-token-file");
    let other_ca = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    for (token, ca, why) in [
        ("s3cr3t", &other_ca, "out of reach"),
        ("wrong", &ca, "401"),
        ("\u{feff}s3cr3t\r\n", &format!("\u{feff}{ca}"), "refuses it: xxx"),
    ] {
        std::fs::write(&token_file, token).and_then(|()| std::fs::write(&ca_file, ca)).unwrap();
        assert!(rig.wait_message(why).to_string().len() < 20_000);
    }
    let whole = json!({"data": {"resultType": "vector", "result": [{}]}});
    *answer.lock().unwrap() = merged(whole.clone(), "warnings: [a store is down]");
    rig.wait_message("may be partial: a store is down");
    *answer.lock().unwrap() = whole;
    let soak = || rig.wait_rollout("reason: Soaking")["rollout"]["progress"]["healthySince"].clone();
    let began = stays("the soak", secs(5), soak);
    ok(c.syncer().terminate());
    assert!(!c.syncer().log().contains("s3cr3t"));
    ok(c.syncer().restart());
    eventually("a new soak", soak, |since| *since != began);
    ask(&rig, "up");
    rig.wait_rollout("{phase: Complete, revision: 2}");
}

#[test]
fn a_query_that_is_always_true_or_too_long_is_refused() {
    let c = Cluster::shared();
    let rig = Rig::new(&c, "{}");
    let refusal = |query: &str| {
        let spec = json!({"spec": {"rollout": {"waves": [wave("canary", json!({"healthyQuery": query}))]}}});
        c.try_patch("Share", "", &rig.name, spec).err().unwrap_or_default()
    };
    for query in ["errors < bool 1", "errors <BOOL 1", "errors ==\n  # all\n  bool 0"] {
        assert_has(&refusal(query), &["take bool out"]);
    }
    assert_has(&refusal(&"x".repeat(65_000)), &["4096"]);
    assert_eq!(refusal(r#"errors{type="bool"} < boolean_limit"#), "");
}
