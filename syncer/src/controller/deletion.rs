//! What follows once a Share or FleetShare is gone: its revisions are deleted, and a Share's copies pruned.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_api::Prune;
use podshare_plan::{
    copy::{PruneRecord, ReadBy},
    share::{AnyShare, Identity},
};
use podshare_runtime::{ApiError, Backoff};

use super::{Targets, in_turn};
use crate::{
    context::Context,
    index::ADOPTION_DELAY,
    store::{self, Store},
};

/// How long revisions wait for their Share to come back, after a restore or an orphaning deletion.
const KEPT: Duration = Duration::from_secs(3600);

/// Cleans up after an object, of which `last` is the last state if that was seen. A new leader can resume at any step.
pub async fn clean_up<T: Targets>(context: Arc<Context>, targets: Arc<T>, id: Identity, last: Option<AnyShare>) {
    let store = context.store(&id);
    let is_orphaned = last.as_ref().is_some_and(AnyShare::is_orphaning) || retry(|| store.was_orphaned()).await;
    let record = retry(|| settle_record(&store, last.as_ref(), is_orphaned)).await;
    if !is_orphaned {
        retry(|| store.remove_owned()).await;
    }
    let are_copies_going = record.as_ref().is_some_and(|record| record.prune != Prune::Never);
    let free_sources = || context.index.set_sources(&id, ReadBy::Deleted, []);
    let pruning = async {
        if let Some(record) = record {
            targets.prune(record).await;
            retry(|| store.remove_prune_record()).await;
        }
    };
    // Its sources stay protected for a moment: a Share that would adopt one may be deleted by the same command.
    let delay = async {
        tokio::time::sleep(ADOPTION_DELAY).await;
        if !are_copies_going {
            free_sources();
        }
    };
    tokio::join!(pruning, delay);
    free_sources();
}

/// Leaves the prune record unless the copies were orphaned, and returns it.
async fn settle_record(
    store: &Store,
    last: Option<&AnyShare>,
    is_orphaned: bool,
) -> Result<Option<PruneRecord>, ApiError> {
    let stored = store.read_prune_record().await?;
    let Some(stored) = stored.filter(|_| !is_orphaned) else { return store.remove_prune_record().await.map(|()| None) };
    // The spec may have been edited just before the deletion.
    let spec = last.and_then(|last| last.spec.as_ref());
    let latest = spec.map(|spec| PruneRecord::new(&stored.share, spec.share(), stored.sources.clone()));
    match latest.filter(|latest| (latest.prune, &latest.sources) != (stored.prune, &stored.sources)) {
        Some(latest) => store.write_prune_record(&latest).await.map(|()| Some(latest)),
        None => Ok(Some(stored)),
    }
}

/// Deletes the revisions that have been without a Share for [`KEPT`]. `since` says when each UID's were first found so.
pub async fn sweep(
    context: &Context,
    kind: &str,
    live: &HashSet<String>,
    since: &mut HashMap<String, Instant>,
) -> Result<(), ApiError> {
    let mut all = store::ownerless(&context.client, &context.scope.own_namespace).await?;
    all.retain(|uid, history| history.owner.kind == kind && !live.contains(uid));
    since.retain(|uid, _| all.contains_key(uid));
    for (uid, mut history) in all {
        if since.entry(uid).or_insert_with(Instant::now).elapsed() >= KEPT {
            context.store(&history.owner).remove_all(&mut history).await?;
        }
    }
    Ok(())
}

async fn retry<T, F: Future<Output = Result<T, ApiError>>>(attempt: impl Fn() -> F) -> T {
    Backoff::insist(|| in_turn(attempt()), |error| tracing::warn!("{error}")).await
}
