//! One Share with one key, `VALUE`, and the namespaces and workloads that use it.

use super::kubelet::{Fate, Kubelet};
use crate::harness::*;

/// Long enough for `settle`, a status write and a restart, had one been coming.
pub const QUIET: Duration = secs(2);

pub struct Rig<'a> {
    pub c: &'a Cluster,
    /// Of the Share, and of its copies.
    pub name: String,
    pub kubelet: Kubelet,
}

/// A Deployment, StatefulSet or DaemonSet.
pub struct App<'a> {
    rig: &'a Rig<'a>,
    pub kind: &'static str,
    pub namespace: String,
    pub name: &'static str,
}

/// A wave of the namespaces in the ring of that name.
pub fn wave(ring: &str, settings: impl Manifest) -> Value {
    merged(json!({"name": ring, "soak": "0s", "selector": {"matchLabels": {"ring": ring}}}), settings)
}

impl<'a> Rig<'a> {
    /// A Share whose `VALUE` is `one`, with more of a spec merged in.
    pub fn new(c: &'a Cluster, more: impl Manifest) -> Self {
        let name = unique("change");
        let spec = json!({
            "resource": {"kind": "ConfigMap", "metadata": {"name": name}, "data": {"VALUE": "one"}},
            "targets": {"namespaceLabelSelector": {"matchLabels": {"rig": name}}},
            "inject": {"envFrom": {}},
        });
        c.apply_ready(share(&name, merged(spec, more)));
        Self { c, kubelet: Kubelet::start(Client::clone(c), name.clone()), name }
    }

    /// The same, with restarts that do not wait long.
    pub fn restarting(c: &'a Cluster, rollout: impl Manifest) -> Self {
        Self::new(c, json!({"rollout": merged(json!({"restart": true, "settle": "500ms"}), rollout)}))
    }

    /// Like `new`, but revision 2 follows a source of the Share's name, in the namespace that is returned.
    pub fn following(c: &'a Cluster, more: impl Manifest) -> (Self, String) {
        let (rig, home) = (Self::new(c, more), c.namespace("home", &[]));
        c.create(config_map(&home, &rig.name, &[("VALUE", "one")]));
        rig.edit(json!({"resource": null, "source": {"kind": "ConfigMap", "namespace": home, "name": rig.name}}));
        rig.wait_rollout("{revision: 2, phase: Complete}");
        (rig, home)
    }

    /// Adds a canary that needs approval.
    pub fn gate(&self) {
        self.edit(json!({"rollout": {"waves": [wave("canary", "approval: Manual")]}}));
    }

    /// The container of a new Pod.
    pub fn next_container(&self, namespace: &str) -> Value {
        self.c.dry_run(pod(namespace, "probe")).object["spec"]["containers"][0].take()
    }

    /// A new target, which has its copy.
    pub fn namespace(&self, ring: &str) -> String {
        let namespace = self.c.namespace(ring, &[INJECT, ("rig", &self.name), ("ring", ring)]);
        self.c.wait("ConfigMap", &namespace, &self.name, |_| true);
        self.wait_injected(&namespace, &self.name);
        self.kubelet.serve(&namespace);
        namespace
    }

    /// Waits until the webhook knows of a Share's present copy.
    pub fn wait_injected(&self, namespace: &str, share: &str) {
        let look = || {
            let pod = self.c.dry_run(pod(namespace, "probe")).object;
            let copy = self.c.get("ConfigMap", namespace, share);
            let recorded = record(&pod, "podshare.dev/injected-shares")[share]["digest"].clone();
            (recorded, copy["metadata"]["annotations"]["podshare.dev/digest"].clone())
        };
        eventually("the webhook to know the copy", look, |(recorded, held)| recorded.is_string() && recorded == held);
    }

