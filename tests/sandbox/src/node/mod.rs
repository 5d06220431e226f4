//! A cluster with one node that runs containers: kubelet, containerd, a scheduler and a private registry.

mod image;
mod isolation;
mod registry;

use std::net::Ipv4Addr;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub use self::image::Image;
pub use self::isolation::Isolation;
pub use self::registry::Registry;
use crate::{Cluster, Log, Options, Process, Workdir, output};

/// The node's address, on a bridge that exists only in the [`Isolation`].
const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 88, 0, 1);
const POD_NETWORK: &str = "10.88.0.0/24";
const BRIDGE: &str = "pods";
const PAUSE_IMAGE: &str = "localhost/pause:latest";

/// Makes the network, and hides the folders and kernel settings that the kubelet would change on the host.
const PREPARE: &str = r#"
    ip link set lo up
    ip link add "$1" type bridge
    ip address add "$2/24" dev "$1"
    # A bridge without an address of its own takes a new one as Pods come and go, which breaks connections.
    ip link set "$1" address 02:00:00:00:00:01 up
    for folder in /run /var/log /var/lib/kubelet /var/lib/cni /var/lib/containers /run/settings; do
        mkdir -p $folder
        mount -t tmpfs tmpfs $folder
    done
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        file=$(mktemp -p /run/settings)
        echo "${setting#*=}" >"$file"
        [ ! -e "/proc/sys/${setting%=*}" ] || mount --bind "$file" "/proc/sys/${setting%=*}"
    done
"#;

/// A running cluster of one node.
pub struct Node {
    kubelet: Process,
    containerd: Process,
    scheduler: Process,
    registry: Registry,
    cluster: Arc<Cluster>,
}

impl Node {
    /// Starts it, and waits until the node is ready. [`Cluster::start_controllers`] is left to the caller.
    pub fn start(_: &Isolation) -> Result<Self> {
        output(Command::new("/bin/sh").args(["-ec", PREPARE, "prepare", BRIDGE, &ADDRESS.to_string()]))?;
        let cluster = Arc::new(Cluster::start(options())?);
        let workdir = cluster.workdir();
        let containerd = containerd(workdir)?;
        let mut scheduler = cluster.tool("kube-scheduler")?;
        scheduler.args(["--secure-port=0", "--leader-elect=false", "--kubeconfig"]).arg(cluster.admin().kubeconfig());
        let node = Self {
            kubelet: Process::spawn(workdir, "kubelet", kubelet(&cluster)?)?,
            containerd,
            scheduler: Process::spawn(workdir, "kube-scheduler", scheduler)?,
            registry: Registry::start(workdir)?,
            cluster,
        };
        node.kubelet.wait_until("ready", || {
            let node = node.cluster.admin().get("Node", "", "node")?.context("the Node does not exist")?;
            let conditions = node["status"]["conditions"].as_array().context("the Node has no conditions")?;
            ensure!(conditions.iter().any(|it| it["type"] == "Ready" && it["status"] == "True"), "{conditions:?}");
            Ok(())
        })?;
        Ok(node)
    }

    /// The control plane.
    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    /// The only registry that the node can reach.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// The `env` by which a Pod finds the API server, as no kube-proxy routes the `kubernetes` Service.
    pub fn api_server_env(&self) -> Value {
        let port = self.cluster.admin().url().rsplit(':').next();
        json!([{"name": "KUBERNETES_SERVICE_HOST", "value": ADDRESS}, {"name": "KUBERNETES_SERVICE_PORT", "value": port}])
    }

    /// Kills a container, as running out of memory would. `id` is the `containerID` in its Pod's status.
    pub fn kill_container(&self, id: &str) -> Result<()> {
        let id = id.trim_start_matches("containerd://");
        output(ctr(self.cluster.workdir()).args(["tasks", "kill", "--signal=KILL", id])).map(drop)
    }

    /// The logs of the kubelet, containerd and the scheduler.
    pub fn logs(&self) -> [&Log; 3] {
        [&self.kubelet, &self.containerd, &self.scheduler].map(Process::log_file)
    }
}

impl Drop for Node {
    /// The containers would end with the isolation anyway, but their cgroups would stay on the host.
    fn drop(&mut self) {
        self.kubelet.kill();
        let tasks = output(ctr(self.cluster.workdir()).args(["tasks", "list", "--quiet"])).unwrap_or_default();
        let _ = output(ctr(self.cluster.workdir()).args(["tasks", "delete", "--force"]).args(tasks.lines()));
    }
}

fn options() -> Options {
    let api_server_flags = [
        // The API server then dials a Service's endpoints itself.
        "--enable-aggregator-routing=true",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--kubelet-preferred-address-types=InternalIP",
        // A new node is tainted as not ready, and the controller that lifts that taint does not run here.
        "--disable-admission-plugins=TaintNodesByCondition",
    ];
    Options {
        address: ADDRESS.into(),
        api_server_flags: api_server_flags.map(str::to_owned).into(),
        controller_flags: vec!["--controllers=endpoint,endpointslice,root-ca-cert-publisher".to_owned()],
        audit: false,
    }
}

fn ctr(workdir: &Workdir) -> Command {
    let mut command = workdir.command("ctr");
    command.arg("--namespace=k8s.io");
    command
}

fn containerd(workdir: &Arc<Workdir>) -> Result<Process> {
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [
        {"type": "bridge", "bridge": BRIDGE, "ipam": {"type": "host-local", "subnet": POD_NETWORK}},
    ]});
    std::fs::create_dir_all("/run/cni-config")?;
    std::fs::write("/run/cni-config/pods.conflist", network.to_string())?;
    let config = format!(
        r#"
        version = 2
        root = "/run/containerd-root"
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE_IMAGE}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        disable_hugetlb_controller = true
        cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "/run/cni-config" }}
        "#
    );
    let mut command = workdir.command("containerd");
    command.arg("--config").arg(workdir.write("containerd.toml", config)?);
    let process = Process::spawn(workdir, "containerd", command)?;
    let pause = Image::shell("exec /busybox sleep 1000000")?.save(workdir, PAUSE_IMAGE)?;
    process.wait_until("taking images", || output(ctr(workdir).args(["images", "import"]).arg(&pause)))?;
    Ok(process)
}

fn kubelet(cluster: &Cluster) -> Result<Command> {
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "resolvConf": "", "volumePluginDir": "/run/volume-plugins", "registryPullQPS": 0,
        // The kubelet runs on a developer's machine, whose resources it must not manage.
        "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "failSwapOn": false, "makeIPTablesUtilChains": false,
        "localStorageCapacityIsolation": false, "imageGCHighThresholdPercent": 100, "oomScoreAdj": 0,
        "evictionHard": {"memory.available": "1Mi"},
    });
    let mut command = cluster.tool("kubelet")?;
    command.arg("--config").arg(cluster.workdir().write("kubelet.json", config.to_string())?);
    command.arg("--kubeconfig").arg(cluster.admin().kubeconfig());
    command.args(["--hostname-override=node", &format!("--node-ip={ADDRESS}")]);
    Ok(command)
}
