//! What injection needs to know of a Share, and of the objects in a namespace.

use podshare_api::{
    Changes, Condition, ContentError, Digest, Exposure, Failure, Inject, Kind, Namespace, Selector, ShareStatus,
    SourceInPlace, StringMap, Unusable, names,
};

use crate::Skip;

/// One revision of a Share, less everything that does not bear on Pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    /// The Share's name.
    pub share: String,
    /// The kind of its copies.
    pub kind: Kind,
    /// The plain name of its copies.
    pub copy_name: String,
    /// Whether Pods should refer to `NAME-DIGEST`.
    pub versioned: bool,
    /// What it adds to Pods; `None` if it only distributes.
    pub inject: Option<Inject>,
    /// The syncer has seen this spec and found no content, so no copy is on its way.
    pub has_no_revision: bool,
    /// `inject` names keys, and no syncer has yet said that the next copy will have them. A Pod that was given one which
    /// the copy lacks might never start.
    pub has_unchecked_keys: bool,
    /// The sources that have the copy's name. No copy is written in their namespaces.
    pub sources: Vec<SourceInPlace>,
    /// The selector of each overlay, where `sources` or `unusable` need them.
    pub overlays: Vec<Selector>,
    pub unusable: Vec<Unusable>,
    /// The revision's exposure, if Pods record its digest.
    pub recorded: Option<Exposure>,
    /// The targets that cannot get a copy, as the syncer last reported.
    pub failures: Failures,
}

/// What a Share's status says of its failed targets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failures {
    /// Namespace and reason.
    listed: Vec<(String, String)>,
    /// Status lists only the first failures by name, so any namespace after this one may have failed too.
    last_listed: Option<String>,
    /// Whether they are failures of the present spec.
    are_current: bool,
}

impl Failures {
    pub(crate) fn new(status: &ShareStatus, are_current: bool) -> Self {
        // A Pod is being created in the namespace, so a report that the namespace is missing is out of date.
        let listed = status.failures.iter().filter(|failure| failure.reason != Failure::NAMESPACE_MISSING);
        let last = status.failures.last().filter(|_| status.failed as usize > status.failures.len());
        Self {
            listed: listed.map(|failure| (failure.namespace.clone(), failure.reason.clone())).collect(),
            last_listed: last.map(|failure| failure.namespace.clone()),
            are_current: are_current && status.failed > 0,
        }
    }

    fn reason(&self, namespace: &str) -> Option<&str> {
        self.listed.iter().find(|(failed, _)| failed == namespace).map(|(_, reason)| reason.as_str())
    }
}

/// What the object under the copy's name means for a Pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing<'r> {
    /// It holds what the Share serves: it is the copy, or a source that equals one.
    HasCopy(Option<Digest>),
    /// It is another Share's copy, the namespace's own object, or a source that differs from a copy.
    Taken,
    /// There is none, and the copy is on its way.
    Coming,
    /// The Share has no content, or none that is known to have the keys that it names.
    NoRevision,
    /// There is none, and the target has failed, for this reason if status tells it.
    Failed(Option<&'r str>),
}

impl Standing<'_> {
    /// Why a Pod must skip the Share, if it must. `rival` is the Share whose copy has taken the name.
    pub(crate) fn skip(self, rival: Option<&str>) -> Option<Skip> {
        match self {
            Self::HasCopy(_) | Self::Coming => None,
            Self::Taken => Some(Skip::NameTaken { by: rival.map(str::to_owned) }),
            Self::NoRevision => Some(Skip::NoRevision),
            Self::Failed(reason) => Some(Skip::NoCopy { reason: reason.map(str::to_owned) }),
        }
    }
}

impl Rule {
    /// Whether a copy that a namespace lacks is worth a wait. After a conflict it is, since the name may be free by now.
    pub fn may_come(&self, namespace: &str) -> bool {
        let failure = self.failures.reason(namespace).filter(|_| self.failures.are_current);
        !self.has_no_revision
            && self.sources.iter().all(|source| source.namespace != namespace)
            && failure.is_none_or(|reason| reason == Failure::CONFLICT)
    }

    /// Whether a copy lacks a key that `inject` names and that the content has, so that it is of an earlier revision.
    pub fn is_ahead_of(&self, lacks_key: impl Fn(&str) -> bool) -> bool {
        let mut keys = self.inject.iter().flat_map(Inject::keys);
        keys.any(|(_, key)| lacks_key(key) && self.unusable.iter().all(|it| it.key != key))
    }

