//! What follows once a Share or FleetShare is gone: its revisions are deleted, and a Share's copies pruned.

use std::sync::Arc;

use podshare_api::Prune;
use podshare_plan::copy::{PruneRecord, ReadBy};
use podshare_runtime::{ApiError, Backoff};

use super::{Controller, Identity, Snapshot, Spec};
use crate::{
    Context,
    index::ADOPTION_DELAY,
    revisions::{self, Shelf},
};

/// Cleans up after an object, of which `last` is the last state if that was seen. A new leader can resume at any step.
pub async fn clean_up<C: Controller>(
    context: Arc<Context>,
    controller: Arc<C>,
    identity: Identity,
    last: Option<Snapshot<C::Spec>>,
) {
    let shelf = context.shelf(&identity.uid);
    // First, because the revisions are what tells an orphaning deletion from any other.
    let record = retry(|| settle_record(&shelf, last.as_ref())).await;
    retry(|| remove_revisions(&shelf)).await;
    let are_copies_going = record.as_ref().is_some_and(|record| record.prune != Prune::Never);
    let free_sources = || context.index.set_sources(&identity.reader(ReadBy::Deleted), []);
    let pruning = async {
        if let Some(record) = record {
            controller.prune(record).await;
            retry(|| shelf.remove_prune_record()).await;
        }
    };
    // The Share that would take one of its sources now may be the next to go in the same command.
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
async fn settle_record<S: Spec>(shelf: &Shelf, last: Option<&Snapshot<S>>) -> Result<Option<PruneRecord>, ApiError> {
    let stored = shelf.load_prune_record().await?;
    let is_orphaned = last.is_some_and(Snapshot::is_orphaning) || shelf.was_orphaned().await?;
    let Some(stored) = stored.filter(|_| !is_orphaned) else { return shelf.remove_prune_record().await.map(|()| None) };
    // The spec may have been edited just before the deletion.
    let latest = last.and_then(|last| last.declared.as_ref()?.prune_record(stored.sources.clone()));
    match latest.filter(|latest| (latest.prune, &latest.sources) != (stored.prune, &stored.sources)) {
        Some(latest) => shelf.store_prune_record(&latest).await.map(|()| Some(latest)),
        None => Ok(Some(stored)),
    }
}

/// The garbage collector does this too, but not after `--cascade=orphan`.
async fn remove_revisions(shelf: &Shelf) -> Result<(), ApiError> {
    for (_, mut inventory) in revisions::inventory(&shelf.client, &shelf.namespace, Some(&shelf.uid)).await? {
        for revision in inventory.traces().collect::<Vec<_>>() {
            shelf.remove(&mut inventory, revision).await?;
        }
    }
    Ok(())
}

async fn retry<T, F: Future<Output = Result<T, ApiError>>>(attempt: impl Fn() -> F) -> T {
    let mut backoff = Backoff::default();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!("{error}"),
        }
        backoff.wait().await;
    }
}
