//! What podshare asks of the API server: which Secrets it reads, and how many bytes it writes.

use super::*;

#[test]
fn sources_take_a_few_watches_and_no_other_secret_is_listed_or_sent_whole() {
    let (c, id) = (Stage::new(&[]), unique("many"));
    let (homes, target) = (members(&c, &id, 10), c.namespace("target", &[]));
    let names = Vec::from_iter((0..40).map(|index| format!("{id}-{index}")));
    let sources = || names.iter().zip(homes.iter().cycle());
    for (name, home) in sources() {
        c.create(secret(home, name, &[("A", "1")]));
        c.create(share(name, following(SECRET, home, name, only(&[&target]))));
    }
    names.iter().for_each(|name| drop(c.wait_ready(name)));
    let before = requests(&c).len();
    c.while_down(|| sources().for_each(|(name, home)| drop(c.apply(secret(home, name, &[("A", "2")])))));
    names.iter().for_each(|name| drop(wait_data(&c, SECRET, &target, name, json!({"A": "2"}))));
    c.apply(secret(&homes[0], &names[0], &[("A", "3")]));
    wait_data(&c, SECRET, &target, &names[0], json!({"A": "3"}));

    let is_bulk_read = |request: &&Value| {
        matches!(text(&request["verb"]), "list" | "watch")
            && request["objectRef"]["resource"] == "secrets"
            && request["objectRef"]["namespace"] != NAMESPACE
    };
    let requests = requests(&c).split_off(before);
    let uris = Vec::from_iter(requests.iter().filter(is_bulk_read).map(|request| text(&request["requestURI"])));
    let of_others = Vec::from_iter(uris.iter().filter(|uri| !uri.contains("labelSelector=podshare.dev")));
    assert!((1..30).contains(&of_others.len()), "{of_others:#?}");
    assert!(
        of_others.iter().all(|uri| uri.contains("watch=true") || uri.contains("metadata.name%3D")),
        "{of_others:#?}"
    );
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
    edit(2);
    c.wait_share(&id, |share| share["status"]["revision"] == 2);
    // Copies leave a tenth of what the revisions have left, which is too little for the next revision.
    eventually("a wait", || ok(c.syncer().metric("podshare_write_budget_waits_total", &[])), |waits| *waits > 0.0);
    (3..=6).for_each(|number| drop(edit(number)));
    let waiting = c.wait_unready(&id, "Postponed");
    assert_eq!(condition(&waiting, "Stalled")["status"], "False");

    let small = unique("small");
    c.apply_ready(share(&small, inline("1", group(&id))));
    let urgent = c.namespace("urgent", &[("group", &id)]);
    c.wait(MAP, &urgent, "it", |_| true);
    assert_eq!(condition(&c.share(&id), "Ready")["status"], "False", "neither has waited for the budget");

    eventually_within(
        PATIENCE + secs(60),
        "the last content",
        || namespaces.iter().chain([&urgent]).filter(|it| c.data(MAP, it, "it")["A"] == "6".repeat(SIZE)).count(),
        |copies| *copies == 6,
    );
    let writes = namespaces.iter().flat_map(|namespace| writes_in(&c, namespace));
    let is_large =
        |name: &str| name == "it" || (name.starts_with(&format!("podshare-{}", uid(&waiting))) && name.ends_with("-0"));
    let writes = writes.chain(writes_in(&c, NAMESPACE)).filter(|it| it["verb"] != "delete");
    let times: Vec<_> =
        writes.filter(|it| is_large(text(&it["objectRef"]["name"]))).map(|write| received(&write)).collect();
    assert!(times.len() >= namespaces.len(), "the audit log lacks the writes");
    for start in &times {
        let within = times.iter().filter(|time| (*start..*start + secs(55)).contains(*time)).count();
        assert!(within * SIZE <= BUDGET, "{within} copies and revisions were written within a minute");
    }
}
