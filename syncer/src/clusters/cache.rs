//! What the hub knows: each member's connection, what each FleetShare wants, and what has come of that in each member.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use podshare_api::{Revision, names};
use podshare_plan::{
    assignment::Assignment,
    check::Checks,
    counts::TargetCounts,
    fleet::{Action, Cluster, Desired, Health, MemberView, Report},
    problem::Problem,
    share::{AnyShare, Identity},
};
use podshare_runtime::Resource;
use tokio::sync::Notify;

use super::writer::Done;
use crate::{
    controller::Targets,
    metrics::{Contribution, Metrics},
};

/// Stands for one state of one cluster Secret, so that a task that was replaced cannot report for its successor.
pub type MemberId = u64;

/// Whether the hub can work with a member; `None` while it is connecting for the first time.
type Connection = Option<Result<(), Problem>>;

pub struct FleetCache {
    data: Mutex<Data>,
    metrics: Metrics,
}

#[derive(Default)]
struct Data {
    members: BTreeMap<MemberId, Member>,
    shares: HashMap<Arc<str>, FleetShare>,
}

struct Member {
    cluster: Arc<Cluster>,
    connection: Connection,
    /// Its work queue: the names of the FleetShares that its task should look at.
    queue: BTreeSet<Arc<str>>,
    wake: Arc<Notify>,
    _gauge: Contribution,
}

struct FleetShare {
    uid: String,
    desired: Desired,
    reports: HashMap<MemberId, Report>,
    /// The clusters that may hold its Share, by name, with the revision that each was last known to hold.
    holders: BTreeMap<String, Option<Revision>>,
    wake: Arc<Notify>,
}

/// One FleetShare's work in one member.
pub struct Job {
    pub name: Arc<str>,
    uid: String,
    pub desired: Desired,
    pub action: Action,
}

impl FleetCache {
    pub fn new(metrics: Metrics) -> Self {
        Self { data: Mutex::default(), metrics }
    }

    /// Replaces members in one step, so that no count misses a cluster whose Secret has only changed.
    pub fn replace_members(&self, gone: &[MemberId], new: Vec<(MemberId, Arc<Cluster>, Arc<Notify>)>) {
        let mut data = self.data.lock();
        for id in gone {
            data.members.remove(id);
            data.start_afresh(*id);
        }
        for (id, cluster, wake) in new {
            let member = Member { cluster, connection: None, queue: BTreeSet::new(), wake, _gauge: self.gauge(&None) };
            data.members.insert(id, member);
            data.start_afresh(id);
        }
    }

    /// Returns whether this is news.
    pub fn set_connection(&self, id: MemberId, connection: Result<(), Problem>) -> bool {
        let (mut data, connection) = (self.data.lock(), Some(connection));
        let Some(member) = data.members.get_mut(&id).filter(|it| it.connection != connection) else { return false };
        (member._gauge, member.connection) = (self.gauge(&connection), connection);
        data.start_afresh(id);
        true
    }

    /// Changes what a FleetShare wants, and queues it for the members that this affects. A removal is final.
    fn set_desired(&self, name: &Arc<str>, desired: Desired) {
        let Data { members, shares } = &mut *self.data.lock();
        let Some(share) = shares.get_mut(name).filter(|it| !matches!(it.desired, Desired::Removed)) else { return };
        for (id, member) in members {
            if matches!(desired, Desired::Removed)
                || desired.action(&member.cluster) != share.desired.action(&member.cluster)
            {
                share.reports.remove(id);
                member.queue.insert(name.clone());
                member.wake.notify_one();
            }
        }
        share.desired = desired;
    }

    /// Whether a FleetShare is being delivered to the cluster of this name.
    pub fn delivers_to(&self, name: &str, cluster: &str) -> bool {
        let data = self.data.lock();
        let action = |member: &Member| data.shares.get(name)?.desired.action(&member.cluster);
        data.members.values().any(|it| it.cluster.name == cluster && matches!(action(it), Some(Action::Apply { .. })))
    }

    pub fn has_share(&self, name: &str) -> bool {
        self.data.lock().shares.contains_key(name)
    }

    /// Queues some FleetShares for a member.
    pub fn enqueue(&self, id: MemberId, is_due: impl Fn(&Arc<str>) -> bool) {
        self.data.lock().enqueue(id, is_due);
    }

    /// Empties a member's queue.
    pub fn take_queue(&self, id: MemberId) -> BTreeSet<Arc<str>> {
        self.data.lock().members.get_mut(&id).map(|member| std::mem::take(&mut member.queue)).unwrap_or_default()
    }

