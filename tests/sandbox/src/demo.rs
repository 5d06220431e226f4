//! The demo: a few commands that a user would type, run on a real cluster, with what they print.

use std::env;
use std::io::{IsTerminal, Write, stdout};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Cluster, Options, Podshare, output, wait_for};

/// Each step is a remark and its commands.
const SHARE_STEPS: &[(&str, &[&str])] = &[
    (
        "Start with a registry password in one namespace",
        &["kubectl create secret docker-registry harbor --docker-server harbor.example.com \\\n    \
           --docker-username robot --docker-password example"],
    ),
    (
        "Share it, and some variables",
        &[
            "podshare create harbor --from secret/default/harbor --pull-secret | kubectl apply -f -",
            "podshare create common-env --from-literal LOG_LEVEL=info --env-from | kubectl apply -f -",
            "kubectl wait --for condition=Ready shares --all --timeout 2m",
        ],
    ),
    (
        "Label a namespace",
        &["kubectl create namespace shop", "kubectl label namespace shop podshare.dev/inject=enabled"],
    ),
];

const POD_STEPS: &[(&str, &[&str])] = &[
    ("Create a bare Pod there", &["kubectl run web -n shop --image harbor.example.com/shop/web"]),
    ("See what it gained", &["podshare explain pod/web -n shop"]),
    ("See where the copies went", &["podshare status", "kubectl get secrets,configmaps -A -l podshare.dev/share"]),
];

/// Runs the demo with `binary` as podshare. With `keep`, the cluster then runs until Ctrl-C.
pub fn run(binary: &Path, keep: bool) -> Result<()> {
    say("Start etcd, kube-apiserver and kube-controller-manager on loopback")?;
    let cluster = Arc::new(Cluster::start(Options::default())?);
    say("Install the Helm chart, and run `podshare webhook` and `podshare syncer` under its ServiceAccount")?;
    let podshare = Podshare::install(&cluster, binary, &json!({}))?;
    let replicas = [podshare.spawn_webhook(&[])?, podshare.spawn_syncer(&[])?];
    replicas.iter().try_for_each(|replica| replica.wait_ready())?;
    podshare.wait_for_admission()?;

    let programs = cluster.workdir().fresh("bin");
    std::fs::create_dir(&programs)?;
    std::os::unix::fs::symlink(binary, programs.join("podshare"))?;
    std::os::unix::fs::symlink(cluster.tools().path("kubectl")?, programs.join("kubectl"))?;
    perform(&cluster, &programs, SHARE_STEPS)?;
    // Stands in for the moment that a person would take to type the next command.
    cluster.admin().wait_for_namespace("shop")?;
    wait_for_copies(&cluster)?;
    perform(&cluster, &programs, POD_STEPS)?;

    writeln!(stdout())?;
    say("This cluster has no node, so the Pod is admitted but never runs")?;
    if !keep {
        return say("To keep the cluster and follow docs/tutorial.md on it, run: cargo demo --keep");
    }
    // A handler of our own also works where the shell has started us with the signal ignored.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut interrupts = runtime.block_on(async { signal(SignalKind::interrupt()) })?;
    say("The cluster runs until you press Ctrl-C. To use it from another shell:")?;
    let kubeconfig = cluster.admin().kubeconfig().display();
    writeln!(stdout(), "export KUBECONFIG='{kubeconfig}' PATH='{}':\"$PATH\"", programs.display())?;
    runtime.block_on(interrupts.recv());
    Ok(())
}

fn wait_for_copies(cluster: &Cluster) -> Result<()> {
    wait_for("the copies", || {
        let shares = cluster.admin().list("Share", "", "")?;
        ensure!(shares.iter().all(|share| share["status"]["succeeded"] == 1), "the Shares are {shares:?}");
        Ok(())
    })
}

fn perform(cluster: &Cluster, programs: &Path, steps: &[(&str, &[&str])]) -> Result<()> {
    for (remark, commands) in steps {
        writeln!(stdout())?;
        say(remark)?;
        for command in *commands {
            writeln!(stdout(), "{}", styled("1", &format!("$ {command}")))?;
            let mut shell = cluster.admin().command("/bin/sh");
            write!(stdout(), "{}", output(shell.env("PATH", programs).args(["-c", command]))?)?;
        }
    }
    Ok(())
}

fn say(remark: &str) -> Result<()> {
    Ok(writeln!(stdout(), "{}", styled("36", &format!("# {remark}")))?)
}

fn styled(style: &str, text: &str) -> String {
    let plain = !stdout().is_terminal() || env::var_os("NO_COLOR").is_some();
    if plain { text.to_owned() } else { format!("\x1b[{style}m{text}\x1b[0m") }
}
