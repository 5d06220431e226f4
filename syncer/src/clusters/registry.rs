//! Follows the cluster Secrets, and runs one task for each.

use std::{collections::BTreeMap, sync::Arc};

use futures::stream::{self, BoxStream, StreamExt};
use podshare_api::{Content, Kind, Object};
use podshare_plan::fleet::{Cluster, Format, Seniority};
use podshare_runtime::{Change, Resource};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::{
    cache::MemberId,
    hub::Hub,
    member::{self, Registration},
};

struct Running {
    registration: Registration,
    id: MemberId,
    _task: AbortOnDropHandle<()>,
}

pub struct Registry {
    hub: Arc<Hub>,
    /// What each watch has seen, by Secret.
    seen: BTreeMap<Format, BTreeMap<String, Registration>>,
    /// By Secret.
    running: BTreeMap<String, Running>,
    last_id: MemberId,
}

impl Registry {
    /// Returns once every cluster is known, and follows the Secrets until the handle is dropped.
    pub async fn start(hub: Arc<Hub>) -> AbortOnDropHandle<()> {
        let mut changes = stream::select_all(Format::ALL.map(|format| watch(&hub, format)));
        let mut registry = Self { hub, seen: BTreeMap::new(), running: BTreeMap::new(), last_id: 0 };
        while changes.next().await.is_some_and(|change| !registry.apply(change)) {}
        AbortOnDropHandle::new(tokio::spawn(changes.map(move |change| registry.apply(change)).for_each(async |_| ())))
    }

    /// Returns whether every watch has listed by now.
    fn apply(&mut self, (format, change): (Format, Change<Option<Registration>>)) -> bool {
        let (seen, keyed) = (self.seen.entry(format).or_default(), |it: Registration| (it.secret.clone(), it));
        match change {
            Change::Listed(all) => *seen = all.into_iter().flatten().map(keyed).collect(),
            Change::Applied(one) => seen.extend(one.map(keyed)),
            Change::Deleted(one) => drop(one.and_then(|one| seen.remove(&one.secret))),
        }
        let is_complete = self.seen.len() == Format::ALL.len();
        if is_complete {
            self.sync_tasks();
        }
        is_complete
    }

    /// Each Secret once. Of those that give one name, all but the first by seniority are marked as duplicates.
    fn registrations(&self) -> BTreeMap<String, Registration> {
        let mut all: Vec<_> = self.seen.values().flat_map(BTreeMap::values).cloned().collect();
        all.sort_by(|a, b| a.seniority.cmp(&b.seniority));
        all.dedup_by(|a, b| a.secret == b.secret);
        let mut owners = BTreeMap::new();
        for registration in &mut all {
            let Registration { cluster, secret, duplicate_of, .. } = registration;
            let owner = owners.entry(cluster.name.clone()).or_insert_with(|| secret.clone());
            if owner != secret {
                *duplicate_of = Some(owner.clone());
                *cluster =
                    Arc::new(Cluster { name: format!("{} ({secret})", cluster.name), ..Cluster::clone(cluster) });
            }
        }
        all.into_iter().map(|registration| (registration.secret.clone(), registration)).collect()
    }

    /// Brings the tasks in line with the Secrets.
    fn sync_tasks(&mut self) {
        let mut wanted = self.registrations();
        let is_outdated = |secret: &String, running: &mut Running| wanted.get(secret) != Some(&running.registration);
        let gone: Vec<_> = self.running.extract_if(.., is_outdated).map(|(_, running)| running.id).collect();
        wanted.retain(|secret, _| !self.running.contains_key(secret));
        let new =
            wanted.values().zip(self.last_id + 1..).map(|(it, id)| (id, it.cluster.clone(), Arc::new(Notify::new())));
        let new: Vec<_> = new.collect();
        self.hub.cache.replace_members(&gone, new.clone());
        for ((secret, registration), (id, _, wake)) in wanted.into_iter().zip(new) {
            let task = tokio::spawn(member::run(self.hub.clone(), id, registration.clone(), wake));
            self.running.insert(secret, Running { registration, id, _task: AbortOnDropHandle::new(task) });
            self.last_id = id;
        }
    }
}

fn watch(hub: &Hub, format: Format) -> BoxStream<'static, (Format, Change<Option<Registration>>)> {
    let (context, own_namespace) = (&hub.context, hub.context.scope.own_namespace.clone());
    let namespace = context.args.cluster_namespace.as_ref().unwrap_or(&own_namespace);
    let query = Resource::SECRET.within(namespace).labels(format.selector());
    let projects = context.args.argo_projects.clone();
    let registration = move |secret: Object| {
        let (metadata, cluster) = (&secret.metadata, Cluster::from_secret(&secret, &own_namespace)?);
        Some(Registration {
            seniority: Seniority::of(&secret, cluster.refusal(&projects).is_some()),
            cluster: Arc::new(cluster),
            secret: format!("Secret {}/{}", metadata.namespace.as_ref()?, metadata.name.as_ref()?),
            content: Content::stored(Kind::Secret, &secret),
            duplicate_of: None,
        })
    };
    let changes = context.client.watch(query, context.health.check("cluster Secrets"), registration);
    changes.map(move |change| (format, change)).boxed()
}
