//! Writes to copies, in a form that may be shown: no Secret value gets into one.

use podshare_api::{Entry, Kind, Object, ObjectRef, names};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Outcome, State};
use crate::output::{self, Line, Page, Tone};

const HIDDEN: &str = "[hidden]";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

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
        }
    }

    fn remark(self) -> &'static str {
        match self {
            Self::PruneWhenUnused => ", once no Pod uses it",
            Self::Release => ": it stays, and gets no more updates",
            _ => "",
        }
    }
}

/// One write, without its namespace, so that the same write in many is equal.
#[derive(Clone, PartialEq, Serialize)]
pub struct Change {
    pub action: Action,
    pub kind: Kind,
    pub name: String,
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
            hide_differing(&mut before, &mut after, "/data");
        }
        Self { action, kind: at.kind, name: at.name.clone(), before, after }
    }
}

/// What a user decides of a copy, without podshare's own markers.
fn essence(object: &Object) -> Value {
    let ours = [names::SHARE, names::COPY, names::DIGEST, names::MANAGED, LAST_APPLIED];
    let mut metadata =
        [&object.metadata.labels, &object.metadata.annotations].map(|map| map.clone().unwrap_or_default());
    metadata.iter_mut().for_each(|map| map.retain(|key, _| !ours.contains(&key.as_str())));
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
        object.metadata.annotations.as_mut().map(|annotations| annotations.remove(LAST_APPLIED));
    }
    object
}

/// The writes and failures, each told once for all the namespaces that share it.
pub fn report<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Page {
    let (mut changes, mut failures) = (Vec::new(), Vec::new());
    for outcome in outcomes {
        outcome.changes.iter().for_each(|change| group(&mut changes, change, &outcome.namespace));
        if let State::Failed(problem) = &outcome.state {
            group(&mut failures, problem, &outcome.namespace);
        }
    }
    changes.sort_by_key(|(change, _)| (change.after.is_null(), change.action));
    let mut page = Page::default();
    for (Change { action, kind, name, before, after }, namespaces) in changes {
        let remark =
            if *action == Action::Create && after.is_null() { ", as an immutable version" } else { action.remark() };
        let place = format!(" in {}{remark}", output::some_of(namespaces));
        page.line(action.line() + format!(" {kind} ") + Tone::Strong.of(name) + place);
        page.indent(output::diff(before, after));
    }
    for (problem, namespaces) in failures {
        let detail = format!(" in {}: {}", output::some_of(namespaces), problem.message);
        page.line(Tone::Bad.of(format!("! {}", problem.reason)) + detail);
    }
    page
}

fn group<'a, T: PartialEq>(groups: &mut Vec<(&'a T, Vec<&'a str>)>, item: &'a T, namespace: &'a str) {
    match groups.iter_mut().find(|(first, _)| *first == item) {
        Some((_, namespaces)) => namespaces.push(namespace),
        None => groups.push((item, vec![namespace])),
    }
}
