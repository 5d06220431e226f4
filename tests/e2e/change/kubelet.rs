//! Plays the kubelet's part on a control plane that has none: it reports Pods as ready, or as crashing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, Weak};

use podshare_api::Timestamp;

use crate::harness::*;

/// Each Pod reads `VALUE` from one Share when it is first seen, and is ready unless that starts with `crash`.
/// On a value that starts with `slow`, it is ready only once its workload is [released](Self::release).
pub struct Kubelet(Arc<Mutex<Node>>);

#[derive(Default)]
struct Node {
    namespaces: Vec<String>,
    /// By namespace and the label `app`.
    held: BTreeSet<(String, String)>,
    released: BTreeSet<(String, String)>,
    /// By UID.
    values: BTreeMap<String, String>,
}

impl Kubelet {
    /// Runs until it is dropped.
    pub fn start(client: Client, share: String) -> Self {
        let node = Arc::default();
        let weak: Weak<Mutex<Node>> = Arc::downgrade(&node);
        std::thread::spawn(move || {
            while let Some(node) = weak.upgrade() {
                // A Pod may go at any moment, and the next round tries again.
                let _ = sync(&node, &client, &share);
                std::thread::sleep(Duration::from_millis(150));
            }
        });
        Self(node)
    }

    pub fn serve(&self, namespace: &str) {
        self.0.lock().unwrap().namespaces.push(namespace.into());
    }

    /// Keeps the Pods of a workload unready, whatever they read.
    pub fn hold(&self, namespace: &str, app: &str) {
        self.0.lock().unwrap().held.insert((namespace.into(), app.into()));
    }

    pub fn release(&self, namespace: &str, app: &str) {
        let (mut node, app) = (self.0.lock().unwrap(), (namespace.into(), app.into()));
        node.held.remove(&app);
        node.released.insert(app);
    }

    /// What a Pod read at its start.
    pub fn value(&self, pod: &Value) -> String {
        self.0.lock().unwrap().values.get(text(&pod["metadata"]["uid"])).cloned().unwrap_or_default()
    }
}

fn sync(node: &Mutex<Node>, client: &Client, share: &str) -> anyhow::Result<()> {
    let namespaces = node.lock().unwrap().namespaces.clone();
    for namespace in namespaces {
        for pod in client.api.list("Pod", &namespace, "")? {
            let uid = text(&pod["metadata"]["uid"]).to_owned();
            if !node.lock().unwrap().values.contains_key(&uid) {
                let copy = client.api.get("ConfigMap", &namespace, share)?.unwrap_or_default();
                node.lock().unwrap().values.insert(uid.clone(), text(&copy["data"]["VALUE"]).into());
            }
            let app = (namespace.clone(), text(&pod["metadata"]["labels"]["app"]).to_owned());
            let ready = {
                let node = node.lock().unwrap();
                let is_slow = node.values[&uid].starts_with("slow") && !node.released.contains(&app);
                !(node.held.contains(&app) || is_slow || node.values[&uid].starts_with("crash"))
            };
            report(client, &pod, ready)?;
        }
    }
    Ok(())
}

/// Writes a Pod's status, if that is news.
fn report(client: &Client, pod: &Value, ready: bool) -> anyhow::Result<()> {
    let (status, now) = (if ready { "True" } else { "False" }, json!(Timestamp::now().to_string()));
    if condition(pod, "Ready")["status"] != status {
        let patch = json!({
            "metadata": {"uid": pod["metadata"]["uid"]},
            "status": {
                "phase": "Running",
                "startTime": pod["status"].get("startTime").unwrap_or(&now),
                "conditions": [{"type": "Ready", "status": status, "lastTransitionTime": now}],
            },
        });
        client.api.patch("Pod", text(&pod["metadata"]["namespace"]), &format!("{}/status", name(pod)), &patch)?;
    }
    Ok(())
}
