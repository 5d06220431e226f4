//! FleetShares, on a hub and two members that are separate API servers, each with its own podshare.

mod credentials;
mod delivery;
mod outages;
pub mod proxy;
mod safety;
mod waves;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::*;

/// Where the cluster Secrets are.
const CLUSTERS: &str = "argocd";
const PRUNE_SOON: &str = "--prune-grace=1s";
const HUB_FLAGS: [&str; 5] =
    [PRUNE_SOON, "--fleet", "--argo-projects=platform", "--cluster-namespace=argocd", "--log-level=trace"];
/// A user who has the hub's role in `us`, for a client certificate.
const CERTIFIED: &str = "certified-hub";

struct Clusters {
    hub: Cluster,
    /// It runs with `--require-shareable`.
    eu: Cluster,
    us: Cluster,
}

/// One test's turn on the clusters. It starts with no cluster registered.
struct Fleet {
    hub: &'static Cluster,
    eu: &'static Cluster,
    us: &'static Cluster,
    /// The name of the test's FleetShare, and of a namespace with injection on in each cluster.
    name: String,
    _turn: MutexGuard<'static, ()>,
}

fn start() -> Clusters {
    let member = || {
        let subjects = json!([{"kind": "User", "name": CERTIFIED}]);
        let values = json!({"fleet": {"member": {"enabled": true, "extraSubjects": subjects}}});
        Cluster::own().values(values).syncer_flags(&[PRUNE_SOON])
    };
    let hub = Cluster::own().values("fleet: {enabled: true}").syncer_flags(&HUB_FLAGS);
    let setups = [hub, member().syncer_flags(&["--require-shareable"]), member()];
    let [hub, eu, us] = setups.map(|setup| std::thread::spawn(|| setup.start())).map(|it| it.join().unwrap());
    hub.namespace_named(CLUSTERS, &[]);
    Clusters { hub, eu, us }
}

impl Fleet {
    /// Tests take turns, because they freeze and stop what they share.
    fn new(prefix: &str) -> Self {
        static RUNNING: LazyLock<Clusters> = LazyLock::new(start);
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let (Clusters { hub, eu, us }, name) = (&*RUNNING, unique(prefix));
        for cluster in [hub, eu, us] {
            eventually_eq("podshare_leader", 1.0, || cluster.syncer().metric("podshare_leader", &[]).unwrap_or(0.0));
            cluster.namespace_named(&name, &[INJECT, ("test", &name)]);
        }
        Self { hub, eu, us, name, _turn }
    }

    /// Writes a cluster Secret in Argo CD's format, with the label that the test's FleetShare selects.
    fn register_at(&self, name: &str, server: &str, config: &Value) {
        let data = [("name", name), ("server", server), ("config", &config.to_string())];
        self.register_secret(name, ("argocd.argoproj.io/secret-type", "cluster"), &data);
    }

    fn register_secret(&self, name: &str, format: (&str, &str), data: &[(&str, &str)]) {
        let labels = map(&[format, ("fleet", &self.name), ("site", name)]);
        let secret = secret(CLUSTERS, &format!("cluster-{name}"), data);
        self.hub.apply(merged(secret, json!({"metadata": {"labels": labels}})));
    }

    /// Registers a member by a new token of the least-privilege role.
    fn register(&self, name: &str, member: &Cluster) {
        self.register_at(name, member.api.url(), &with_token(member, &token(member)));
    }

    fn register_both(&self) {
        self.register("eu", self.eu);
        self.register("us", self.us);
    }

    fn register_hub(&self) {
        self.register_at("hub", "https://kubernetes.default.svc", &json!({"tlsClientConfig": {"insecure": false}}));
    }

    fn edit_registration(&self, name: &str, patch: impl Manifest) {
        self.hub.patch("Secret", CLUSTERS, &format!("cluster-{name}"), patch);
    }

    fn unregister(&self, name: &str) {
        self.hub.delete("Secret", CLUSTERS, &format!("cluster-{name}"));
    }

    /// Applies the test's FleetShare: the ConfigMap `env` with this `VALUE`, injected, and whatever `more` adds.
    fn declare(&self, value: &str, more: impl Manifest) {
        let resource = merged(config_map("", "env", &[("VALUE", value)]), "metadata: {namespace: null}");
        let targets = json!({"namespaceLabelSelector": {"matchLabels": {"test": self.name}}});
        let spec = json!({
            "clusterSelector": {"matchLabels": {"fleet": self.name}},
            "share": {"resource": resource, "targets": targets, "inject": {"envFrom": {}}},
        });
        self.hub.apply(merged(share(&self.name, merged(spec, more)), "kind: FleetShare"));
    }

