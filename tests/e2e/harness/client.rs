//! What one user can do on a cluster. Objects go by kind, namespace (`""` for none or all) and name.

use std::process::Command;

use podshare_sandbox::{Api, Propagation, Reply, Tools, wait_for};
use serde_json::{Value, json};

use super::*;

/// One user on one cluster.
#[derive(Clone)]
pub struct Client {
    /// The fallible client underneath: any request, the kubeconfig, the URL and CA, a `kube::Config`.
    pub api: Api,
}

fn message(error: anyhow::Error) -> String {
    format!("{error:#}")
}

impl Client {
    /// Applies each document in turn (server-side, forced, strict), and returns the last reply or the server's error.
    pub fn try_apply(&self, manifest: impl Manifest) -> Result<Reply, String> {
        let replies: anyhow::Result<Vec<_>> = manifest.documents().iter().map(|one| self.api.apply(one)).collect();
        Ok(replies.map_err(message)?.pop().expect("at least one document"))
    }

    /// Applies what must be accepted.
    #[track_caller]
    pub fn apply(&self, manifest: impl Manifest) -> Reply {
        self.try_apply(manifest).unwrap()
    }

    /// Applies what must be refused, and returns the server's message.
    #[track_caller]
    pub fn refused(&self, manifest: impl Manifest) -> String {
        self.try_apply(manifest).expect_err("the API server should have refused this")
    }

    /// Creates an object, and returns it as admitted, with the warnings; or the server's error.
    pub fn try_create(&self, manifest: impl Manifest) -> Result<Reply, String> {
        self.api.create(&manifest.value()).map_err(message)
    }

    /// Creates what must be accepted.
    #[track_caller]
    pub fn create(&self, manifest: impl Manifest) -> Reply {
        ok(self.api.create(&manifest.value()))
    }

    /// What a new object would be after admission.
    #[track_caller]
    pub fn dry_run(&self, manifest: impl Manifest) -> Reply {
        ok(self.api.dry_run(&manifest.value()))
    }

    /// Replaces an object whole.
    #[track_caller]
    pub fn replace(&self, manifest: impl Manifest) -> Reply {
        ok(self.api.replace(&manifest.value()))
    }

    /// A merge patch, or a JSON patch if it is a list. The name may end in `/status`.
    pub fn try_patch(&self, kind: &str, namespace: &str, name: &str, patch: impl Manifest) -> Result<Reply, String> {
        self.api.patch(kind, namespace, name, &patch.value()).map_err(message)
    }

    /// A patch that must be accepted. Returns the new object.
    #[track_caller]
    pub fn patch(&self, kind: &str, namespace: &str, name: &str, patch: impl Manifest) -> Value {
        self.try_patch(kind, namespace, name, patch).unwrap().object
    }

    /// An object, or null if there is none.
    #[track_caller]
    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Value {
        ok(self.api.get(kind, namespace, name)).unwrap_or_default()
    }

    /// Whether there is such an object.
    #[track_caller]
    pub fn exists(&self, kind: &str, namespace: &str, name: &str) -> bool {
        !self.get(kind, namespace, name).is_null()
    }

    /// The [`data`] of a ConfigMap or Secret, or null if there is none.
    #[track_caller]
    pub fn data(&self, kind: &str, namespace: &str, name: &str) -> Value {
        data(&self.get(kind, namespace, name))
    }

    /// The objects that match a label selector, which may be empty.
    #[track_caller]
    pub fn list(&self, kind: &str, namespace: &str, selector: &str) -> Vec<Value> {
        ok(self.api.list(kind, namespace, selector))
    }

    /// Deletes an object, and its dependents after it. Does not wait.
    #[track_caller]
    pub fn delete(&self, kind: &str, namespace: &str, name: &str) {
        self.delete_with(kind, namespace, name, Propagation::Background);
    }

    /// Deletes an object. Does not wait.
    #[track_caller]
    pub fn delete_with(&self, kind: &str, namespace: &str, name: &str, propagation: Propagation) {
        ok(self.api.delete(kind, namespace, name, propagation));
    }

