//! The reasons and messages with which status reports a failure.

use podshare_api::{ContentError, Failure, Scope};

const MAX_MESSAGE: usize = 1024;

/// Why a Share, or one of its targets, cannot be served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl Problem {
    /// The reason of a namespace that a Share names, and that the install may not touch.
    pub const NAMESPACE_NOT_WATCHED: &str = "NamespaceNotWatched";
    /// The reason of a target whose quota or policy refuses the write.
    pub const REFUSED: &str = "Refused";
    /// The reason of a cluster that a team has registered with Argo CD.
    pub const PROJECT_NOT_ALLOWED: &str = "ProjectNotAllowed";
    /// The reason of a cluster that has no Share CRD.
    pub const NOT_INSTALLED: &str = "NotInstalled";
    /// The reason of a source in a namespace that the install may not touch.
    pub const SOURCE_NOT_WATCHED: &str = "SourceNotWatched";
    /// The reason of a source without the label that `--require-shareable` demands.
    pub const SOURCE_NOT_SHAREABLE: &str = "SourceNotShareable";

    /// Why a target has no copy, while the revision that its wave keeps is lost or was not meant for it.
    pub fn awaiting_wave() -> Self {
        Self::new(
            "AwaitingWave",
            "no earlier revision was meant for it, so it has no copy until a newer one reaches its wave",
        )
    }

    /// What is wrong with a namespace that a Share names, if it is out of bounds or missing.
    pub fn of_named_namespace(name: &str, scope: &Scope, is_missing: bool) -> Option<Self> {
        if !scope.watches(name) {
            let message = "the namespace is outside --watch-namespaces; add it there";
            return Some(Self::new(Self::NAMESPACE_NOT_WATCHED, message));
        }
        let message = "the namespace does not exist; create it, or set createNamespaces";
        is_missing.then(|| Self::new(Failure::NAMESPACE_MISSING, message))
    }

    /// Whether podshare may not write to the target at all. Such a target neither holds up a wave nor lets it pass.
    pub fn leaves_target_alone(&self) -> bool {
        [Failure::CONFLICT, Self::NAMESPACE_NOT_WATCHED, Self::PROJECT_NOT_ALLOWED].contains(&self.reason)
    }

    /// A problem, with its message cut so that fifty of them fit a status.
    pub fn new(reason: &'static str, message: impl ToString) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE));
        Self { reason, message }
    }
}

impl From<ContentError> for Problem {
    fn from(error: ContentError) -> Self {
        Self::new(error.reason(), error)
    }
}
