//! Edits of a Pod's lists and maps, as operations of a [`Patch`].

use std::fmt::Display;

use json_patch::{AddOperation, MoveOperation, Patch, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::Value;

/// Adds or overwrites a field, or inserts into a list.
pub(crate) fn add(patch: &mut Patch, path: impl Display, value: impl Into<Value>) {
    patch.0.push(PatchOperation::Add(AddOperation { path: pointer(path), value: value.into() }));
}

/// Removes a field, or an item of a list.
pub(crate) fn remove(patch: &mut Patch, path: impl Display) {
    patch.0.push(PatchOperation::Remove(RemoveOperation { path: pointer(path) }));
}

/// Moves an item within its list.
pub(crate) fn shift(patch: &mut Patch, list: impl Display, from: usize, to: usize) {
    let [from, path] = [from, to].map(|at| pointer(format_args!("{list}/{at}")));
    patch.0.push(PatchOperation::Move(MoveOperation { from, path }));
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
