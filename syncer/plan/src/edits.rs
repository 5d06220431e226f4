//! What a revision changes for some targets only. A canary proves nothing of a value that an overlay keeps from it.

use std::{collections::BTreeSet, sync::Arc};

use podshare_api::{Content, Entry, Labels, Layer, Selector};

/// One key getting one value, or being removed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edit {
    pub key: Arc<str>,
    /// Equal values of a key have the same number.
    pub value: usize,
}

/// The keys that overlays touch, and that a revision may change for some target. Any other key changes for all or none.
#[derive(Clone, Debug, Default)]
pub struct Edits(Vec<(Arc<str>, [Vec<Setting>; 2])>);

/// The number of a value, and the targets that get it. Of a key's settings, the last that selects a target wins.
type Setting = (usize, Option<Selector>);

/// A template counts as one value, whatever is filled in.
#[derive(PartialEq)]
enum Value<'a> {
    Absent,
    Entry(Entry),
    Template(&'a str),
}

impl Edits {
    /// Compares an object and its overlays, before the revision and with it.
    pub fn new(revisions: [(&Content, &[Layer]); 2]) -> Self {
        let layers = revisions.iter().flat_map(|(_, layers)| *layers);
        let keys = layers.flat_map(|Layer { overlay, from }| {
            let read = from.iter().flat_map(|from| from.entries.keys());
            read.chain(overlay.text().map(|(key, _)| key)).chain(&overlay.remove)
        });
        let revisions = revisions.map(|(base, layers)| {
            (base, Vec::from_iter(layers.iter().map(|layer| (layer, BTreeSet::from_iter(&layer.overlay.remove)))))
        });
        let compare = |key: &String| {
            let mut values = Vec::new();
            let mut number = |value| {
                values.iter().position(|known| *known == value).unwrap_or_else(|| {
                    values.push(value);
                    values.len() - 1
                })
            };
            let [before, after] = revisions.each_ref().map(|(base, layers)| {
                settings(base, layers, key).map(|(value, selector)| (number(value), selector.cloned())).collect()
            });
            (before != after).then(|| (key.as_str().into(), [before, after]))
        };
        Self(BTreeSet::from_iter(keys).into_iter().filter_map(compare).collect())
    }

    /// Those that a target with these labels gets.
    pub fn of(&self, labels: &Labels) -> Box<[Edit]> {
        let value = |settings: &Vec<Setting>| {
            let last = settings.iter().rfind(|(_, selector)| selector.as_ref().is_none_or(|it| it.matches(labels)));
            last.map(|(value, _)| *value)
        };
        let edit = |(key, [before, after]): &(Arc<str>, [Vec<Setting>; 2])| {
            value(after).filter(|it| Some(*it) != value(before)).map(|value| Edit { key: key.clone(), value })
        };
        self.0.iter().filter_map(edit).collect()
    }
}

/// What the object, and then each overlay that touches this key, makes of it. Each comes with the keys that it removes.
fn settings<'a>(
    base: &'a Content,
    layers: &'a [(&Layer, BTreeSet<&String>)],
    key: &'a String,
) -> impl Iterator<Item = (Value<'a>, Option<&'a Selector>)> {
    let read = move |content: &Content| content.entries.get(key).cloned().map(Value::Entry);
    let of_layers = layers.iter().filter_map(move |(Layer { overlay, from }, removed)| {
        let value = (removed.contains(key).then_some(Value::Absent))
            .or_else(|| overlay.template.get(key).map(|text| Value::Template(text)))
            .or_else(|| overlay.data.get(key).map(|text| Value::Entry(Entry::text(base.kind, text))))
            .or_else(|| read(from.as_ref()?));
        Some((value?, overlay.selector.as_ref()))
    });
    [(read(base).unwrap_or(Value::Absent), None)].into_iter().chain(of_layers)
}
