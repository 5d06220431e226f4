//! The failing targets of a Share, also those past the first 50 that its status lists.

use podshare_api::{Failure, Recipe, names};
use podshare_runtime::{ApiError, Resource};

use crate::{
    cluster::{Cluster, Tracked, permitted},
    model::{self, Outcome, State, World},
};

/// The failures that status lists, and those of the rest that follow from the spec and from what has the copy's name. A
/// write that was refused does not. `world` holds the namespaces and the copies.
pub async fn of(
    cluster: &Cluster,
    tracked: &Tracked,
    world: &World,
    only: Option<&str>,
) -> Result<Vec<Failure>, ApiError> {
    let (status, kind) = (tracked.summary(), tracked.spec.share().kind());
    let mut failures = status.failures.clone();
    let last = status.failures.last().filter(|_| status.failed as usize > failures.len() && tracked.is_observed());
    let Some((share, last)) = tracked.share().zip(last) else { return Ok(failures) };
    let Ok(recipe) = Recipe::new(&share.spec, |_| Some(model::stand_in(&share.spec))) else { return Ok(failures) };

    let mut world = world.clone();
    cluster.load_shares(&mut world).await?;
    for within in [None, only] {
        let others = Resource::from(kind).all().within(within).labels(format!("{}!={}", names::SHARE, tracked.name()));
        if permitted(cluster.load(&mut world, kind, others.name(share.spec.copy_name())).await)?.is_some() {
            break;
        }
    }
    for Outcome { namespace, state, .. } in
        world.sync(&share, &recipe, None).into_iter().chain(world.absent(&share.spec.targets))
    {
        if let (State::Failed(problem), true) = (state, namespace > last.namespace) {
            failures.push(Failure { namespace, reason: problem.reason.into(), message: problem.message });
        }
    }
    failures.sort();
    Ok(failures)
}
