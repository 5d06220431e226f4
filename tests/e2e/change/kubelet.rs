//! Plays the kubelet's part on a control plane that has none: it reports Pods as starting, ready or crashing.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use podshare_api::Timestamp;

use crate::harness::*;

/// Each Pod reads `VALUE` from one copy when its container starts, and again and again if it mounts a volume. It is
/// ready unless that starts with `crash`. On one that starts with `slow`, it is ready only once it is [`Fate::Released`].
pub struct Kubelet(Arc<Mutex<Node>>);

/// What becomes of a workload's Pods, whatever they read.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Released,
    Crash,
    /// Those that are not ready yet go on starting.
    Start,
    /// Those that have not started have no image.
    NoImage,
}

#[derive(Default)]
struct Node {
    namespaces: Vec<String>,
    /// By namespace and the label `app`.
    fates: BTreeMap<(String, String), Fate>,
    /// By UID.
    containers: BTreeMap<String, Container>,
}

#[derive(Clone)]
struct Container {
    value: String,
    started: Timestamp,
    restarts: u32,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Starting,
    Ready,
    Crashed,
    NoImage,
}

impl Kubelet {
    /// Runs until it is dropped.
    pub fn start(client: Client, copy: String) -> Self {
        let node = Arc::default();
        let weak: Weak<Mutex<Node>> = Arc::downgrade(&node);
        std::thread::spawn(move || {
            while let Some(node) = weak.upgrade() {
                // A Pod may go at any moment, and the next round tries again.
                let _ = sync(&node, &client, &copy);
                std::thread::sleep(Duration::from_millis(150));
            }
        });
        Self(node)
    }

    pub fn serve(&self, namespace: &str) {
        self.0.lock().unwrap().namespaces.push(namespace.into());
    }

    pub fn set(&self, namespace: &str, app: &str, fate: Fate) {
        self.0.lock().unwrap().fates.insert((namespace.into(), app.into()), fate);
    }

    /// Starts a Pod's container again, on this value.
    pub fn restart_container(&self, pod: &Value, value: &str) {
        let mut node = self.0.lock().unwrap();
        let container = node.containers.get_mut(uid(pod)).unwrap();
        (container.value, container.started, container.restarts) =
            (value.into(), Timestamp::now(), container.restarts + 1);
    }

    /// Pods tell the time to the second, so podshare must assume that one has read an edit from the second of its start.
    pub fn outwait_last_start(&self) {
        let last = self.0.lock().unwrap().containers.values().map(|container| container.started.as_second()).max();
        eventually("the next second", || Some(Timestamp::now().as_second()), |now| *now > last);
    }

    /// What a Pod last read.
    pub fn value(&self, pod: &Value) -> String {
        self.0.lock().unwrap().containers.get(uid(pod)).map(|container| container.value.clone()).unwrap_or_default()
    }
}

fn sync(node: &Mutex<Node>, client: &Client, copy: &str) -> anyhow::Result<()> {
    let namespaces = node.lock().unwrap().namespaces.clone();
    for namespace in namespaces {
        for pod in client.api.list("Pod", &namespace, "")? {
            let mounts = items(&pod["spec"]["volumes"]).iter().any(|volume| volume["configMap"]["name"] == copy);
            let reads = mounts || !node.lock().unwrap().containers.contains_key(uid(&pod));
            let read =
                if reads { Some(client.api.get("ConfigMap", &namespace, copy)?.unwrap_or_default()) } else { None };
            let container = {
                let Node { fates, containers, .. } = &mut *node.lock().unwrap();
                let new =
                    Container { value: String::new(), started: Timestamp::now(), restarts: 0, state: State::Starting };
                let is_new = !containers.contains_key(uid(&pod));
                let container = containers.entry(uid(&pod).into()).or_insert(new);
                read.inspect(|copy| container.value = text(&copy["data"]["VALUE"]).into());
                container.advance(
                    fates.get(&(namespace.clone(), text(&pod["metadata"]["labels"]["app"]).into())).copied(),
                    is_new,
                );
                container.clone()
            };
            report(client, &pod, &container)?;
        }
    }
    Ok(())
}

impl Container {
    fn advance(&mut self, fate: Option<Fate>, is_new: bool) {
        let state = match fate {
            Some(Fate::NoImage) if is_new || self.state == State::NoImage => State::NoImage,
            _ if fate == Some(Fate::Crash) || self.value.starts_with("crash") => State::Crashed,
            _ if self.state == State::Ready || fate == Some(Fate::Released) => State::Ready,
            _ if fate == Some(Fate::Start) || self.value.starts_with("slow") => State::Starting,
            _ => State::Ready,
        };
        self.restarts += u32::from(self.state == State::Crashed && state != State::Crashed);
        self.state = state;
    }
}

/// Writes a Pod's status, if that is news.
fn report(client: &Client, pod: &Value, Container { started, restarts, state, .. }: &Container) -> anyhow::Result<()> {
    let (now, started) =
        (json!(Timestamp::now().to_string()), Timestamp::from_second(started.as_second())?.to_string());
    let (ready, is) = (if *state == State::Ready { "True" } else { "False" }, condition(pod, "Ready"));
    let (current, last) = match state {
        State::Starting | State::Ready => (json!({"running": {"startedAt": started}}), json!({})),
        State::NoImage => (json!({"waiting": {"reason": "ImagePullBackOff"}}), json!({})),
        State::Crashed => (
            json!({"waiting": {"reason": "CrashLoopBackOff"}}),
            json!({"terminated": {"exitCode": 1, "startedAt": started}}),
        ),
    };
    let known = &pod["status"]["containerStatuses"][0];
    if is["status"] != ready || known["state"] != current || known["restartCount"] != *restarts {
        let (name_of_container, since) = (
            &pod["spec"]["containers"][0]["name"],
            if is["status"] == ready { &is["lastTransitionTime"] } else { &now },
        );
        let patch = json!({
            "metadata": {"uid": pod["metadata"]["uid"]},
            "status": {
                "phase": if *state == State::NoImage { "Pending" } else { "Running" },
                "startTime": pod["status"].get("startTime").unwrap_or(&now),
                "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": since}],
                "containerStatuses": [{"name": name_of_container, "restartCount": restarts, "state": current, "lastState": last}],
            },
        });
        client.api.patch("Pod", text(&pod["metadata"]["namespace"]), &format!("{}/status", name(pod)), &patch)?;
    }
    Ok(())
}
