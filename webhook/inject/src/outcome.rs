//! What injection decided for a Pod, and why.

use std::fmt;

use podshare_api::{MOUNT_PATH_TAKEN, Use, names};

use crate::Rule;

/// The decision on one Pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome<'r> {
    /// An RFC 6902 patch as JSON text; `None` if the Pod stays as it is.
    pub patch: Option<Vec<u8>>,
    /// For whoever creates the Pod.
    pub warnings: Vec<String>,
    /// One for each rule, in their order.
    pub verdicts: Vec<(&'r Rule, Verdict)>,
}

/// What one Share means to a Pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The Pod has what the Share injects.
    Injected(Use),
    /// The Share adds nothing, but the Pod refers to its copy.
    OwnReference(Use),
    /// The Share is not meant for this Pod.
    NotWanted(NotWanted),
    /// The Pod lacks something that it should have got. It may still use the Share in another way.
    Skipped { why: Skip, used: Option<Use> },
}

impl Verdict {
    /// The object through which the Pod uses the Share, if it does.
    pub fn used(&self) -> Option<&Use> {
        match self {
            Self::Injected(used) | Self::OwnReference(used) => Some(used),
            Self::Skipped { used, .. } => used.as_ref(),
            Self::NotWanted(_) => None,
        }
    }
}

/// Why a Pod is left alone, whatever the Shares say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exemption {
    /// It has the label `podshare.dev/inject: disabled`.
    OptedOut,
    /// It stands for a kubelet's static Pod.
    Mirror,
    /// Its priority class is `system-*`.
    SystemPriority,
}

/// Why a Share is not meant for a Pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotWanted {
    /// No Share is.
    Exempt(Exemption),
    /// The Pod names it in `podshare.dev/skip-shares`.
    SkipShares,
    /// It has no `inject`.
    DistributeOnly,
    /// Its `podSelector` does not match.
    PodSelector,
    /// No image is from its `registries`.
    Registries,
    /// Every container is to be skipped.
    SkipContainers,
    /// The containers mount something of their own at its `mountPath`.
    OwnMount,
}

/// Why a Pod lacks what it should have got. Its text starts with the variant's name and a colon.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Skip {
    /// The Share never had content, and a reference to nothing would keep the Pod from starting.
    NoRevision,
    /// A Share that comes later in the order has the same `mountPath`.
    MountPathTaken { by: String },
    /// Another Share's copy stands under the name of this one's.
    NameTaken { by: String },
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Injected(used) => write!(f, "injected as {} {}", used.kind, used.name),
            Self::OwnReference(used) => write!(f, "the Pod itself refers to {} {}", used.kind, used.name),
            Self::NotWanted(why) => write!(f, "not injected: {why}"),
            Self::Skipped { why, .. } => write!(f, "skipped: {why}"),
        }
    }
}

impl fmt::Display for Exemption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OptedOut => write!(f, "the Pod has the label {}={}", names::INJECT, names::DISABLED),
            Self::Mirror => f.write_str("it is a mirror Pod"),
            Self::SystemPriority => f.write_str("the Pod has a system priority class"),
        }
    }
}

impl fmt::Display for NotWanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exempt(why) => why.fmt(f),
            Self::SkipShares => write!(f, "the Pod's annotation {} names the Share", names::SKIP_SHARES),
            Self::DistributeOnly => f.write_str("the Share has no spec.inject, and the Pod does not refer to its copy"),
            Self::PodSelector => f.write_str("the Pod's labels do not match inject.podSelector"),
            Self::Registries => f.write_str("no image is from a host in inject.imagePullSecret.registries"),
            Self::SkipContainers => write!(
                f,
                "every container is named in inject.skipContainers, {} or --skip-containers",
                names::SKIP_CONTAINERS
            ),
            Self::OwnMount => f.write_str("the Pod mounts something of its own at inject.volume.mountPath"),
        }
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoRevision => f.write_str("NoRevision: the Share has no content yet; check its source and status"),
            Self::NameTaken { by } => {
                write!(f, "NameTaken: the object of that name is Share {by}'s copy; change copy.name")
            }
            Self::MountPathTaken { by } => {
                write!(f, "{MOUNT_PATH_TAKEN}: Share {by} has the same mountPath; change one, or their podSelectors")
            }
        }
    }
}
