//! A hub's connections and memory against the number of members.
//!
//! The members are registrations of two real API servers. The hub does not know that, and gives each its own client.

use std::{collections::HashSet, fs, path::Path, sync::Arc};

use podshare_sandbox::{Api, Cluster, NAMESPACE, Options, Podshare, Process, wait_for};

use crate::support::*;

const SIZES: [usize; 2] = [5, 50];
const FLEET_SHARES: usize = 5;

struct Cost {
    connections: f64,
    memory: f64,
}

pub fn run(_: Scale, report: &mut Report) -> Result<()> {
    let servers = [Stage::start()?, Stage::start()?];
    let hub = Arc::new(Cluster::start(Options::default())?);
    let install =
        Podshare::install(&hub, Path::new(env!("CARGO_BIN_EXE_podshare")), &json!({"fleet": {"enabled": true}}))?;
    for server in &servers {
        server.api.apply(&namespace("app", 0))?;
    }
    for index in 0..FLEET_SHARES {
        let mut fleet_share = share(&format!("fleet-{index}"), "app", json!({}));
        fleet_share["spec"] = json!({"allClusters": true, "share": fleet_share["spec"]});
        fleet_share["kind"] = "FleetShare".into();
        hub.admin().apply(&fleet_share)?;
    }

    // One process serves all sizes, so that the first, with no member, gives its fixed cost.
    let syncer = install.spawn_syncer(&["--fleet"])?;
    let measure = |members: usize| {
        for index in 0..members {
            register(hub.admin(), index, &servers[index % servers.len()].api)?;
        }
        wait_until_served(hub.admin(), members)?;
        // Long enough for every member to be probed.
        std::thread::sleep(Duration::from_secs(6));
        let cost = Cost { connections: connections(&syncer, &servers)? as f64, memory: memory(&syncer, "RssAnon")? };
        figure(&format!("{members} members: connections to them"), cost.connections, "");
        figure(&format!("{members} members: the syncer's heap and stacks"), cost.memory, "MiB");
        anyhow::Ok(cost)
    };
    let (none, few, many) = (measure(0)?, measure(SIZES[0])?, measure(SIZES[1])?);
    ensure!(few.connections >= SIZES[0] as f64, "the count lacks the members' watches");
    let growth = (SIZES[1] / SIZES[0]) as f64;
    report.target("A hub's connections, 50 members against 5", many.connections / few.connections, growth, "times");
    let added = (many.memory - none.memory) / (few.memory - none.memory);
    report.target("The memory that members add to a hub, 50 against 5", added, growth, "times");
    Ok(())
}

fn register(hub: &Api, index: usize, server: &Api) -> Result<()> {
    let metadata =
        json!({"namespace": NAMESPACE, "name": format!("member-{index}"), "labels": {"podshare.dev/cluster": "true"}});
    let data = json!({"kubeconfig": fs::read_to_string(server.kubeconfig())?});
    hub.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).map(drop)
}

fn wait_until_served(hub: &Api, members: usize) -> Result<()> {
    wait_for(&format!("every FleetShare to be ready in {members} members"), || {
        hub.list("FleetShare", "", "")?.iter().try_for_each(|fleet_share| {
            ensure!(fleet_share["status"]["succeeded"] == members, "a status is {}", fleet_share["status"]);
            Ok(())
        })
    })
}

/// The process's TCP sockets whose other end is one of these API servers.
fn connections(process: &Process, servers: &[Stage]) -> Result<usize> {
    let port = |server: &Stage| Some(format!(":{:04X}", server.api.url().rsplit(':').next()?.parse::<u16>().ok()?));
    let ports: Vec<_> = servers.iter().filter_map(port).collect();
    let files = fs::read_dir(format!("/proc/{}/fd", process.pid()))?.flatten();
    let open: HashSet<_> = files.filter_map(|file| fs::read_link(file.path()).ok()).collect();
    let is_counted = |line: &&str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, remote, _, _, _, _, _, _, inode, ..] => {
            ports.iter().any(|port| remote.ends_with(port)) && open.contains(Path::new(&format!("socket:[{inode}]")))
        }
        _ => false,
    };
    Ok(fs::read_to_string(format!("/proc/{}/net/tcp", process.pid()))?.lines().filter(is_counted).count())
}
