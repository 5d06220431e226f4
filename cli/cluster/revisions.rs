//! The stored revisions of a Share or FleetShare.

use anyhow::{Context, Result, ensure};
use podshare_api::{Recipe, Revision};
use podshare_plan::revision::History;
use podshare_syncer::store::Store;

use super::{Cluster, Install, Tracked};
use crate::output::some_of;

/// The revisions that are whole, with their content. Reading them needs the right to Secrets in podshare's namespace.
pub async fn read(cluster: &Cluster, install: &Install, tracked: &Tracked) -> Result<History> {
    let Some(uid) = &tracked.metadata.uid else { return Ok(History::default()) };
    let store = Store::new(&cluster.client, &install.scope.own_namespace, uid);
    let mut history = store.list().await.context("revisions are kept in Secrets")?;
    let all: Vec<_> = history.revisions.keys().copied().collect();
    store.load(&mut history, &all).await?;
    history.revisions.retain(|revision, _| history.recipes.get(revision).is_some_and(Option::is_some));
    Ok(history)
}

/// The content of the revision that a user names.
pub fn get(history: &History, number: Revision) -> Result<&Recipe> {
    let stored = some_of(history.revisions.keys().rev());
    let others = if stored.is_empty() { ", nor is any other".into() } else { format!("; these are: {stored}") };
    Ok(history.recipe(number).with_context(|| format!("revision {number} is not stored{others}"))?)
}

/// The same, if the syncer would accept it as the `pinnedRevision` of this spec.
pub fn pinnable<'a>(history: &'a History, number: Revision, tracked: &Tracked) -> Result<&'a Recipe> {
    let recipe = get(history, number)?;
    ensure!(
        recipe.is_made_from(tracked.spec.sources()),
        "revision {number} was made from other sources than {} names now; name those again to pin it",
        tracked.address()
    );
    Ok(recipe)
}
