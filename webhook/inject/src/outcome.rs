//! What injection decided for a Pod, and why.

use std::{collections::BTreeMap, fmt};

use json_patch::Patch;
use podshare_api::{Use, names};

use crate::{Exemption, Rule, Skip};

/// The decision on one Pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome<'r> {
    /// Empty if the Pod stays as it is.
    pub patch: Patch,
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

/// Why a Share is not meant for a Pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotWanted {
    /// The Pod is exempt from every Share.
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

/// Why a Pod would run without a Share that it requires.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lack {
    /// No such Share targets the namespace.
    NoShare,
    /// Its copy is on its way.
    NotYet,
    /// The Pod requires the Share, but its own labels or annotations keep the Share out.
    NotWanted(NotWanted),
    Skipped(Skip),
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

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoShare => f.write_str("it does not exist, or does not target this namespace"),
            Self::NotYet => f.write_str("its copy has not been written yet"),
            Self::NotWanted(why) => why.fmt(f),
            Self::Skipped(why) => why.fmt(f),
        }
    }
}
