//! When the content of a copy changed. That tells what a container started with, whether or not its Pod has a record.

use std::{fmt, str::FromStr};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::{Timestamp, names};

const MOST_KEPT: usize = 4;

/// The last few changes. As text it is a list of times: the one since which all are known, and then each change.
#[derive(Clone, Debug, Default, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Changes {
    /// The content may have changed at any time before this.
    pub known_since: Timestamp,
    /// Oldest first.
    pub times: Box<[Timestamp]>,
}

impl Changes {
    /// Of content that has been the same since then.
    pub fn none_since(known_since: Timestamp) -> Self {
        Self { known_since, times: Box::default() }
    }

    /// Those that a copy is annotated with, or else none since anybody last wrote its data.
    pub fn of(metadata: &ObjectMeta) -> Self {
        let annotated = metadata.annotations.as_ref().and_then(|all| all.get(names::CHANGES)?.parse().ok());
        annotated.unwrap_or_else(|| {
            let of_data = metadata.managed_fields.iter().flatten().filter(|entry| {
                entry
                    .fields_v1
                    .as_ref()
                    .is_some_and(|it| it.0["f:data"].is_object() || it.0["f:binaryData"].is_object())
            });
            let writes = of_data.flat_map(|entry| &entry.time).chain(&metadata.creation_timestamp);
            Self::none_since(writes.map(|time| time.0).max().unwrap_or_default())
        })
    }

    /// These, and one more.
    pub fn and(&self, now: Timestamp) -> Self {
        let mut times = Vec::from_iter(self.times.iter().copied().chain([now.max(self.last())]));
        let known_since = if times.len() > MOST_KEPT { times.remove(0) } else { self.known_since };
        Self { known_since, times: times.into() }
    }

    /// Since when the content is known to be what it is.
    pub fn last(&self) -> Timestamp {
        self.times.last().copied().unwrap_or(self.known_since)
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.known_since)?;
        self.times.iter().try_for_each(|time| write!(f, ",{time}"))
    }
}

impl FromStr for Changes {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, rest) = text.split_once(',').unwrap_or((text, ""));
        names::listed(rest).try_fold(Self::none_since(first.parse()?), |changes, time| Ok(changes.and(time.parse()?)))
    }
}
