//! A Share's entries in a ServiceAccount.

use k8s_openapi::api::core::v1::ServiceAccount;
use podshare_api::{Kind, ShareSpec};
use podshare_plan::{
    account::{Account, Wanted},
    copy::References,
};
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::{select, subsequence},
};
use serde_json::{Value, json};

const NAMES: &[&str] = &["a", "b", "c"];

fn read(stored: &Value) -> Account {
    serde_json::from_value::<ServiceAccount>(stored.clone()).unwrap().into()
}

/// Stores what a Share wants, given its one pattern and the name of its copy.
fn sync(stored: &mut Value, share: &str, wish: Option<(&str, &str, bool)>) {
    let spec = ShareSpec { service_accounts: wish.iter().map(|it| it.0.into()).collect(), ..ShareSpec::default() };
    let wanted = wish.map(|(_, name, has_copy)| Wanted { spec: &spec, name, has_copy });
    let after = read(stored).after(share, wanted);
    json_patch::merge(stored, &after.patch());
    assert_eq!(read(stored).after(share, wanted), after, "a second write would follow");
}

fn account(own: &[&str]) -> Value {
    let secrets = Value::from_iter(own.iter().map(|name| json!({"name": name})));
    json!({"metadata": {"namespace": "shop", "name": "builder-1", "resourceVersion": "7", "annotations": {"own": ""}}, "imagePullSecrets": secrets})
}

#[test]
fn an_entry_waits_for_its_copy_and_passes_on_with_it() {
    let mut stored = account(&[]);
    sync(&mut stored, "old", Some(("builder-*", "a", false)));
    assert_eq!(stored, account(&[]));
    sync(&mut stored, "old", Some(("builder-*", "a", true)));
    sync(&mut stored, "new", Some(("builder-*", "a", true)));
    sync(&mut stored, "old", None);
    assert_eq!(stored["metadata"]["annotations"]["podshare.dev/pull-secrets"], r#"{"a":"new/shop/builder-1"}"#);
    assert_eq!(read(&stored).pull_secrets, ["a"]);
}

#[test]
fn an_entry_stays_while_its_successor_is_missing_in_a_clone_and_once_somebody_applies_it() {
    let mut stored = account(&[]);
    sync(&mut stored, "it", Some(("*", "a", true)));
    let last_applied = json!({"imagePullSecrets": [{"name": "a"}]}).to_string();
    let managed =
        |operation| json!({"managedFields": [{"operation": operation, "fieldsV1": {"f:imagePullSecrets": {}}}]});
    for (metadata, wish, stays) in [
        (json!({}), Some(("*", "b", false)), true),
        (json!({}), Some(("*", "b", true)), false),
        (json!({"namespace": "other"}), None, true),
        (json!({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": last_applied}}), None, true),
        (managed("Apply"), None, true),
        (managed("Update"), None, false),
    ] {
        let mut stored = stored.clone();
        json_patch::merge(&mut stored["metadata"], &metadata);
        sync(&mut stored, "it", wish);
        assert_eq!(read(&stored).pull_secrets.contains(&"a".into()), stays, "{metadata} {wish:?}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn the_accounts_own_entries_stay_and_only_they_are_a_use(
        own in subsequence(NAMES, 0..3),
        steps in vec((select(&["one", "two"]), option::of((select(&["builder-*", "default"]), select(NAMES), any::<bool>()))), 0..8),
    ) {
        let mut stored = account(&own);
        for (share, wish) in steps {
            sync(&mut stored, share, wish);
            let (listed, mut references) = (read(&stored).pull_secrets, References::default());
            references.add("ServiceAccount", &stored);
            prop_assert_eq!(&listed[..own.len()], &own);
            if let Some(("builder-*", name, true)) = wish {
                prop_assert_eq!(listed.iter().filter(|it| *it == name).count(), 1);
            }
            let used = NAMES.iter().copied().filter(|name| references.user_of(Kind::Secret, name).is_some());
            prop_assert_eq!(&Vec::from_iter(used), &own);
        }
        ["one", "two"].iter().for_each(|share| sync(&mut stored, share, None));
        prop_assert_eq!(stored, account(&own));
    }
}
