//! A cluster for a test: the one that all share, or its own.

use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::Result;
use podshare_sandbox::{self as sandbox, Log, Options, Podshare};

use super::*;

/// A running cluster. As a [`Client`], it is the administrator.
pub struct Cluster(Arc<Parts>);

struct Parts {
    webhook: Option<Replica>,
    syncer: Option<Replica>,
    logs: Mutex<Vec<Log>>,
    install: Option<Podshare>,
    admin: Client,
    control_plane: Arc<sandbox::Cluster>,
}

/// How a test's own cluster differs from the shared one.
pub struct Setup {
    options: Options,
    values: Option<Value>,
    webhook: Option<Vec<String>>,
    syncer: Option<Vec<String>>,
}

fn extend(list: Option<&mut Vec<String>>, more: &[&str]) {
    list.into_iter().for_each(|list| list.extend(more.iter().map(ToString::to_string)));
}

impl Setup {
    /// Adds chart values. The processes do not see them: give those the matching [`Setup::flags`].
    pub fn values(mut self, values: impl Manifest) -> Self {
        self.values = self.values.map(|base| merged(base, values));
        self
    }

    /// Adds flags to both processes.
    pub fn flags(self, flags: &[&str]) -> Self {
        self.webhook_flags(flags).syncer_flags(flags)
    }

    /// Adds flags to the webhook.
    pub fn webhook_flags(mut self, flags: &[&str]) -> Self {
        extend(self.webhook.as_mut(), flags);
        self
    }

    /// Adds flags to the syncer.
    pub fn syncer_flags(mut self, flags: &[&str]) -> Self {
        extend(self.syncer.as_mut(), flags);
        self
    }

    /// Adds flags to the API server.
    pub fn api_server_flags(mut self, flags: &[&str]) -> Self {
        extend(Some(&mut self.options.api_server_flags), flags);
        self
    }

    /// Keeps the log that [`Cluster::audit`] reads.
    pub fn audit(mut self) -> Self {
        self.options.audit = true;
        self
    }

    /// Starts no webhook. Pods of labelled namespaces are then refused, unless `webhook.failurePolicy` is `Ignore`.
    pub fn without_webhook(self) -> Self {
        Self { webhook: None, ..self }
    }

    /// Starts no syncer.
    pub fn without_syncer(self) -> Self {
        Self { syncer: None, ..self }
    }

    /// Installs nothing: plain Kubernetes.
    pub fn without_podshare(self) -> Self {
        Self { values: None, webhook: None, syncer: None, ..self }
    }

    /// Starts it, and waits until the processes are ready and a Pod passes through the webhook.
    #[track_caller]
    pub fn start(self) -> Cluster {
        Cluster(ok(self.try_start()))
    }

    fn try_start(self) -> Result<Arc<Parts>> {
        let control_plane = Arc::new(sandbox::Cluster::start(self.options)?);
        let admin = Client { api: control_plane.admin().clone() };
        let mut parts =
            Parts { webhook: None, syncer: None, logs: Mutex::default(), install: None, admin, control_plane };
        let Some(values) = self.values else {
            parts.control_plane.start_controllers()?;
            return Ok(Arc::new(parts));
        };
        let install = Podshare::install(&parts.control_plane, Path::new(BINARY), &values)?;
        let spawn = |flags: Option<Vec<String>>, how: fn(&Podshare, &[&str]) -> Result<Replica>| {
            flags.map(|flags| {
                how(&install, &flags.iter().map(String::as_str).collect::<Vec<_>>()).map(|it| parts.track(it))
            })
        };
        let webhook = spawn(self.webhook, Podshare::spawn_webhook).transpose()?;
        let syncer = spawn(self.syncer, Podshare::spawn_syncer).transpose()?;
        webhook.iter().chain(&syncer).try_for_each(|replica| replica.wait_ready())?;
        if let Some(webhook) = &webhook {
            install.wait_for_admission().map_err(|error| error.context(webhook.log_file().tail(20)))?;
        }
        (parts.webhook, parts.syncer, parts.install) = (webhook, syncer, Some(install));
        Ok(Arc::new(parts))
    }
}

impl Parts {
    fn track(&self, replica: Replica) -> Replica {
        self.logs.lock().unwrap().push(replica.log_file().clone());
        replica
    }
}

