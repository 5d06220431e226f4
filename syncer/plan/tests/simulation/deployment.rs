//! A Deployment with its controller and kubelet. It tells of itself in the JSON that an API server would send.

use std::time::Duration;

use podshare_api::{Digest, Timestamp};
use podshare_plan::consumer::{Mark, Observed};
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};

use crate::world::NAME;

/// How long the kubelet waits before it starts a crashed container again.
const BACK_OFF: Duration = Duration::from_secs(20);

/// What a value does to a container. The source's value holds it, so that a copy tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    #[default]
    None,
    /// It crashes once it has been ready for this many seconds.
    CrashesAfter(u64),
    /// It crashes from this second on, as when a token expires.
    ExpiresAt(i64),
}

/// What a container reads when it starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Read {
    pub digest: Digest,
    pub effect: Effect,
    /// What a Pod records of the exposure.
    pub injection: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    name: String,
    created: Timestamp,
    mark: Option<Mark>,
    recorded: Read,
    pub read: Read,
    started: Timestamp,
    /// When the last container that crashed had started, and when it crashed.
    crash: Option<(Timestamp, Timestamp)>,
    pub restarts: u32,
    pub is_down: bool,
    pub is_ready: bool,
    pub since: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deployment {
    pub replicas: usize,
    pub is_paused: bool,
    pub has_opted_out: bool,
    /// How long its containers take to become ready.
    pub delay: Duration,
    /// Whether its containers crash, whatever they read.
    pub is_broken: bool,
    pub mark: Option<Mark>,
    pub pods: Vec<Pod>,
    created: Timestamp,
    pods_made: u32,
}

fn seconds(time: Timestamp) -> String {
    Timestamp::from_second(time.as_second()).unwrap().to_string()
}

impl Deployment {
    pub fn new(replicas: usize, now: Timestamp) -> Self {
        Self { replicas, created: now, ..Self::default() }
    }

    /// Does the next thing that its controller or the kubelet would, and returns whether there was one.
    pub fn work(&mut self, copy: Read, now: Timestamp) -> bool {
        self.run_containers(copy, now) || self.replace_pods(copy, now)
    }

    pub fn run_containers(&mut self, copy: Read, now: Timestamp) -> bool {
        let before = self.pods.clone();
        for pod in &mut self.pods {
            let has_expired = matches!(pod.read.effect, Effect::ExpiresAt(second) if now.as_second() >= second);
            let has_run_out = matches!(pod.read.effect, Effect::CrashesAfter(after) if now >= pod.started + self.delay + Duration::from_secs(after));
            let crashes = self.is_broken || has_expired || has_run_out;
            if !pod.is_down && crashes {
                (pod.is_down, pod.crash) = (true, Some((pod.started, now)));
            } else if pod.is_down
                && !self.is_broken
                && (!crashes || pod.crash.is_some_and(|(_, at)| now >= at + BACK_OFF))
            {
                (pod.is_down, pod.started, pod.restarts) = (false, now, pod.restarts + 1);
                pod.read = Read { injection: pod.read.injection, ..copy };
            }
            let is_ready = !pod.is_down && !crashes && (pod.is_ready || now >= pod.started + self.delay);
            if is_ready != pod.is_ready {
                (pod.is_ready, pod.since) = (is_ready, now);
            }
        }
        self.pods != before
    }

    /// A rolling update with a surge of one.
    fn replace_pods(&mut self, copy: Read, now: Timestamp) -> bool {
        let is_new = |pod: &Pod| pod.mark == self.mark;
        let (new, all) = (self.pods.iter().filter(|pod| is_new(pod)).count(), self.pods.len());
        let ready = self.pods.iter().filter(|pod| pod.is_ready).count();
        let may_go = |pod: &Pod| !is_new(pod) && (!pod.is_ready || ready > self.replicas);
        if let Some(at) = self.pods.iter().position(may_go).filter(|_| !self.is_paused) {
            self.pods.remove(at);
        } else if new > self.replicas || all > self.replicas + usize::from(self.replicas > 0) {
            self.pods.pop();
        } else if all < self.replicas || (all == self.replicas && new < all && !self.is_paused) {
            self.pods_made += 1;
            self.pods.push(Pod {
                name: format!("{}-{}", self.created.as_millisecond(), self.pods_made),
                created: now,
                mark: self.mark.clone(),
                recorded: copy,
                read: copy,
                started: now,
                crash: None,
                restarts: 0,
                is_down: false,
                is_ready: false,
                since: now,
            });
        } else {
            return false;
        }
        true
    }

    pub fn observed(&self, namespace: &str, name: &str) -> Observed {
        let count = |test: &dyn Fn(&Pod) -> bool| self.pods.iter().filter(|pod| test(pod)).count();
        let annotations = if self.has_opted_out { json!({"podshare.dev/restart": "disabled"}) } else { json!({}) };
        let workload = json!({
            "metadata": {"namespace": namespace, "name": name, "uid": self.created.to_string(), "creationTimestamp": seconds(self.created), "annotations": annotations},
            "spec": {"replicas": self.replicas, "paused": self.is_paused, "template": {"metadata": {"annotations": marked(&self.mark)}}},
            "status": {"replicas": self.pods.len(), "updatedReplicas": count(&|pod| pod.mark == self.mark), "readyReplicas": count(&|pod| pod.is_ready)},
        });
        Observed::Workload("Deployment", from_value(workload).unwrap())
    }
}

fn marked(mark: &Option<Mark>) -> Value {
    mark.as_ref().map_or(json!({}), |mark| json!({"podshare.dev/restarted": json!(mark).to_string()}))
}

impl Pod {
    pub fn observed(&self, namespace: &str, owner: &str) -> Observed {
        let (mut annotations, name) = (marked(&self.mark), format!("{owner}-{}", self.name));
        let used = json!({"kind": "ConfigMap", "name": NAME, "digest": self.recorded.digest, "injection": self.recorded.injection});
        annotations["podshare.dev/injected-shares"] = json!({NAME: used}).to_string().into();
        let state = if self.is_down {
            json!({"waiting": {"reason": "CrashLoopBackOff"}})
        } else {
            json!({"running": {"startedAt": seconds(self.started)}})
        };
        let last = self.crash.map(|(started, _)| json!({"exitCode": 1, "startedAt": seconds(started)}));
        let pod = json!({
            "metadata": {
                "namespace": namespace, "name": name, "uid": name, "creationTimestamp": seconds(self.created),
                "labels": {"pod-template-hash": "x"}, "annotations": annotations,
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{owner}-x"), "uid": "", "controller": true}],
            },
            "spec": {"containers": [{"envFrom": [{"configMapRef": {"name": NAME}}]}]},
            "status": {
                "phase": "Running", "startTime": seconds(self.created),
                "conditions": [{"type": "Ready", "status": if self.is_ready { "True" } else { "False" }, "lastTransitionTime": seconds(self.since)}],
                "containerStatuses": [{"restartCount": self.restarts, "state": state, "lastState": {"terminated": last}}],
            },
        });
        Observed::Pod(from_value(pod).unwrap())
    }

    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name
    }
}
