//! What podshare asks of the API server: which Secrets it reads, and how many bytes it writes.

use super::*;

#[test]
fn no_secret_or_config_map_is_listed_or_watched_without_a_selector() {
    let c = Cluster::shared();
    let (home, id) = (c.namespace("home", &[]), c.namespace("selective", &[]));
    c.create(secret(&home, "it", &[("A", "1")]));
    c.create(secret(&id, "unrelated", &[("A", "1")]));
    c.apply_ready(share(&id, following(SECRET, &home, "it", only(&[&id]))));

    // The log holds both processes' requests since they started, on behalf of every test on this cluster.
    let is_bulk_read = |request: &Value| {
        matches!(text(&request["verb"]), "list" | "watch")
            && matches!(text(&request["objectRef"]["resource"]), "secrets" | "configmaps")
            && request["objectRef"]["namespace"] != NAMESPACE
    };
    let reads: Vec<_> = requests(&c).into_iter().filter(is_bulk_read).collect();
    let has = |request: &Value, selector| text(&request["requestURI"]).contains(selector);
    let (by_label, by_name) = ("labelSelector=podshare.dev", "fieldSelector=metadata.name%3D");
    assert!(reads.iter().any(|read| has(read, by_label)) && reads.iter().any(|read| has(read, by_name)));
    for read in &reads {
        assert!(has(read, by_label) || has(read, by_name), "{}", read["requestURI"]);
    }
}

/// It takes the budget's minute, nearly all of it asleep.
#[test]
fn a_large_object_that_is_edited_often_stays_within_the_budget_and_arrives_in_the_end() {
    const SIZE: usize = 100_000;
    const BUDGET: usize = 1_000_000;
    let (c, id) = (Stage::new(&[&format!("--write-budget={BUDGET}")]), unique("budget"));
    let (home, namespaces) = (c.namespace("home", &[]), members(&c, &id, 5));
    let edit = |number: usize| c.apply(config_map(&home, "it", &[("A", &number.to_string().repeat(SIZE))]));
    edit(1);
    c.apply_ready(share(&id, following(MAP, &home, "it", group(&id))));
    for number in 2..=6 {
        edit(number);
        c.wait_share(&id, |share| share["status"]["revision"] == number);
    }
    assert!(ok(c.syncer().metric("podshare_write_budget_waits_total", &[])) > 0.0);

    let small = unique("small");
    c.apply_ready(share(&small, inline("1", group(&id))));
    let urgent = c.namespace("urgent", &[("group", &id)]);
    wait_data(&c, MAP, &urgent, "it", json!({"A": "6".repeat(SIZE)}));
    assert_eq!(condition(&c.share(&id), "Ready")["status"], "False", "neither has waited for the budget");

    eventually_within(
        PATIENCE + secs(60),
        "the last content",
        || c.share(&id)["status"]["succeeded"].clone(),
        |it| *it == 6,
    );
    assert!(namespaces.iter().all(|namespace| c.data(MAP, namespace, "it")["A"] == "6".repeat(SIZE)));
    let writes = namespaces.iter().flat_map(|namespace| writes_in(&c, namespace));
    let times: Vec<_> = writes.filter(|it| it["objectRef"]["name"] == "it").map(|write| received(&write)).collect();
    assert!(times.len() >= namespaces.len(), "the audit log lacks the writes");
    for start in &times {
        let within = times.iter().filter(|time| (*start..*start + secs(55)).contains(*time)).count();
        assert!(within * SIZE <= BUDGET, "{within} copies were written within a minute");
    }
}
