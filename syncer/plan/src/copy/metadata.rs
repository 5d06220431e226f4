//! The labels, annotations and owner references of a copy.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use podshare_api::{Content, Digest, DigestKey, Kind, Object, ObjectRef, Prune, StringMap, names};
use serde::{Deserialize, Serialize};

use super::{Goal, Seen, Shape, ShareIndex};

/// The annotation `podshare.dev/managed`.
#[derive(Default, Serialize, Deserialize)]
struct Managed {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    labels: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    annotations: Vec<String>,
}

impl Goal {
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