    /// A workload, with more of a manifest merged in, whose Pods are all ready.
    pub fn deploy(&'a self, kind: &'static str, namespace: &str, name: &'static str, more: impl Manifest) -> App<'a> {
        self.c.create(merged(workload(kind, namespace, name), more));
        let app = App { rig: self, kind, namespace: namespace.into(), name };
        app.wait_running(&self.value(namespace));
        app
    }

    /// A Deployment of one Pod.
    pub fn web(&'a self, namespace: &str) -> App<'a> {
        self.deploy("Deployment", namespace, "web", "{}")
    }

    pub fn edit(&self, spec: impl Manifest) {
        self.c.patch("Share", "", &self.name, json!({"spec": spec.value()}));
    }

    pub fn set(&self, value: &str) {
        self.kubelet.outwait_last_start();
        self.edit(json!({"resource": {"data": {"VALUE": value}}}));
    }

    pub fn approve(&self, approval: &str) {
        self.c.patch("Share", "", &self.name, json!({"metadata": {"annotations": {"podshare.dev/approve": approval}}}));
    }

    /// What the copy in a namespace holds.
    pub fn value(&self, namespace: &str) -> String {
        text(&self.c.data("ConfigMap", namespace, &self.name)["VALUE"]).into()
    }

    #[track_caller]
    pub fn wait_value(&self, namespace: &str, value: &str) {
        eventually_eq(&format!("the copy in {namespace}"), value, || self.value(namespace));
    }

    /// The `resourceVersion` of a copy, which shows even a change that was taken back.
    pub fn version(&self, namespace: &str) -> Value {
        self.c.get("ConfigMap", namespace, &self.name)["metadata"]["resourceVersion"].clone()
    }

    /// Waits until `status.rollout` has these fields, and returns the whole status.
    #[track_caller]
    pub fn wait_rollout(&self, fields: &str) -> Value {
        let fields = fields.value();
        let matches = |rollout: &Value| merged(rollout.clone(), &fields) == *rollout;
        self.c.wait_share(&self.name, |share| matches(&share["status"]["rollout"]))["status"].clone()
    }

    /// Waits until the rollout says this of why it waits.
    #[track_caller]
    pub fn wait_message(&self, part: &str) -> Value {
        self.c.wait_share(&self.name, |share| text(&share["status"]["rollout"]["message"]).contains(part))
    }

    #[track_caller]
    pub fn wait_restarts(&self, pending: u32, in_progress: u32, left_alone: u32) {
        let wanted = json!({"pending": pending, "inProgress": in_progress, "leftAlone": left_alone});
        self.c.wait_share(&self.name, |share| share["status"]["restarts"] == wanted);
    }

    /// Waits until `status.consumers` has these counts, and `PodsUpToDate` agrees with them.
    #[track_caller]
    pub fn wait_consumers(&self, total: u32, outdated: u32, unhealthy: u32) {
        let wanted = json!({"total": total, "outdated": outdated, "unhealthy": unhealthy});
        let agrees = |share: &Value| (condition(share, "PodsUpToDate")["status"] == "True") == (outdated == 0);
        self.c.wait_share(&self.name, |share| share["status"]["consumers"] == wanted && agrees(share));
    }

    /// Has a policy refuse all updates of one resource in a namespace, such as `deployments`.
    pub fn freeze(&self, namespace: &str, resource: &str, names: &[&str]) -> Frozen<'_> {
        self.c.apply(format!(
            "
            apiVersion: admissionregistration.k8s.io/v1
            kind: ValidatingAdmissionPolicy
            metadata: {{name: {namespace}}}
            spec:
              matchConstraints:
                namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace}}}}}
                resourceRules:
                  - {{apiGroups: ['', apps], apiVersions: [v1], operations: [UPDATE], resources: [{resource}], resourceNames: {names:?}}}
              validations: [{{expression: 'false', message: frozen}}]
            ---
            apiVersion: admissionregistration.k8s.io/v1
            kind: ValidatingAdmissionPolicyBinding
            metadata: {{name: {namespace}}}
            spec: {{policyName: {namespace}, validationActions: [Deny]}}"
        ));
        let kind = if resource == "deployments" { "Deployment" } else { "ConfigMap" };
        let refusal = || self.c.try_patch(kind, namespace, names[0], "{}").err().unwrap_or_default();
        eventually("the policy", refusal, |refusal| refusal.contains("denied request: frozen"));
        Frozen(self.c, namespace.into())
    }

    /// Waits for an Event that starts so, written as `TYPE REASON: MESSAGE`.
    #[track_caller]
    pub fn wait_event(&self, start: &str) {
        self.wait_event_of("default", &self.name, start);
    }

    /// The same for another object than the Share.
    #[track_caller]
    pub fn wait_event_of(&self, namespace: &str, name: &str, start: &str) {
        let line = |it: &Value| format!("{} {}: {}", text(&it["type"]), text(&it["reason"]), text(&it["message"]));
        let look = || {
            let events = self.c.list("Event", namespace, "");
            events.iter().filter(|event| event["involvedObject"]["name"] == name).map(line).collect::<Vec<_>>()
        };
        eventually(&format!("the Event {start:?}"), look, |lines| lines.iter().any(|line| line.starts_with(start)));
    }
}

