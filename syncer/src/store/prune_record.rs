//! Stores each Share's [`PruneRecord`] as the Secret `podshare-UID-prune`, which has no owner and so outlives the Share.
//!
//! A missing Share alone proves nothing, since a cluster may be half restored. A record without its Share proves a
//! deletion, if it is the very object that the syncer wrote: it holds its own UID, which a restore changes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::{Content, Entry, Kind, Object, names};
use podshare_plan::copy::PruneRecord;
use podshare_runtime::{Address, ApiError, Client, Preconditions, Resource};
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::Store;

const KEY: &str = "prune.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    own_uid: Option<String>,
    #[serde(flatten)]
    record: PruneRecord,
}

/// The UID of each Share that has a record, and the record unless it was restored or is damaged.
pub async fn list(client: &Client, namespace: &str) -> Result<Vec<(String, Option<PruneRecord>)>, ApiError> {
    let query = Resource::SECRET.within(namespace).labels(names::PRUNE_RECORD_OF);
    let read = |secret: Object| (secret.label(names::PRUNE_RECORD_OF).unwrap_or_default().to_owned(), decode(&secret));
    client.list(&query, read).await
}

fn decode(secret: &Object) -> Option<PruneRecord> {
    let stored: Stored =
        serde_json::from_slice(&Content::stored(Kind::Secret, secret).entries.get(KEY)?.bytes()).ok()?;
    (stored.own_uid == secret.metadata.uid).then_some(stored.record)
}

impl Store {
    pub(crate) async fn read_prune_record(&self) -> Result<Option<PruneRecord>, ApiError> {
        Ok(self.client.get(&self.prune_record()).await?.as_ref().and_then(decode))
    }

    pub(crate) async fn write_prune_record(&self, record: &PruneRecord) -> Result<(), ApiError> {
        let address = self.prune_record();
        let mut secret: Object = match self.client.get(&address).await? {
            Some(present) => present,
            None => {
                let labels = [(names::PRUNE_RECORD_OF.into(), self.uid.clone())].into();
                let metadata =
                    ObjectMeta { name: Some(self.record_name()), labels: Some(labels), ..Default::default() };
                let secret_type = Some("podshare.dev/prune-record".into());
                self.client.create(&address, &Object { metadata, secret_type, ..Object::default() }).await?
            }
        };
        let stored = Stored { own_uid: secret.metadata.uid.clone(), record: record.clone() };
        let json = Entry::binary(&serde_json::to_vec(&stored).unwrap_or_default());
        secret.data = Some([(KEY.to_owned(), json.wire())].into());
        self.client.replace::<IgnoredAny>(&address, &secret).await.map(drop)
    }

    /// It looks first, because each new leader cleans up again after a Share whose revisions are kept.
    pub(crate) async fn remove_prune_record(&self) -> Result<(), ApiError> {
        let Some(ObjectMeta { uid, .. }) = self.client.get_metadata(&self.prune_record()).await? else { return Ok(()) };
        self.client.delete(&self.prune_record(), Preconditions { uid, resource_version: None }).await
    }

    fn record_name(&self) -> String {
        format!("podshare-{}-prune", self.uid)
    }

    fn prune_record(&self) -> Address {
        Resource::SECRET.named(Some(&self.namespace), &self.record_name())
    }
}
