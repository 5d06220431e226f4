//! Restores from a backup: of a Share, with its revisions or without, and of a namespace.

use super::*;

/// A Share whose second revision, `A: 2`, awaits approval in its canary.
struct Waiting<'a> {
    c: &'a Client,
    name: String,
    /// The canary, and the rest.
    targets: [String; 2],
}

impl<'a> Waiting<'a> {
    fn new(c: &'a Client, prefix: &str) -> Self {
        let name = unique(prefix);
        let targets = ["canary", "rest"].map(|ring| c.namespace(ring, &[("group", &name), ("ring", ring)]));
        let waves =
            "rollout: {waves: [{name: canary, selector: {matchLabels: {ring: canary}}, approval: Manual, soak: 0s}]}";
        c.apply_ready(share(&name, merged(inline("1", group(&name)), waves)));
        amend(c, &name, "resource: {data: {A: '2'}}");
        let waiting = Self { c, name, targets };
        waiting.wait("AwaitingApproval", ["2", "1"]);
        waiting
    }

    /// Waits for a phase, checks the copies, and returns the revisions with their outcomes.
    #[track_caller]
    fn wait(&self, phase: &str, values: [&str; 2]) -> String {
        let share = self.c.wait_share(&self.name, |it| it["status"]["rollout"]["phase"] == phase);
        let held = || self.targets.each_ref().map(|it| self.c.data(MAP, it, "env")["A"].clone());
        assert_eq!(stays("the copies", QUIET, held), values, "{share:#}");
        let entry = |it: &Value| format!("{} {}", it["revision"], text(&it["outcome"]));
        items(&share["status"]["history"]).iter().map(entry).collect::<Vec<_>>().join(", ")
    }

    fn secrets(&self) -> Vec<Value> {
        self.c.list(SECRET, NAMESPACE, &format!("podshare.dev/revision-of-name={}", self.name))
    }

    /// Deletes the Share and its revisions, and makes them again as a backup tool does.
    fn restore(&self, with_revisions: bool) {
        self.restore_from(if with_revisions { self.secrets() } else { Vec::new() });
    }

    fn restore_from(&self, secrets: Vec<Value>) {
        let share = self.c.share(&self.name);
        self.c.delete("Share", "", &self.name);
        eventually("the revisions to go", || self.secrets(), Vec::is_empty);
        for object in secrets.into_iter().map(|it| merged(it, "{apiVersion: v1, kind: Secret}")).chain([share]) {
            self.c.create(merged(
                object,
                "{metadata: {uid: null, resourceVersion: null, ownerReferences: null}, status: null}",
            ));
        }
    }
}

#[test]
fn a_restored_share_goes_on_where_it_was() {
    let c = Stage::new(&[]);
    let [waiting, pinned] = ["waiting", "pinned"].map(|prefix| Waiting::new(&c, prefix));
    amend(&c, &pinned.name, "rollout: {pinnedRevision: 1}");
    c.wait_ready(&pinned.name);
    c.while_down(|| [&waiting, &pinned].iter().for_each(|it| it.restore(true)));
    assert_eq!(waiting.wait("AwaitingApproval", ["2", "1"]), "2 Pending, 1 Complete");
    pinned.wait("Complete", ["1", "1"]);
    let new_uid = c.share(&waiting.name)["metadata"]["uid"].take();
    assert!(waiting.secrets().iter().all(|secret| owners(secret) == [text(&new_uid)]));

    c.podshare(&["rollout", "approve", "--all", &waiting.name]).ok();
    waiting.wait("Complete", ["2", "2"]);
}

#[test]
fn an_old_backup_takes_no_copy_back() {
    let c = Cluster::shared();
    let it = Waiting::new(&c, "old");
    let backup = it.secrets();
    c.podshare(&["rollout", "approve", &it.name]).ok();
    it.wait("Complete", ["2", "2"]);
    amend(&c, &it.name, "resource: {data: {A: '3'}}");
    it.wait("AwaitingApproval", ["3", "2"]);
    it.restore_from(backup);
    assert_eq!(it.wait("AwaitingApproval", ["3", "2"]), "3 Pending, 2 Superseded, 1 Complete");
    wait_data(&c, MAP, &c.namespace("new", &[("group", &it.name)]), "env", json!({"A": "1"}));
    c.podshare(&["rollout", "approve", &it.name]).ok();
    it.wait("Complete", ["3", "3"]);
}

