//! One namespace or member cluster, which runs one Deployment of one Pod.

use std::time::Duration;

use podshare_api::{Digest, DigestKey, Kind, Labels, Namespace, Revision, Scope, StringMap, Timestamp};
use podshare_plan::{
    assignment::Assignment,
    copy::{Rendered, Seen},
    counts::TargetState,
    fleet::{Action, Cluster, Desired, Format, Health, MemberView, Report},
    namespace::{NamespaceView, Outcome, Synced},
    restart::{self, Consumers, Owner, Pod, Workload},
    share::AnyShare,
};
use serde_json::json;

use crate::world::NAME;

#[derive(Clone, Debug, PartialEq)]
pub struct Copy {
    pub revision: Revision,
    digest: Digest,
    seen: Seen,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub namespace: Namespace,
    pub copy: Option<Copy>,
    pub crashes: bool,
    /// The leader's record of its last write here. It is lost with the leader.
    pub synced: Option<Synced>,
    consumers: Consumers,
}

impl Target {
    pub fn new(name: &str, wave: &str) -> Self {
        let labels = Labels::from(StringMap::from([("wave".into(), wave.into())]));
        let (consumers, namespace) = (Consumers::default(), Namespace::new(name, labels));
        Self { namespace, copy: None, crashes: false, synced: None, consumers }
    }

    pub fn wave(&self) -> &str {
        self.namespace.labels.get("wave").unwrap()
    }

    pub fn pod(&self) -> Option<&Pod> {
        self.consumers.pods.values().next().map(|pod| &**pod)
    }

    pub fn workload(&self) -> Option<&Workload> {
        self.consumers.workloads.values().next()
    }

    /// Whether its Pod is ready on the content of its copy.
    pub fn is_healthy(&self) -> bool {
        let runs = |(pod, copy): (&Pod, &Copy)| pod.ready && pod.digest(NAME) == Some(Some(copy.digest));
        self.pod().zip(self.copy.as_ref()).is_some_and(runs)
    }

    /// What it adds to the status of a Share or FleetShare.
    pub fn state(&self, share: &AnyShare, assignment: Option<&Assignment>, now: Timestamp) -> TargetState {
        let spec = share.spec.as_ref().unwrap();
        if spec.fleet().is_none() {
            return self.view(assignment, now).state(spec.share(), share.generation, &Scope::default());
        }
        let Namespace { name, labels, .. } = self.namespace.clone();
        let (name, namespace) = (name.to_string(), "podshare".into());
        let report = self.synced.as_ref().map(|&Synced { generation, revision, .. }| Report {
            action: Action::Apply { generation, revision },
            health: if self.is_healthy() { Health::Ready } else { Health::Progressing("its Pod is unready".into()) },
        });
        let view = MemberView {
            cluster: &Cluster { name, labels, namespace, format: Format::Kubeconfig, project: None },
            unreachable: None,
            desired: &assignment.map_or(Desired::Unchanged, |it| Desired::Assigned(it.clone().into())),
            report: report.as_ref(),
            holds: self.copy.as_ref().map(|copy| Some(copy.revision)),
        };
        view.state(share)
    }

    fn view(&self, assignment: Option<&Assignment>, now: Timestamp) -> NamespaceView {
        NamespaceView {
            name: self.namespace.name.clone(),
            namespace: Some(self.namespace.clone()),
            assignment: assignment.cloned().map(Into::into),
            synced: self.synced.clone(),
            copies: self.copy.iter().map(|copy| copy.seen.clone()).collect(),
            consumers: Some(self.consumers.clone().into()),
            unchanged_for: Duration::MAX,
            now,
        }
    }

    /// Does the next thing that the syncer or the kubelet would, and returns whether there was one.
    pub fn work(&mut self, assignment: Option<&Assignment>, now: Timestamp) -> bool {
        assignment.is_some_and(|it| self.sync(it, now) || self.restart(it, now)) || self.set_ready(!self.crashes, now)
    }

    fn sync(&mut self, assignment: &Assignment, now: Timestamp) -> bool {
        let revision = assignment.revision_for(&self.namespace.labels);
        let is_current = |it: &Synced| (it.generation, it.revision) == (assignment.generation, revision);
        if self.synced.as_ref().is_some_and(is_current) {
            return false;
        }
        let [digest, stable] = [revision, assignment.rollout.stable_revision].map(|revision| {
            Rendered::new(assignment.recipe(revision), &self.namespace, &DigestKey::new(&[])).unwrap().digest
        });
        if self.copy.as_ref().is_none_or(|copy| copy.revision != revision) {
            let object = json!({"metadata": {"name": NAME, "resourceVersion": now.to_string()}});
            let seen = Seen::new(Kind::ConfigMap, serde_json::from_value(object).unwrap());
            self.copy = Some(Copy { revision, digest, seen });
        }
        let outcome = Outcome::Holds { digest, stable };
        self.synced = Some(Synced { generation: assignment.generation, revision, outcome });
        // A member cluster restarts its own workloads.
        if self.pod().is_none_or(|pod| assignment.spec.fleet().is_some() && pod.digest(NAME) != Some(Some(digest))) {
            self.start_pod(None, now);
        }
        true
    }

    fn restart(&mut self, assignment: &Assignment, now: Timestamp) -> bool {
        let view = self.view(Some(assignment), now);
        let claims = Vec::from_iter(view.claim());
        let Some(restart::Action::Restart { mark, .. }) = restart::plan(&claims, |_, _, _| true, now).pop() else {
            return false;
        };
        self.start_pod(Some(mark.into()), now);
        true
    }

    fn start_pod(&mut self, mark: Option<Box<restart::Mark>>, now: Timestamp) {
        let (namespace, name) = (&*self.namespace.name, Box::<str>::from("app"));
        let owner = Owner { kind: "Deployment".into(), name: name.clone() };
        let workload = Workload {
            namespace: namespace.into(),
            name: name.clone(),
            version: "1".into(),
            restartable: true,
            observed: true,
            short: false,
            rolled_out: false,
            mark,
        };
        let pod = Pod {
            namespace: namespace.into(),
            name: name.clone(),
            uid: now.to_string().into(),
            owner: owner.clone(),
            live: true,
            created: now,
            ready: false,
            since: now,
            starting: true,
            marked_at: workload.marked_at(),
            digests: [(NAME.into(), self.copy.as_ref().map(|copy| copy.digest))].into(),
        };
        self.consumers.workloads.insert(owner, workload);
        self.consumers.pods.insert(name, pod.into());
    }

    /// Returns whether that changed anything.
    pub fn set_ready(&mut self, ready: bool, now: Timestamp) -> bool {
        let Some(pod) = self.consumers.pods.values_mut().find(|pod| pod.ready != ready) else { return false };
        (pod.ready, pod.since, pod.starting) = (ready, now, false);
        self.consumers.workloads.values_mut().for_each(|workload| workload.rolled_out = ready);
        true
    }
}
