//! The [`Digest`]: a short, public name for content, and the versioned names that end in one.

use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};
use sha2::{Digest as _, Sha256};

/// kustomize's hex digits, which avoid vowels and their look-alikes so that no suffix spells a word.
const ALPHABET: &[u8; 16] = b"gh2k456789mbcdtf";
const LENGTH: usize = 10;

/// Ten characters that name content in annotations, and end the name of a versioned copy.
#[derive(
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    SerializeDisplay,
    DeserializeFromStr,
    derive_more::Debug,
    derive_more::Display,
)]
#[debug("{self}")]
#[display("{}", self.as_str())]
pub struct Digest([u8; LENGTH]);

impl Digest {
    /// The first ten hex digits of a hash.
    pub(crate) fn from_hash(hash: [u8; 32]) -> Self {
        let nibble = |i: usize| if i.is_multiple_of(2) { hash[i / 2] >> 4 } else { hash[i / 2] & 0xf };
        Self(std::array::from_fn(|i| ALPHABET[usize::from(nibble(i))]))
    }

    /// Of a value that is no secret.
    pub fn of_json(value: &impl serde::Serialize) -> Self {
        Self::from_hash(Sha256::digest(serde_json::to_vec(value).unwrap_or_default()).into())
    }

    /// One digest for this and another.
    pub fn and(self, other: Self) -> Self {
        Self::from_hash(Sha256::digest([self.0, other.0].concat()).into())
    }

    /// The ten characters.
    pub fn as_str(&self) -> &str {
        std::str::from_utf8(&self.0).unwrap_or_default()
    }

    /// `NAME-DIGEST`, with NAME cut to fit an object's name.
    pub fn versioned_name(&self, name: &str) -> String {
        format!("{}-{self}", stem(name))
    }

    /// What a name has in common with its versions' names, whichever of them it is.
    pub fn stem_of(name: &str) -> &str {
        stem(Self::strip_from(name).unwrap_or(name))
    }

    /// The NAME of `NAME-DIGEST`, if `name` ends in a digest.
    pub fn strip_from(name: &str) -> Option<&str> {
        name.rsplit_once('-').filter(|(_, suffix)| suffix.parse::<Self>().is_ok()).map(|(plain, _)| plain)
    }

    /// The digest in `candidate`, if that is a versioned name of `name`.
    pub fn in_versioned_name(candidate: &str, name: &str) -> Option<Self> {
        candidate.strip_prefix(stem(name))?.strip_prefix('-')?.parse().ok()
    }
}

fn stem(name: &str) -> &str {
    // Kubernetes refuses a name that contains `.-`, which cutting just after a dot would produce.
    name[..name.floor_char_boundary(253 - 1 - LENGTH)].trim_end_matches('.')
}

impl FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_digest = |bytes: &[u8; LENGTH]| bytes.iter().all(|byte| ALPHABET.contains(byte));
        text.as_bytes().try_into().ok().filter(is_digest).map(Self).ok_or("not a podshare digest")
    }
}
