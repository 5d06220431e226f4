//! What a Share wants each of its copies to look like.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use podshare_api::{
    Content, Digest, DigestKey, Fingerprint, Kind, ObjectRef, OnConflict, Prune, Share, StringMap, names,
};
use serde::{Deserialize, Serialize};

use super::{Seen, Shape};

/// The content for one target, with its hashes.
#[derive(Debug)]
pub struct Rendered {
    pub content: Content,
    pub fingerprint: Fingerprint,
    pub digest: Digest,
}

impl Rendered {
    /// Hashes the content.
    pub fn new(content: Content, key: &DigestKey) -> Self {
        Self { fingerprint: Fingerprint::of(&content), digest: Digest::of(&content, key), content }
    }
}

/// The parts of a Share that shape its copies, apart from their content.
#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    pub share: String,
    pub uid: String,
    pub kind: Kind,
    /// The plain name of the copies.
    pub name: String,
    pub versioned: bool,
    pub(super) on_conflict: OnConflict,
    pub(super) prune: Prune,
    immutable: bool,
    labels: StringMap,
    annotations: StringMap,
    sources: Vec<ObjectRef>,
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
            share: share.metadata.name.clone().unwrap_or_default(),
            uid: share.metadata.uid.clone().unwrap_or_default(),
            kind: spec.kind(),
            name: spec.copy_name().to_owned(),
            versioned: spec.copy.versioned,
            on_conflict: spec.copy.on_conflict,
            prune: spec.copy.prune,
            immutable: inline.is_some_and(|object| object.immutable),
            labels: merged(inline.map(|object| &object.metadata.labels), &spec.copy.labels),
            annotations: merged(inline.map(|object| &object.metadata.annotations), &spec.copy.annotations),
            sources: spec.sources().collect(),
        }
    }

    /// Whether the object is one of this Share's copies.
    pub fn owns(&self, object: &Seen) -> bool {
        object.shape.share.as_ref() == Some(&self.share)
    }

    /// The name of the versioned copy with this digest, if the Share has them.
    pub fn version_name(&self, digest: Digest) -> Option<String> {
        self.versioned.then(|| digest.versioned_name(&self.name))
    }

    pub(super) fn is_source(&self, kind: Kind, namespace: &str, name: &str) -> bool {
        self.sources.iter().any(|source| source.kind == kind && source.namespace == namespace && source.name == name)
    }

    pub(super) fn is_owner_of(&self, shape: &Shape) -> bool {
        shape.owners.iter().any(|owner| owner.uid == self.uid)
    }

    /// How a copy should look: what the Share asks for, on top of what others have put there.
    pub(super) fn shape(&self, content: &Content, is_version: bool, present: Option<&Shape>) -> Shape {
        let mut shape = present.cloned().unwrap_or_default();
        shape.share = Some(self.share.clone());
        shape.secret_type.clone_from(&content.secret_type);
        shape.immutable = self.immutable || is_version;
        self.label(&mut shape);
        self.set_owner(&mut shape.owners);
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

    fn set_owner(&self, owners: &mut Vec<OwnerReference>) {
        let wanted = self.prune != Prune::Never;
        let is_share = |owner: &OwnerReference| owner.kind == "Share" && owner.api_version == names::API_VERSION;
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
    }
}
