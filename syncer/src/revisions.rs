//! Stores revisions as Secrets in podshare's namespace.
//!
//! Revision N of the object with UID U is a head, `podshare-U-N`, and one part for each input, `podshare-U-N-I`, so
//! that a source of 1 MiB fits. The head is written last and deleted first: a revision exists if its head does.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use podshare_api::{Content, Entry, Kind, Layer, Object, ObjectRef, Overlay, Recipe, Revision, Timestamp, names};
use podshare_plan::copy::{PruneRecord, ReadBy, Reader, ShareIndex};
use podshare_runtime::{Address, ApiError, Client, Preconditions, Resource};
use serde::{Deserialize, Serialize, de::IgnoredAny};

const FORMAT: u32 = 1;
const READS_AT_ONCE: usize = 16;
const HEAD_KEY: &str = "recipe.json";
/// Annotation on a head or part: `KIND/NAME` of its object. The owner reference may have been orphaned away.
const OWNER: &str = "podshare.dev/owner";

/// Why a revision cannot be read or stored.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("revision {0} was stored by a newer podshare; upgrade this one")]
    NewerFormat(Revision),
}

/// The Secrets that one object has stored.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// `KIND/NAME` of the object.
    pub owner: String,
    /// Each revision that exists, and when it was made.
    pub heads: BTreeMap<Revision, Timestamp>,
    parts: Vec<(Revision, usize)>,
    /// What each revision was made from.
    sources: BTreeMap<Revision, Vec<ObjectRef>>,
    pub prune_record: Option<PruneRecord>,
}

impl Inventory {
    /// The revisions of the object with this UID, as a reader of their sources.
    pub fn reader(&self, uid: &str) -> Reader {
        let (kind, name) = self.owner.split_once('/').unwrap_or_default();
        Reader { by: ReadBy::Revisions, kind: kind.into(), name: name.into(), uid: uid.into() }
    }

