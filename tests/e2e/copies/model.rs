//! What the fault test expects in the end, worked out from the manual's rules with none of podshare's code.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

/// What a Share of the fault test says. Each has a kind, a source and names of its own.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    /// The inline value, or `None` to follow the source.
    pub inline: Option<String>,
    pub copy_name: String,
    /// It selects the namespaces of this colour.
    pub colour: String,
    pub included: Option<String>,
    pub excluded: Option<String>,
    /// Whether an overlay gives red namespaces the key `WHERE`.
    pub overlay: bool,
    pub versioned: bool,
    pub prunes_at_once: bool,
}

/// Kind, namespace and name.
pub type Place = (&'static str, String, String);

/// One Share's name, kind and source, and what it says while it exists.
#[derive(Debug)]
pub struct Line {
    pub name: String,
    pub kind: &'static str,
    /// The value in its source, while that exists.
    pub source: Option<String>,
    pub wish: Option<Wish>,
    /// Whether a Share of this name was ever deleted with `--cascade=orphan`.
    pub was_orphaned: bool,
}

/// Everything that the test has asked for.
#[derive(Debug, Default)]
pub struct Model {
    /// The colour of each live namespace.
    pub namespaces: BTreeMap<String, String>,
    pub lines: Vec<Line>,
    /// The objects of others, each with its `resourceVersion`.
    pub foreign: BTreeMap<Place, String>,
}

/// How one Share should stand.
#[derive(Debug, Default, PartialEq)]
pub struct Standing {
    /// The data of each plain copy, by namespace and name.
    pub copies: BTreeMap<(String, String), Value>,
    /// The data of each versioned copy, by namespace.
    pub versions: Vec<(String, Value)>,
    pub conflicts: BTreeSet<String>,
    /// `desired` and `succeeded`.
    pub counts: [usize; 2],
}

impl Model {
    /// The end state of a Share whose source exists.
    pub fn predict(&self, line: &Line) -> Standing {
        let mut standing = Standing::default();
        let Some(wish) = &line.wish else { return standing };
        let value = wish.inline.as_ref().or(line.source.as_ref());
        for (namespace, colour) in &self.namespaces {
            let matches = |rule: &Option<String>| rule.as_ref() == Some(namespace);
            if matches(&wish.excluded) || !(*colour == wish.colour || matches(&wish.included)) {
                continue;
            }
            standing.counts[0] += 1;
            if self.foreign.contains_key(&(line.kind, namespace.clone(), wish.copy_name.clone())) {
                standing.conflicts.insert(namespace.clone());
                continue;
            }
            let mut data = json!({"A": value});
            if wish.overlay && colour == "red" {
                data["WHERE"] = namespace.as_str().into();
            }
            standing.counts[1] += 1;
            standing.versions.extend(wish.versioned.then(|| (namespace.clone(), data.clone())));
            standing.copies.insert((namespace.clone(), wish.copy_name.clone()), data);
        }
        standing
    }
}
