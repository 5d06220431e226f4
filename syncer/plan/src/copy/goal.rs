//! What a Share wants each of its copies to look like.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use podshare_api::{
    Content, ContentError, Digest, DigestKey, Fingerprint, Kind, Namespace, Object, ObjectRef, OnConflict, Prune,
    Recipe, Share, StringMap, Targets, names,
};
use serde::{Deserialize, Serialize};

use super::{PruneRecord, Seen, Shape, ShareIndex};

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
    /// Makes the content for a namespace, and hashes it.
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
    pub(super) targets: Targets,
    pub(super) on_conflict: OnConflict,
    pub(super) prune: Prune,
    pub(super) sources: BTreeSet<ObjectRef>,
    immutable: bool,
    labels: StringMap,
    annotations: StringMap,
}

/// The annotation `podshare.dev/managed`.
#[derive(Default, Serialize, Deserialize)]
struct Managed {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    labels: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    annotations: Vec<String>,
}

impl Goal {
    /// What this Share wants.
    pub fn new(share: &Share) -> Self {
        let (spec, inline) = (&share.spec, share.spec.resource.as_ref());
        // An inline object may have been exported, with a copy's markers or with every value in an annotation.
        let merged = |inline: Option<&StringMap>, own: &StringMap| {
            let mut all: StringMap =
                inline.into_iter().flatten().chain(own).map(|(k, v)| (k.clone(), v.clone())).collect();
            all.retain(|key, _| key != names::LAST_APPLIED && !names::COPY_MARKS.contains(&key.as_str()));
            all
        };
        Self {
            uid: share.metadata.uid.clone().unwrap_or_default(),
            kind: spec.kind(),
            name: spec.copy_name().to_owned(),
            versioned: spec.copy.versioned,
            on_conflict: spec.copy.on_conflict,
            targets: spec.targets.clone(),
            immutable: inline.is_some_and(|object| object.immutable),
            labels: merged(inline.map(|object| &object.metadata.labels), &spec.copy.labels),
            annotations: merged(inline.map(|object| &object.metadata.annotations), &spec.copy.annotations),
            ..Self::deleted(PruneRecord::new(share.metadata.name.as_deref().unwrap_or_default(), spec, []))
        }
    }

    /// What a deleted Share wants: no copy anywhere.
    pub fn deleted(PruneRecord { share, prune, injects, sources, .. }: PruneRecord) -> Self {
        Self { share, prune, injects, sources, ..Self::default() }
    }

    /// Whether the object is one of this Share's copies.
    pub fn owns(&self, object: &Seen) -> bool {
        object.shape.share.as_ref() == Some(&self.share)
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

    /// The owner references that one of its copies should have in place of `owners`.
    ///
    /// The garbage collector does not ask whether a copy is in use, so only `prune: Immediately` leaves copies to it.
    fn owners(&self, place: &ObjectRef, owners: &[OwnerReference], index: &ShareIndex) -> Vec<OwnerReference> {
        let wanted = self.prune == Prune::Immediately && index.readers(place, true).next().is_none();
        let mut owners = owners.to_vec();
        owners.retain(|owner| !is_share(owner) || (wanted && owner.uid == self.uid));
        if wanted && !owners.iter().any(is_share) {
            owners.push(OwnerReference {
                api_version: names::API_VERSION.into(),
                kind: "Share".into(),
                name: self.share.clone(),
                uid: self.uid.clone(),
                // An object may have one controller only.
                controller: owners.iter().all(|owner| owner.controller != Some(true)).then_some(true),
                block_owner_deletion: None,
            });
        }
        owners
    }

    /// The owner references to leave on a copy, if it has a Share's that would delete it wrongly.
    pub fn released(&self, namespace: &str, copy: &Seen, index: &ShareIndex) -> Option<Vec<OwnerReference>> {
        let present = &copy.shape.owners;
        let owners =
            (self.owns(copy) && !copy.deleting).then(|| self.owners(&copy.place(namespace), present, index))?;
        (present.iter().any(is_share) && !owners.iter().any(is_share)).then_some(owners)
    }

    /// Whether the object is both the Share's copy and its source. A typo can make it so, or a move of the source.
    pub fn reads_own(&self, namespace: &str, copy: &Seen) -> bool {
        self.owns(copy) && self.sources.contains(&copy.place(namespace))
    }

    /// Takes podshare's marks off such an object if somebody has edited it, which makes it an original. Says whether it did.
    pub fn unmark_if_edited(&self, object: &mut Object, key: &DigestKey) -> bool {
        let digest = Digest::of(&Content::stored(self.kind, object), key);
        let is_edited = object.annotation(names::DIGEST) != Some(digest.as_str());
        for map in [&mut object.metadata.labels, &mut object.metadata.annotations].into_iter().flatten() {
            map.retain(|key, _| !(is_edited && names::COPY_MARKS.contains(&key.as_str())));
        }
        is_edited
    }

    pub(super) fn is_owner_of(&self, shape: &Shape) -> bool {
        shape.owners.iter().any(|owner| owner.uid == self.uid)
    }

    /// How a copy should look: what the Share asks for, on top of what others have put there.
    pub(super) fn shape(
        &self,
        place: &ObjectRef,
        content: &Content,
        present: Option<&Shape>,
        index: &ShareIndex,
    ) -> Shape {
        let mut shape = present.cloned().unwrap_or_default();
        shape.share = Some(self.share.clone());
        shape.secret_type.clone_from(&content.secret_type);
        shape.immutable = self.immutable || place.name != self.name;
        shape.owners = self.owners(place, &shape.owners, index);
        if self.kind == Kind::Secret {
            // It holds, as plain text, the values that the object had before it became a copy.
            shape.annotations.remove(names::LAST_APPLIED);
        }
        self.label(&mut shape);
        shape
    }

    fn label(&self, shape: &mut Shape) {
        let earlier = shape.annotations.remove(names::MANAGED);
        let earlier: Managed = earlier.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        shape.labels.retain(|key, _| !earlier.labels.contains(key));
        shape.annotations.retain(|key, _| !earlier.annotations.contains(key));
        shape.labels.extend(self.labels.clone());
        shape.labels.insert(names::SHARE.into(), self.share.clone());
        shape.annotations.extend(self.annotations.clone());
        if !self.labels.is_empty() || !self.annotations.is_empty() {
            let keys = |map: &StringMap| map.keys().cloned().collect();
            let managed = Managed { labels: keys(&self.labels), annotations: keys(&self.annotations) };
            shape.annotations.insert(names::MANAGED.into(), serde_json::to_string(&managed).unwrap_or_default());
        }
    }
}

pub(super) fn is_share(owner: &OwnerReference) -> bool {
    owner.kind == "Share" && owner.api_version == names::API_VERSION
}
