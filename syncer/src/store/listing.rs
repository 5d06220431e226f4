//! Finds out which revisions there are, and whose.

use futures::{StreamExt, TryStreamExt, stream};
use podshare_api::{Object, Revision, names};
use podshare_plan::{
    revision::{Head, History, Record, Stored},
    share::Identity,
};
use podshare_runtime::{ApiError, Client, Resource};

use super::{
    Histories, Store,
    revisions::{OWNER, RECORD},
};

const READS_AT_ONCE: usize = 16;

/// The heads and parts that match a label selector and pass `keep`, by UID. Nothing is read but their metadata.
pub async fn list(
    client: &Client,
    namespace: &str,
    selector: &str,
    keep: impl Fn(&Object) -> bool + Sync,
) -> Result<Histories, ApiError> {
    let mut all = Histories::new();
    let note = |object: Object| {
        let (uid, (kind, name)) = (object.label(names::REVISION_OF)?, object.annotation(OWNER)?.split_once('/')?);
        let numbers =
            object.metadata.name.as_ref().filter(|_| keep(&object))?.strip_prefix(&format!("podshare-{uid}-"))?;
        let kind = if kind == Resource::FLEET_SHARE.kind { Resource::FLEET_SHARE } else { Resource::SHARE }.kind;
        let owner = Identity { kind, name: name.into(), uid: uid.into() };
        let history = all.entry(uid.to_owned()).or_insert_with(|| History::new(owner));
        if let Some((revision, part)) = numbers.split_once('-') {
            history.parts.insert((Revision(revision.parse().ok()?), part.into()));
        } else {
            let stored = Stored { created: object.metadata.creation_timestamp?.0, ..Stored::default() };
            history.revisions.insert(Revision(numbers.parse().ok()?), stored.into());
        }
        Some(())
    };
    client.list(&Resource::SECRET.within(namespace).labels(selector).metadata_only(), note).await?;
    Ok(all)
}

/// The same, with the sources and the record of each revision.
pub async fn read(
    client: &Client,
    namespace: &str,
    selector: &str,
    keep: impl Fn(&Object) -> bool + Sync,
) -> Result<Histories, ApiError> {
    let (mut all, mut reads) = (list(client, namespace, selector, keep).await?, Vec::new());
    for (uid, history) in &mut all {
        for (revision, stored) in &mut history.revisions {
            reads.push(describe(Store::new(client, namespace, uid), *revision, stored));
        }
    }
    stream::iter(reads).buffer_unordered(READS_AT_ONCE).try_collect::<()>().await?;
    Ok(all)
}

async fn describe(store: Store, revision: Revision, stored: &mut Stored) -> Result<(), ApiError> {
    if let Some(head) = store.read(revision, None).await?.as_ref().and_then(Head::decode) {
        (stored.kind, stored.sources) = (head.kind(), head.sources());
    }
    stored.record = store.read(revision, Some(RECORD)).await?.as_ref().and_then(Record::decode);
    Ok(())
}

/// Whether a restore or `--cascade=orphan` has left this Secret without an owner reference.
pub fn is_ownerless(secret: &Object) -> bool {
    secret.metadata.owner_references.as_ref().is_none_or(Vec::is_empty)
}

/// All such revisions.
pub async fn ownerless(client: &Client, namespace: &str) -> Result<Histories, ApiError> {
    list(client, namespace, names::REVISION_OF, is_ownerless).await
}