    /// Tells an index what the object reads, apart from its spec, if this comes from [`inventory_with_sources`].
    pub fn add_to(&self, uid: &str, index: &mut ShareIndex) {
        index.set_sources(&self.reader(uid), self.sources());
        index.set_sources(&Reader { by: ReadBy::AsOriginal, ..self.reader(uid) }, self.originals());
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = ObjectRef> {
        self.sources.values().flatten().cloned()
    }

    pub(crate) fn originals(&self) -> impl Iterator<Item = ObjectRef> {
        self.prune_record.iter().flat_map(|record| &record.originals).cloned()
    }

    /// Revisions of which there is any Secret, whole or not.
    pub(crate) fn traces(&self) -> impl Iterator<Item = Revision> {
        self.heads.keys().copied().chain(self.parts.iter().map(|(revision, _)| *revision))
    }
}

/// What is stored in podshare's namespace, by UID: of one object, or of all.
pub async fn inventory(
    client: &Client,
    namespace: &str,
    uid: Option<&str>,
) -> Result<HashMap<String, Inventory>, ApiError> {
    let selector = uid.map_or(names::REVISION_OF.into(), |uid| format!("{}={uid}", names::REVISION_OF));
    let query = Resource::SECRET.within(namespace).labels(selector).metadata_only();
    let mut all = HashMap::<String, Inventory>::new();
    let note = |object: Object| {
        let uid = object.label(names::REVISION_OF)?;
        let numbers = object.metadata.name.as_ref()?.strip_prefix(&format!("podshare-{uid}-"))?;
        let inventory = all.entry(uid.to_owned()).or_default();
        inventory.owner = object.annotation(OWNER)?.to_owned();
        match numbers.split_once('-') {
            Some((revision, part)) => inventory.parts.push((Revision(revision.parse().ok()?), part.parse().ok()?)),
            None => {
                inventory.heads.insert(Revision(numbers.parse().ok()?), object.metadata.creation_timestamp?.0);
            }
        }
        Some(())
    };
    client.list(&query, note).await?;
    Ok(all)
}

/// The [`inventory`] of all objects, with prune records and the sources of each revision. That takes a read of each head.
pub async fn inventory_with_sources(client: &Client, namespace: &str) -> Result<HashMap<String, Inventory>, ApiError> {
    let mut all = inventory(client, namespace, None).await?;
    let mut reads = Vec::new();
    for (uid, inventory) in &all {
        for &revision in inventory.heads.keys() {
            let shelf = Shelf { client: client.clone(), namespace: namespace.into(), uid: uid.clone() };
            reads.push(async move { shelf.head(revision).await.map(|head| (shelf.uid, revision, head)) });
        }
    }
    let mut heads = stream::iter(reads).buffer_unordered(READS_AT_ONCE);
    while let Some((uid, revision, head)) = heads.try_next().await? {
        let sources = serde_json::from_slice(&head).map(Head::sources).unwrap_or_default();
        all.entry(uid).or_default().sources.insert(revision, sources);
    }
    for (uid, record) in crate::prune_record::list(client, namespace).await? {
        let inventory = all.entry(uid).or_default();
        // The record outlasts the revisions, which name the owner otherwise.
        record.iter().for_each(|record| inventory.owner = format!("{}/{}", Resource::SHARE.kind, record.share));
        inventory.prune_record = record;
    }
    Ok(all)
}

/// The stored revisions of one Share or FleetShare.
#[derive(Clone)]
pub struct Shelf {
    pub client: Client,
    /// podshare's own.
    pub namespace: String,
    pub uid: String,
}

#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    format: u32,
    kind: Kind,
    source: Option<ObjectRef>,
    /// The object first, then each overlay's `from`. Input I is in part I.
    inputs: Vec<Input>,
    overlays: Vec<Overlay>,
    cluster_overlays: Vec<Overlay>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Input {
    #[serde(rename = "type")]
    secret_type: Option<String>,
    /// The keys that stand in a ConfigMap's `data`.
    text_keys: Vec<String>,
}

impl Shelf {
    /// Reads a revision; `None` if it is missing, in part or whole, or damaged.
    pub async fn load(&self, revision: Revision) -> Result<Option<Recipe>, Error> {
        let head = self.head(revision).await?;
        if serde_json::from_slice(&head).is_ok_and(|head: Versioned| head.format > FORMAT) {
            return Err(Error::NewerFormat(revision));
        }
        let Ok(head) = serde_json::from_slice::<Head>(&head) else { return Ok(None) };
        let parts = try_join_all((0..head.inputs.len()).map(|part| self.read(revision, Some(part)))).await?;
        Ok(parts.into_iter().collect::<Option<_>>().and_then(|parts| head.assemble(parts)))
    }

    /// Stores a revision, in place of what a crash may have left under its number.
    pub(crate) async fn store(
        &self,
        inventory: &mut Inventory,
        owner: &OwnerReference,
        revision: Revision,
        recipe: &Recipe,
    ) -> Result<(), Error> {
        let (head, parts) = Head::take_apart(recipe);
        inventory.parts.extend((0..parts.len()).map(|part| (revision, part)));
        let parts = parts.into_iter().enumerate();
        try_join_all(parts.map(|(part, entries)| self.write(owner, revision, Some(part), entries))).await?;
        let json = Entry::binary(&serde_json::to_vec(&head).unwrap_or_default());
        self.write(owner, revision, None, [(HEAD_KEY.to_owned(), json)].into()).await?;
        inventory.heads.insert(revision, Timestamp::now());
        inventory.sources.insert(revision, head.sources());
        Ok(())
    }

    /// Deletes a revision.
    pub(crate) async fn remove(&self, inventory: &mut Inventory, revision: Revision) -> Result<(), ApiError> {
        if inventory.heads.contains_key(&revision) {
            self.client.delete(&self.address(revision, None), Preconditions::default()).await?;
            inventory.heads.remove(&revision);
            inventory.sources.remove(&revision);
        }
        for (_, part) in inventory.parts.iter().filter(|(of, _)| *of == revision) {
            self.client.delete(&self.address(revision, Some(*part)), Preconditions::default()).await?;
        }
        inventory.parts.retain(|(of, _)| *of != revision);
        Ok(())
    }

