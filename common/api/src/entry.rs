//! One value of a Secret or ConfigMap.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use sha2::{Digest as _, Sha256};

use crate::Kind;

/// One value, kept in the encoding that the API uses, so that it is not encoded again for each copy.
#[derive(Clone, Eq)]
pub enum Entry {
    /// In a ConfigMap's `data`.
    Text(Arc<str>),
    /// In a ConfigMap's `binaryData` or a Secret's `data`; always canonical.
    Base64(Arc<str>),
    /// The hash and the size of a value that is not in memory. It equals that value, but cannot be read or written.
    Omitted(Arc<([u8; 32], usize)>),
}

impl Entry {
    /// Holds any bytes.
    pub fn binary(bytes: &[u8]) -> Self {
        Self::Base64(STANDARD.encode(bytes).into())
    }

    /// Holds text, in the way that `kind` stores it.
    pub fn text(kind: Kind, text: &str) -> Self {
        match kind {
            Kind::ConfigMap => Self::Text(text.into()),
            Kind::Secret => Self::binary(text.as_bytes()),
        }
    }

    /// The value as JSON carries it. An omitted one gives no valid base64, so that the API server would refuse it.
    pub fn wire(&self) -> Arc<str> {
        match self {
            Self::Text(value) | Self::Base64(value) => value.clone(),
            Self::Omitted(_) => "(omitted)".into(),
        }
    }

    /// The value itself.
    pub fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.as_bytes().to_vec(),
            _ => STANDARD.decode(self.wire().as_bytes()).unwrap_or_default(),
        }
    }

    /// The bytes in the value.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Base64(encoded) => encoded.trim_end_matches('=').len() * 3 / 4,
            Self::Omitted(omitted) => omitted.1,
        }
    }

    pub(crate) fn omitted(&self) -> Self {
        Self::Omitted(Arc::new((self.hash(), self.size())))
    }

    pub(crate) fn hash(&self) -> [u8; 32] {
        let hash =
            |encoding: &str, value: &str| Sha256::new_with_prefix(encoding).chain_update(value).finalize().into();
        match self {
            Self::Text(text) => hash("text", text),
            Self::Base64(encoded) => hash("base64", encoded),
            Self::Omitted(omitted) => omitted.0,
        }
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(one), Self::Text(other)) | (Self::Base64(one), Self::Base64(other)) => one == other,
            _ => self.size() == other.size() && self.hash() == other.hash(),
        }
    }
}
