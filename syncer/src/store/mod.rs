//! Keeps each Share's and FleetShare's [`History`] as Secrets in podshare's namespace.

mod prune_record;
mod revisions;

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use podshare_plan::{revision::History, share::Identity};
use podshare_runtime::{ApiError, Client, Resource};

pub use self::revisions::{Error, Store};

const READS_AT_ONCE: usize = 16;

/// The history of each Share and FleetShare, by UID.
pub type Histories = HashMap<String, History>;

/// Reads every history, with the sources of each revision and without its content.
pub async fn read_all(client: &Client, namespace: &str) -> Result<Histories, ApiError> {
    let (mut all, mut reads) = (revisions::list(client, namespace, None).await?, Vec::new());
    for (uid, history) in &mut all {
        for (revision, stored) in &mut history.revisions {
            let store = Store::new(client, namespace, uid);
            reads.push(async move { store.sources(*revision).await.map(|sources| stored.sources = sources) });
        }
    }
    stream::iter(reads).buffer_unordered(READS_AT_ONCE).try_collect::<()>().await?;
    for (uid, record) in prune_record::list(client, namespace).await? {
        // The record outlasts the revisions, so it may be all that names the owner.
        let name = record.as_ref().map_or("", |record| &record.share).into();
        let owner = Identity { kind: Resource::SHARE.kind, name, uid: uid.clone() };
        all.entry(uid).or_insert_with(|| History::new(owner)).prune_record = record;
    }
    Ok(all)
}
