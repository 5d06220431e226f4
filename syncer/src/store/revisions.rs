//! Reads, writes and deletes the Secrets of revisions.
//!
//! Revision N of the object with UID U is a head, `podshare-U-N`, its parts, `podshare-U-N-I`, and its record,
//! `podshare-U-N-record`. The head is written last and deleted first: a revision exists if its head does.

use std::sync::Arc;

use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use podshare_api::{Content, Exposure, KeyMapping, Kind, Object, Recipe, Revision, names};
use podshare_plan::{
    revision::{Entries, Head, History, Record},
    share::Identity,
};
use podshare_runtime::{Address, ApiError, Client, Preconditions, Resource};
use serde::de::IgnoredAny;

use super::{
    listing::{self, is_ownerless},
    one_of_few_reads,
};

/// Annotation on a head or part: `KIND/NAME` of its object. An orphaning deletion takes the owner reference away.
pub(super) const OWNER: &str = "podshare.dev/owner";
/// Ends the name of a record.
pub(super) const RECORD: &str = "record";

/// Why a revision cannot be read or stored.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("revision {0} was stored by a newer podshare; upgrade this one")]
    NewerFormat(Revision),
    #[error("the Secrets of revision {0} are deleted or damaged")]
    Lost(Revision),
}

/// Where the history of one Share or FleetShare is kept.
pub struct Store {
    pub(super) client: Client,
    /// podshare's own.
    pub(super) namespace: String,
    pub(super) uid: String,
}

impl Store {
    /// The store of the object with this UID.
    pub fn new(client: &Client, namespace: &str, uid: &str) -> Self {
        Self { client: client.clone(), namespace: namespace.into(), uid: uid.into() }
    }

    /// Which revisions there are, with their sources and records and without their content.
    pub async fn history(&self) -> Result<History, ApiError> {
        let all = listing::read(&self.client, &self.namespace, &self.selector(), |_| true).await?;
        Ok(all.into_values().next().unwrap_or_default())
    }

    /// Leaves in `history` the content of exactly these revisions.
    pub async fn load(&self, history: &mut History, revisions: &[Revision]) -> Result<(), Error> {
        history.recipes.retain(|revision, _| revisions.contains(revision));
        for revision in revisions {
            if let Some(record) = history.record(Some(*revision)).filter(|_| !history.recipes.contains_key(revision)) {
                let recipe = self.recipe(*revision, &record.keys, &record.exposure).await?;
                history.recipes.insert(*revision, recipe.map(Arc::new));
            }
        }
        Ok(())
    }

    /// Stores a revision, in place of what a crash may have left under its number.
    pub(crate) async fn insert(
        &self,
        history: &mut History,
        revision: Revision,
        recipe: Recipe,
        record: Record,
    ) -> Result<(), ApiError> {
        let ((head, parts), owner) = (Head::encode(&recipe), &history.owner);
        let parts = parts.into_iter().enumerate().map(|(at, entries)| (at.to_string(), entries));
        let (names, parts): (Vec<_>, Vec<_>) = parts.chain([(RECORD.into(), record.encode())]).unzip();
        history.parts.extend(names.iter().map(|part| (revision, part.clone())));
        try_join_all(names.iter().zip(parts).map(|(part, entries)| self.write(owner, revision, Some(part), entries)))
            .await?;
        self.write(owner, revision, None, head).await?;
        history.insert(revision, recipe, record);
        Ok(())
    }

    /// Rewrites a revision's record, or makes it.
    pub(crate) async fn update(
        &self,
        history: &mut History,
        revision: Revision,
        record: Record,
    ) -> Result<(), ApiError> {
        history.parts.insert((revision, RECORD.into()));
        self.write(&history.owner, revision, Some(RECORD), record.encode()).await?;
        history.set_record(revision, record);
        Ok(())
    }

    /// Deletes a revision.
    pub(crate) async fn remove(&self, history: &mut History, revision: Revision) -> Result<(), ApiError> {
        if history.revisions.contains_key(&revision) {
            self.client.delete(&self.address(revision, None), Preconditions::default()).await?;
            history.revisions.remove(&revision);
        }
        for (_, part) in history.parts.iter().filter(|(of, _)| *of == revision) {
            self.client.delete(&self.address(revision, Some(part)), Preconditions::default()).await?;
        }
        history.parts.retain(|(of, _)| *of != revision);
        Ok(())
    }

    /// Deletes every revision, the oldest first.
    pub(crate) async fn remove_all(&self, history: &mut History) -> Result<(), ApiError> {
        for revision in history.expired(0, &[]) {
            self.remove(history, revision).await?;
        }
        Ok(())
    }

