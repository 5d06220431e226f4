//! The demo, and that a sandbox leaves nothing behind however its owner ends.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use podshare_sandbox::{Workdir, demo};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::harness::*;
use crate::pages;

const ROLE: &str = "PODSHARE_TEST_OWNER";

/// The calling test, run again as a process that owns a sandbox.
struct Owner {
    process: Child,
    /// What it printed, up to a line such as `export KUBECONFIG='FOLDER/FILE'`.
    printed: String,
}

impl Owner {
    /// In the new process, this runs `role` and exits.
    fn start(role: impl FnOnce()) -> Self {
        if std::env::var_os(ROLE).is_some() {
            role();
            std::process::exit(0);
        }
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap()]).env(ROLE, "1").process_group(0);
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut owner = Self { process, printed: String::new() };
        let mut lines = BufReader::new(owner.process.stdout.as_mut().unwrap());
        while !owner.printed.contains("export KUBECONFIG") {
            assert!(lines.read_line(&mut owner.printed).unwrap() > 0, "it ended early:\n{}", owner.printed);
        }
        owner
    }

    fn kubeconfig(&self) -> &str {
        self.printed.split("KUBECONFIG='").nth(1).unwrap().split('\'').next().unwrap()
    }

    /// Signals its whole group, as a terminal does.
    fn signal(&mut self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Asserts that it has `count` processes, and that after `end` neither they nor their folder are left.
    fn leaves_nothing(mut self, count: usize, end: impl FnOnce(&mut Self)) {
        let folder = Path::new(self.kubeconfig()).parent().unwrap().to_owned();
        assert_eq!(processes_in(&folder).len(), count);
        end(&mut self);
        // `wait` would close its input, which ends it in another way.
        eventually("the owner to end", || self.process.try_wait().unwrap(), Option::is_some);
        eventually("the processes to end", || processes_in(&folder), Vec::is_empty);
        eventually_eq("whether the folder exists", false, || folder.exists());
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The names of the live processes that work in `folder`.
fn processes_in(folder: &Path) -> Vec<String> {
    let processes = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let at_home = processes.filter(|process| {
        std::fs::read_link(process.join("cwd"))
            .is_ok_and(|cwd| cwd.to_string_lossy().starts_with(folder.to_str().unwrap()))
    });
    at_home.filter_map(|process| std::fs::read_to_string(process.join("comm")).ok()).collect()
}

/// Owns one running and one frozen process, and panics when its input closes.
fn two_processes() {
    let workdir = Arc::new(ok(Workdir::new()));
    let sleepers = [(); 2].map(|()| {
        let mut command = workdir.command("sleep");
        command.arg("1000");
        ok(Process::spawn(&workdir, "sleep", command))
    });
    ok(sleepers[1].freeze());
    let line = format!("export KUBECONFIG='{}'\n", workdir.fresh("none").display());
    std::io::stdout().write_all(line.as_bytes()).unwrap();
    std::io::read_to_string(std::io::stdin()).unwrap();
    // As for a cluster in a static, no destructor helps.
    std::mem::forget(sleepers);
    panic!("this panic is the test");
}

/// Ends when its input closes, so that an interrupted test run does not leave it running.
fn kept_demo() {
    std::thread::spawn(|| {
        let _ = std::io::read_to_string(std::io::stdin());
        std::process::exit(1);
    });
    ok(demo::run(Path::new(BINARY), true));
}

#[test]
fn a_panic_leaves_nothing_behind() {
    Owner::start(two_processes).leaves_nothing(2, |owner| drop(owner.process.stdin.take()));
}

#[test]
fn sigkill_leaves_nothing_behind() {
    Owner::start(two_processes).leaves_nothing(2, |owner| owner.signal(Signal::KILL));
}

#[test]
fn the_demo_injects_a_pod_keeps_its_cluster_for_the_tutorial_and_ends_cleanly_on_ctrl_c() {
    let demo = Owner::start(kept_demo);
    let (_, explained) = demo.printed.split_once("$ podshare explain").unwrap();
    let (explained, status) = explained.split_once("$ podshare status").unwrap();
    assert_has(explained, &["harbor", "common-env", "LOG_LEVEL"]);
    assert_has(status, &["secret/harbor", "configmap/common-env"]);

    let get = ["--kubeconfig", demo.kubeconfig(), "get", "pod/web", "--namespace=shop", "--output=json"];
    let pod = run(tool("kubectl").args(get)).ok().value();
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "harbor"}]));
    assert_eq!(pod["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"], "common-env");

    pages::follow(include_str!("../../docs/tutorial.md"), demo.printed.lines().last().unwrap());
    demo.leaves_nothing(5, |owner| owner.signal(Signal::INT));
}
