//! One namespace or member cluster, with its copy and its Deployments.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use podshare_api::{
    Changes, ConsumerStatus, Content, DigestKey, Kind, Labels, Namespace, Revision, Scope, Selector, StringMap,
    Timestamp,
};
use podshare_plan::{
    assignment::Assignment,
    consumer::Summary,
    copy::{Rendered, Seen},
    counts::TargetState,
    fleet::{Action, Cluster, Desired, Format, Health, MemberConsumers, MemberView, Report},
    namespace::{NamespaceView, Outcome, Synced},
    share::AnyShare,
};

use crate::{
    deployment::{Deployment, Effect, Pod, Read},
    world::NAME,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Copy {
    pub revision: Revision,
    pub content: Content,
    pub read: Read,
    seen: Seen,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub namespace: Namespace,
    pub copy: Option<Copy>,
    /// The leader's record of its last write here. It is lost with the leader.
    pub synced: Option<Synced>,
    pub deployments: BTreeMap<&'static str, Deployment>,
}

impl Target {
    pub fn new(name: &str, wave: &str, now: Timestamp) -> Self {
        let trust = if name == "untrusted" { "new" } else { "trusted" };
        let labels = Labels::from(StringMap::from([("wave".into(), wave.into()), (trust.into(), "yes".into())]));
        let deployments = [("app", Deployment::new(1, now))].into();
        Self { namespace: Namespace::new(name, labels), copy: None, synced: None, deployments }
    }

    pub fn wave(&self) -> &str {
        self.namespace.labels.get("wave").unwrap()
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> + Clone {
        self.deployments.values().flat_map(|deployment| &deployment.pods)
    }

    /// Whether its Pods are ready on the content of its copy.
    pub fn is_healthy(&self) -> bool {
        self.copy.as_ref().is_some_and(|copy| self.pods().all(|pod| pod.is_ready && pod.read == copy.read))
    }

    /// What it adds to the status of a Share or FleetShare, and as a cluster to the consumers.
    pub fn state(&self, share: &AnyShare, assignment: Option<&Assignment>) -> (TargetState, Summary) {
        let spec = share.spec.as_ref().unwrap();
        if spec.fleet().is_none() {
            return (
                self.view(assignment).state(spec.share(), share.generation, &Scope::default()),
                Summary::default(),
            );
        }
        let report = self.synced.as_ref().map(|&Synced { generation, revision, ref outcome }| {
            let (action, is_ready) = match *outcome {
                Outcome::Keeps { compared, differs } => (Action::Compare { generation, revision: compared }, !differs),
                _ => (Action::Apply { generation, revision }, self.is_healthy()),
            };
            let health = if is_ready { Health::Ready } else { Health::Progressing("its Pod is unready".into()) };
            let status = ConsumerStatus {
                total: 1,
                unhealthy: self.pods().any(|pod| pod.is_down).into(),
                ready_since: self.pods().map(|pod| MicroTime(pod.since)).next().filter(|_| self.is_healthy()),
                ..ConsumerStatus::default()
            };
            let consumers = Some(MemberConsumers { status, ..MemberConsumers::default() });
            Report { action, health, expiry: None, consumers, is_only_refused: false }
        });
        let view = MemberView {
            cluster: &self.cluster(),
            unreachable: None,
            desired: &assignment.map_or(Desired::Unchanged, |it| Desired::Assigned(it.clone().into())),
            report: report.as_ref(),
            holds: self.copy.as_ref().map(|copy| Some(copy.revision)),
        };
        (view.state(share), view.summary())
    }

    fn cluster(&self) -> Cluster {
        let (name, labels) = (self.namespace.name.to_string(), self.namespace.labels.clone());
        Cluster { name, labels, namespace: "podshare".into(), format: Format::Kubeconfig, project: None }
    }

    pub fn view(&self, assignment: Option<&Assignment>) -> NamespaceView {
        let render =
            |recipe| Rendered::new(recipe, &self.namespace, &DigestKey::new(&[])).ok().map(|it| it.fingerprint);
        NamespaceView {
            name: self.namespace.name.clone(),
            namespace: Some(self.namespace.clone()),
            assignment: assignment.cloned().map(Into::into),
            synced: self.synced.clone(),
            copies: self.copy.iter().map(|copy| copy.seen.clone()).collect(),
            rendered: assignment.map(|it| it.recipes().map(render)).unwrap_or_default(),
            forbidden: assignment.filter(|it| it.follows_consumers()).map(|_| Default::default()),
            changed: Timestamp::default(),
        }
    }

    /// Does the next thing that the syncer's writer, a controller or the kubelet would, and returns whether there was one.
    pub fn work(&mut self, assignment: Option<&Assignment>, now: Timestamp) -> bool {
        assignment.is_some_and(|it| self.sync(it, now))
            || self.copy.as_ref().is_some_and(|copy| self.deployments.values_mut().any(|it| it.work(copy.read, now)))
    }

    /// Makes its containers crash from now on, or stop crashing.
    pub fn set_broken(&mut self, is_broken: bool, now: Timestamp) {
        for deployment in self.deployments.values_mut() {
            deployment.is_broken = is_broken;
            while self.copy.as_ref().is_some_and(|copy| deployment.run_containers(copy.read, now)) {}
        }
    }

    fn sync(&mut self, assignment: &Assignment, now: Timestamp) -> bool {
        let (is_fleet, key) = (assignment.spec.fleet().is_some(), DigestKey::new(&[]));
        let revision =
            if is_fleet { assignment.for_cluster(&self.cluster()) } else { assignment.for_namespace(&self.namespace) };
        let render = |revision| Rendered::new(assignment.recipe(revision), &self.namespace, &key).unwrap();
        let (Rendered { content, digest, .. }, compared) = (render(revision), assignment.rollout.revision);
        let outcome = match revision {
            Revision::UNKNOWN => {
                Outcome::Keeps { compared, differs: self.copy.as_ref().is_some_and(|it| it.read.digest != digest) }
            }
            _ if assignment.keeps_copies(revision)
                && self.copy.as_ref().is_some_and(|it| is_fleet || it.read.digest != digest) =>
            {
                Outcome::Keeps { compared: revision, differs: true }
            }
            _ => Outcome::Holds(digest),
        };
        let synced = Some(Synced { generation: assignment.generation, revision, outcome });
        let selects = |it: &Selector| it.matches(&self.namespace.labels);
        if self.synced == synced || !selects(&assignment.spec.share().targets.namespace_label_selector) {
            return false;
        }
        self.synced = synced;
        if self.synced.as_ref().is_some_and(|it| matches!(it.outcome, Outcome::Keeps { .. })) {
            return true;
        }
        if self.copy.as_ref().is_none_or(|copy| copy.revision != revision) {
            let exposure = &assignment.recipe(revision).exposure;
            let injection = (*exposure != assignment.consumers.first).then(|| exposure.digest(|_| true));
            let changes = match &self.copy {
                Some(copy) if copy.content == content => copy.seen.changes.clone(),
                Some(copy) => copy.seen.changes.and(Some(copy.read.digest), now),
                None => Changes::none_since(now),
            };
            let mut object = content.to_object(Default::default());
            object.metadata.name = Some(NAME.into());
            let effect = effect_of(&content);
            let seen = Seen { changes, digest: Some(digest), ..Seen::new(Kind::ConfigMap, object, &key) };
            self.copy = Some(Copy { revision, content, read: Read { digest, effect, injection }, seen });
        }
        // A member cluster restarts its own workloads.
        for deployment in self.deployments.values_mut().filter(|_| is_fleet) {
            deployment.pods.retain(|pod| self.copy.as_ref().is_some_and(|copy| copy.read == pod.read));
        }
        true
    }
}

/// What content does to a container.
pub fn effect_of(content: &Content) -> Effect {
    content.entries.get("EFFECT").map(|entry| serde_json::from_slice(&entry.bytes()).unwrap()).unwrap_or_default()
}