impl Cluster {
    /// The cluster that all tests of this process share: podshare with its defaults, and an audit log.
    #[track_caller]
    pub fn shared() -> Self {
        static SHARED: LazyLock<Result<Arc<Parts>>> = LazyLock::new(|| Cluster::own().audit().try_start());
        Self(ok(SHARED
            .as_ref()
            .cloned()
            .map_err(|error| anyhow::anyhow!("the shared cluster did not start: {error:#}"))))
    }

    /// Describes a cluster for one test, which costs some seconds of CPU. End with [`Setup::start`].
    pub fn own() -> Setup {
        Setup { options: Options::default(), values: Some(json!({})), webhook: Some(vec![]), syncer: Some(vec![]) }
    }

    /// The webhook that was started with the cluster.
    pub fn webhook(&self) -> &Replica {
        self.0.webhook.as_ref().expect("this cluster was started without a webhook")
    }

    /// The syncer that was started with the cluster.
    pub fn syncer(&self) -> &Replica {
        self.0.syncer.as_ref().expect("this cluster was started without a syncer")
    }

    /// Starts the webhook of a cluster that has none, and does not wait for it. It ends when dropped.
    pub fn spawn_webhook(&self, flags: &[&str]) -> Replica {
        self.0.track(ok(self.install().spawn_webhook(flags)))
    }

    /// Starts a webhook on a port that the API server does not call, and does not wait for it. It ends when dropped.
    pub fn spawn_other_webhook(&self, flags: &[&str]) -> Replica {
        self.0.track(ok(self.install().spawn_other_webhook(flags)))
    }

    /// Starts one more syncer, and does not wait for it. It ends when dropped.
    pub fn spawn_syncer(&self, flags: &[&str]) -> Replica {
        self.0.track(ok(self.install().spawn_syncer(flags)))
    }

    /// The chart's release: its webhook URL, upgrades, and the wait for admission.
    pub fn install(&self) -> &Podshare {
        self.0.install.as_ref().expect("this cluster was started without podshare")
    }

    /// The API server, the controllers and the working folder.
    pub fn control_plane(&self) -> &Arc<sandbox::Cluster> {
        &self.0.control_plane
    }

    /// The requests of ServiceAccounts so far, as audit events; podshare's are among them.
    pub fn audit(&self) -> Vec<Value> {
        ok(self.control_plane().audit())
    }

    /// A user with no rights until they are [granted](Cluster::grant) some.
    pub fn user(&self, name: &str) -> Client {
        Client { api: ok(self.control_plane().user(name)) }
    }

    /// An existing ServiceAccount, by a new token.
    pub fn service_account(&self, namespace: &str, name: &str) -> Client {
        Client { api: ok(self.api.as_service_account(namespace, name)) }
    }

    /// Gives a user a list of RBAC `rules` in a namespace, or everywhere for `""`, and waits until they are in force.
    #[track_caller]
    pub fn grant(&self, user: &str, namespace: &str, rules: impl Manifest) {
        let (name, rules) = (unique("granted"), rules.value());
        let role = if namespace.is_empty() { "ClusterRole" } else { "Role" };
        let base =
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name, "namespace": namespace}});
        self.create(merged(base.clone(), json!({"kind": role, "rules": rules})));
        let (subjects, role_ref) = (json!([{"kind": "User", "name": user}]), json!({"kind": role, "name": name}));
        self.create(merged(base, json!({"kind": format!("{role}Binding"), "subjects": subjects, "roleRef": role_ref})));
        let rule = &rules[0];
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {
            "user": user,
            "resourceAttributes": {
                "namespace": namespace, "group": rule["apiGroups"][0], "resource": rule["resources"][0],
                "verb": rule["verbs"][0], "name": rule["resourceNames"][0],
            },
        }});
        eventually_eq("the grant", true, || self.create(&review).object["status"]["allowed"].clone());
    }

    /// Writes a file that lasts as long as the cluster, and returns its path, which ends in `name`.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        ok(self.control_plane().workdir().write(name, content)).display().to_string()
    }
}

impl Deref for Cluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0.admin
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.logs.lock().unwrap().iter().for_each(|log| eprintln!("{}", log.tail(40)));
        }
    }
}
