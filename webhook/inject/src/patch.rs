//! Edits of a Pod's lists and maps, as operations of a [`Patch`].

use std::fmt::Display;

use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::Value;

/// Adds or overwrites a field, or inserts into a list.
pub(crate) fn add(patch: &mut Patch, path: impl Display, value: impl Into<Value>) {
    patch.0.push(PatchOperation::Add(AddOperation { path: pointer(path), value: value.into() }));
}

/// Inserts `items` from position `at` into a list that has `length` items so far.
pub(crate) fn insert(patch: &mut Patch, list: impl Display, length: usize, at: usize, items: Vec<Value>) {
    // An empty list may be absent or null in the Pod, and then cannot be inserted into.
    if length == 0 && !items.is_empty() {
        return add(patch, list, items);
    }
    for (index, item) in (at..).zip(items) {
        add(patch, format_args!("{list}/{index}"), item);
    }
}

/// Sets keys of a map that has `length` keys so far; `None` removes one.
pub(crate) fn set(patch: &mut Patch, map: &str, length: usize, changes: &[(&str, Option<&str>)]) {
    if length == 0 && !changes.is_empty() {
        return add(patch, map, Value::from_iter(changes.iter().copied()));
    }
    patch.0.extend(changes.iter().map(|&(key, value)| {
        let path = pointer(map).with_trailing_token(key);
        match value {
            Some(value) => PatchOperation::Add(AddOperation { path, value: value.into() }),
            None => PatchOperation::Remove(RemoveOperation { path }),
        }
    }));
}

fn pointer(path: impl Display) -> PointerBuf {
    PointerBuf::from_tokens(path.to_string().split('/').skip(1))
}
