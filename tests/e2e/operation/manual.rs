//! The manual against what the processes serve.

use std::collections::BTreeSet;

use super::*;

#[test]
fn the_manual_lists_exactly_the_metrics_that_are_served() {
    let c = Cluster::shared();
    let exposition = ok(c.webhook().metrics()) + &ok(c.syncer().metrics());
    let served = exposition.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let served = served.map(|(name, kind)| match kind {
        "counter" => format!("{name}_total"),
        "info" => format!("{name}_info"),
        _ => name.to_owned(),
    });
    let manual = std::fs::read_to_string(repository().join("docs/operations.md")).unwrap();
    let listed = manual.lines().filter(|line| line.starts_with("| `podshare_")).filter_map(|row| row.split('`').nth(1));
    assert_eq!(BTreeSet::from_iter(listed.map(str::to_owned)), BTreeSet::from_iter(served));
}
