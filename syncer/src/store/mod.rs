//! Keeps each Share's and FleetShare's [`History`] as Secrets in podshare's namespace.

mod contents;
mod listing;
mod prune_record;
mod restore;
mod revisions;

use std::collections::HashMap;

use podshare_api::names;
use podshare_plan::{revision::History, share::Identity};
use podshare_runtime::{ApiError, Client, Resource};
use tokio::sync::Semaphore;

pub use self::revisions::{Error, Store};
pub(crate) use self::{contents::Contents, listing::ownerless, restore::Predecessors};

/// The history of each Share and FleetShare, by UID.
pub type Histories = HashMap<String, History>;

/// Reads every history, with the sources and the record of each revision, and without its content.
pub async fn read_all(client: &Client, namespace: &str) -> Result<Histories, ApiError> {
    let mut all = listing::read(client, namespace, names::REVISION_OF, |_| true).await?;
    for (uid, record) in prune_record::list(client, namespace).await? {
        // The record outlasts the revisions, so it may be all that names the owner.
        let name = record.as_ref().map_or("", |record| &record.share).into();
        let owner = Identity { kind: Resource::SHARE.kind, name, uid: uid.clone() };
        all.entry(uid).or_insert_with(|| History::new(owner)).prune_record = record;
    }
    Ok(all)
}

/// Makes a read of content when few others are under way, since each may take megabytes.
pub(crate) async fn one_of_few_reads<T>(read: impl Future<Output = T>) -> T {
    static READS: Semaphore = Semaphore::const_new(3);
    let _turn = READS.acquire().await;
    read.await
}
