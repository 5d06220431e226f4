//! What a Share wants each of its copies to look like.

use std::sync::Arc;

use podshare_api::{
    Content, ContentError, Digest, DigestKey, Exposure, Fingerprint, Kind, Namespace, ObjectRef, OnConflict, Prune,
    Recipe, ShareSpec, StringMap, Targets,
};

use super::{PruneRecord, Seen};

/// The content for one target, with its hashes.
#[derive(Debug)]
pub struct Rendered {
    pub content: Content,
    pub fingerprint: Fingerprint,
    pub digest: Digest,
    /// The objects that it was made from.
    pub sources: Vec<ObjectRef>,
}

impl Rendered {
    /// Makes the content for a namespace from a whole recipe, and hashes it.
    pub fn new(recipe: &Recipe, namespace: &Namespace, key: &DigestKey) -> Result<Self, ContentError> {
        let (content, sources) = (recipe.render(namespace.into())?, recipe.sources().collect());
        Ok(Self { fingerprint: Fingerprint::of(&content), digest: Digest::of(&content, key), content, sources })
    }
}

/// The parts of a Share that say where its copies are and how they look, apart from their content.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Goal {
    pub share: String,
    pub uid: String,
    pub kind: Kind,
    /// The plain name of the copies.
    pub name: String,
    pub versioned: bool,
    /// Whether Pods get the copy without naming it, or did under an earlier spec.
    pub injects: bool,
    pub(super) targets: Arc<Targets>,
    pub(super) on_conflict: OnConflict,
    pub(super) prune: Prune,
    pub(super) sources: Arc<[ObjectRef]>,
    pub(super) immutable: bool,
    pub(super) labels: StringMap,
    pub(super) annotations: StringMap,
}

impl Goal {
    /// What this Share wants.
    pub fn new(share: &str, uid: &str, spec: &ShareSpec) -> Self {
        Self {
            uid: uid.to_owned(),
            kind: spec.kind(),
            name: spec.copy_name().to_owned(),
            versioned: spec.copy.versioned,
            on_conflict: spec.copy.on_conflict,
            targets: spec.targets.clone().into(),
            immutable: spec.is_immutable(),
            labels: spec.copy_labels(),
            annotations: spec.copy_annotations(),
            ..Self::deleted(PruneRecord::new(share, spec, []))
        }
    }

    /// The same where a revision with this exposure is served.
    pub fn exposed(self, Exposure { copy_name, versioned, inject }: &Exposure) -> Self {
        let injects = self.injects || *versioned || inject.is_some();
        Self { name: copy_name.clone(), versioned: *versioned, injects, ..self }
    }

    /// What a deleted Share wants: no copy anywhere.
    pub fn deleted(PruneRecord { share, prune, injects, sources, .. }: PruneRecord) -> Self {
        Self { share, prune, injects, sources: sources.into_iter().collect(), ..Self::default() }
    }

    /// Whether the object is one of this Share's copies.
    pub fn owns(&self, object: &Seen) -> bool {
        object.shape.share.as_ref() == Some(&self.share)
    }

    /// Whether the Share has a copy among these objects, and none that is `wanted` under its name.
    pub fn would_change(&self, seen: &[Seen], wanted: Option<Fingerprint>) -> bool {
        let mut own = seen.iter().filter(|copy| self.owns(copy)).peekable();
        let is_right = |copy: &Seen| *copy.name == self.name && wanted == Some(copy.fingerprint);
        own.peek().is_some() && !own.any(is_right)
    }

    /// Whether the plain copy is among these objects, and was made from other content than `wanted`, not merely edited.
    pub fn holds_other(&self, seen: &[Seen], wanted: &Rendered) -> bool {
        let plain = seen.iter().find(|copy| self.owns(copy) && *copy.name == self.name);
        plain.is_some_and(|it| it.fingerprint != wanted.fingerprint && it.digest != Some(wanted.digest))
    }

    /// The name of the versioned copy with this digest, if the Share has them.
    pub fn version_name(&self, digest: Digest) -> Option<String> {
        self.versioned.then(|| digest.versioned_name(&self.name))
    }

    /// Whether the object has the name of the plain copy, or of a version.
    pub fn names(&self, object: &Seen) -> bool {
        let is_version = self.versioned && Digest::in_versioned_name(&object.name, &self.name).is_some();
        object.kind == self.kind && (*object.name == self.name || is_version)
    }
}
