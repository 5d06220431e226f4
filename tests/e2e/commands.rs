//! The user commands: what holds for all of them here, and each one's own tests below.

mod create;
mod doctor;
mod eject;
mod explain;
mod files;
mod fleet;
mod manual;
mod migrate;
mod plan;
mod preview;
mod rollout;
mod status;

use std::{path::Path, process::Stdio};

use crate::harness::*;

/// Runs `podshare` with no cluster, and `input` as its standard input.
fn piped(arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
    run_with_input(tool("podshare").args(arguments), input)
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

/// Asserts that some line holds every one of `parts`.
#[track_caller]
fn assert_line(text: &str, parts: &[&str]) {
    assert!(text.lines().any(|line| parts.iter().all(|part| line.contains(part))), "no line has {parts:?}:\n{text}");
}

fn write(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path.display().to_string()
}

/// The spec of a Share that holds `data` in the ConfigMap `env`, and injects it in these namespaces.
fn env_spec(namespaces: &[&str], data: &[(&str, &str)]) -> Value {
    let resource = json!({"kind": "ConfigMap", "metadata": {"name": "env"}, "data": map(data)});
    json!({"resource": resource, "targets": only(namespaces), "inject": {"envFrom": {}}})
}

#[test]
fn a_missing_file_among_those_in_kubeconfig_is_passed_over() {
    let c = Cluster::shared();
    let status = |list: &str| run(c.command("podshare").env("KUBECONFIG", list).args(["explain", "ns/default"]));
    status(&format!("/no/such/file:{}", c.api.kubeconfig().display())).ok();
    assert_has(&status("/no/such/file").failed(), &["found no cluster", "/no/such/file"]);
}

#[test]
fn a_closed_pipe_ends_no_command_in_a_panic_and_a_full_disk_is_an_error() {
    for arguments in [&["completions", "zsh"][..], &["create", "x"], &["preview", "-f", "tests/fixtures/preview"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = run(tool("podshare").args(arguments).stdout(writer));
        assert_eq!((ran.code, ran.stderr.as_str()), (0, ""), "{arguments:?}");
        let full = std::fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
        let ran = run(tool("podshare").args(arguments).stdout(Stdio::from(full)));
        assert_has(&ran.failed(), &["cannot write to standard output"]);
    }
}

#[test]
fn it_tells_its_version_and_completes_its_commands() {
    assert_eq!(offline(&["--version"]).ok(), format!("podshare {}\n", env!("CARGO_PKG_VERSION")));
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert_has(&offline(&["completions", shell]).ok(), &["rollout", "from-env-file"]);
    }
}

#[test]
fn it_works_as_a_plugin_of_kubectl() {
    let (c, folder) = (Cluster::shared(), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(BINARY, folder.path().join("kubectl-podshare")).unwrap();
    let plugin =
        |arguments: &[&str]| run(c.command("kubectl").env("PATH", folder.path()).arg("podshare").args(arguments));
    assert_has(&plugin(&["status", "--help"]).ok(), &["Usage: kubectl podshare status"]);
    assert_has(&plugin(&["explain", "ns/kube-system"]).ok(), &["Injection is off", "system or excluded"]);
}

#[test]
fn the_clusters_flags_stand_before_or_after_the_command() {
    let c = Cluster::shared();
    for arguments in [["--context", "nowhere", "status"], ["status", "--context", "nowhere"]] {
        assert_has(&c.podshare(&arguments).failed(), &["no context \"nowhere\""]);
    }
    assert_has(&offline(&["status", "--kubeconfig", "absent.yaml"]).failed(), &["kubeconfig", "absent.yaml"]);
}
