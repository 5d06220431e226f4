//! The control plane: etcd, kube-apiserver and kube-controller-manager.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::pki::Authority;
use crate::{Api, Credentials, Port, Process, Tools, Workdir, output};

const CONTROLLERS: &str = "garbagecollector,namespace,serviceaccount,clusterrole-aggregation,resourcequota,\
                           serviceaccount-token,replicaset,deployment,statefulset,daemonset,job,cronjob";

/// How a cluster differs from the usual one.
#[derive(Debug, Clone)]
pub struct Options {
    /// Where the API server listens.
    pub address: IpAddr,
    /// More flags for kube-apiserver.
    pub api_server_flags: Vec<String>,
    /// More flags for kube-controller-manager. `--controllers=NAME` adds to the usual ones.
    pub controller_flags: Vec<String>,
    /// Whether to record the requests of ServiceAccounts, for [`Cluster::audit`].
    pub audit: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { address: Ipv4Addr::LOCALHOST.into(), api_server_flags: vec![], controller_flags: vec![], audit: false }
    }
}

/// A running control plane with no nodes. Dropping it ends its processes.
pub struct Cluster {
    controllers: OnceLock<Process>,
    api_server: Process,
    etcd: Process,
    etcd_data: PathBuf,
    _ports: [Port; 3],
    admin: Api,
    controller_token: String,
    authority: Authority,
    options: Options,
    tools: Tools,
    workdir: Arc<Workdir>,
}

impl Cluster {
    /// Starts etcd and the API server, and waits until they serve. [`Cluster::start_controllers`] does the rest.
    pub fn start(options: Options) -> Result<Self> {
        let tools = Tools::find()?;
        let workdir = Arc::new(Workdir::new()?);
        let [etcd_port, peer_port, api_port] = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let (mut command, etcd_data) = (etcd(&workdir, &tools, &etcd_port, &peer_port)?, workdir.fresh("etcd"));
        command.arg("--data-dir").arg(&etcd_data);
        let etcd = Process::spawn(&workdir, "etcd", command)?;
        etcd.wait_until("listening", || Ok(std::net::TcpStream::connect(etcd_port.address())?))?;

        let authority = Authority::new()?;
        let (admin_token, controller_token) = (random_token()?, random_token()?);
        let tokens = format!(
            "{admin_token},admin,admin,system:masters\n\
             {controller_token},system:kube-controller-manager,controllers,system:masters\n"
        );
        let port = api_port.address().port();
        let mut command = api_server(&workdir, &tools, &options, &authority)?;
        command.arg("--token-auth-file").arg(workdir.write("tokens.csv", tokens)?);
        command.args([format!("--etcd-servers=http://{}", etcd_port.address()), format!("--secure-port={port}")]);
        command.args(&options.api_server_flags);

        let url = format!("https://{}:{port}", options.address);
        let cluster = Self {
            controllers: OnceLock::new(),
            api_server: Process::spawn(&workdir, "kube-apiserver", command)?,
            etcd,
            etcd_data,
            _ports: [etcd_port, peer_port, api_port],
            admin: Api::new(&workdir, &url, &authority.certificate(), Credentials::Token(admin_token))?,
            controller_token,
            authority,
            options,
            tools,
            workdir,
        };
        cluster.wait_for_api_server()?;
        Ok(cluster)
    }

    /// Starts the controllers, or starts them again. Call it after adding a CRD: a running garbage collector takes
    /// up to 30 seconds to notice one.
    pub fn start_controllers(&self) -> Result<()> {
        if let Some(running) = self.controllers.get() {
            return running.respawn();
        }
        let user = self.admin.with_credentials(Credentials::Token(self.controller_token.clone()))?;
        let mut command = self.workdir.command(self.tools.path("kube-controller-manager")?);
        command.arg("--kubeconfig").arg(user.kubeconfig()).arg(format!("--controllers={CONTROLLERS}"));
        command.args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=2000"]);
        command.arg("--service-account-private-key-file").arg(signing_key(&self.workdir));
        command.args(&self.options.controller_flags);
        let process = Process::spawn(&self.workdir, "kube-controller-manager", command)?;
        self.controllers.get_or_init(|| process).wait_until("at work", || {
            self.admin.get("ServiceAccount", "default", "default")?.map(drop).context("no default ServiceAccount yet")
        })
    }

    /// A client that may do anything.
    pub fn admin(&self) -> &Api {
        &self.admin
    }

    /// A client for the user `name`, by a new certificate. The user has no rights until a role is bound to them.
    pub fn user(&self, name: &str) -> Result<Api> {
        self.admin.with_credentials(Credentials::Certificate(self.authority.issue(name, self.options.address)?))
    }

