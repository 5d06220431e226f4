//! What the webhook records on a Pod, and the syncer and user commands read back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Digest, Kind, is_default};

/// The annotation `podshare.dev/injected-shares`: what the Pod uses, by Share.
pub type Injected = BTreeMap<String, Use>;

/// The annotation `podshare.dev/added`: a digest of each entry that the webhook added to the Pod's spec, by Share.
pub type Added = BTreeMap<String, Vec<Digest>>;

/// The annotation `podshare.dev/skipped`: why the Pod lacks what it should have got, by Share.
pub type Skipped = BTreeMap<String, String>;

/// The start of a reason in [`Skipped`], when one of the Pod's own mounts overlaps the Share's mount path.
pub const MOUNT_PATH_TAKEN: &str = "MountPathTaken";

/// The object through which a Pod uses one Share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Use {
    pub kind: Kind,
    /// The name that the Pod refers to: the versioned one, if there is one.
    pub name: String,
    /// The copy's plain name, if the Pod's own references were pointed at a version of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plain: Option<Box<str>>,
    /// Absent if the object was no copy at admission: the namespace's own, or not there yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// The [digest of the exposure](crate::Exposure::digest). Absent for the Share's first exposure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub injection: Option<Digest>,
    /// The variables of `inject.env` that no container got, mostly because each sets its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub without: Box<[String]>,
}
