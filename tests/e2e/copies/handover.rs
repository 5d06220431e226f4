//! Objects that change hands: a copy from one Share to another, and a user's Secret to a Share.

use super::*;

#[test]
fn a_renamed_share_takes_the_copies_over_in_place_whichever_comes_first() {
    let (c, id) = (Stage::new(&[]), unique("rename"));
    members(&c, &id, 10);
    let selector = format!("podshare.dev/share,kept={id}");
    let uids = || c.list(MAP, "", &selector).iter().map(|copy| uid(copy).to_owned()).collect::<Vec<_>>();
    let named = |suffix: &str| {
        share(&format!("{id}-{suffix}"), merged(inline("1", group(&id)), json!({"copy": {"labels": {"kept": id}}})))
    };
    let [old, new, newer] = ["old", "new", "newer"].map(named);
    c.apply_ready(&old);
    let before = uids();
    assert_eq!(before.len(), 10);

    c.apply(&new);
    c.wait_unready(name(&new), "Conflict");
    assert_has(&c.podshare(&["plan", "--delete", name(&old)]).exited(1), &["hand over ConfigMap env", "0 to prune"]);
    c.delete("Share", "", name(&old));
    c.wait_ready(name(&new));
    assert_eq!(uids(), before);

    c.while_down(|| {
        c.delete("Share", "", name(&new));
        c.apply(&newer);
    });
    c.wait_ready(name(&newer));
    assert_eq!((uids(), holders(&c, MAP, name(&newer)).len()), (before, 10));
}

#[test]
fn a_namespace_that_moves_to_another_share_gets_its_content_in_place() {
    let c = Cluster::shared();
    let [staging, prod] = ["staging", "prod"].map(unique);
    let ns = c.namespace("moving", &[INJECT, ("group", &staging)]);
    for (id, prune) in [(&staging, "Never"), (&prod, "Immediately")] {
        let rest = json!({"inject": {"envFrom": {}}, "copy": {"prune": prune}});
        c.apply_ready(share(id, merged(inline(id, group(id)), rest)));
    }
    c.create(pod(&ns, "running"));
    let before = c.get(MAP, &ns, "env");
    for (from, to) in [(&staging, &prod), (&prod, &staging)] {
        c.label_namespace(&ns, "group", Some(to));
        let after = wait_data(&c, MAP, &ns, "env", json!({"A": to}));
        assert_eq!((uid(&after), owner(&after)), (uid(&before), &**to));
        let uses = || record(&c.dry_run(pod(&ns, "new")).object, "podshare.dev/injected-shares");
        eventually("a new Pod to get it", uses, |uses| uses[to]["digest"].is_string() && uses[from].is_null());
        c.wait_share(from, |it| it["status"]["desired"] == 0 && it["status"]["retained"] == 0);
    }
}

#[test]
fn a_rival_with_other_content_takes_a_copy_only_from_a_share_that_is_deleted_for_good() {
    let (c, id) = (Stage::new(&[]), unique("rivals"));
    let [ns] = members(&c, &id, 1).try_into().unwrap();
    let [prod, staging] = ["prod", "staging"].map(|it| share(&format!("{id}-{it}"), inline(it, group(&id))));
    let value = || c.data(MAP, &ns, "env")["A"].clone();
    c.apply_ready(&prod);
    c.create(user_of_env(&ns));
    c.apply(&staging);
    c.wait_unready(name(&staging), "Conflict");

    c.kubectl(&["replace", "--force", "-f", &c.file("prod.json", prod.to_string())]).ok();
    c.wait_ready(name(&prod));
    // With no record of a deletion, it is as in a restore that has not reached the Share.
    c.delete_with("Share", "", name(&prod), Propagation::Orphan);
    c.wait_share(name(&staging), |it| it["status"]["failures"][0]["message"].to_string().contains("which is missing"));
    assert_eq!(stays("the copy", secs(3), value), "prod");

    c.wait_gone("Share", "", name(&prod));
    c.apply_ready(merged(prod.clone(), "spec: {copy: {prune: Never}}"));
    c.delete("Share", "", name(&prod));
    c.wait_ready(name(&staging));
    assert_eq!(value(), "staging");
}

#[test]
fn an_adopted_secret_loses_the_annotation_that_holds_its_old_values() {
    let c = Cluster::shared();
    let id = c.namespace("applied", &[]);
    let theirs = merged(secret(&id, "it", &[("A", "1")]), "metadata: {annotations: {theirs: kept}}");
    c.kubectl(&["apply", "-f", &c.file("theirs.json", theirs.to_string())]).ok();
    let annotations = || c.get(SECRET, &id, "it")["metadata"]["annotations"].clone();
    assert!(annotations()["kubectl.kubernetes.io/last-applied-configuration"].is_string());
    c.apply_ready(share(&id, merged(inline_secret(only(&[&id])), "copy: {onConflict: AdoptIfIdentical}")));
    let keys: Vec<_> = annotations().as_object().unwrap().keys().cloned().collect();
    assert_eq!(keys, ["podshare.dev/changes", "podshare.dev/copy", "podshare.dev/digest", "theirs"]);
}