    /// A command for `kubectl`, `helm`, `kustomize` or another of the [`Tools`], as the administrator.
    pub fn tool(&self, program: &str) -> Result<Command> {
        Ok(self.admin.command(self.tools.path(program)?))
    }

    /// The cluster's programs.
    pub fn tools(&self) -> &Tools {
        &self.tools
    }

    /// The cluster's folder and process group.
    pub fn workdir(&self) -> &Arc<Workdir> {
        &self.workdir
    }

    /// The API server's process, to freeze, thaw or kill.
    pub fn api_server(&self) -> &Process {
        &self.api_server
    }

    /// Kills the API server if it runs, starts it on the same port and data, and waits until it serves.
    pub fn restart_api_server(&self) -> Result<()> {
        self.api_server.respawn()?;
        self.wait_for_api_server()
    }

    /// Copies etcd's data as it is now, for [`Cluster::restore`].
    pub fn snapshot(&self) -> Result<PathBuf> {
        let snapshot = self.workdir.fresh("snapshot");
        self.etcd.freeze()?;
        let copied = output(Command::new("cp").arg("-R").args([&self.etcd_data, &snapshot]));
        self.etcd.thaw().and(copied).map(|_| snapshot)
    }

    /// Stops the control plane, puts a snapshot in place of etcd's data, and starts it again.
    pub fn restore(&self, snapshot: &Path) -> Result<()> {
        self.api_server.kill();
        self.etcd.kill();
        std::fs::remove_dir_all(&self.etcd_data)?;
        std::fs::rename(snapshot, &self.etcd_data)?;
        self.etcd.respawn()?;
        self.restart_api_server()?;
        self.start_controllers()
    }

    /// The audit events of ServiceAccounts so far: one for each finished request, and one for each watch as it starts.
    /// They hold `verb`, `objectRef`, `requestURI`, `user`, `userAgent` and `responseStatus`.
    pub fn audit(&self) -> Result<Vec<Value>> {
        let log = std::fs::read_to_string(audit_log(&self.workdir)).context("this cluster keeps no audit log")?;
        // The last line may be half written.
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Ok(events.filter(|event| event["verb"] != "watch" || event["stage"] == "ResponseStarted").collect())
    }

    fn wait_for_api_server(&self) -> Result<()> {
        self.api_server.wait_until("ready", || {
            self.admin.read("/readyz")?;
            self.admin.read("/api/v1/namespaces/default").map(drop)
        })
    }
}

fn etcd(workdir: &Workdir, tools: &Tools, client: &Port, peer: &Port) -> Result<Command> {
    let (client, peer) = (format!("http://{}", client.address()), format!("http://{}", peer.address()));
    let mut command = workdir.command(tools.path("etcd")?);
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    command.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
    command.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
    command.args(["--name=sandbox", &format!("--initial-cluster=sandbox={peer}"), "--unsafe-no-fsync"]);
    Ok(command)
}

fn api_server(workdir: &Workdir, tools: &Tools, options: &Options, authority: &Authority) -> Result<Command> {
    let serving = authority.issue("kube-apiserver", options.address)?;
    let signer = rcgen::KeyPair::generate()?;
    let mut command = workdir.command(tools.path("kube-apiserver")?);
    for (flag, content) in [
        ("client-ca-file", authority.certificate()),
        ("tls-cert-file", serving.certificate),
        ("tls-private-key-file", serving.key),
        ("service-account-key-file", signer.public_key_pem()),
    ] {
        command.arg(format!("--{flag}")).arg(workdir.write(flag, content)?);
    }
    std::fs::write(signing_key(workdir), signer.serialize_pem())?;
    command.arg("--service-account-signing-key-file").arg(signing_key(workdir));
    command.args([format!("--bind-address={}", options.address), format!("--advertise-address={}", options.address)]);
    command.args([
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        // Both keep Services on loopback: nothing here could route to another address.
        "--service-cluster-ip-range=127.96.0.0/16",
        "--endpoint-reconciler-type=none",
    ]);
    if options.audit {
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
            "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
        });
        command.arg("--audit-policy-file").arg(workdir.write("audit-policy.json", policy.to_string())?);
        command.arg("--audit-log-path").arg(audit_log(workdir)).arg("--audit-log-maxsize=10000");
    }
    Ok(command)
}

/// The API server signs the tokens that expire with it, and the controllers those in Secrets.
fn signing_key(workdir: &Workdir) -> PathBuf {
    workdir.path().join("service-account.key")
}

fn audit_log(workdir: &Workdir) -> PathBuf {
    workdir.path().join("audit.log")
}

/// Other users of the machine can reach the port, so a token must not be guessable.
fn random_token() -> Result<String> {
    let mut bytes = [0; 16];
    std::io::Read::read_exact(&mut std::fs::File::open("/dev/urandom")?, &mut bytes)?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
