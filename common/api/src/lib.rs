//! The custom resources and their pure rules: targets, overlays, digests and label names.
//!
//! Nothing here has a client, a clock or an `await`, so the webhook, the syncer and the user commands cannot disagree.

mod changes;
mod content;
mod digest;
mod entry;
mod exposure;
mod fleet;
mod hash;
mod inject;
mod labels;
pub mod names;
mod object;
mod overlay;
mod recipe;
mod record;
mod rollout;
mod schema;
mod scope;
mod selector;
mod share;
mod status;
mod targets;
mod template;
mod validation;

pub use changes::Changes;
pub use content::{Content, ContentError};
pub use digest::Digest;
pub use entry::Entry;
pub use exposure::{Exposure, InjectPart, InjectionRule, InjectionStatus, SourceInPlace, Unusable};
pub use fleet::{ClusterStatus, FleetShare, FleetShareSpec, FleetShareStatus};
pub use hash::{DigestKey, Fingerprint};
pub use inject::{EnvFrom, EnvVar, Inject, PullSecret, VolumeMount};
pub use labels::{Labels, StringMap};
pub use object::{Kind, Object, ObjectRef, is_newer};
pub use overlay::{Overlay, OverlaySource};
pub use recipe::{Layer, Recipe};
pub use record::{Added, Injected, MOUNT_PATH_TAKEN, Skipped, Use};
pub use rollout::{Approval, OnFailure, Rollout, Wave, WavePolicy};
pub use scope::{Namespace, Scope};
pub use selector::{Operator, Requirement, Selector};
pub use share::{CopySpec, InlineMetadata, InlineObject, KeyMapping, OnConflict, Prune, Share, ShareSpec};
pub use status::{
    Condition, ConsumerStatus, FailedWorkload, Failure, Outcome, Phase, Progress, RestartStatus, Revision,
    RevisionStatus, RolloutStatus, ShareStatus,
};
pub use targets::{CreateNamespaces, NamespaceList, Targets, glob};
pub use template::{Subject, Template, TemplateError};
pub use validation::{Format, Validation};

/// The instant type of Kubernetes' own fields.
pub use k8s_openapi::jiff::Timestamp;

/// Keeps defaults out of stored objects, and out of the schema, where the API server would write them back in.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
