//! When the content of a copy changed. That tells what a container started with, whether or not its Pod has a record.

use std::{fmt, str::FromStr};

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta},
    jiff,
};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::{Digest, Timestamp, names};

const MOST_KEPT: usize = 4;

/// The last few changes. As text it is a list: the time since which all are known, and then each as `DIGEST/TIME`.
#[derive(Clone, Debug, Default, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Changes {
    /// The content may have changed at any time before this.
    pub known_since: Timestamp,
    /// Oldest first, each with the digest that the content had until then, if that is known.
    pub known: Box<[(Option<Digest>, Timestamp)]>,
}

impl Changes {
    /// Of content that has been the same since then.
    pub fn none_since(known_since: Timestamp) -> Self {
        Self { known_since, known: Box::default() }
    }

    /// Those that a copy is annotated with. Without that, none since podshare wrote it, or else anybody did.
    pub fn of(metadata: &ObjectMeta) -> Self {
        let annotated = metadata.annotations.as_ref().and_then(|all| all.get(names::CHANGES)?.parse().ok());
        annotated.unwrap_or_else(|| {
            let ours =
                metadata.managed_fields.iter().flatten().find(|it| it.manager.as_deref() == Some(names::FIELD_MANAGER));
            Self::none_since(ours.and_then(|it| it.time.as_ref()).map_or_else(|| Self::last_write(metadata), |it| it.0))
        })
    }

    /// The second in which anybody last wrote an object's data.
    pub fn last_write(metadata: &ObjectMeta) -> Timestamp {
        let has_data = |entry: &&ManagedFieldsEntry| {
            entry.fields_v1.as_ref().is_some_and(|it| it.0["f:data"].is_object() || it.0["f:binaryData"].is_object())
        };
        let writes = metadata.managed_fields.iter().flatten().filter(has_data).flat_map(|entry| &entry.time);
        writes.chain(&metadata.creation_timestamp).map(|time| time.0).max().unwrap_or_default()
    }

    /// These, and a change from this digest.
    pub fn and(&self, from: Option<Digest>, at: Timestamp) -> Self {
        let mut known = Vec::from_iter(self.known.iter().copied().chain([(from, at.max(self.last()))]));
        let known_since = if known.len() > MOST_KEPT { known.remove(0).1 } else { self.known_since };
        Self { known_since, known: known.into() }
    }

    /// The time of each, oldest first.
    pub fn times(&self) -> impl DoubleEndedIterator<Item = Timestamp> {
        self.known.iter().map(|(_, at)| *at)
    }

    /// Since when the content is known to be what it is.
    pub fn last(&self) -> Timestamp {
        self.times().next_back().unwrap_or(self.known_since)
    }

    /// Whether the content is known to have had another digest than its present one at some time between two,
    /// which may be the same.
    pub fn differed(&self, present: Digest, from: Timestamp, until: Timestamp) -> bool {
        let beginnings = [self.known_since].into_iter().chain(self.times());
        self.known
            .iter()
            .zip(beginnings)
            .any(|((digest, end), beginning)| *digest != Some(present) && from < *end && beginning < until)
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.known_since)?;
        self.known.iter().try_for_each(|(from, at)| write!(f, ",{}/{at}", from.as_ref().map_or("", Digest::as_str)))
    }
}

impl FromStr for Changes {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, rest) = text.split_once(',').unwrap_or((text, ""));
        names::listed(rest).try_fold(Self::none_since(first.parse()?), |changes, change| {
            let (from, at) = change.split_once('/').unwrap_or_default();
            Ok(changes.and(from.parse().ok(), at.parse()?))
        })
    }
}
