//! Reads, writes and deletes the Secrets of revisions.
//!
//! Revision N of the object with UID U is a head, `podshare-U-N`, and its parts, `podshare-U-N-I`. The head is written
//! last and deleted first: a revision exists if its head does.

use std::{collections::HashMap, sync::Arc};

use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use podshare_api::{Content, Kind, Object, ObjectRef, Recipe, Revision, Timestamp, names};
use podshare_plan::{
    revision::{Entries, Head, History, Stored},
    share::Identity,
};
use podshare_runtime::{Address, ApiError, Client, Preconditions, Resource};
use serde::de::IgnoredAny;

/// Annotation on a head or part: `KIND/NAME` of its object. An orphaning deletion takes the owner reference away.
const OWNER: &str = "podshare.dev/owner";

/// Why a revision cannot be read or stored.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("revision {0} was stored by a newer podshare; upgrade this one")]
    NewerFormat(Revision),
}

/// The heads and parts that exist, by UID: of one object, or of all.
pub(super) async fn list(
    client: &Client,
    namespace: &str,
    uid: Option<&str>,
) -> Result<HashMap<String, History>, ApiError> {
    let selector = uid.map_or(names::REVISION_OF.into(), |uid| format!("{}={uid}", names::REVISION_OF));
    let query = Resource::SECRET.within(namespace).labels(selector).metadata_only();
    let mut all = HashMap::new();
    let note = |object: Object| {
        let (uid, (kind, name)) = (object.label(names::REVISION_OF)?, object.annotation(OWNER)?.split_once('/')?);
        let numbers = object.metadata.name.as_ref()?.strip_prefix(&format!("podshare-{uid}-"))?;
        let kind = if kind == Resource::FLEET_SHARE.kind { Resource::FLEET_SHARE } else { Resource::SHARE }.kind;
        let owner = Identity { kind, name: name.into(), uid: uid.into() };
        let history = all.entry(uid.to_owned()).or_insert_with(|| History::new(owner));
        if let Some((revision, part)) = numbers.split_once('-') {
            history.parts.insert((Revision(revision.parse().ok()?), part.parse().ok()?));
        } else {
            let stored = Stored { created: object.metadata.creation_timestamp?.0, sources: Vec::new() };
            history.revisions.insert(Revision(numbers.parse().ok()?), stored);
        }
        Some(())
    };
    client.list(&query, note).await?;
    Ok(all)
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

    /// Which revisions there are, without their sources or content.
    pub async fn list(&self) -> Result<History, ApiError> {
        Ok(list(&self.client, &self.namespace, Some(&self.uid)).await?.remove(&self.uid).unwrap_or_default())
    }

    /// Leaves in `history` the content of exactly these revisions.
    pub async fn load(&self, history: &mut History, revisions: &[Revision]) -> Result<(), Error> {
        history.recipes.retain(|revision, _| revisions.contains(revision));
        for revision in revisions {
            if history.revisions.contains_key(revision) && !history.recipes.contains_key(revision) {
                history.recipes.insert(*revision, self.recipe(*revision).await?.map(Arc::new));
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
    ) -> Result<(), ApiError> {
        let ((head, parts), owner) = (Head::encode(&recipe), &history.owner);
        history.parts.extend((0..parts.len()).map(|part| (revision, part)));
        let parts = parts.into_iter().enumerate();
        try_join_all(parts.map(|(part, entries)| self.write(owner, revision, Some(part), entries))).await?;
        self.write(owner, revision, None, head).await?;
        history.insert(revision, recipe, Timestamp::now());
        Ok(())
    }

    /// Deletes a revision.
    pub(crate) async fn remove(&self, history: &mut History, revision: Revision) -> Result<(), ApiError> {
        if history.revisions.contains_key(&revision) {
            self.client.delete(&self.address(revision, None), Preconditions::default()).await?;
            history.revisions.remove(&revision);
        }
        for (_, part) in history.parts.iter().filter(|(of, _)| *of == revision) {
            self.client.delete(&self.address(revision, Some(*part)), Preconditions::default()).await?;
        }
        history.parts.retain(|(of, _)| *of != revision);
        Ok(())
    }

    /// Whether `--cascade=orphan` was at work, perhaps while no syncer ran. It leaves the revisions without an owner.
    pub(crate) async fn was_orphaned(&self) -> Result<bool, ApiError> {
        let of_object = format!("{}={}", names::REVISION_OF, self.uid);
        let revisions = Resource::SECRET.within(&self.namespace).labels(of_object).metadata_only();
        let is_orphan = |revision: Object| revision.metadata.owner_references.unwrap_or_default().is_empty();
        Ok(self.client.list(&revisions, is_orphan).await?.contains(&true))
    }

    /// The objects that a revision was made from.
    pub(super) async fn sources(&self, revision: Revision) -> Result<Vec<ObjectRef>, ApiError> {
        Ok(self.read(revision, None).await?.as_ref().and_then(Head::decode).map(Head::sources).unwrap_or_default())
    }

    /// `None` if the revision is missing, in part or whole, or damaged.
    async fn recipe(&self, revision: Revision) -> Result<Option<Recipe>, Error> {
        let head = self.read(revision, None).await?.unwrap_or_default();
        if Head::is_too_new(&head) {
            return Err(Error::NewerFormat(revision));
        }
        let Some(head) = Head::decode(&head) else { return Ok(None) };
        let parts = try_join_all((0..head.parts()).map(|part| self.read(revision, Some(part)))).await?;
        Ok(parts.into_iter().collect::<Option<_>>().and_then(|parts| head.assemble(parts)))
    }

    fn name(&self, revision: Revision, part: Option<usize>) -> String {
        format!("podshare-{}-{revision}{}", self.uid, part.map(|part| format!("-{part}")).unwrap_or_default())
    }

    fn address(&self, revision: Revision, part: Option<usize>) -> Address {
        Resource::SECRET.named(Some(&self.namespace), &self.name(revision, part))
    }

    async fn read(&self, revision: Revision, part: Option<usize>) -> Result<Option<Entries>, ApiError> {
        let object = self.client.get::<Object>(&self.address(revision, part)).await?;
        Ok(object.map(|object| Content::stored(Kind::Secret, &object).entries))
    }

    async fn write(
        &self,
        owner: &Identity,
        revision: Revision,
        part: Option<usize>,
        entries: Entries,
    ) -> Result<(), ApiError> {
        let (api_version, kind, name) = (names::API_VERSION.into(), owner.kind.into(), owner.name.to_string());
        let metadata = ObjectMeta {
            name: Some(self.name(revision, part)),
            labels: Some([(names::REVISION_OF.into(), self.uid.clone())].into()),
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
        let content = Content { kind: Kind::Secret, secret_type: Some("podshare.dev/revision".into()), entries };
        let object = Object { immutable: Some(true), ..content.to_object(metadata) };
        let address = self.address(revision, part);
        match self.client.create::<IgnoredAny>(&address, &object).await {
            Err(error) if error.is_already_exists() => {
                self.client.delete(&address, Preconditions::default()).await?;
                self.client.create::<IgnoredAny>(&address, &object).await.map(drop)
            }
            created => created.map(drop),
        }
    }
}
