//! What injection decided for a Pod, and why.

use std::collections::BTreeMap;

use derive_more::Display;
use json_patch::Patch;
use podshare_api::{Use, names};

use crate::{Additions, Exemption, Rule, Skip};

/// The decision on one Pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome<'r> {
    /// Empty if the Pod stays as it is.
    pub patch: Patch,
    /// All that podshare gives it, whether or not it came with some of that.
    pub additions: Additions,
    /// The variables that it is not given, because the container or a later Share sets the same name.
    pub hidden: Additions,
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
#[derive(Clone, Debug, PartialEq, Eq, Display)]
pub enum Verdict {
    /// The Pod has what the Share injects.
    #[display("injected as {} {}", _0.kind, _0.name)]
    Injected(Use),
    /// The Share adds nothing, but the Pod refers to its copy.
    #[display("the Pod itself refers to {} {}", _0.kind, _0.name)]
    OwnReference(Use),
    /// The Share is not meant for this Pod.
    #[display("not injected: {_0}")]
    NotWanted(NotWanted),
    /// The Pod lacks something that it should have got. It may still use the Share in another way.
    #[display("skipped: {why}")]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum NotWanted {
    /// The Pod is exempt from every Share.
    Exempt(Exemption),
    #[display("the Pod's annotation {} names the Share", names::SKIP_SHARES)]
    SkipShares,
    #[display("the Share has no spec.inject, and the Pod does not refer to its copy")]
    DistributeOnly,
    #[display("the Pod's labels do not match inject.podSelector")]
    PodSelector,
    #[display("no image is from a host in inject.imagePullSecret.registries")]
    Registries,
    #[display("every container is named in inject.skipContainers, {} or --skip-containers", names::SKIP_CONTAINERS)]
    SkipContainers,
    #[display("the Pod mounts something of its own at each of the Share's mount paths")]
    OwnMount,
}

/// Why a Pod would run without a Share that it requires.
#[derive(Clone, Debug, PartialEq, Eq, Display)]
pub enum Lack {
    #[display("it does not exist, or does not target this namespace")]
    NoShare,
    #[display("its copy has not been written yet")]
    NotYet,
    /// The Pod requires the Share, but its own labels or annotations keep the Share out.
    NotWanted(NotWanted),
    Skipped(Skip),
}