    /// What a FleetShare wants of a cluster now. The cluster counts as a holder from before the first write.
    pub fn begin(&self, name: Arc<str>, cluster: &Cluster) -> Option<Job> {
        let mut data = self.data.lock();
        let share = data.shares.get_mut(&name)?;
        let action = share.desired.action(cluster)?;
        if action != Action::Remove {
            share.holders.entry(cluster.name.clone()).or_default();
        }
        Some(Job { name, uid: share.uid.clone(), desired: share.desired.clone(), action })
    }

    /// Keeps what came of a job, unless the FleetShare wants something else by now.
    pub fn finish(
        &self,
        id: MemberId,
        Job { name, uid, action, .. }: Job,
        Done { health, holds, expiry, consumers, is_only_refused, .. }: Done,
    ) {
        let Data { members, shares } = &mut *self.data.lock();
        let (Some(member), Some(share)) = (members.get(&id), shares.get_mut(&name)) else { return };
        if share.uid != uid || share.desired.action(&member.cluster) != Some(action) {
            return;
        }
        if (action, &health) == (Action::Remove, &Health::Ready) {
            share.holders.remove(&member.cluster.name);
        } else {
            let held = share.holders.entry(member.cluster.name.clone()).or_default();
            *held = holds.or(*held);
        }
        share.reports.insert(id, Report { action, health, expiry, consumers, is_only_refused });
        share.wake.notify_one();
    }

    fn gauge(&self, connection: &Connection) -> Contribution {
        let state = connection.as_ref().map_or("connecting", |it| if it.is_ok() { "connected" } else { "failing" });
        Contribution::new(&self.metrics.members, [("state", state)], 1)
    }
}

impl Targets for FleetCache {
    const RESOURCE: Resource = Resource::FLEET_SHARE;
    const FINALIZER: Option<&str> = Some(names::MEMBERS_FINALIZER);

    /// The status says in which clusters an earlier leader may have left a Share.
    fn open(&self, AnyShare { id, status, .. }: &AnyShare, wake: Arc<Notify>) {
        let holders = status.clusters.iter().map(|cluster| (cluster.name.clone(), cluster.revision)).collect();
        let share =
            FleetShare { uid: id.uid.clone(), desired: Desired::Unchanged, reports: HashMap::new(), holders, wake };
        self.data.lock().shares.insert(id.name.clone(), share);
    }

    fn close(&self, id: &Identity) {
        self.data.lock().shares.retain(|_, share| share.uid != id.uid);
    }

    fn assign(&self, share: &Identity, assignment: Option<Arc<Assignment>>) {
        self.set_desired(&share.name, assignment.map_or(Desired::Unchanged, Desired::Assigned));
    }

    fn withdraw(&self, share: &Identity) {
        self.set_desired(&share.name, Desired::Removed);
    }

    /// Status lists every cluster anyway, so they are all counted each time.
    fn count(&self, share: &AnyShare, checks: &mut Checks, counts: &mut TargetCounts) {
        let data = self.data.lock();
        *counts = TargetCounts::default();
        let Some(FleetShare { desired, reports, holders, .. }) = data.shares.get(&share.id.name) else { return };
        for (id, Member { cluster, connection, .. }) in &data.members {
            let unreachable = connection.as_ref().and_then(|connection| connection.as_ref().err());
            let (report, holds) = (reports.get(id), holders.get(&cluster.name).copied());
            let view = MemberView { cluster, unreachable, desired, report, holds };
            let mut state = view.state(share);
            counts.consumers.add(view.summary());
            let is_member =
                share.spec.as_ref().and_then(|spec| spec.fleet()).is_some_and(|it| it.selects(&cluster.labels));
            state.verdicts = is_member.then(|| checks.of((&**cluster).into())).flatten();
            counts.set(&cluster.name.as_str().into(), state);
        }
    }
}

impl Data {
    /// Forgets what a member has reported, since it may have changed while the hub could not see it.
    fn start_afresh(&mut self, id: MemberId) {
        for share in self.shares.values_mut() {
            share.reports.remove(&id);
            share.wake.notify_one();
        }
        self.enqueue(id, |_| true);
    }

    fn enqueue(&mut self, id: MemberId, is_due: impl Fn(&Arc<str>) -> bool) {
        if let Some(member) = self.members.get_mut(&id) {
            member.queue.extend(self.shares.keys().filter(|name| is_due(name)).cloned());
            member.wake.notify_one();
        }
    }
}