#[test]
fn a_share_that_is_orphaned_and_applied_again_goes_on_too_unless_it_names_other_sources() {
    let c = Cluster::shared();
    let it = Waiting::new(&c, "orphan");
    let spec = c.share(&it.name)["spec"].take();
    c.delete_with("Share", "", &it.name, Propagation::Orphan);
    c.wait_gone("Share", "", &it.name);
    c.apply(share(&it.name, following(MAP, "nowhere", "env", group(&it.name))));
    assert!(c.wait_unready(&it.name, "SourceMissing")["status"]["history"].is_null());
    c.apply(share(&it.name, spec));
    assert_eq!(it.wait("AwaitingApproval", ["2", "1"]), "2 Pending, 1 Complete");
}

#[test]
fn without_its_revisions_each_copy_keeps_its_content_until_its_wave() {
    let c = Stage::new(&[]);
    let [waiting, pinned, paused] = ["waiting", "pinned", "paused"].map(|prefix| Waiting::new(&c, prefix));
    amend(&c, &pinned.name, "rollout: {pinnedRevision: 1}");
    c.wait_ready(&pinned.name);
    amend(&c, &paused.name, "{rollout: {paused: true}, resource: {data: {A: '3'}}}");
    paused.wait("Paused", ["2", "1"]);
    c.while_down(|| {
        [&waiting, &pinned].iter().for_each(|it| it.restore(false));
        paused.secrets().iter().for_each(|secret| c.delete(SECRET, NAMESPACE, name(secret)));
    });
    assert_eq!(waiting.wait("AwaitingApproval", ["2", "1"]), "1 Pending");
    paused.wait("Paused", ["2", "1"]);
    c.wait_unready(&pinned.name, "InvalidPin");
    assert_eq!(pinned.targets.each_ref().map(|it| c.data(MAP, it, "env")["A"].clone()), ["1"; 2]);

    amend(&c, &paused.name, "rollout: {paused: null}");
    paused.wait("AwaitingApproval", ["3", "1"]);
    c.podshare(&["rollout", "approve", &waiting.name]).ok();
    waiting.wait("Complete", ["2", "2"]);
}

#[test]
fn a_copy_that_is_restored_into_another_namespace_is_taken_back_unless_it_was_changed() {
    let (c, id) = (Cluster::shared(), unique("drill"));
    let (home, shop) = (c.namespace("home", &[]), c.namespace("shop", &[("group", &id)]));
    c.create(secret(&home, "it", &[("A", "1")]));
    c.apply_ready(share(&id, following(SECRET, &home, "it", group(&id))));
    let backup = merged(c.get(SECRET, &shop, "it"), "metadata: {uid: null, resourceVersion: null}");
    c.patch(SECRET, &home, "it", "stringData: {A: '2'}");
    let [drill, changed] = ["{}", "stringData: {A: mine}"].map(|change| {
        let namespace = c.namespace("drill", &[]);
        c.create(merged(merged(backup.clone(), change), json!({"metadata": {"namespace": namespace}})));
        c.label_namespace(&namespace, "group", Some(&id));
        namespace
    });
    wait_data(&c, SECRET, &drill, "it", json!({"A": "2"}));
    assert_eq!(wait_counts(&c, &id, [3, 2, 1])["status"]["failures"][0]["reason"], "Conflict");
    assert_eq!(c.data(SECRET, &changed, "it"), json!({"A": "mine"}));
}

#[test]
fn a_digest_key_that_is_replaced_changes_no_digest_and_an_empty_one_fails_doctor() {
    let c = Stage::new(&[]);
    let [before, between] = ["before", "between"].map(|prefix| c.namespace(prefix, &[]));
    c.apply_ready(share(&before, inline_secret(only(&[&before]))));
    c.patch(SECRET, NAMESPACE, "podshare-digest-key", "stringData: {key: another}");
    std::thread::sleep(secs(2));
    c.apply_ready(share(&between, inline_secret(only(&[&between]))));
    let copies = || [&before, &between].map(|it| c.get(SECRET, it, "it"));
    let first = copies();
    for _ in 0..2 {
        c.while_down(|| {});
        let probe = c.namespace("probe", &[]);
        c.apply_ready(share(&probe, inline_secret(only(&[&probe]))));
        assert_eq!(stays("the copies", QUIET, copies), first);
    }

    c.patch(SECRET, NAMESPACE, "podshare-digest-key", "data: {key: ''}");
    assert_has(&c.podshare(&["doctor"]).stdout, &["✗ Digest key", "podshare-digest-key holds no key"]);
    c.delete(SECRET, NAMESPACE, "podshare-digest-key");
}
