//! Holds an object by a finalizer, from before its first target is written until the last has been cleared.

use podshare_plan::status::Problem;
use podshare_runtime::ApiError;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Audience, Identity, Observation, Snapshot, Spec};
use crate::Context;

const MOST_NAMED: usize = 10;

/// Where an object stands between creation and deletion.
pub enum Life {
    /// Its targets may be served.
    GoesOn,
    /// There is nothing to do until it, or a target, has changed.
    Changes,
    /// Its deletion waits for targets that need somebody's help.
    Lingers(Box<Observation>, Problem),
}

impl<S: Spec> Snapshot<S> {
    /// Whether it has our finalizer.
    pub(super) fn is_held(&self) -> bool {
        self.finalizers.iter().any(|name| Some(name.as_str()) == S::FINALIZER)
    }

    /// Whether it has the finalizer that `--cascade=orphan` adds, until the garbage collector has done its part.
    pub(super) fn is_orphaning(&self) -> bool {
        self.finalizers.iter().any(|name| name == "orphan")
    }
}

/// Adds the finalizer to a living object, and takes it off a deleted one that has no target left.
pub(super) async fn finalize<A: Audience>(
    context: &Context,
    identity: &Identity,
    audience: &A,
    snapshot: &Snapshot<A::Spec>,
) -> Result<Life, ApiError> {
    let Some(ours) = A::Spec::FINALIZER else { return Ok(Life::GoesOn) };
    let mut finalizers: Vec<_> = snapshot.finalizers.iter().map(String::as_str).filter(|name| *name != ours).collect();
    if !snapshot.deleting {
        if snapshot.is_held() {
            return Ok(Life::GoesOn);
        }
        finalizers.push(ours);
    } else if !snapshot.is_orphaning() && !context.shelf(&identity.uid).was_orphaned().await? {
        let left = audience.withdraw(snapshot.declared.as_ref().map(|object| &object.spec));
        if !left.tally.failures.is_empty() {
            let problem = waiting_for(&left);
            return Ok(Life::Lingers(Box::new(left), problem));
        } else if left.tally.busy {
            return Ok(Life::Changes);
        }
    }
    let patch = json!({"metadata": {"resourceVersion": snapshot.version, "finalizers": finalizers}});
    context.client.merge_patch::<IgnoredAny>(&identity.resource.named(None, &identity.name), &patch).await?;
    Ok(Life::Changes)
}

fn waiting_for(left: &Observation) -> Problem {
    let mut names: Vec<_> = left.tally.failures.iter().map(|failure| failure.namespace.as_str()).collect();
    names.sort_unstable();
    let more = if names.len() > MOST_NAMED { format!(" and {} more", names.len() - MOST_NAMED) } else { String::new() };
    names.truncate(MOST_NAMED);
    let names = names.join(", ");
    let cure = "to leave a cluster as it is, delete the Secret that registers it";
    Problem::new("DeletionWaiting", format!("the deletion waits for {names}{more}; {cure}"))
}
