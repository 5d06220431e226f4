//! Sources that are not at hand: those that another Share has yet to write, and those that are not read.

use std::collections::HashMap;

use podshare_api::{Content, Entry, Kind, ObjectRef, ShareSpec};

use super::World;

/// Stands in for a source that is not read, so that the rest of the spec can be checked.
pub fn stand_in(spec: &ShareSpec) -> Content {
    let entries = spec.copy.keys.iter().map(|mapping| (mapping.key.clone(), Entry::text(spec.kind(), "")));
    let secret_type = (spec.kind() == Kind::Secret).then(|| "Opaque".into());
    Content { kind: spec.kind(), secret_type, entries: entries.collect() }
}

impl World {
    /// The Shares in their order, except that each comes after those whose copies it reads.
    pub fn in_order_of_need<T>(&self, shares: Vec<T>, spec: impl Fn(&T) -> &ShareSpec) -> Vec<T> {
        let mut by_copy = HashMap::<_, Vec<_>>::new();
        for (at, share) in shares.iter().map(&spec).enumerate() {
            by_copy.entry((share.kind(), share.copy_name().to_owned())).or_default().push((at, &share.targets));
        }
        let writers = |ObjectRef { kind, namespace, name }| {
            let writers = by_copy.get(&(kind, name)).into_iter().flatten().filter(move |(_, targets)| {
                targets.is_named(&namespace)
                    || self.namespaces.get(&namespace).is_some_and(|it| targets.selects(it, &self.scope))
            });
            writers.map(|(at, _)| *at)
        };
        let needs: Vec<Vec<_>> = shares.iter().map(|it| spec(it).sources().flat_map(writers).collect()).collect();
        let (mut waiting, mut ordered) = (Vec::from_iter(shares.into_iter().map(Some)), Vec::new());
        (0..needs.len()).for_each(|at| place(at, &needs, &mut waiting, &mut ordered));
        ordered
    }
}

/// A Share is taken out before its needs are met, so a ring ends.
fn place<T>(at: usize, needs: &[Vec<usize>], waiting: &mut [Option<T>], ordered: &mut Vec<T>) {
    let Some(share) = waiting[at].take() else { return };
    needs[at].iter().for_each(|&needed| place(needed, needs, waiting, ordered));
    ordered.push(share);
}
