//! Brings one FleetShare's Share and content objects in one member to what they should be.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::{Content, Kind, Object, ObjectRef, Recipe, Revision, ShareSpec, Timestamp, names};
use podshare_plan::{
    assignment::Assignment,
    fleet::{Claim, Cluster, Delivery, FleetWave, Health, MemberConsumers, MemberShare, Writer},
    problem::Problem,
    share::Spec,
};
use podshare_runtime::{Address, ApiError, Client, Preconditions, Resource};

use super::hub::Hub;
use crate::store;

/// The `resourceVersion` at which each content object was found intact. It saves reading them again.
pub type Verified = BTreeMap<ObjectRef, String>;
/// The content objects that a member holds.
type Contents = BTreeMap<ObjectRef, ObjectMeta>;

/// What came of a job.
pub struct Done {
    pub health: Health,
    /// The revision that the member's Share is known to point at.
    pub holds: Option<Revision>,
    /// The `status.expiresAt` of that Share.
    pub expiry: Option<Timestamp>,
    pub consumers: Option<MemberConsumers>,
    pub is_only_refused: bool,
    /// Whether to look again after a while, since the member's watch may have nothing to tell.
    pub again: bool,
    /// Whether the member holds neither a Share of that name nor content for one.
    pub left_nothing: bool,
}

impl Done {
    pub fn new(health: Health) -> Self {
        Self {
            health,
            holds: None,
            expiry: None,
            consumers: None,
            is_only_refused: false,
            again: false,
            left_nothing: false,
        }
    }

    pub fn and_again(self) -> Self {
        Self { again: true, ..self }
    }

    fn failed(reason: &'static str, message: impl ToString) -> Self {
        Self::new(Health::Failed(Problem::new(reason, message)))
    }
}

/// One member, and the name of one FleetShare.
pub struct MemberWriter<'a> {
    pub hub: &'a Hub,
    pub client: &'a Client,
    pub cluster: &'a Cluster,
    pub is_hub: bool,
    pub name: &'a str,
}

