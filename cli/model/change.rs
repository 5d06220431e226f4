//! Writes to copies, in a form that may be shown: no Secret value gets into one.

use std::{collections::BTreeMap, sync::Arc};

use podshare_api::{Digest, Entry, Kind, Object, ObjectRef, names};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Outcome, State, reasons};
use crate::output::{self, Line, Page, Tone};

const HIDDEN: &str = "[hidden]";

/// What happens to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Action {
    Create,
    Update,
    Recreate,
    Adopt,
    Prune,
    PruneWhenUnused,
    Release,
    HandOver,
    Keep,
}

impl Action {
    /// Its sign and verb.
    pub fn line(self) -> Line {
        match self {
            Self::Create => Tone::Good.of("+ create"),
            Self::Update => Tone::Warning.of("~ update"),
            Self::Recreate => Tone::Warning.of("~ recreate"),
            Self::Adopt => Tone::Warning.of("~ adopt"),
            Self::Prune | Self::PruneWhenUnused => Tone::Bad.of("- prune"),
            Self::Release => Tone::Warning.of("~ release"),
            Self::HandOver => Tone::Warning.of("~ hand over"),
            Self::Keep => Tone::Plain.of("= keep"),
        }
    }

    fn remark(self) -> &'static str {
        match self {
            Self::PruneWhenUnused => ", once nothing uses it",
            Self::HandOver => ", to the Share that now wants the name",
            Self::Release => ": it stays, and gets no more updates",
            _ => "",
        }
    }
}

/// One write, without its namespace, so that the same write in many is equal.
#[derive(Serialize)]
pub struct Change {
    pub action: Action,
    pub kind: Kind,
    pub name: String,
    /// Why a copy stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(flatten)]
    sides: Arc<Sides>,
}

#[derive(PartialEq, Serialize)]
struct Sides {
    #[serde(skip_serializing_if = "Value::is_null")]
    before: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    after: Value,
}

impl Change {
    /// The change from one object to another.
    pub fn new(action: Action, at: &ObjectRef, before: Option<&Object>, after: Option<&Object>) -> Self {
        let [mut before, mut after] = [before, after].map(|object| object.map_or(Value::Null, essence));
        if at.kind == Kind::Secret {
            // Some deployment tools keep the whole manifest in an annotation.
            ["/data", "/annotations"].iter().for_each(|map| hide_differing(&mut before, &mut after, map));
        }
        Self { action, kind: at.kind, name: at.name.clone(), reason: None, sides: Arc::new(Sides { before, after }) }
    }

    /// Keeps its two sides only once, if another change has the same.
    pub fn share_memory_with(&mut self, other: &Self) {
        if self.sides == other.sides {
            self.sides = other.sides.clone();
        }
    }

    /// Its name, less the digest of a version, and whether there was one.
    fn stem(&self) -> (&str, bool) {
        Digest::strip_from(&self.name).map_or((&self.name, false), |stem| (stem, true))
    }
}

/// What a user decides of a copy, without podshare's own markers.
fn essence(object: &Object) -> Value {
    let is_shown = |key: &str| key != names::LAST_APPLIED && !names::COPY_MARKS.contains(&key);
    let mut metadata =
        [&object.metadata.labels, &object.metadata.annotations].map(|map| map.clone().unwrap_or_default());
    metadata.iter_mut().for_each(|map| map.retain(|key, _| is_shown(key)));
    let sizes = object.binary_data.iter().flatten().map(|(key, encoded)| {
        let bytes = Entry::Base64(encoded.clone()).bytes();
        let sum = bytes.iter().fold(0u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(u32::from(*byte)));
        (key.clone(), format!("({}, checksum {sum:08x})", output::count(bytes.len(), "byte")))
    });
    let fields = [
        ("labels", json!(metadata[0])),
        ("annotations", json!(metadata[1])),
        ("type", json!(object.secret_type)),
        ("immutable", json!(object.immutable.filter(|it| *it))),
        ("data", json!(object.data)),
        ("binaryData", sizes.collect()),
    ];
    fields.into_iter().filter(|(_, value)| !value.is_null() && *value != json!({})).collect()
}

/// Hides the values of the map at `pointer` on both sides, in a way that still shows which differ.
pub fn hide_differing(before: &mut Value, after: &mut Value, pointer: &str) {
    let [old, new] = [&*before, &*after].map(|side| side.pointer(pointer).cloned().unwrap_or_default());
    for (side, other, changed) in [(before, new, "[hidden, before]"), (after, old, "[hidden, after]")] {
        for (key, value) in side.pointer_mut(pointer).and_then(Value::as_object_mut).into_iter().flatten() {
            *value = if other.get(key).is_some_and(|other| other != value) { changed } else { HIDDEN }.into();
        }
    }
}

/// A whole object, for `-o`. A Secret's values are not base64, so it cannot be applied over the real one by mistake.
pub fn hide_secret(kind: Kind, mut object: Object) -> Object {
    if kind == Kind::Secret {
        object.data.iter_mut().flatten().for_each(|(_, value)| *value = HIDDEN.into());
        let annotations = object.metadata.annotations.iter_mut().flatten();
        let manifests = annotations.filter(|(key, value)| *key != names::MANAGED && value.starts_with('{'));
        manifests.for_each(|(_, value)| *value = HIDDEN.into());
    }
    object
}

/// The writes and failures, each told once for all the namespaces that share it.
pub fn report(outcomes: &[Outcome]) -> Page {
    let (mut changes, mut failures) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    let mut diffs = BTreeMap::new();
    for Change { sides, .. } in outcomes.iter().flat_map(|outcome| &outcome.changes) {
        diffs.entry(Arc::as_ptr(sides)).or_insert_with(|| output::diff(&sides.before, &sides.after));
    }
    for Outcome { namespace, changes: own, state } in outcomes {
        for change in own {
            let diff = &diffs[&Arc::as_ptr(&change.sides)];
            let key = (change.sides.after.is_null(), change.action, change.stem(), &change.reason, diff);
            changes.entry(key).or_default().push((namespace, change));
        }
        if let State::Failed(problem) = state {
            failures.entry((problem.reason, &problem.message)).or_default().push(namespace);
        }
    }
    let mut changes: Vec<_> = changes.into_iter().collect();
    changes.sort_by_key(|((is_bare, action, ..), group)| (*is_bare, *action, group[0].0));

    let mut page = Page::default();
    for ((is_bare, action, (stem, _), reason, diff), mut group) in changes {
        let Change { kind, name, .. } = group[0].1;
        let name = if group.iter().all(|(_, it)| it.name == *name) { name.clone() } else { format!("{stem}-*") };
        let remark = if action == Action::Create && is_bare { ", as an immutable version" } else { action.remark() };
        group.dedup_by_key(|(namespace, _)| *namespace);
        let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let place = format!(" in {}{remark}{reason}", output::some_of(group.iter().map(|(namespace, _)| namespace)));
        page.line(action.line() + format!(" {kind} ") + Tone::Strong.of(name) + place);
        page.indent(diff.clone());
    }
    for ((reason, message), namespaces) in failures {
        page.line(reasons::failure(reason, output::some_of(namespaces), message));
    }
    page
}
