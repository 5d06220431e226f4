//! What a Pod gets, by example and by property.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod examples;
mod properties;

use podshare_api::{Digest, Kind};
use podshare_inject::{Found, Rule, Verdict, inject};
use serde_json::Value;

const OLD: &str = "2222222222";
const NEW: &str = "4444444444";

/// A Share whose copies have its own name.
fn rule(share: &str, kind: Kind, inject: Value) -> Rule {
    let inject = serde_json::from_value(inject).unwrap();
    Rule { share: share.into(), kind, copy_name: share.into(), versioned: false, inject, has_no_revision: false }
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
    warnings: Vec<String>,
    verdicts: Vec<Verdict>,
}

/// The Pod after its patch, which must apply.
fn admit(pod: &Value, rules: &[Rule], find: impl Fn(&Rule, &str) -> Found) -> Admitted {
    let mut rules: Vec<_> = rules.iter().collect();
    rules.sort_by_key(|rule| rule.order());
    let text = pod.to_string();
    let outcome = inject(&serde_json::from_str(&text).unwrap(), rules, &["istio-proxy".into()], find);
    let mut pod = pod.clone();
    if let Some(patch) = &outcome.patch {
        json_patch::patch(&mut pod, &serde_json::from_slice::<json_patch::Patch>(patch).unwrap()).unwrap();
    }
    let verdicts = outcome.verdicts.into_iter().map(|(_, verdict)| verdict).collect();
    Admitted { pod, patched: outcome.patch.is_some(), warnings: outcome.warnings, verdicts }
}