    /// Waits until the FleetShare's status is of its generation, and it passes `test`.
    #[track_caller]
    fn wait(&self, test: impl Fn(&Value) -> bool) -> Value {
        let is_current = |it: &Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
        self.hub.wait("FleetShare", "", &self.name, |it| is_current(it) && test(it))
    }

    /// Waits until exactly this many clusters are selected, and hold the newest revision.
    #[track_caller]
    fn wait_ready(&self, clusters: usize) -> Value {
        self.wait(|it| condition(it, "Ready")["status"] == "True" && it["status"]["succeeded"] == clusters)
    }

    /// Waits until a cluster fails for this reason, and returns its message.
    #[track_caller]
    fn wait_failure(&self, cluster: &str, reason: &str) -> String {
        let is_it = |failure: &Value| failure["namespace"] == cluster && failure["reason"] == reason;
        let fleet_share = self.wait(|it| items(&it["status"]["failures"]).iter().any(is_it));
        assert_eq!(entry(&fleet_share, cluster)["ready"], false);
        text(&entry(&fleet_share, cluster)["message"]).to_owned()
    }

    /// The `VALUE` of the copy in a cluster, or null.
    fn value(&self, cluster: &Cluster) -> Value {
        cluster.data("ConfigMap", &self.name, "env")["VALUE"].clone()
    }

    #[track_caller]
    fn wait_value(&self, cluster: &Cluster, value: &str) {
        eventually_eq("the copy", value, || self.value(cluster));
    }

    /// The content objects that the hub has put in a member.
    fn contents(&self, member: &Cluster, kind: &str) -> Vec<Value> {
        member.list(kind, "", &format!("podshare.dev/fleet-share={}", self.name))
    }

    /// Does something while the hub's syncer is down.
    fn while_hub_is_down(&self, action: impl FnOnce()) {
        ok(self.hub.syncer().terminate());
        action();
        ok(self.hub.syncer().restart());
    }

    /// Asserts that no status, Event, metric or log line of the hub shows any of these, plain or in base64.
    fn assert_hidden(&self, values: &[&str]) {
        let status = self.hub.get("FleetShare", "", &self.name)["status"].to_string();
        let events = Value::from(self.hub.list("Event", "", "")).to_string();
        let shown = [status, events, ok(self.hub.syncer().metrics()), self.hub.syncer().log()].concat();
        for value in values {
            assert!(!shown.contains(value) && !shown.contains(&BASE64_STANDARD.encode(value)), "{value} is shown");
        }
    }
}

impl Drop for Fleet {
    /// Leaves the clusters fit for the next test, also after a failure.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.hub.syncer().log_file().tail(40));
        }
        for member in [self.eu, self.us] {
            let _ = (member.control_plane().api_server().thaw(), member.syncer().thaw());
        }
        if self.hub.syncer().exit_status().is_some() {
            let _ = self.hub.syncer().restart();
        }
        for secret in self.hub.api.list("Secret", CLUSTERS, "").unwrap_or_default() {
            let _ = self.hub.api.delete("Secret", CLUSTERS, name(&secret), Propagation::Background);
        }
        let _ = self.hub.api.delete("FleetShare", "", &self.name, Propagation::Background);
    }
}

fn token(member: &Cluster) -> String {
    ok(member.api.token(NAMESPACE, "podshare-hub"))
}

/// Argo CD's `config` for a bearer token.
fn with_token(member: &Cluster, token: &str) -> Value {
    json!({"bearerToken": token, "tlsClientConfig": {"caData": BASE64_STANDARD.encode(member.api.authority())}})
}

/// What a FleetShare's status says of one cluster, or null.
fn entry<'a>(fleet_share: &'a Value, cluster: &str) -> &'a Value {
    items(&fleet_share["status"]["clusters"]).iter().find(|entry| entry["name"] == cluster).unwrap_or(&Value::Null)
}

/// The ConfigMap that a new Pod in this namespace gets first.
fn injected(cluster: &Cluster, namespace: &str) -> Value {
    cluster.dry_run(pod(namespace, "web")).object["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"].clone()
}
