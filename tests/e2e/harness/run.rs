//! Runs programs to their end.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use podshare_sandbox::Tools;

use super::*;

/// The built `podshare`.
pub const BINARY: &str = env!("CARGO_BIN_EXE_podshare");

/// How a program ended.
#[derive(Debug)]
pub struct Ran {
    /// The exit code; -1 after a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Asserts that it succeeded, and returns its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "the command failed:\n{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts that it exited with `code`, and returns its standard output.
    #[track_caller]
    pub fn exited(self, code: i32) -> String {
        assert_eq!(self.code, code, "the exit code of the command that printed:\n{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts that it ended with an error of its own, not by a panic or a signal, and returns its standard error.
    #[track_caller]
    pub fn failed(self) -> String {
        let is_error = matches!(self.code, 1 | 2) && !self.stderr.contains("panicked at");
        assert!(is_error, "expected an error, but the exit code is {}:\n{}{}", self.code, self.stdout, self.stderr);
        self.stderr
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

/// Runs a command.
#[track_caller]
pub fn run(command: &mut Command) -> Ran {
    command.output().unwrap().into()
}

/// Runs a command with `input` as its standard input.
#[track_caller]
pub fn run_with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    std::thread::scope(|scope| {
        // A program that refuses its input may not read all of it.
        scope.spawn(move || stdin.write_all(input).is_ok());
        child.wait_with_output().unwrap().into()
    })
}

pub(super) fn locate(program: &str) -> PathBuf {
    if program == "podshare" { BINARY.into() } else { ok(ok(Tools::find()).path(program)) }
}

/// A command for `podshare`, `kubectl`, `helm` or `kustomize`, in the repository's root, that has no cluster.
pub fn tool(program: &str) -> Command {
    let mut command = Command::new(locate(program));
    command.env_clear().env("HOME", env!("CARGO_TARGET_TMPDIR")).env("KUBECONFIG", "/dev/null");
    command.current_dir(repository()).stdin(Stdio::null());
    command
}

/// Runs `podshare` with no cluster.
#[track_caller]
pub fn offline(arguments: &[&str]) -> Ran {
    run(tool("podshare").args(arguments))
}

/// The path of `prometheus`. On `None` the test returns: [`cannot_run`] has spoken.
pub fn prometheus() -> Option<PathBuf> {
    podshare_sandbox::prometheus().inspect_err(|error| cannot_run(&format!("{error:#}"))).ok()
}

/// Says, past the capture of output, that the calling test cannot run here. Under CI that is a failure.
#[track_caller]
pub fn cannot_run(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "this test cannot run: {reason}");
    let notice = format!("NOT RUN: {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
}
