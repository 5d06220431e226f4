//! Writes a JSON patch straight to text.

use std::{collections::BTreeMap, fmt::Display, io::Write};

use serde::Serialize;

/// A patch being written. Paths are ours alone, so they need no JSON escaping.
#[derive(Default)]
pub(crate) struct Patch(Vec<u8>);

impl Patch {
    /// Adds or overwrites a field, or inserts into a list.
    pub fn add(&mut self, path: impl Display, value: impl Serialize) {
        self.begin("add", path);
        self.0.extend_from_slice(br#","value":"#);
        // Neither a Vec nor the strings and string-keyed maps that go in can fail.
        let _ = serde_json::to_writer(&mut self.0, &value);
        self.0.push(b'}');
    }

    /// Puts `items` before those of a list that has `length` of its own.
    pub fn prepend<T: Serialize>(&mut self, list: impl Display, length: usize, items: &[T]) {
        self.insert(list, length, 0, items);
    }

    /// Puts `items` after those of a list that has `length` of its own.
    pub fn append<T: Serialize>(&mut self, list: impl Display, length: usize, items: &[T]) {
        self.insert(list, length, length, items);
    }

    fn insert<T: Serialize>(&mut self, list: impl Display, length: usize, at: usize, items: &[T]) {
        // An empty list may be absent or null, and then cannot be inserted into.
        if length == 0 && !items.is_empty() {
            return self.add(list, items);
        }
        for (index, item) in (at..).zip(items) {
            self.add(format_args!("{list}/{index}"), item);
        }
    }

    /// Sets keys of a map that has `length` of its own; `None` removes one.
    pub fn set(&mut self, map: &str, length: usize, changes: &[(&str, Option<&str>)]) {
        if length == 0 && !changes.is_empty() {
            return self.add(map, changes.iter().copied().collect::<BTreeMap<_, _>>());
        }
        for (key, value) in changes {
            let path = [map, "/", &key.replace('/', "~1")].concat();
            match value {
                Some(value) => self.add(path, value),
                None => {
                    self.begin("remove", path);
                    self.0.push(b'}');
                }
            }
        }
    }

    fn begin(&mut self, operation: &str, path: impl Display) {
        let separator = if self.0.is_empty() { b'[' } else { b',' };
        self.0.reserve(1000);
        self.0.push(separator);
        let _ = write!(self.0, r#"{{"op":"{operation}","path":"{path}""#);
    }

    /// The text, unless there was nothing to change.
    pub fn finish(mut self) -> Option<Vec<u8>> {
        (!self.0.is_empty()).then(|| {
            self.0.push(b']');
            self.0
        })
    }
}
