//! An observed Secret or ConfigMap, reduced to what planning needs: a fingerprint stands for its data.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use podshare_api::{
    Changes, Content, Digest, DigestKey, Fingerprint, Kind, Object, ObjectRef, StringMap, Timestamp, names,
};

use crate::check::pem;

/// An object as it was last seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    pub kind: Kind,
    pub name: Box<str>,
    pub uid: Box<str>,
    /// Its `resourceVersion`.
    pub version: Box<str>,
    /// When it was created, in seconds since 1970.
    pub created: i64,
    pub deleting: bool,
    pub fingerprint: Fingerprint,
    pub digest: Option<Digest>,
    pub changes: Changes,
    /// When anybody last wrote its data, in seconds since 1970.
    pub written: i64,
    pub shape: Arc<Shape>,
}

/// The metadata that most copies of a Share have in common, so that they can share one allocation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shape {
    /// The Share whose copy this is, if its marker matches where it stands.
    pub share: Option<String>,
    /// The Share of whose copy in another namespace this is a duplicate, and whether it is known to be unedited.
    pub duplicate_of: Option<(String, bool)>,
    pub secret_type: Option<String>,
    /// When its `tls.crt` ends.
    pub expiry: Option<Timestamp>,
    pub immutable: bool,
    pub labels: StringMap,
    /// Without the marker, the digest and the changes.
    pub annotations: StringMap,
    pub owners: Vec<OwnerReference>,
    pub finalizers: Vec<String>,
}

impl Seen {
    /// Reduces an object that the API server sent. `key` tells whether a duplicate still matches its digest.
    pub fn new(kind: Kind, object: Object, key: &DigestKey) -> Self {
        let content = Content::stored(kind, &object);
        let (changes, written) = (Changes::of(&object.metadata), Changes::last_write(&object.metadata).as_second());
        let metadata = object.metadata;
        let (namespace, name) = (metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default());
        let mut annotations = metadata.annotations.unwrap_or_default();
        let marker = annotations.remove(names::COPY).unwrap_or_default();
        let digest = annotations.remove(names::DIGEST).and_then(|digest| digest.parse().ok());
        annotations.remove(names::CHANGES);
        let duplicate_of = match marker.split('/').collect::<Vec<_>>()[..] {
            [share, there, same] if there != namespace && same == name => {
                Some((share.to_owned(), digest == Some(Digest::of(&content, key))))
            }
            _ => None,
        };
        Self {
            kind,
            uid: metadata.uid.unwrap_or_default().into(),
            version: metadata.resource_version.unwrap_or_default().into(),
            created: metadata.creation_timestamp.map_or(0, |time| time.0.as_second()),
            deleting: metadata.deletion_timestamp.is_some(),
            fingerprint: Fingerprint::of(&content),
            digest,
            changes,
            written,
            shape: Arc::new(Shape {
                share: names::copy_owner(&marker, &namespace, &name).map(str::to_owned),
                duplicate_of,
                expiry: pem::expiry(&content),
                secret_type: content.secret_type,
                immutable: object.immutable == Some(true),
                labels: metadata.labels.unwrap_or_default(),
                annotations,
                owners: metadata.owner_references.unwrap_or_default(),
                finalizers: metadata.finalizers.unwrap_or_default(),
            }),
            name: name.into(),
        }
    }

    /// Where it stands, given its namespace.
    pub fn place(&self, namespace: &str) -> ObjectRef {
        ObjectRef::new(self.kind, namespace, &self.name)
    }

    /// Whether this is a versioned copy, not a plain one.
    pub fn is_version(&self) -> bool {
        self.shape.immutable && self.digest.is_some_and(|digest| self.name.ends_with(digest.as_str()))
    }
}

impl Shape {
    pub(super) fn into_object(mut self, namespace: &str, name: &str, content: &Content, digest: Digest) -> Object {
        let share = self.share.unwrap_or_default();
        self.annotations.insert(names::COPY.into(), names::copy_marker(&share, namespace, name));
        self.annotations.insert(names::DIGEST.into(), digest.to_string());
        let metadata = ObjectMeta {
            name: Some(name.into()),
            namespace: Some(namespace.into()),
            labels: Some(self.labels),
            annotations: Some(self.annotations),
            owner_references: Some(self.owners).filter(|owners| !owners.is_empty()),
            finalizers: Some(self.finalizers).filter(|finalizers| !finalizers.is_empty()),
            ..ObjectMeta::default()
        };
        Object { immutable: self.immutable.then_some(true), ..content.to_object(metadata) }
    }
}
