//! `podshare.dev/require`, on a Pod and on its namespace.

use podshare_api::{Kind, Namespace, names};
use podshare_inject::{Found, Lack, NotWanted, Skip};
use serde_json::{Value, json};

use crate::{admit, admit_in, pod, rule};

#[test]
fn a_pod_is_held_by_what_it_would_lack_and_by_its_namespace_only_if_it_has_not_opted_out() {
    let (env, copy) = (json!({"envFrom": {}}), Found::Copy(None));
    let selective = json!({"envFrom": {}, "podSelector": {"matchLabels": {"a": "b"}}});
    let (taken, left_out) = (Some(Lack::Skipped(Skip::NameTaken { by: None })), |why| Some(Lack::NotWanted(why)));
    for (share, inject, found, opt_out, expected) in [
        ("db", &env, copy, None, None),
        ("other", &env, copy, None, Some(Lack::NoShare)),
        ("db", &env, Found::Nothing, None, Some(Lack::NotYet)),
        ("db", &env, Found::Other, None, taken.clone()),
        ("db", &json!({"imagePullSecret": {}}), Found::OtherCopy, None, taken.clone()),
        ("db", &json!({"imagePullSecret": {"registries": ["quay.io"]}}), Found::Nothing, None, None),
        ("db", &Value::Null, copy, None, None),
        ("db", &Value::Null, Found::Nothing, None, Some(Lack::NotYet)),
        ("db", &selective, Found::Nothing, None, left_out(NotWanted::PodSelector)),
        ("other", &env, copy, Some((names::SKIP_SHARES, "db")), left_out(NotWanted::SkipShares)),
        ("db", &env, copy, Some((names::SKIP_CONTAINERS, "app")), left_out(NotWanted::SkipContainers)),
    ] {
        let (rules, mut pod) = ([rule(share, Kind::Secret, inject.clone())], pod(json!({})));
        pod["metadata"]["annotations"] = opt_out.into_iter().collect();
        let lacks = |expected: Option<Lack>| Vec::from_iter(expected.map(|lack| ("db".to_owned(), lack)));
        assert_eq!(admit(&pod, &rules, |_, _| found).lacks, [], "nothing is required");

        let namespace = Namespace { requires: Some(" db,".into()), ..Namespace::new("shop", Default::default()) };
        let held = expected.clone().filter(|lack| !matches!(lack, Lack::NotWanted(_)));
        assert_eq!(admit_in(&namespace, &pod, &rules, |_, _| found).lacks, lacks(held), "{inject} {found:?}");

        pod["metadata"]["annotations"][names::REQUIRE] = "db".into();
        let admitted = admit(&pod, &rules, |_, _| found);
        assert!(expected != Some(Lack::NotYet) || admitted.awaited == ["db"], "a required copy is waited for");
        assert_eq!(admitted.lacks, lacks(expected), "{inject} {found:?}");
    }
}
