//! Who made a revision, as far as `managedFields` tell.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use podshare_api::{Content, Layer, Recipe, Timestamp, names};
use serde::{Deserialize, Serialize};

use crate::source::Sources;

/// The fields of a spec that a revision is made from.
const IN_REVISION: [&str; 5] = ["resource", "source", "copy", "inject", "overlays"];
const LONGEST_CAUSE: usize = 1024;

/// Who changed the content, and why. Either is empty if it is not known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Author {
    pub changed_by: String,
    pub change_cause: String,
}

/// Those who have written to one Share or source.
#[derive(Clone, Debug, Default)]
pub struct Authors {
    /// Each field manager, when it last wrote, and the keys or the fields of the spec that it owns.
    managers: Vec<(String, Option<Timestamp>, BTreeSet<String>)>,
    cause: String,
}

impl Authors {
    /// Of the object with this metadata.
    pub fn new(metadata: &ObjectMeta) -> Self {
        let manager = |entry: &ManagedFieldsEntry| {
            let fields = &entry.fields_v1.as_ref()?.0;
            let maps = [&fields["f:data"], &fields["f:binaryData"], &fields["f:spec"], &fields["f:spec"]["f:share"]];
            let owned = maps.into_iter().filter_map(|map| map.as_object()).flat_map(|map| map.keys());
            let owned: BTreeSet<_> = owned.filter_map(|field| field.strip_prefix("f:")).map(Into::into).collect();
            (!owned.is_empty()).then_some((entry.manager.clone()?, entry.time.as_ref().map(|time| time.0), owned))
        };
        let cause = metadata.annotations.as_ref().and_then(|all| all.get(names::CHANGE_CAUSE));
        Self {
            managers: metadata.managed_fields.iter().flatten().filter_map(manager).collect(),
            cause: cause.map(|cause| cause.chars().take(LONGEST_CAUSE).collect()).unwrap_or_default(),
        }
    }

    /// The last to write of those that own something that changed.
    fn last(&self, has_changed: impl Fn(&str) -> bool) -> Author {
        let last = self.managers.iter().max_by_key(|(_, time, owned)| (owned.iter().any(|it| has_changed(it)), *time));
        Author { changed_by: last.map(|(name, ..)| name.clone()).unwrap_or_default(), change_cause: self.cause.clone() }
    }
}

impl Author {
    /// Of the change from `before` to `recipe`: a source's if that alone has changed, or else the spec's.
    pub(crate) fn of(recipe: &Recipe, before: Option<&Recipe>, spec: &Authors, sources: &Sources) -> Self {
        let of_source = || {
            let before = before.filter(|before| has_same_spec(before, recipe))?;
            let mut inputs = recipe.sources().zip(inputs(before).zip(inputs(recipe)));
            let (place, (old, new)) = inputs.find(|(_, (old, new))| old != new)?;
            let in_copy = |key: &str| recipe.keys.iter().find(|it| it.key == key).and_then(|it| it.rename.clone());
            Some(sources.get(&place)?.present()?.authors.last(|key| {
                let key = in_copy(key).unwrap_or_else(|| key.into());
                old.entries.get(&key) != new.entries.get(&key)
            }))
        };
        of_source().unwrap_or_else(|| spec.last(|field| IN_REVISION.contains(&field)))
    }
}

fn has_same_spec(one: &Recipe, other: &Recipe) -> bool {
    let overlays = |recipe| Recipe::all_layers(recipe).map(|Layer { overlay, .. }| overlay);
    (&one.source, &one.keys, &one.exposure) == (&other.source, &other.keys, &other.exposure)
        && overlays(one).eq(overlays(other))
}

/// What each source held.
fn inputs(recipe: &Recipe) -> impl Iterator<Item = &Content> {
    recipe.inputs().skip(usize::from(recipe.source.is_none()))
}