    /// Does the garbage collector's work, which it cannot once the CRD is gone. Whatever a restore brings meanwhile stays.
    pub(crate) async fn remove_owned(&self) -> Result<(), ApiError> {
        let query = Resource::SECRET.within(&self.namespace).labels(self.selector()).metadata_only();
        let owned = |secret: Object| (!is_ownerless(&secret)).then_some(secret.metadata);
        for ObjectMeta { name, uid, .. } in self.client.list(&query, owned).await?.into_iter().flatten() {
            let address = Resource::SECRET.named(Some(&self.namespace), &name.unwrap_or_default());
            self.client.delete(&address, Preconditions { uid, resource_version: None }).await?;
        }
        Ok(())
    }

    /// Whether `--cascade=orphan` was at work, perhaps while no syncer ran. It leaves the revisions without an owner.
    pub(crate) async fn was_orphaned(&self) -> Result<bool, ApiError> {
        Ok(!listing::list(&self.client, &self.namespace, &self.selector(), is_ownerless).await?.is_empty())
    }

    fn selector(&self) -> String {
        format!("{}={}", names::REVISION_OF, self.uid)
    }

    /// `None` if the revision is missing, in part or whole, or damaged.
    pub(super) async fn recipe(
        &self,
        revision: Revision,
        keys: &[KeyMapping],
        exposure: &Exposure,
    ) -> Result<Option<Recipe>, Error> {
        let head = self.read(revision, None).await?.unwrap_or_default();
        if Head::is_too_new(&head) {
            return Err(Error::NewerFormat(revision));
        }
        let Some(head) = Head::decode(&head) else { return Ok(None) };
        let names: Vec<_> = (0..head.parts()).map(|at| at.to_string()).collect();
        let parts = one_of_few_reads(try_join_all(names.iter().map(|part| self.read(revision, Some(part))))).await?;
        Ok(parts.into_iter().collect::<Option<_>>().and_then(|parts| head.assemble(parts, keys, exposure)))
    }

    fn name(&self, revision: Revision, part: Option<&str>) -> String {
        format!("podshare-{}-{revision}{}", self.uid, part.map(|part| format!("-{part}")).unwrap_or_default())
    }

    fn address(&self, revision: Revision, part: Option<&str>) -> Address {
        Resource::SECRET.named(Some(&self.namespace), &self.name(revision, part))
    }

    pub(super) async fn read(&self, revision: Revision, part: Option<&str>) -> Result<Option<Entries>, ApiError> {
        let object = self.client.get::<Object>(&self.address(revision, part)).await?;
        Ok(object.map(|object| Content::stored(Kind::Secret, &object).entries))
    }

    /// Writes a head, part or record, in place of whatever has its name.
    pub(super) async fn write(
        &self,
        owner: &Identity,
        revision: Revision,
        part: Option<&str>,
        entries: Entries,
    ) -> Result<(), ApiError> {
        let (address, is_record) = (self.address(revision, part), part == Some(RECORD));
        let content = Content { kind: Kind::Secret, secret_type: Some("podshare.dev/revision".into()), entries };
        // A record keeps its metadata, or it could get back the owner reference that an orphaning deletion has just taken.
        if is_record && let Some(metadata) = self.client.get_metadata(&address).await? {
            return self.client.replace::<IgnoredAny>(&address, &content.to_object(metadata)).await.map(drop);
        }
        let (api_version, kind, name) = (names::API_VERSION.into(), owner.kind.into(), owner.name.to_string());
        let metadata = ObjectMeta {
            name: Some(self.name(revision, part)),
            labels: Some(
                [(names::REVISION_OF.into(), self.uid.clone()), (names::REVISION_OF_NAME.into(), name.clone())].into(),
            ),
            annotations: Some([(OWNER.into(), format!("{kind}/{name}"))].into()),
            owner_references: Some(vec![OwnerReference {
                api_version,
                kind,
                name,
                uid: self.uid.clone(),
                ..Default::default()
            }]),
            ..ObjectMeta::default()
        };
        let object = Object { immutable: (!is_record).then_some(true), ..content.to_object(metadata) };
        match self.client.create::<IgnoredAny>(&address, &object).await {
            Err(error) if error.is_already_exists() => {
                self.client.delete(&address, Preconditions::default()).await?;
                self.client.create::<IgnoredAny>(&address, &object).await.map(drop)
            }
            created => created.map(drop),
        }
    }
}
