//! What injection decided for a Pod, and why.

use std::{collections::BTreeMap, fmt};

use podshare_api::{MOUNT_PATH_TAKEN, Use, names};

use crate::{Lack, Rule, rule::Standing};

/// The decision on one Pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome<'r> {
    /// An RFC 6902 patch as JSON text; `None` if the Pod stays as it is.
    pub patch: Option<Vec<u8>>,
    /// For whoever creates the Pod.
    pub warnings: Vec<String>,
    /// One for each rule, in their order.
    pub verdicts: Vec<(&'r Rule, Verdict)>,
    /// The Shares whose copy is missing and may come in a moment, which would change the decision.
    pub awaited: Vec<&'r Rule>,
    /// The required Shares that the Pod would run without. If there is one, the Pod is to be refused.
    pub lacks: BTreeMap<String, Lack>,
}

impl Outcome<'_> {
    /// Why the Pod is refused, if it is.
    pub fn refusal(&self) -> Option<String> {
        let causes: Vec<_> = self.lacks.iter().map(|(share, why)| format!("Share {share} ({why})")).collect();
        (!causes.is_empty())
            .then(|| format!("{} does not let this Pod run without {}", names::REQUIRE, causes.join(" and ")))
    }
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
    /// The same for one namespace, which cannot get its copy.
    NoCopy { reason: Option<String> },
    /// The kubelet could not mount the Share beside this other mount: another Share's, or the container's own.
    MountPathTaken { by: String },
    /// Another object has the copy's name: the copy of the Share `by`, or one that is nobody's here.
    NameTaken { by: Option<String> },
}

impl Skip {
    /// Why a Pod must not get what stands under the copy's name, if it must not.
    pub(crate) fn of(standing: Standing<'_>, rival: Option<&str>) -> Option<Self> {
        match standing {
            Standing::Served(_) | Standing::Coming => None,
            Standing::Taken => Some(Self::NameTaken { by: rival.map(str::to_owned) }),
            Standing::NoRevision => Some(Self::NoRevision),
            Standing::Failed(reason) => Some(Self::NoCopy { reason: reason.map(str::to_owned) }),
        }
    }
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
            Self::NoCopy { reason } => {
                let reason = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
                write!(f, "NoCopy: the namespace cannot get its copy{reason}; see the Share's status")
            }
            Self::NameTaken { by: Some(by) } => {
                write!(f, "NameTaken: the object of that name is Share {by}'s copy; change copy.name")
            }
            Self::NameTaken { by: None } => {
                f.write_str("NameTaken: the object of that name is not this Share's copy; change copy.name")
            }
            Self::MountPathTaken { by } => {
                write!(f, "{MOUNT_PATH_TAKEN}: {by} is in the way; change one of the paths")
            }
        }
    }
}