    /// Waits until an object exists and passes `test`, and returns it.
    #[track_caller]
    pub fn wait(&self, kind: &str, namespace: &str, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        ok(wait_for(&format!("{kind} {namespace}/{name}"), || {
            let object = self.api.get(kind, namespace, name)?.unwrap_or_default();
            anyhow::ensure!(
                !object.is_null() && test(&object),
                "last saw {:#}",
                merged(object, "metadata: {managedFields: null}")
            );
            Ok(object)
        }))
    }

    /// Waits until there is no such object.
    #[track_caller]
    pub fn wait_gone(&self, kind: &str, namespace: &str, name: &str) {
        eventually(&format!("{kind} {namespace}/{name} to go"), || self.get(kind, namespace, name), Value::is_null);
    }

    /// Creates a namespace with a [`unique`] name, waits until it can take Pods, and returns the name.
    #[track_caller]
    pub fn namespace(&self, prefix: &str, labels: &[(&str, &str)]) -> String {
        let name = unique(prefix);
        self.namespace_named(&name, labels);
        name
    }

    /// Creates a namespace with just this name, and waits until it can take Pods.
    #[track_caller]
    pub fn namespace_named(&self, name: &str, labels: &[(&str, &str)]) {
        self.create(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": map(labels)}}),
        );
        ok(self.api.wait_for_namespace(name));
    }

    /// Sets a namespace's label, or removes it.
    #[track_caller]
    pub fn label_namespace(&self, name: &str, key: &str, value: Option<&str>) {
        self.patch("Namespace", "", name, json!({"metadata": {"labels": {key: value}}}));
    }

    /// A Share, or null.
    #[track_caller]
    pub fn share(&self, name: &str) -> Value {
        self.get("Share", "", name)
    }

    /// Waits until a Share's status is of its generation, and the Share passes `test`. Returns it.
    #[track_caller]
    pub fn wait_share(&self, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        self.wait("Share", "", name, |it| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"] && test(it)
        })
    }

    /// Waits until a Share is Ready at its generation, and returns it.
    #[track_caller]
    pub fn wait_ready(&self, name: &str) -> Value {
        self.wait_share(name, |share| condition(share, "Ready")["status"] == "True")
    }

    /// Waits until a Share is not Ready, for this reason, and returns it.
    #[track_caller]
    pub fn wait_unready(&self, name: &str, reason: &str) -> Value {
        self.wait_share(name, |it| {
            condition(it, "Ready")["status"] == "False" && condition(it, "Ready")["reason"] == reason
        })
    }

    /// Applies a Share, waits until it is Ready, and returns it.
    #[track_caller]
    pub fn apply_ready(&self, share: impl Manifest) -> Value {
        self.wait_ready(name(&self.apply(share).object))
    }

    /// A command for `podshare`, `kubectl`, `helm` or `kustomize` as this user, in the repository's root.
    pub fn command(&self, program: &str) -> Command {
        let mut command = self.api.command(run::locate(program));
        command.current_dir(repository());
        command
    }

    /// Runs `podshare`.
    #[track_caller]
    pub fn podshare(&self, arguments: &[&str]) -> Ran {
        run(self.command("podshare").args(arguments))
    }

    /// What `podshare plan` prints for a manifest. It must exit with `code`.
    #[track_caller]
    pub fn plan(&self, manifest: &Value, code: i32) -> String {
        let ran = run_with_input(self.command("podshare").args(["plan", "-f", "-"]), manifest.to_string());
        assert_eq!(ran.code, code, "{}{}", ran.stdout, ran.stderr);
        ran.stdout + &ran.stderr
    }

    /// Runs `kubectl`.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> Ran {
        run(self.command("kubectl").args(arguments))
    }

    /// Runs `helm`.
    #[track_caller]
    pub fn helm(&self, arguments: &[&str]) -> Ran {
        run(self.command("helm").args(arguments))
    }
}
