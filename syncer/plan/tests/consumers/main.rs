//! What Pods hold, how workloads stand and which are restarted: by example, and against a simple workload controller.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod holds;
mod properties;
mod reading;
mod restarts;
mod states;

use std::{sync::Arc, time::Duration};

use podshare_api::{Changes, Digest, DigestKey, Exposure, Kind, Revision, Timestamp, Use};
use podshare_plan::{
    consumer::{
        Current, Finding, Index, Key, Observed, Owner, Pod, Readiness, Reference, Settings, State, Survey, Workload,
        restart::{self, Plan},
    },
    copy::Seen,
};
use serde_json::json;

const SHARE: &str = "env";

fn digest(content: u8) -> Digest {
    char::from(b"456789bcdf"[usize::from(content)]).to_string().repeat(10).parse().unwrap()
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn key(owner: &str) -> Key {
    Key { namespace: "apps".into(), owner: owner.into() }
}

/// One namespace in a canary wave. Its copy has held content 0 since second 0, and it is second 1000.
#[derive(Clone)]
struct Apps {
    index: Index,
    copy: Current,
    content: u8,
    now: i64,
}

impl Apps {
    fn new() -> Self {
        let exposure = Exposure {
            copy_name: SHARE.into(),
            versioned: false,
            inject: serde_json::from_value(json!({"envFrom": {}})).unwrap(),
        };
        let [before, after, first] = [(); 3].map(|()| exposure.clone());
        let deadline = Duration::from_secs(120);
        let settings = Settings {
            share: SHARE.into(),
            before,
            after,
            first,
            restart: true,
            limit: 1,
            deadline,
            ..Settings::default()
        };
        let object = json!({"metadata": {"name": SHARE, "annotations": {"podshare.dev/digest": digest(0)}}});
        let seen = Seen::new(Kind::ConfigMap, serde_json::from_value(object).unwrap(), &DigestKey::new(&[]));
        let copy = Current::new(settings.into(), true, &[seen], None);
        let copy = Current { wave: Some("canary".into()), memory: Some(("canary".into(), deadline)), ..copy };
        Self { index: Index::default(), copy, content: 0, now: 1000 }
    }

    /// With one workload, whose Pods have been ready on content 0 since second 10.
    fn with(owner: &str, replicas: usize) -> Self {
        let mut apps = Self::new();
        apps.deploy(owner, replicas);
        apps
    }

    fn deploy(&mut self, owner: &str, replicas: usize) {
        let (owner, now) = (Owner::from(owner), std::mem::replace(&mut self.now, 10));
        let workload = Workload {
            namespace: "apps".into(),
            name: owner.name().into(),
            is_observed: true,
            desired: replicas as u32,
            ..Workload::default()
        };
        self.put(&owner, workload);
        (0..replicas).for_each(|index| self.start(&owner.to_string(), index, Readiness::Ready));
        self.now = now;
    }

    fn put(&mut self, owner: &Owner, workload: Workload) {
        let kind = if owner.kind() == "StatefulSet" { "StatefulSet" } else { "Deployment" };
        self.index.insert(Observed::Workload(kind, workload.into()), at(self.now));
    }

    fn settings(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.copy.settings)
    }

    /// A new revision, a few seconds later.
    fn edit(&mut self, content: u8) {
        let now = at(self.now + 5);
        self.copy.changes = self.copy.changes.as_ref().map(|changes| changes.and(Some(self.copy.digest), now));
        (self.copy.digest, self.copy.is_changed, self.copy.wave_start) = (digest(content), true, Some(now));
        let settings = self.settings();
        (settings.revision, settings.made) = (Revision(settings.revision.0 + 1), now);
        (self.content, self.now) = (content, self.now + 10);
    }

    fn pods(&self, owner: &str) -> &[Pod] {
        &self.index.get(&key(owner)).unwrap().pods
    }

    fn workload(&self, owner: &str) -> Workload {
        *self.index.get(&key(owner)).unwrap().workload.clone().unwrap()
    }

    /// Makes the Pod `NAME-INDEX` from its workload's present template and the present copy.
    fn start(&mut self, owner: &str, index: usize, readiness: Readiness) {
        let (name, now) = (format!("{}-{index}", Owner::from(owner).name()), at(self.now));
        let used = Use {
            kind: Kind::ConfigMap,
            name: SHARE.into(),
            plain: None,
            digest: Some(self.copy.digest),
            injection: None,
            without: [].into(),
        };
        self.set(Pod {
            namespace: "apps".into(),
            uid: format!("{name}@{now}").into(),
            name: name.into(),
            owner: owner.into(),
            created: now,
            readiness,
            since: now,
            crashed: (readiness == Readiness::Crashed).then_some(now),
            started: Some((now, now)),
            marked_at: self.workload(owner).mark.map(|mark| mark.at.0),
            references: [Reference { kind: Kind::ConfigMap, name: SHARE.into(), is_folder: false }].into(),
            uses: [(SHARE.into(), used)].into(),
            ..Pod::default()
        });
    }

    fn change(&mut self, owner: &str, index: usize, change: impl FnOnce(&mut Pod)) {
        let mut pod = self.pods(owner).iter().find(|pod| pod.name.ends_with(&format!("-{index}"))).unwrap().clone();
        change(&mut pod);
        self.set(pod);
    }

    fn report(&mut self, owner: &str, index: usize, readiness: Readiness) {
        let now = at(self.now);
        self.change(owner, index, |pod| {
            (pod.readiness, pod.since, pod.crashed) = (readiness, now, (readiness == Readiness::Crashed).then_some(now))
        });
    }

    fn set(&mut self, pod: Pod) {
        let owner = pod.owner.to_string();
        self.index.insert(Observed::Pod(pod.into()), at(self.now));
        self.change_workload(&owner, |_| ());
    }

    /// Changes a workload, and has its controller report on it.
    fn change_workload(&mut self, owner: &str, change: impl FnOnce(&mut Workload)) {
        let (mut workload, pods) = (self.workload(owner), self.pods(owner).iter().filter(|pod| pod.is_live()));
        change(&mut workload);
        let is_updated = pods.clone().all(|pod| pod.marked_at == workload.mark.as_ref().map(|mark| mark.at.0));
        workload.updated = is_updated.then(|| pods.filter(|pod| pod.readiness == Readiness::Ready).count() as u32);
        workload.awaited = Some(workload.desired);
        self.put(&owner.into(), workload);
    }

    fn survey(&self) -> Survey {
        let mut survey = Survey::default();
        survey.set_copy(&"apps".into(), Some(self.copy.clone()), &self.index, at(self.now));
        survey
    }

    fn finding(&self, owner: &str) -> Finding {
        self.survey().finding(&key(owner)).unwrap().clone()
    }

    fn plan(&self) -> Plan {
        restart::plan(&[&self.survey()], &self.index, |_| true, at(self.now))
    }

    fn carry_out(&mut self, plan: Plan) {
        for restart in plan.restarts {
            self.change_workload(&restart.key.owner.to_string(), |workload| workload.mark = Some(restart.mark.into()));
        }
        for deletion in plan.deletions {
            let pod = Pod { namespace: "apps".into(), name: deletion.pod, ..Pod::default() };
            self.index.remove(&Observed::Pod(pod.into()));
            self.change_workload(&deletion.key.owner.to_string(), |_| ());
        }
        self.now += 1;
    }

    /// Makes the one restart that must be due.
    #[track_caller]
    fn restart(&mut self) {
        let plan = self.plan();
        assert_eq!(plan.restarts.len(), 1, "{plan:?}");
        self.carry_out(plan);
    }
}