    /// Whether `--cascade=orphan` was at work, perhaps while no syncer ran. It leaves the revisions without an owner.
    pub(crate) async fn was_orphaned(&self) -> Result<bool, ApiError> {
        let of_object = format!("{}={}", names::REVISION_OF, self.uid);
        let revisions = Resource::SECRET.within(&self.namespace).labels(of_object).metadata_only();
        let is_orphan = |revision: Object| revision.metadata.owner_references.unwrap_or_default().is_empty();
        Ok(self.client.list(&revisions, is_orphan).await?.contains(&true))
    }

    /// The JSON of a head; empty if there is none.
    async fn head(&self, revision: Revision) -> Result<Vec<u8>, ApiError> {
        Ok(self.read(revision, None).await?.and_then(|head| head.get(HEAD_KEY).map(Entry::bytes)).unwrap_or_default())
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
        owner: &OwnerReference,
        revision: Revision,
        part: Option<usize>,
        entries: Entries,
    ) -> Result<(), ApiError> {
        let metadata = ObjectMeta {
            name: Some(self.name(revision, part)),
            labels: Some([(names::REVISION_OF.into(), self.uid.clone())].into()),
            annotations: Some([(OWNER.into(), format!("{}/{}", owner.kind, owner.name))].into()),
            owner_references: Some(vec![owner.clone()]),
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

type Entries = BTreeMap<String, Entry>;

impl Head {
    fn sources(self) -> Vec<ObjectRef> {
        let froms = self.overlays.iter().chain(&self.cluster_overlays).filter_map(|overlay| overlay.source(self.kind));
        self.source.into_iter().chain(froms).collect()
    }

    fn take_apart(recipe: &Recipe) -> (Self, Vec<Entries>) {
        let froms = recipe.layers.iter().chain(&recipe.cluster_layers).filter_map(|layer| layer.from.as_ref());
        let (inputs, parts) = [&recipe.base].into_iter().chain(froms).map(Input::take_apart).unzip();
        let overlays = |layers: &[Layer]| layers.iter().map(|layer| layer.overlay.clone()).collect();
        let head = Self {
            format: FORMAT,
            kind: recipe.base.kind,
            source: recipe.source.clone(),
            inputs,
            overlays: overlays(&recipe.layers),
            cluster_overlays: overlays(&recipe.cluster_layers),
        };
        (head, parts)
    }

    fn assemble(self, parts: Vec<Entries>) -> Option<Recipe> {
        let mut contents = self.inputs.into_iter().zip(parts).map(|(input, part)| input.assemble(self.kind, part));
        let base = contents.next()??;
        let mut layers = |overlays: Vec<Overlay>| {
            let layer = |overlay: Overlay| {
                let from = if overlay.from.is_some() { Some(contents.next()??) } else { None };
                Some(Layer { overlay, from })
            };
            overlays.into_iter().map(layer).collect::<Option<_>>()
        };
        let (layers, cluster_layers) = (layers(self.overlays)?, layers(self.cluster_overlays)?);
        Some(Recipe { source: self.source, base, cluster_layers, layers })
    }
}

impl Input {
    fn take_apart(content: &Content) -> (Self, Entries) {
        let (mut entries, mut text_keys) = (content.entries.clone(), Vec::new());
        for (key, entry) in &mut entries {
            if let Entry::Text(text) = entry {
                text_keys.push(key.clone());
                *entry = Entry::binary(text.as_bytes());
            }
        }
        (Self { secret_type: content.secret_type.clone(), text_keys }, entries)
    }

    fn assemble(self, kind: Kind, mut entries: Entries) -> Option<Content> {
        for key in &self.text_keys {
            let entry = entries.get_mut(key)?;
            *entry = Entry::Text(String::from_utf8(entry.bytes()).ok()?.into());
        }
        Some(Content { kind, secret_type: self.secret_type, entries })
    }
}
