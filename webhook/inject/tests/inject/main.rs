//! What a Pod gets, by example and by property.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod eject;
mod env;
mod examples;
mod mounts;
mod properties;
mod require;
mod returning;
mod served;

use podshare_api::{Digest, Kind, Namespace};
use podshare_inject::{Additions, Found, Lack, Rule, Verdict, inject};
use proptest::{prelude::ProptestConfig, test_runner::RngSeed};
use serde_json::{Value, json};

const OLD: &str = "2222222222";
const NEW: &str = "4444444444";
/// The one key that no copy has.
const LACKED: &str = "lacked";

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases, ..Default::default() }
}

/// A Pod whose one container, `app`, also has these fields.
fn pod(container: Value) -> Value {
    let mut whole = json!({"name": "app", "image": "nginx"});
    json_patch::merge(&mut whole, &container);
    json!({"metadata": {"generateName": "web-"}, "spec": {"containers": [whole]}})
}

fn app(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A Share whose copies have its own name.
fn rule(share: &str, kind: Kind, inject: Value) -> Rule {
    let inject = serde_json::from_value(inject).unwrap();
    Rule { share: share.into(), kind, copy_name: share.into(), inject, ..Rule::default() }
}

/// A namespace in which every copy has this digest, and no other version exists.
fn copies_at(digest: &str) -> impl Fn(&Rule, &str) -> Found {
    let digest: Digest = digest.parse().unwrap();
    move |rule, name| {
        let exists = name == rule.copy_name || name == digest.versioned_name(&rule.copy_name);
        if exists { Found::Copy(Some(digest)) } else { Found::Nothing }
    }
}

struct Admitted {
    pod: Value,
    patched: bool,
    additions: Additions,
    warnings: Vec<String>,
    verdicts: Vec<Verdict>,
    awaited: Vec<String>,
    lacks: Vec<(String, Lack)>,
}

/// The Pod after its patch, which must apply.
fn admit(pod: &Value, rules: &[Rule], find: impl Fn(&Rule, &str) -> Found) -> Admitted {
    admit_in(&Namespace::new("shop", Default::default()), pod, rules, find)
}

fn admit_in(namespace: &Namespace, pod: &Value, rules: &[Rule], find: impl Fn(&Rule, &str) -> Found) -> Admitted {
    let mut rules: Vec<_> = rules.iter().collect();
    rules.sort_by_key(|rule| rule.order());
    let text = pod.to_string();
    let outcome =
        inject(&serde_json::from_str(&text).unwrap(), namespace, rules, &["istio-proxy".into()], find, |_, key| {
            key == LACKED
        });
    let mut pod = pod.clone();
    json_patch::patch(&mut pod, &outcome.patch).unwrap();
    let verdicts = outcome.verdicts.into_iter().map(|(_, verdict)| verdict).collect();
    let (awaited, lacks) =
        (outcome.awaited.iter().map(|rule| rule.share.clone()).collect(), Vec::from_iter(outcome.lacks));
    Admitted {
        pod,
        patched: !outcome.patch.is_empty(),
        additions: outcome.additions,
        warnings: outcome.warnings,
        verdicts,
        awaited,
        lacks,
    }
}
