//! What injection needs to know of a Share, and of the objects in a namespace.

use podshare_api::{Digest, Inject, Kind, Share, StringMap, names};

/// A Share, less everything that does not bear on Pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// The Share's name.
    pub share: String,
    /// The kind of its copies.
    pub kind: Kind,
    /// The plain name of its copies.
    pub copy_name: String,
    /// Whether Pods should refer to `NAME-DIGEST`.
    pub versioned: bool,
    /// What it adds to Pods; `None` if it only distributes.
    pub inject: Option<Inject>,
    /// The syncer has seen this spec and found no content, so no copy is on its way.
    pub has_no_revision: bool,
}

impl Rule {
    /// The rule of this Share.
    pub fn new(share: &Share) -> Self {
        let generation = share.metadata.generation;
        let current = share.status.as_ref().filter(|status| status.observed_generation == generation);
        Self {
            share: share.metadata.name.clone().unwrap_or_default(),
            kind: share.spec.kind(),
            copy_name: share.spec.copy_name().to_owned(),
            versioned: share.spec.copy.versioned,
            inject: share.spec.inject.clone(),
            has_no_revision: current.is_some_and(|status| status.revision.is_none()),
        }
    }

    /// The key that [`inject`](crate::inject) wants its rules sorted by: priority, then name. The last wins.
    pub fn order(&self) -> (i32, &str) {
        (self.inject.as_ref().map_or(0, |inject| inject.priority), &self.share)
    }

    /// What an existing object with these annotations is to this Share.
    pub fn judge(&self, namespace: &str, name: &str, annotations: Option<&StringMap>) -> Found {
        match names::copy_claim(annotations, namespace, name) {
            Some((share, digest)) if share == self.share => Found::Copy(digest),
            _ => Found::Other,
        }
    }

    /// A valid volume name. Each `attempt` gives another, for Pods that use the earlier ones for something else.
    pub(crate) fn volume_name(&self, attempt: u32) -> String {
        const PREFIX: &str = "podshare-";
        const ROOM: usize = 63 - PREFIX.len();
        if attempt == 0 && self.share.len() <= ROOM && !self.share.contains('.') {
            return [PREFIX, &self.share].concat();
        }
        // FNV-1a, because the name must be the same on every replica and in every release.
        let hash =
            self.share.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        let stem = self.share[..self.share.floor_char_boundary(ROOM - 9)].replace('.', "-");
        format!("{PREFIX}{stem}-{:08x}", hash.wrapping_add(attempt))
    }
}

/// What stands under one name in the Pod's namespace, among the objects of a Share's kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// A copy of that Share, plain or versioned, with its `podshare.dev/digest`.
    Copy(Option<Digest>),
    /// The namespace's own object, or another Share's copy.
    Other,
    /// No object.
    Nothing,
}
