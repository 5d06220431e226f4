//! The alert rules, the dashboard and the manual's query, against Prometheus and the metrics that are really served.

mod replay;

use self::replay::Replay;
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
fn prometheus_accepts_every_expression_and_each_alert_fires_on_its_fault_alone() {
    let cases = include_str!("../../fixtures/alerts.yaml").value();
    let Some(replay) = Replay::start(items(&cases).iter().map(|case| &case["series"])) else { return };
    for expression in expressions() {
        replay.holds(0, &expression, secs(0));
    }
    let rules = include_str!("../../../manifests/chart/files/rules.yaml").value();
    for (number, case) in items(&cases).iter().enumerate() {
        let rules = items(&rules["groups"]).iter().flat_map(|group| items(&group["rules"]));
        let period = |rule: &Value| humantime::parse_duration(text(&rule["for"])).unwrap();
        let firing = rules.filter(|rule| replay.holds(number, text(&rule["expr"]), period(rule)));
        assert_eq!(firing.map(|rule| rule["alert"].clone()).collect::<Value>(), case["firing"], "{}", case["case"]);
    }
}

#[test]
fn the_manuals_query_holds_only_with_traffic_and_few_errors() {
    let (good, bad) = (
        r#"http_requests_total{namespace="shop-canary",code="200"}"#,
        r#"http_requests_total{namespace="shop-canary",code="500"}"#,
    );
    let cases = [
        (json!({good: [0, 600]}), true),
        (json!({good: [0, 600], bad: [0, 1]}), true),
        (json!({good: [0, 600], bad: [0, 60]}), false),
        (json!({good: [5, 0], bad: [0, 0]}), false),
        (json!({}), false),
    ];
    let Some(replay) = Replay::start(cases.iter().map(|(series, _)| series)) else { return };
    let mut examples =
        include_str!("../../../docs/change.md").split("```").filter_map(|block| block.strip_prefix("yaml"));
    let example = examples.find(|yaml| yaml.contains("healthyQuery")).unwrap().value();
    let query = text(&example["spec"]["rollout"]["waves"][0]["healthyQuery"]);
    for (number, (series, is_healthy)) in cases.iter().enumerate() {
        assert_eq!(replay.holds(number, query, secs(0)), *is_healthy, "{series}");
    }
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
