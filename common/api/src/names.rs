//! Every label, annotation and fixed name that podshare reads or writes. All are public interface.

use crate::{Digest, StringMap};

/// The `apiVersion` of Share and FleetShare.
pub const API_VERSION: &str = "podshare.dev/v1alpha1";

/// The name under which `managedFields` lists podshare's writes.
pub const FIELD_MANAGER: &str = "podshare";

/// Label on a copy: its Share. Watches select by it; ownership is decided by [`COPY`].
pub const SHARE: &str = "podshare.dev/share";
/// Annotation on a copy: `SHARE/NAMESPACE/NAME`. It counts only if it names the object that carries it, so a
/// duplicate that somebody made of a copy is left alone.
pub const COPY: &str = "podshare.dev/copy";
/// Annotation on a copy: the [`Digest`] of its content.
pub const DIGEST: &str = "podshare.dev/digest";
/// Annotation on a copy: which other labels and annotations came from the Share, so that they can be taken off again.
pub const MANAGED: &str = "podshare.dev/managed";
/// Annotation on a copy that has been rewritten: the [`Changes`](crate::Changes) of its content.
pub const CHANGES: &str = "podshare.dev/changes";
/// podshare's own labels and annotations on a copy.
pub const COPY_MARKS: [&str; 5] = [SHARE, COPY, DIGEST, MANAGED, CHANGES];
/// The annotation in which kubectl keeps a whole manifest, values and all. It is never copied or shown.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Label on a source, demanded by `--require-shareable`.
pub const SHAREABLE: &str = "podshare.dev/shareable";
/// Label on the Secrets that store revisions: the UID of their Share or FleetShare.
pub const REVISION_OF: &str = "podshare.dev/revision-of";
/// Label on the same Secrets: that object's name, by which it finds them after a restore has changed its UID.
pub const REVISION_OF_NAME: &str = "podshare.dev/revision-of-name";
/// Annotation on a Share or source: why it was changed.
pub const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
/// Label on the Secret that says what a Share's deletion does to its copies: the UID of that Share.
pub const PRUNE_RECORD_OF: &str = "podshare.dev/prune-record-of";

/// Label on a namespace or Pod: [`ENABLED`] or [`DISABLED`].
pub const INJECT: &str = "podshare.dev/inject";
/// Turns [`INJECT`] or [`RESTART`] on.
pub const ENABLED: &str = "enabled";
/// Turns [`INJECT`] or [`RESTART`] off.
pub const DISABLED: &str = "disabled";
/// Annotation on a Pod: comma-separated Shares that it does not want.
pub const SKIP_SHARES: &str = "podshare.dev/skip-shares";
/// Annotation on a Pod: comma-separated containers to leave alone.
pub const SKIP_CONTAINERS: &str = "podshare.dev/skip-containers";
/// Annotation on a Pod or namespace: comma-separated Shares that a Pod must not run without.
pub const REQUIRE: &str = "podshare.dev/require";
/// Label on a Pod that uses, or had to skip, a Share: `"true"`.
pub const INJECTED: &str = "podshare.dev/injected";
/// Annotation on a Pod: [`Injected`](crate::Injected) as JSON.
pub const INJECTED_SHARES: &str = "podshare.dev/injected-shares";
/// Annotation on a Pod: [`Added`](crate::Added) as JSON.
pub const ADDED: &str = "podshare.dev/added";
/// Annotation on a Pod: [`Skipped`](crate::Skipped) as JSON.
pub const SKIPPED: &str = "podshare.dev/skipped";

/// Annotation on a ServiceAccount: JSON, from each of its `imagePullSecrets` that podshare added to
/// `SHARE/NAMESPACE/ACCOUNT`.
pub const PULL_SECRETS: &str = "podshare.dev/pull-secrets";

/// Annotation on a workload or its Pod template: whether podshare may restart it, [`ENABLED`] or [`DISABLED`].
pub const RESTART: &str = "podshare.dev/restart";
/// Annotation on a Pod template: podshare's last restart. Changing it is what rolls the workload.
pub const RESTARTED: &str = "podshare.dev/restarted";
/// Annotation on a Share or FleetShare: `REVISION/WAVE` or `REVISION/all`.
pub const APPROVE: &str = "podshare.dev/approve";
/// The wave of the targets that no named wave selects.
pub const REST_WAVE: &str = "rest";
/// In an approval, stands for every wave at once.
pub const ALL_WAVES: &str = "all";

/// Label on a member's Share and its content objects: their FleetShare. A hub manages a Share only if this
/// label equals the Share's name.
pub const FLEET_SHARE: &str = "podshare.dev/fleet-share";
/// Annotation on a member's Share: `HUB/CLUSTER`, the hub that wrote it and that hub's name for the member.
pub const HUB: &str = "podshare.dev/hub";
/// Annotation on a member's Share: `WAVE/TIME`, the member's wave and when its FleetShare left its stable revision.
/// The Share then reports its consumers.
pub const FLEET_WAVE: &str = "podshare.dev/fleet-wave";
/// Label on a Secret that registers a member by a kubeconfig: `"true"`.
pub const CLUSTER: &str = "podshare.dev/cluster";
/// Annotation on a cluster Secret: podshare's namespace in that member, if it is not the same as on the hub.
pub const MEMBER_NAMESPACE: &str = "podshare.dev/namespace";
/// Finalizer on a FleetShare, which holds it until its Shares are gone from the members.
pub const MEMBERS_FINALIZER: &str = "podshare.dev/members";
/// The type of a Secret in which a hub sends an overlay, so that a Share need not show the overlay's templates.
pub const OVERLAY_TYPE: &str = "podshare.dev/overlay";
/// The key that holds those templates, as a JSON object.
pub const OVERLAY_TEMPLATES: &str = ".podshare-templates.json";

/// The Secret in podshare's namespace that keys the digests of Secrets.
pub const DIGEST_KEY_SECRET: &str = "podshare-digest-key";
/// Where in that Secret the key stands.
pub const DIGEST_KEY_FIELD: &str = "key";

/// The value of [`COPY`] for a Share's copy at this place.
pub fn copy_marker(share: &str, namespace: &str, name: &str) -> String {
    format!("{share}/{namespace}/{name}")
}

/// The entries of an annotation that holds a comma-separated list.
pub fn listed(annotation: &str) -> impl Iterator<Item = &str> {
    annotation.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// The Share that an object belongs to, given its [`COPY`] annotation, namespace and name.
pub fn copy_owner<'a>(marker: &'a str, namespace: &str, name: &str) -> Option<&'a str> {
    let (share, place) = marker.split_once('/')?;
    (place.split_once('/') == Some((namespace, name))).then_some(share)
}

/// The Share that an object with these annotations is a copy of, and its [`DIGEST`].
pub fn copy_claim<'a>(
    annotations: Option<&'a StringMap>,
    namespace: &str,
    name: &str,
) -> Option<(&'a str, Option<Digest>)> {
    let share = copy_owner(annotations?.get(COPY)?, namespace, name)?;
    Some((share, annotations?.get(DIGEST).and_then(|digest| digest.parse().ok())))
}
