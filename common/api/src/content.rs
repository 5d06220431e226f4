//! What a Secret or ConfigMap holds, apart from its name and metadata.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::{Condition, Entry, Kind, Object, ObjectRef, TemplateError, names};

/// Content up to this size is its own outline. Reading it again for each write would cost more than keeping it.
const SMALL: usize = 8 << 10;
/// An outline keeps values up to this size, which take no more room than their hash.
const SHORT: usize = 64;
/// An outline also keeps these, because they are read where no copy is written.
const ALWAYS_KEPT: [&str; 2] = ["tls.crt", names::OVERLAY_TEMPLATES];

/// Why content cannot be made. No variant holds a value, only keys.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ContentError {
    #[error("the spec needs exactly one of resource and source")]
    NoObject,
    #[error("{0} does not exist; create it, or correct the name")]
    SourceMissing(ObjectRef),
    #[error("Secrets of type {0} grant access to the cluster and cannot be shared")]
    RefusedType(String),
    #[error("the value of key {0:?} is not base64; encode it, or give plain text under stringData (Secret) or data")]
    NotBase64(String),
    #[error("key {0:?} would be written twice; give each key one value")]
    DuplicateKey(String),
    #[error("copy.keys names {0:?}, which the object does not have; correct it, or add the key")]
    KeyMissing(String),
    #[error("overlays[{overlay}].template.{key}: {error}")]
    Template { overlay: usize, key: String, error: TemplateError },
    #[error("the content is {0} bytes, and Kubernetes allows 1048576; share fewer keys")]
    TooLarge(usize),
    #[error("the overlays' data and templates are {0} bytes together, and may be 1048576; move some to a from")]
    OverlaysTooLarge(usize),
    #[error("the copies' annotations are {0} bytes, and Kubernetes allows 262144; shorten them")]
    AnnotationsTooLarge(usize),
}

impl ContentError {
    /// The reason of [`Self::SourceMissing`].
    pub const SOURCE_MISSING: &str = "SourceMissing";

    /// The reason that a condition or failure gives.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::SourceMissing(_) => Self::SOURCE_MISSING,
            Self::RefusedType(_) => "SourceRefused",
            Self::KeyMissing(_) => "KeyMissing",
            Self::Template { error: TemplateError::LabelMissing { .. }, .. } => "LabelMissing",
            Self::Template { .. } => "InvalidTemplate",
            Self::TooLarge(_) | Self::OverlaysTooLarge(_) | Self::AnnotationsTooLarge(_) => "TooLarge",
            Self::NoObject | Self::NotBase64(_) | Self::DuplicateKey(_) => Condition::INVALID_CONTENT,
        }
    }
}

/// The keys and values of one object. Its `Debug` shows keys only.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("{kind}({:?})", entries.keys())]
pub struct Content {
    pub kind: Kind,
    /// Set for every Secret, and for no ConfigMap.
    pub secret_type: Option<String>,
    pub entries: BTreeMap<String, Entry>,
}

impl Content {
    /// The most that Kubernetes lets one object hold, in bytes.
    pub const MAX_SIZE: usize = 1 << 20;

    /// The content of an object that the API server sent, which has already checked and normalised it.
    pub fn stored(kind: Kind, object: &Object) -> Self {
        let data = if kind == Kind::Secret { Entry::Base64 } else { Entry::Text };
        let data = object.data.iter().flatten().map(|(key, value)| (key.clone(), data(value.clone())));
        let binary =
            object.binary_data.iter().flatten().map(|(key, value)| (key.clone(), Entry::Base64(value.clone())));
        let secret_type = object.secret_type.as_deref().filter(|name| !name.is_empty()).unwrap_or("Opaque");
        Self {
            kind,
            secret_type: (kind == Kind::Secret).then(|| secret_type.to_owned()),
            entries: data.chain(binary).collect(),
        }
    }

    /// The content of an object that a person wrote, as the API server would store it.
    pub fn written(kind: Kind, object: &Object) -> Result<Self, ContentError> {
        let mut content = Self::stored(kind, object);
        let in_data = |key: &&String| object.data.as_ref().is_some_and(|data| data.contains_key(*key));
        if let Some(key) = object.binary_data.iter().flat_map(BTreeMap::keys).find(in_data) {
            return Err(ContentError::DuplicateKey(key.clone()));
        }
        for (key, entry) in &mut content.entries {
            if let Entry::Base64(encoded) = entry {
                // The API server ignores line breaks, which `base64` adds by default.
                let bytes = STANDARD.decode(encoded.replace(['\r', '\n'], ""));
                *entry = Entry::binary(&bytes.map_err(|_| ContentError::NotBase64(key.clone()))?);
            }
        }
        for (key, text) in object.string_data.iter().flatten() {
            content.entries.insert(key.clone(), Entry::text(kind, text));
        }
        Ok(content)
    }

    /// An object that holds exactly this.
    pub fn to_object(&self, metadata: ObjectMeta) -> Object {
        let mut object = Object {
            api_version: "v1".into(),
            kind: self.kind.to_string(),
            metadata,
            secret_type: self.secret_type.clone(),
            ..Object::default()
        };
        for (key, entry) in &self.entries {
            let field = match (self.kind, entry) {
                (Kind::ConfigMap, Entry::Base64(_) | Entry::Omitted(_)) => &mut object.binary_data,
                _ => &mut object.data,
            };
            field.get_or_insert_default().insert(key.clone(), entry.wire());
        }
        object
    }

    /// The same with its long values [omitted](Entry::Omitted), if it is large. It is what the syncer keeps between writes.
    pub fn outline(&self) -> Self {
        let mut outline = self.clone();
        if self.is_large() {
            let long =
                outline.entries.iter_mut().filter(|(key, it)| it.size() > SHORT && !ALWAYS_KEPT.contains(&&***key));
            long.for_each(|(_, entry)| *entry = entry.omitted());
        }
        outline
    }

    /// Whether it is worth an outline.
    pub fn is_large(&self) -> bool {
        self.size() > SMALL
    }

    /// Whether it has all its values.
    pub fn is_whole(&self) -> bool {
        !self.entries.values().any(|entry| matches!(entry, Entry::Omitted(_)))
    }

    /// The bytes in all values, which is what Kubernetes limits.
    pub fn size(&self) -> usize {
        self.entries.values().map(Entry::size).sum()
    }

    /// A key that the API server demands of a Secret of this type, and that `has` does not find.
    pub fn lacking_key(&self, has: impl Fn(&str) -> bool) -> Option<&'static str> {
        let required: &[&str] = match self.secret_type.as_deref()? {
            "kubernetes.io/tls" => &["tls.crt", "tls.key"],
            "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
            "kubernetes.io/dockercfg" => &[".dockercfg"],
            "kubernetes.io/ssh-auth" => &["ssh-privatekey"],
            "kubernetes.io/basic-auth" if !has("username") => &["password"],
            _ => &[],
        };
        required.iter().copied().find(|key| !has(key))
    }

    /// Whether this is a Secret that a kubelet can pull images with.
    pub fn is_pull_secret(&self) -> bool {
        matches!(self.secret_type.as_deref(), Some("kubernetes.io/dockerconfigjson" | "kubernetes.io/dockercfg"))
    }
}
