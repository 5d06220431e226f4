//! A Pod's record: the annotations that say which Shares it uses, what they added, and which it skipped.
//! They replace any that it has.

use json_patch::Patch;
use podshare_api::{Added, Injected, Skipped, names};
use serde::Serialize;

use crate::{Additions, Pod, Rule, Verdict, patch, pod::Text};

/// Kubernetes refuses an object whose annotation keys and values are longer than this, all together.
const ANNOTATIONS_LIMIT: usize = 256 * 1024;

const RECORDS: [&str; 3] = [names::INJECTED_SHARES, names::ADDED, names::SKIPPED];

pub(crate) fn write(
    pod: &Pod<'_>,
    verdicts: &[(&Rule, Verdict)],
    additions: &Additions,
    patch: &mut Patch,
    warnings: &mut Vec<String>,
) {
    let (mut injected, mut skipped) = (Injected::new(), Skipped::new());
    for (rule, verdict) in verdicts {
        injected.extend(verdict.used().map(|used| (rule.share.clone(), used.clone())));
        if let Verdict::Skipped { why, .. } = verdict {
            skipped.insert(rule.share.clone(), why.to_string());
        }
    }
    let mut added = Added::new();
    for addition in additions.values().flatten() {
        added.entry(addition.share.clone()).or_default().push(addition.digest);
    }
    let labelled = !injected.is_empty() || !skipped.is_empty();
    let mut records = [
        encode(&injected, injected.is_empty()),
        encode(&added, injected.is_empty() && added.is_empty()),
        encode(&skipped, skipped.is_empty()),
    ];
    if labelled && !fits(pod, &records) {
        warnings.push("podshare: no room for its record in the Pod's 256 KiB of annotations; shorten them".into());
        records = Default::default();
    }
    let wanted = RECORDS.into_iter().zip(records.iter().map(Option::as_deref));
    let changes: Vec<_> = wanted.filter(|(key, value)| pod.annotation(key).as_deref() != *value).collect();

    if labelled && pod.metadata.is_none() {
        patch::add(patch, "/metadata", serde_json::Map::new());
    }
    // The label goes only with a record, and never from a Pod that has an owner. A ReplicaSet that selects by it would
    // make Pods without end.
    let (label, is_owned) = (labelled.then_some("true"), pod.metadata.iter().any(|it| !it.owner_references.is_empty()));
    if (labelled || (!changes.is_empty() && !is_owned)) && pod.label(names::INJECTED) != label {
        patch::set(
            patch,
            "/metadata/labels",
            pod.metadata.as_ref().map_or(0, |it| it.labels.len()),
            &[(names::INJECTED, label)],
        );
    }
    patch::set(patch, "/metadata/annotations", pod.annotations().count(), &changes);
}

fn encode(record: &impl Serialize, empty: bool) -> Option<String> {
    if empty { None } else { serde_json::to_string(record).ok() }
}

fn fits(pod: &Pod<'_>, records: &[Option<String>; 3]) -> bool {
    let ours: usize =
        RECORDS.iter().zip(records).filter_map(|(key, value)| Some(key.len() + value.as_ref()?.len())).sum();
    let others = || pod.annotations().filter(|(key, _)| !RECORDS.contains(&&***key));
    // A value's JSON text is never shorter than the value, so only a Pod near the limit needs its annotations decoded.
    ours + others().map(|(key, value)| key.len() + value.get().len()).sum::<usize>() <= ANNOTATIONS_LIMIT
        || ours + others().map(|(key, value)| key.len() + Text::decode(value).len()).sum::<usize>() <= ANNOTATIONS_LIMIT
}
