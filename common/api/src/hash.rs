//! Hashes content: into the private [`Fingerprint`] that compares it, and the public [`Digest`] that labels it.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Map, Value, json};
use sha2::{Digest as _, Sha256};

use crate::{Content, Digest, Entry, Kind};

/// A hash that caches keep in place of the data. Never show or store it: with no key, it lets anybody test a guess.
#[derive(Clone, Copy, PartialEq, Eq, Hash, derive_more::Debug)]
#[debug("Fingerprint")]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    /// Equal exactly when the contents are, whether or not their values are omitted.
    pub fn of(content: &Content) -> Self {
        Self(hash_fields(content, |entry, field| field(&entry.hash())))
    }
}

/// Hashes the type and each key, and whatever `value` makes of each value.
fn hash_fields(content: &Content, value: impl Fn(&Entry, &mut dyn FnMut(&[u8]))) -> [u8; 32] {
    let mut hash = Sha256::new();
    let mut field = |bytes: &[u8]| {
        hash.update((bytes.len() as u64).to_be_bytes());
        hash.update(bytes);
    };
    field(content.secret_type.as_deref().unwrap_or_default().as_bytes());
    for (key, entry) in &content.entries {
        field(key.as_bytes());
        value(entry, &mut field);
    }
    hash.finalize().into()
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

impl Digest {
    /// For a ConfigMap, the suffix that kustomize gives the same data. For a Secret, an HMAC. The content must be whole.
    pub fn of(content: &Content, key: &DigestKey) -> Self {
        Self::from_hash(match content.kind {
            Kind::ConfigMap => Sha256::digest(kustomize_encoding(content)).into(),
            Kind::Secret => {
                // Copies and Pods keep digests, so these fields must never change.
                let hash = hash_fields(content, |entry, field| {
                    field(b"base64");
                    field(entry.wire().as_bytes());
                });
                key.0.clone().chain_update(hash).finalize().into_bytes().into()
            }
        })
    }
}

/// The JSON that kustomize hashes for a generated ConfigMap, with Go's escapes.
fn kustomize_encoding(content: &Content) -> String {
    let (mut data, mut binary) = (Map::new(), Map::new());
    for (key, entry) in &content.entries {
        match entry {
            Entry::Text(text) => data.insert(key.clone(), Value::from(&**text)),
            _ => binary.insert(key.clone(), wrapped(&entry.wire()).into()),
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
