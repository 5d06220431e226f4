//! The alert rules and the dashboard, against promtool and the metrics that the processes really serve.

use std::process::Command;

use crate::chart::render;
use crate::harness::*;

/// The expressions of the rules and of the dashboard, as the chart installs them.
fn expressions() -> Vec<String> {
    let rendered = render("monitoring: {rules: true, dashboard: true}");
    let dashboard: Value =
        serde_json::from_str(text(&rendered["ConfigMap/podshare-dashboard"]["data"]["podshare.json"])).unwrap();
    let rules = items(&rendered["PrometheusRule/podshare"]["spec"]["groups"]).iter().flat_map(|it| items(&it["rules"]));
    let queries = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    assert!(rules.clone().count() > 0 && queries.clone().count() > 0, "found no rules or no queries");
    rules.chain(queries).map(|it| text(&it["expr"]).replace("$__rate_interval", "1m")).collect()
}

/// Each metric that an expression selects, with its matchers as `key="value"`: one entry for each value of a `=~`.
fn selections(expression: &str) -> Vec<(&str, String)> {
    let starts = ["podshare_", "apiserver_"].into_iter().flat_map(|prefix| expression.match_indices(prefix));
    let mut found = Vec::new();
    for rest in starts.map(|(at, _)| &expression[at..]) {
        let end = rest.find(|c: char| c != '_' && !c.is_ascii_alphanumeric()).unwrap_or(rest.len());
        let matcher = rest[end..].strip_prefix('{').map_or("", |inner| inner.split_once('}').unwrap().0);
        match matcher.split_once("=~") {
            Some((key, values)) => {
                found.extend(values.trim_matches('"').split('|').map(|it| (&rest[..end], format!("{key}={it:?}"))));
            }
            None => found.push((&rest[..end], matcher.to_owned())),
        }
    }
    assert!(!found.is_empty(), "{expression} names no metric");
    found
}

#[test]
fn promtool_accepts_every_expression_and_each_alert_fires_on_its_fault_alone() {
    let Some(promtool) = prometheus("promtool") else { return };
    let promtool = |arguments: &[&str]| run(Command::new(&promtool).current_dir(repository()).args(arguments)).ok();
    promtool(&["check", "rules", "manifests/chart/files/rules.yaml"]);
    promtool(&["test", "rules", "tests/fixtures/alerts.yaml"]);

    let as_rule = |(n, expression)| json!({"record": format!("query_{n}"), "expr": expression});
    let rules: Value = expressions().into_iter().enumerate().map(as_rule).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"groups": [{"name": "all", "rules": rules}]}).to_string()).unwrap();
    promtool(&["check", "rules", file.path().to_str().unwrap()]);
}

#[test]
fn every_series_that_the_rules_and_the_dashboard_name_is_served() {
    let c = Cluster::own().start();
    let mut served = ok(c.webhook().metrics()) + &ok(c.syncer().metrics());

    // The API server has a series of failed calls only after the first.
    c.webhook().kill();
    let ns = c.namespace("refused", &[INJECT]);
    let refusal = eventually("a refusal", || c.api.dry_run(&pod(&ns, "web")), Result::is_err).unwrap_err();
    assert_has(&refusal.to_string(), &["failed calling webhook"]);
    served += text(&ok(c.api.read("/metrics")));

    for expression in expressions() {
        for (metric, matcher) in selections(&expression) {
            let is_it = |line: &str| line.split(['{', ' ']).next() == Some(metric) && line.contains(&matcher);
            assert!(served.lines().any(is_it), "nothing serves {metric}{{{matcher}}}, which {expression} needs");
        }
    }
}