    /// Why the Pods of a namespace must not get what stands there under the copy's name, if they must not.
    pub fn skip(&self, namespace: &Namespace, found: Found) -> Option<Skip> {
        self.standing(namespace, found)
            .skip(None)
            .or_else(|| self.unusable_in(namespace).pop().map(|it| Skip::UnusableContent(it.part)))
    }

    pub(crate) fn standing(&self, namespace: &Namespace, found: Found) -> Standing<'_> {
        let name = &*namespace.name;
        let mut sources = self.sources.iter().filter(|source| source.namespace == name).peekable();
        let is_source = sources.peek().is_some();
        let is_changed = sources.any(|source| !source.is_whole || self.overlays_in(namespace).next().is_some());
        let reason = self.failures.reason(name);
        match found {
            Found::Nothing if self.has_no_revision => Standing::NoRevision,
            Found::Nothing if is_source => Standing::Failed(Some(ContentError::SOURCE_MISSING)),
            Found::Nothing if reason.is_some() || self.failures.last_listed.as_deref().is_some_and(|it| it < name) => {
                Standing::Failed(reason)
            }
            Found::Nothing if self.has_unchecked_keys => Standing::NoRevision,
            Found::Nothing => Standing::Coming,
            // If the source exists but the Share has no revision, the syncer has refused to share that source.
            _ if is_source && (is_changed || self.has_no_revision) => Standing::Taken,
            _ if is_source && self.has_unchecked_keys => Standing::NoRevision,
            _ if is_source => Standing::HasCopy(None),
            Found::Copy(digest) => Standing::HasCopy(digest),
            Found::OtherCopy | Found::Other => Standing::Taken,
        }
    }

    /// The parts of `inject` that would break the Pods of a namespace.
    pub(crate) fn unusable_in(&self, namespace: &Namespace) -> Vec<&Unusable> {
        let here = self.unusable.iter().filter(|it| it.overlays.iter().copied().eq(self.overlays_in(namespace)));
        // A namespace that fails for this reason has kept a sound copy.
        let has_kept_copy = || self.failures.reason(&namespace.name) == Some(Condition::INVALID_CONTENT);
        here.filter(|_| !has_kept_copy()).collect()
    }

    fn overlays_in(&self, namespace: &Namespace) -> impl Iterator<Item = usize> {
        (0..self.overlays.len()).filter(|&at| self.overlays[at].matches(&namespace.labels))
    }

    /// The key that [`inject`](crate::inject) wants its rules sorted by: priority, then name. The last wins.
    pub fn order(&self) -> (i32, &str) {
        (self.inject.as_ref().map_or(0, |inject| inject.priority), &self.share)
    }

    /// What an existing object with these annotations is to this Share.
    pub fn judge(&self, namespace: &str, name: &str, annotations: Option<&StringMap>) -> Found {
        match names::copy_claim(annotations, namespace, name) {
            Some((share, digest)) if share == self.share => Found::Copy(digest),
            Some(_) => Found::OtherCopy,
            None => Found::Other,
        }
    }

    /// What a missing object was to this Share, by the annotations of the plain copy: one of its last versions, which
    /// has been pruned, or nothing.
    pub fn judge_missing(&self, namespace: &str, name: &str, plain: Option<&StringMap>) -> Found {
        let (Found::Copy(now), was) =
            (self.judge(namespace, &self.copy_name, plain), Digest::in_versioned_name(name, &self.copy_name))
        else {
            return Found::Nothing;
        };
        let changes = plain.and_then(|plain| plain.get(names::CHANGES)?.parse::<Changes>().ok()).unwrap_or_default();
        let is_past = was.is_some() && was != now && changes.known.iter().any(|(digest, _)| *digest == was);
        if is_past { Found::Copy(was) } else { Found::Nothing }
    }

    /// A valid volume name. Each `attempt` gives another, for Pods that use the earlier ones for something else.
    pub(crate) fn volume_name(&self, attempt: u32) -> String {
        const PREFIX: &str = "podshare-";
        const ROOM: usize = 63 - PREFIX.len();
        if attempt == 0 && self.share.len() <= ROOM && !self.share.contains('.') {
            return [PREFIX, &self.share].concat();
        }
        // FNV-1a, because the name must be the same on every replica and in every release.
        let hash =
            self.share.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        let stem = self.share[..self.share.floor_char_boundary(ROOM - 9)].replace('.', "-");
        format!("{PREFIX}{stem}-{:08x}", hash.wrapping_add(attempt))
    }
}

/// What stands under one name in the Pod's namespace, among the objects of a Share's kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// A copy of that Share, plain or versioned, with its `podshare.dev/digest`.
    Copy(Option<Digest>),
    /// Another Share's copy.
    OtherCopy,
    /// An object that is no copy.
    Other,
    /// No object.
    Nothing,
}
