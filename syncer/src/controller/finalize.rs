//! Holds an object by a finalizer, from before its first target is written until the last has been cleared.

use podshare_plan::{check::Checks, counts::TargetCounts, share::AnyShare};
use podshare_runtime::ApiError;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Targets, in_turn};
use crate::context::Context;

/// Adds the finalizer to a living object, and takes it off a deleted one that has no target left.
///
/// Returns whether to reconcile it. A deleted one is reconciled only to report the targets that its deletion waits for.
pub async fn finalize<T: Targets>(
    context: &Context,
    targets: &T,
    share: &AnyShare,
    counts: &mut TargetCounts,
) -> Result<bool, ApiError> {
    let Some(ours) = T::FINALIZER.filter(|ours| share.deleting || !share.has_finalizer(ours)) else { return Ok(true) };
    let mut finalizers: Vec<_> = share.finalizers.iter().map(String::as_str).filter(|name| *name != ours).collect();
    if !share.deleting {
        finalizers.push(ours);
    } else if !share.is_orphaning() && !in_turn(context.store(&share.id).was_orphaned()).await? {
        targets.withdraw(&share.id);
        targets.count(share, &mut Checks::default(), counts);
        if counts.sums().desired > 0 {
            return Ok(counts.failed().next().is_some());
        }
    }
    let patch = json!({"metadata": {"resourceVersion": share.resource_version, "finalizers": finalizers}});
    in_turn(context.client.merge_patch::<IgnoredAny>(&T::RESOURCE.named(None, &share.id.name), &patch)).await?;
    Ok(false)
}