/// A policy, which ends when this is dropped.
pub struct Frozen<'a>(&'a Cluster, String);

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        for kind in ["ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"] {
            let _ = self.0.api.delete(kind, "", &self.1, Propagation::Background);
        }
    }
}

impl Drop for Rig<'_> {
    fn drop(&mut self) {
        let _ = self.c.api.delete("Share", "", &self.name, Propagation::Background);
    }
}

impl App<'_> {
    pub fn get(&self) -> Value {
        self.rig.c.get(self.kind, &self.namespace, self.name)
    }

    pub fn pods(&self) -> Vec<Value> {
        self.rig.c.list("Pod", &self.namespace, &format!("app={}", self.name))
    }

    /// How often its spec was changed.
    pub fn restarts(&self) -> u64 {
        self.get()["metadata"]["generation"].as_u64().unwrap() - 1
    }

    /// What its Pods read at their start.
    pub fn values(&self) -> Vec<String> {
        self.pods().iter().map(|pod| self.rig.kubelet.value(pod)).collect()
    }

    /// Waits until it has all its Pods and no other, each ready on `value`.
    #[track_caller]
    pub fn wait_running(&self, value: &str) {
        let replicas = self.get()["spec"]["replicas"].as_u64().unwrap_or(1);
        let wanted = (vec![value.to_owned(); replicas as usize], Some(replicas));
        eventually_eq(&format!("{} {}", self.kind, self.name), wanted, || {
            let (values, status) = (self.values(), self.get()["status"].take());
            (values, status["readyReplicas"].as_u64().or(status["numberReady"].as_u64()))
        });
    }

    pub fn patch(&self, patch: impl Manifest) {
        self.rig.c.patch(self.kind, &self.namespace, self.name, patch);
    }

    pub fn scale(&self, replicas: usize) {
        self.patch(json!({"spec": {"replicas": replicas}}));
    }

    /// Waits until it has this many Pods, and the kubelet has seen each.
    #[track_caller]
    pub fn wait_pods(&self, count: usize) {
        let is_seen = |pod: &Value| condition(pod, "Ready").is_object();
        eventually("its Pods", || self.pods(), |pods| pods.len() == count && pods.iter().all(is_seen));
    }

    /// Waits until one of its Pods has read this.
    #[track_caller]
    pub fn wait_read(&self, value: &str) {
        eventually("a Pod on the value", || self.values(), |values| values.contains(&value.into()));
    }

    pub fn set(&self, fate: Fate) {
        self.rig.kubelet.set(&self.namespace, self.name, fate);
    }

    /// Makes a revision on which this one crashes, while another runs and so gives proof.
    pub fn crash_alone_on(&self, value: &str, other: &App<'_>) {
        self.set(Fate::Start);
        self.rig.set(value);
        other.wait_running(value);
        self.wait_read(value);
        self.set(Fate::Crash);
        self.rig.wait_message("it has failed");
    }

    /// Makes its Pods crash, and waits until they have.
    pub fn hold(&self) {
        self.set(Fate::Crash);
        eventually("the crash", || self.get()["status"]["readyReplicas"].take(), Value::is_null);
    }

    pub fn release(&self) {
        self.set(Fate::Released);
    }
}
