//! The copies that a Share no longer wants, and what becomes of each.

use podshare_api::{Digest, Namespace, Prune};

use super::{Goal, Reader, Seen, ShareIndex};

/// What becomes of a copy that is no longer wanted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Disposal {
    Delete,
    /// It goes once no [`References`](super::References) name it.
    DeleteWhenUnused,
    /// It stays for as long as it is a source.
    KeepFor(Reader),
    Keep,
}

impl Goal {
    /// The Share's unwanted copies among the objects of a namespace.
    ///
    /// A target needs its plain copy and the version that this names, even while it cannot get the newest content.
    pub fn unwanted<'a>(
        &self,
        namespace: &Namespace,
        seen: &'a [Seen],
        index: &ShareIndex,
    ) -> Vec<(&'a Seen, Disposal)> {
        let is_target = index.selects(self, namespace);
        let is_plain = |copy: &Seen| is_target && copy.kind == self.kind && *copy.name == self.name;
        let current = seen.iter().find(|copy| self.owns(copy) && is_plain(copy)).and_then(|plain| plain.digest);
        let version =
            |copy: &Seen| Digest::in_versioned_name(&copy.name, &self.name).filter(|_| copy.kind == self.kind);
        let disposal = |copy: &Seen| {
            let place = copy.place(&namespace.name);
            let is_current = self.versioned && current.is_some() && version(copy) == current;
            if is_plain(copy) || is_current || self.sources.contains(&place) {
                return None;
            }
            Some(match (self.prune, index.readers(&place, true).next()) {
                (Prune::Never, _) => Disposal::Keep,
                (_, Some(reader)) => Disposal::KeepFor(reader.clone()),
                // Pods that run on a replaced version need it for every restart of a container.
                (Prune::Immediately, None) if !(is_target && version(copy).is_some()) => Disposal::Delete,
                _ => Disposal::DeleteWhenUnused,
            })
        };
        let copies = seen.iter().filter(|copy| self.owns(copy) && !copy.deleting && !namespace.terminating);
        copies.filter_map(|copy| Some((copy, disposal(copy)?))).collect()
    }
}
