//! What the hub knows: each member's link, each FleetShare's order, and what has come of it in each member.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use podshare_api::{FleetShareSpec, Revision};
use podshare_plan::{
    fleet::{Cluster, Health},
    status::Problem,
};
use tokio::sync::Notify;

use crate::{Metrics, controller::Assignment, metrics::Contribution};

/// Stands for one state of one cluster Secret, so that a task that was replaced cannot speak for its successor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId(u64);

#[derive(Default)]
pub struct State {
    pub members: BTreeMap<MemberId, Member>,
    /// By the name of the FleetShare.
    pub charges: HashMap<Arc<str>, Charge>,
    last_id: MemberId,
}

pub struct Member {
    pub cluster: Arc<Cluster>,
    pub link: Link,
    /// The FleetShares that its task should look at.
    pub due: BTreeSet<Arc<str>>,
    wake: Arc<Notify>,
    _gauge: Contribution,
}

/// Whether the hub can work with a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    Connecting,
    Connected,
    Failing(Problem),
}

/// One FleetShare.
pub struct Charge {
    pub uid: String,
    pub order: Order,
    pub reports: HashMap<MemberId, Report>,
    /// The clusters that may hold its Share, by name, with the revision that each was last known to hold.
    pub holders: BTreeMap<String, Option<Revision>>,
    pub changed: Arc<Notify>,
}

/// What a FleetShare's keeper asks for.
#[derive(Clone)]
pub enum Order {
    /// Leave every member as it is.
    Hold,
    Serve(Arc<Assignment<FleetShareSpec>>),
    Withdraw,
}

/// What an order means for one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errand {
    Deliver { generation: i64, revision: Revision },
    Remove,
}

/// What came of an errand. That of a removal is `Ready` once nothing is left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub errand: Errand,
    pub health: Health,
}

impl Order {
    pub fn errand(&self, cluster: &Cluster) -> Option<Errand> {
        match self {
            Self::Hold => None,
            Self::Serve(assignment) if assignment.object.spec.selects(&cluster.labels) => Some(Errand::Deliver {
                generation: assignment.object.generation,
                revision: assignment.revision_for(&cluster.labels),
            }),
            Self::Serve(_) | Self::Withdraw => Some(Errand::Remove),
        }
    }
}

impl Link {
    fn gauge(&self, metrics: &Metrics) -> Contribution {
        let state = match self {
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::Failing(_) => "failing",
        };
        Contribution::new(&metrics.members, [("state", state)], 1)
    }
}

impl State {
    /// Adds a member, whose task waits on `wake`.
    pub fn enrol(&mut self, cluster: Arc<Cluster>, wake: Arc<Notify>, metrics: &Metrics) -> MemberId {
        self.last_id.0 += 1;
        let (link, due) = (Link::Connecting, BTreeSet::new());
        self.members.insert(self.last_id, Member { cluster, _gauge: link.gauge(metrics), link, due, wake });
        self.reconsider(self.last_id);
        self.last_id
    }

    pub fn dismiss(&mut self, id: MemberId) {
        self.members.remove(&id);
        self.reconsider(id);
    }

    /// Whether this is news.
    pub fn set_link(&mut self, id: MemberId, link: Link, metrics: &Metrics) -> bool {
        let Some(member) = self.members.get_mut(&id).filter(|member| member.link != link) else { return false };
        (member._gauge, member.link) = (link.gauge(metrics), link);
        self.reconsider(id);
        true
    }

    /// Forgets what a member has reported, since none of it can be trusted after a break.
    fn reconsider(&mut self, id: MemberId) {
        for charge in self.charges.values_mut() {
            charge.reports.remove(&id);
            charge.changed.notify_one();
        }
        if let Some(member) = self.members.get_mut(&id) {
            member.due = self.charges.keys().cloned().collect();
        }
    }

    /// Gives a FleetShare a new order, and wakes the members for whom that changes something.
    pub fn set_order(&mut self, name: &Arc<str>, order: Order) {
        let Some(charge) = self.charges.get_mut(name) else { return };
        let is_new_withdrawal = matches!(order, Order::Withdraw) && !matches!(charge.order, Order::Withdraw);
        for (id, member) in &mut self.members {
            let errand = order.errand(&member.cluster);
            if is_new_withdrawal || errand != charge.order.errand(&member.cluster) {
                charge.reports.remove(id);
                member.due.insert(name.clone());
                member.wake.notify_one();
            }
        }
        charge.order = order;
    }

    /// A FleetShare's UID and order, and the errand that follows. A cluster counts as a holder from before the write.
    pub fn set_out(&mut self, name: &str, cluster: &Cluster) -> Option<(String, Order, Errand)> {
        let charge = self.charges.get_mut(name)?;
        let errand = charge.order.errand(cluster)?;
        if errand != Errand::Remove {
            charge.holders.entry(cluster.name.clone()).or_default();
        }
        Some((charge.uid.clone(), charge.order.clone(), errand))
    }

    /// Keeps a member's report, unless the order has changed since it set out. `holds` is the revision now there.
    pub fn file(&mut self, id: MemberId, name: &str, uid: &str, report: Report, holds: Option<Revision>) {
        let (Some(member), Some(charge)) = (self.members.get(&id), self.charges.get_mut(name)) else { return };
        if charge.uid != uid || charge.order.errand(&member.cluster) != Some(report.errand) {
            return;
        }
        if (report.errand, &report.health) == (Errand::Remove, &Health::Ready) {
            charge.holders.remove(&member.cluster.name);
        } else {
            let held = charge.holders.entry(member.cluster.name.clone()).or_default();
            *held = holds.or(*held);
        }
        if charge.reports.get(&id) != Some(&report) {
            charge.reports.insert(id, report);
            charge.changed.notify_one();
        }
    }

    /// Whether the FleetShare is being delivered to the cluster of this name.
    pub fn delivers_to(&self, name: &str, cluster: &str) -> bool {
        let errand = |member: &Member| self.charges.get(name)?.order.errand(&member.cluster);
        let mut named = self.members.values().filter(|member| member.cluster.name == cluster);
        named.any(|member| matches!(errand(member), Some(Errand::Deliver { .. })))
    }
}
