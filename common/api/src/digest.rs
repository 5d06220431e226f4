//! Short names for content: the private [`Fingerprint`] that compares it, and the public [`Digest`] that labels it.

use std::{fmt, str::FromStr};

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value, json};
use sha2::{Digest as _, Sha256};

use crate::{Content, Entry, Kind};

/// Stands for content in memory, in place of the data. Unkeyed, so it must never be shown or stored.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    /// Equal exactly when the contents are.
    pub fn of(content: &Content) -> Self {
        let mut hash = Sha256::new();
        let mut field = |text: &str| {
            hash.update((text.len() as u64).to_be_bytes());
            hash.update(text);
        };
        field(content.secret_type.as_deref().unwrap_or_default());
        for (key, entry) in &content.entries {
            field(key);
            field(if matches!(entry, Entry::Text(_)) { "text" } else { "base64" });
            field(entry.wire());
        }
        Self(hash.finalize().into())
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Fingerprint")
    }
}

/// Keys the digests of Secrets, so that whoever can read a Pod cannot test guesses at a password.
#[derive(Clone)]
pub struct DigestKey(Hmac<Sha256>);

impl DigestKey {
    /// A key from secret bytes of any length.
    pub fn new(secret: &[u8]) -> Self {
        let mut block = hmac::digest::Key::<Hmac<Sha256>>::default();
        block[..32].copy_from_slice(&Sha256::digest(secret));
        Self(Hmac::new(&block))
    }
}

/// kustomize's hex digits, which avoid vowels and their look-alikes so that no suffix spells a word.
const ALPHABET: &[u8; 16] = b"gh2k456789mbcdtf";
const LENGTH: usize = 10;

/// Ten characters that name content in annotations, and end the name of a versioned copy.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest([u8; LENGTH]);

impl Digest {
    /// For a ConfigMap, the suffix that kustomize gives the same data. For a Secret, an HMAC.
    pub fn of(content: &Content, key: &DigestKey) -> Self {
        let hash: [u8; 32] = match content.kind {
            Kind::ConfigMap => Sha256::digest(kustomize_encoding(content)).into(),
            Kind::Secret => key.0.clone().chain_update(Fingerprint::of(content).0).finalize().into_bytes().into(),
        };
        let nibble = |i: usize| if i.is_multiple_of(2) { hash[i / 2] >> 4 } else { hash[i / 2] & 0xf };
        Self(std::array::from_fn(|i| ALPHABET[usize::from(nibble(i))]))
    }

    /// The ten characters.
    pub fn as_str(&self) -> &str {
        std::str::from_utf8(&self.0).unwrap_or_default()
    }

    /// `NAME-DIGEST`, with NAME cut to fit an object's name.
    pub fn versioned_name(&self, name: &str) -> String {
        format!("{}-{self}", stem(name))
    }

    /// The digest in `candidate`, if that is a versioned name of `name`.
    pub fn in_versioned_name(candidate: &str, name: &str) -> Option<Self> {
        candidate.strip_prefix(stem(name))?.strip_prefix('-')?.parse().ok()
    }
}

fn stem(name: &str) -> &str {
    // A dot may not stand before the dash that follows.
    name[..name.floor_char_boundary(253 - 1 - LENGTH)].trim_end_matches('.')
}

/// The JSON that kustomize hashes for a generated ConfigMap, with Go's escapes.
fn kustomize_encoding(content: &Content) -> String {
    let (mut data, mut binary) = (Map::new(), Map::new());
    for (key, entry) in &content.entries {
        match entry {
            Entry::Text(text) => data.insert(key.clone(), Value::from(&**text)),
            Entry::Base64(encoded) => binary.insert(key.clone(), wrapped(encoded).into()),
        };
    }
    let binary = if binary.is_empty() { String::new() } else { format!(r#""binaryData":{},"#, Value::from(binary)) };
    let data = if data.is_empty() { json!("") } else { data.into() };
    let encoded = format!(r#"{{{binary}"data":{data},"kind":"ConfigMap","name":""}}"#);
    ['<', '>', '&', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(encoded, |text, c| text.replace(c, &format!("\\u{:04x}", u32::from(c))))
}

fn wrapped(base64: &str) -> String {
    const WIDTH: usize = 70;
    if base64.len() < WIDTH {
        return base64.to_owned();
    }
    base64.as_bytes().chunks(WIDTH).map(|line| String::from_utf8_lossy(line) + "\n").collect()
}

/// Text that is no [`Digest`].
#[derive(Debug, thiserror::Error)]
#[error("not a podshare digest")]
pub struct NotADigest;

impl FromStr for Digest {
    type Err = NotADigest;

    fn from_str(text: &str) -> Result<Self, NotADigest> {
        let bytes: [u8; LENGTH] = text.as_bytes().try_into().map_err(|_| NotADigest)?;
        bytes.iter().all(|byte| ALPHABET.contains(byte)).then_some(Self(bytes)).ok_or(NotADigest)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