impl MemberWriter<'_> {
    /// Writes the content first, so that the Share never points at nothing.
    pub async fn deliver(
        &self,
        assignment: &Assignment,
        revision: Revision,
        verified: &mut Verified,
    ) -> Result<Done, ApiError> {
        let delivery = match self.delivery(assignment, revision).await? {
            Ok(delivery) => delivery,
            Err(done) => return Ok(done),
        };
        let found: Option<MemberShare> = self.client.get(&self.share()).await?;
        let alias = match found.as_ref().map(|share| (share, share.claim(self.writer()))) {
            Some((_, Claim::Foreign(problem))) => return Ok(Done::new(Health::Failed(problem))),
            Some((share, _)) if share.metadata.deletion_timestamp.is_some() => {
                return Ok(Done::new(Health::Progressing("its Share is being deleted, and is then made again".into())));
            }
            // Of two names under which one cluster is served, the first to write keeps the Share.
            Some((_, Claim::Alias(alias))) if self.hub.cache.delivers_to(self.name, alias) => Some(alias),
            _ => None,
        };
        let present = found.as_ref().and_then(|share| share.spec.as_ref());
        if let Some(alias) = alias.filter(|_| present != Some(&delivery.spec)) {
            let message = format!("it is the same cluster as {alias}, which gets something else; select only one");
            return Ok(Done::failed("DuplicateCluster", message).and_again());
        }

        self.sync_contents(&delivery, present, verified).await?;
        let mut share = found.clone().unwrap_or_default();
        if alias.is_none()
            && let Some(wanted) = share.replacement(&delivery, self.writer())
        {
            share = if found.is_some() {
                self.client.replace(&self.share().strict(), &wanted).await?
            } else {
                self.client.create(&self.share().strict(), &wanted).await?
            };
            tracing::info!(cluster = self.cluster.name, share = self.name, %revision, "wrote a member's Share");
        }
        if share.spec.as_ref() != Some(&delivery.spec) {
            let message = "the cluster stored another spec than the hub sent; upgrade its podshare to the hub's \
                           version, and check its mutating webhooks";
            return Ok(Done::failed("SpecChanged", message).and_again());
        }
        let source_version = delivery.spec.source.as_ref().and_then(|source| verified.get(source)).map(String::as_str);
        Ok(Done {
            holds: Some(revision),
            expiry: share.expiry(),
            consumers: share.consumers(source_version),
            is_only_refused: share.is_only_refused(source_version),
            ..Done::new(share.health(source_version))
        })
    }

    /// Delivers a revision only if it is the member's own, and replaces no other there.
    pub async fn compare(
        &self,
        assignment: &Assignment,
        revision: Revision,
        verified: &mut Verified,
    ) -> Result<Done, ApiError> {
        let found = self.client.get::<MemberShare>(&self.share()).await?;
        let share = found.filter(|share| !matches!(share.claim(self.writer()), Claim::Foreign(_)));
        let delivery = match self.delivery(assignment, revision).await? {
            Err(done) if matches!(done.health, Health::Progressing(_)) => return Ok(done),
            delivery => delivery.ok(),
        };
        let both = delivery.zip(share.as_ref().and_then(|it| it.spec.as_ref()));
        let is_same = both.is_some_and(|(delivery, present)| delivery.is_held_by(present));
        let health = if share.is_some() && !is_same {
            Health::Progressing(String::new())
        } else if assignment.for_cluster(self.cluster) == revision {
            return self.deliver(assignment, revision, verified).await;
        } else {
            Health::Ready
        };
        Ok(Done { holds: is_same.then_some(revision), expiry: share.and_then(|it| it.expiry()), ..Done::new(health) })
    }

    /// What the member is sent of a revision, or why nothing.
    async fn delivery(&self, assignment: &Assignment, revision: Revision) -> Result<Result<Delivery, Done>, ApiError> {
        let whole = match store::Contents::whole(&self.hub.context, assignment, revision).await {
            Ok(whole) => whole,
            // The hub's own API server failed, which says nothing of the member.
            Err(error) => return Ok(Err(Done::new(Health::Progressing(error.to_string())).and_again())),
        };
        let (spec, recipe) = (assignment.spec.share(), &*whole);
        let mut delivery = match Delivery::new(self.name, spec, recipe, self.cluster, &self.hub.key) {
            Ok(delivery) => delivery,
            Err(problem) => return Ok(Err(Done::new(Health::Failed(problem)))),
        };
        delivery.wave = FleetWave::of(assignment, self.cluster);
        delivery.spec.validations = assignment.validations(revision).into();
        assignment.only(revision).inspect(|only| delivery.limit_to(&only.targets));
        if self.is_hub
            && let Some(source) = self.spare_sources(&assignment.spec, recipe, &mut delivery).await?
        {
            let message =
                format!("{source} is this FleetShare's own copy on the hub; name another object as the source");
            return Ok(Err(Done::failed("SourceIsCopy", message).and_again()));
        }
        Ok(Ok(delivery))
    }

    /// Deletes the Share, and once that is gone its content. The member prunes the copies.
    ///
    /// One that was written under another name for this cluster goes only when the FleetShare itself does.
    pub async fn remove(&self, under_any_name: bool) -> Result<Done, ApiError> {
        if let Some(share) = self.client.get::<MemberShare>(&self.share()).await? {
            match share.claim(self.writer()) {
                Claim::Ours => {}
                Claim::Alias(_) if under_any_name => {}
                Claim::Alias(_) | Claim::Foreign(_) => return Ok(Done::new(Health::Ready)),
            }
            if share.metadata.deletion_timestamp.is_some() {
                let finalizers = share.metadata.finalizers.unwrap_or_default().join(", ");
                return Ok(Done::failed("ShareHeld", format!("it waits for its finalizers: {finalizers}")));
            }
            self.client.delete(&self.share(), unchanged(&share.metadata)).await?;
            tracing::info!(cluster = self.cluster.name, share = self.name, "deleted a member's Share");
            return Ok(Done::new(Health::Progressing("it is being deleted".into())).and_again());
        }
        for kind in Kind::ALL {
            self.prune(&self.list_contents(kind).await?, &BTreeSet::new()).await?;
        }
        Ok(Done { left_nothing: true, ..Done::new(Health::Ready) })
    }

    /// Keeps the hub's own member Share off the FleetShare's sources, by excluding a namespace where one has the copy's name.
    /// That Share reads content objects, so it does not know them as sources. Returns a source that is its copy already.
    async fn spare_sources(
        &self,
        spec: &Spec,
        recipe: &Recipe,
        delivery: &mut Delivery,
    ) -> Result<Option<ObjectRef>, ApiError> {
        for source in spec.sources().into_iter().chain(recipe.sources()).collect::<BTreeSet<_>>() {
            let metadata = self.hub.context.client.get_metadata(&Address::from(&source)).await?.unwrap_or_default();
            let claim = names::copy_claim(metadata.annotations.as_ref(), &source.namespace, &source.name);
            if claim.is_some_and(|(share, _)| share == self.name) {
                return Ok(Some(source));
            }
            if delivery.may_write(&source.name) {
                delivery.exclude(source.namespace);
            }
        }
        Ok(None)
    }

    /// Makes every content object right, and deletes those that neither the delivery nor the `present` spec needs.
    async fn sync_contents(
        &self,
        delivery: &Delivery,
        present: Option<&ShareSpec>,
        verified: &mut Verified,
    ) -> Result<(), ApiError> {
        let listed = self.list_contents(delivery.spec.kind()).await?;
        let version = |place: &ObjectRef| listed.get(place)?.resource_version.as_ref();
        verified.retain(|place, checked| delivery.contents.contains_key(place) && version(place) == Some(checked));
        for (place, content) in &delivery.contents {
            if !verified.contains_key(place) {
                let intact = self.put(delivery, place, content).await?;
                verified.insert(place.clone(), intact.metadata.resource_version.unwrap_or_default());
            }
        }
        let needed = delivery.spec.sources().chain(present.into_iter().flat_map(ShareSpec::sources)).collect();
        self.prune(&listed, &needed).await
    }

    async fn put(&self, delivery: &Delivery, place: &ObjectRef, content: &Content) -> Result<Object, ApiError> {
        match self.client.get(&place.into()).await? {
            Some(found) if delivery.is_intact(&found, content) => return Ok(found),
            // The name says what it must hold, so this is ours whatever has become of its labels.
            Some(found) => self.client.delete(&place.into(), unchanged(&found.metadata)).await?,
            None => {}
        }
        self.client.create(&place.into(), &delivery.object(place, content)).await
    }

    async fn list_contents(&self, kind: Kind) -> Result<Contents, ApiError> {
        let (namespace, selector) = (&self.cluster.namespace, format!("{}={}", names::FLEET_SHARE, self.name));
        let query = Resource::from(kind).within(namespace).labels(selector).metadata_only();
        let entry = |object: Object| {
            let name = Delivery::owner_of(&object).and(object.metadata.name.clone())?;
            Some((ObjectRef { kind, namespace: namespace.clone(), name }, object.metadata))
        };
        Ok(self.client.list(&query, entry).await?.into_iter().flatten().collect())
    }

    async fn prune(&self, listed: &Contents, needed: &BTreeSet<ObjectRef>) -> Result<(), ApiError> {
        for (place, metadata) in listed.iter().filter(|(place, _)| !needed.contains(place)) {
            self.client.delete(&place.into(), unchanged(metadata)).await?;
        }
        Ok(())
    }

    fn share(&self) -> Address {
        Resource::SHARE.named(None, self.name)
    }

    fn writer(&self) -> Writer<'_> {
        Writer { hub: &self.hub.id, cluster: &self.cluster.name }
    }
}

fn unchanged(metadata: &ObjectMeta) -> Preconditions {
    Preconditions { uid: metadata.uid.clone(), resource_version: metadata.resource_version.clone() }
}
