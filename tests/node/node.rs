//! Gives a test a node of its own, on which Helm has installed a release of podshare from a private registry.

use std::ops::Deref;

use podshare_sandbox::chart;
use podshare_sandbox::node::{Image, Isolation, Node};

use crate::harness::*;
use crate::release::{self, VERSION};

/// The application: it crashes on one value of the shared variable, and prints any other.
const APPLICATION: &str = r#"
    [ "$GREETING" != crash ] || exit 1
    echo "GREETING=$GREETING"
    trap exit TERM
    /busybox sleep 1000000 & wait
"#;

/// A cluster of one node. As a [`Client`], it is the administrator.
pub struct Installed {
    admin: Client,
    node: Node,
    /// The application's image. The Share `registry` gives its password to the Pods of labelled namespaces.
    pub image: String,
}

/// Runs the calling test again in isolation, where it gets to `body`.
pub fn on_a_node(body: impl FnOnce(&Installed)) {
    // Making it can take downloads, for which the isolated run has no network.
    release::folder();
    if let Some(isolation) = Isolation::current() {
        let node = ok(Node::start(&isolation));
        let image = ok(node.registry().push("app", &ok(Image::shell(APPLICATION))));
        let installed = Installed { admin: Client { api: node.cluster().admin().clone() }, node, image };
        installed.install();
        return body(&installed);
    }
    let test = std::thread::current().name().unwrap().to_owned();
    assert!(ok(Isolation::rerun(&["--exact", &test, "--nocapture"])).success(), "the test failed: see above");
}

impl Installed {
    fn install(&self) {
        let (cluster, registry) = (self.node.cluster(), self.node.registry());
        self.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {
            "name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"},
        }}));
        let password = secret(NAMESPACE, "registry", &[(".dockerconfigjson", &registry.docker_config())]);
        self.create(merged(password, "type: kubernetes.io/dockerconfigjson"));
        let archive = release::folder().join(format!("podshare-{VERSION}-image.tar"));
        let image = ok(registry.copy(&format!("oci-archive:{}", archive.display()), &format!("podshare:{VERSION}")));
        let values = json!({
            "image": {"repository": image.rsplit_once(':').unwrap().0},
            "imagePullSecrets": [{"name": "registry"}],
            "syncer": {"pruneGrace": "1s", "leaseDuration": "5s"},
            "extraEnv": self.node.api_server_env(),
        });
        ok(chart::install(cluster, &release::chart(), &[&values]));
        ok(cluster.start_controllers());
        self.wait_rolled_out("Deployment", NAMESPACE, "podshare");
        ok(chart::wait_for_admission(&self.api, "default"));
        let spec = json!({
            "source": {"kind": "Secret", "namespace": NAMESPACE, "name": "registry"},
            "targets": {"injectedNamespaces": true},
            "inject": {"imagePullSecret": {}},
        });
        self.apply_ready(share("registry", spec));
    }

    /// Waits until a Deployment or StatefulSet has only replicas that are up to date and ready.
    #[track_caller]
    pub fn wait_rolled_out(&self, kind: &str, namespace: &str, name: &str) -> Value {
        self.wait(kind, namespace, name, |it| {
            let (status, wanted) = (&it["status"], &it["spec"]["replicas"]);
            status["observedGeneration"] == it["metadata"]["generation"]
                && ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|count| status[count] == *wanted)
        })
    }

    /// Pushes an image to the private registry, and returns its name.
    pub fn push(&self, name: &str, image: &Image) -> String {
        ok(self.node.registry().push(name, image))
    }

    /// Kills one container of a Pod, if it runs, and says whether it did.
    pub fn kill(&self, pod: &Value, container: &str) -> bool {
        self.node.kill_container(text(&status_of(pod, container)["containerID"])).is_ok()
    }

    /// What a container has printed, or why that cannot be had.
    pub fn printed(&self, namespace: &str, pod: &str, container: &str) -> String {
        let log = self.api.read(&format!("/api/v1/namespaces/{namespace}/pods/{pod}/log?container={container}"));
        log.map_or_else(|error| format!("{error:#}"), |log| text(&log).trim().to_owned())
    }
}

/// A container's status, or null.
pub fn status_of<'a>(pod: &'a Value, container: &str) -> &'a Value {
    items(&pod["status"]["containerStatuses"]).iter().find(|status| status["name"] == container).unwrap_or(&Value::Null)
}

impl Deref for Installed {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        self.node.logs().iter().for_each(|log| eprintln!("{}", log.tail(10)));
        for arguments in [
            "get shares,deployments,statefulsets,pods --all-namespaces",
            "events --all-namespaces --types=Warning",
            "logs --namespace=podshare-system --selector=app.kubernetes.io/name=podshare --all-containers --tail=40",
        ] {
            let ran = self.kubectl(&arguments.split(' ').collect::<Vec<_>>());
            eprintln!("---- kubectl {arguments} ----\n{}{}", ran.stdout, ran.stderr);
        }
    }
}
