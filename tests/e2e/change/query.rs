//! `healthyQuery`, against a real Prometheus.

use super::rig::{Rig, wave};
use crate::harness::*;

fn ask(rig: &Rig<'_>, query: &str) {
    rig.edit(json!({"rollout": {"waves": [wave("canary", json!({"healthyQuery": query}))]}}));
}

#[test]
fn only_a_non_empty_answer_in_time_passes_a_wave() {
    let Some(program) = prometheus("prometheus") else { return };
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
    for (query, why) in [("sum(", "parse error"), ("1 > bool 2", "it gives a scalar")] {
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
