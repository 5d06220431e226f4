//! `podshare doctor`: whether a cluster can run podshare, and whether an install works.

mod admission;
mod before;
mod finding;
mod following;
mod installed;

use std::process::ExitCode;

use anyhow::Result;
use podshare_runtime::{ApiError, Resource};
use serde::Serialize;
use serde_json::json;

use self::finding::{Finding, Grade, failure};
use crate::{
    cluster::{Cluster, Flags, Install, permitted},
    output::{self, Format, Line, Page, Table, Tone},
};

const EXAMPLES: &str = "\
Examples:
  # Before an install, or after one
  podshare doctor

  # Before an install into another namespace than podshare-system
  podshare doctor -n platform

It writes nothing. Exit code: 0, or 1 if a check fails.";

/// Check that this cluster can run podshare, and that the install works
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

/// Names a finding. An API error that kept the check from running counts as a failure.
fn check(name: &'static str, finding: Result<Finding, ApiError>) -> Check {
    let unmade = |error: ApiError| match error.code() {
        Some(403) => failure(error, "run podshare doctor as someone who may read that"),
        Some(404) => failure(
            error,
            format!("check that the server is Kubernetes 1.{} or later: kubectl version", before::OLDEST),
        ),
        _ => failure(error, "check the cluster's address and your credentials: kubectl version"),
    };
    Check { name, finding: finding.unwrap_or_else(unmade) }
}

/// Runs the command.
pub async fn run(args: Args, flags: &Flags) -> Result<ExitCode> {
    let cluster = flags.connect()?;
    let mut checks = Vec::new();
    let is_installed = examine(&cluster, flags, &mut checks).await.unwrap_or_else(|error| {
        checks.push(check("Cluster", Err(error)));
        false
    });
    let failed = checks.iter().filter(|check| check.finding.result == Grade::Failure).count();
    match args.output {
        Some(format) => format.print(&json!({"installed": is_installed, "checks": checks}))?,
        None => page(&checks, is_installed, failed).print()?,
    }
    Ok(super::exit_code(failed == 0))
}

/// Makes the checks that suit the cluster, and says whether podshare is installed there.
async fn examine(cluster: &Cluster, flags: &Flags, checks: &mut Vec<Check>) -> Result<bool, ApiError> {
    let install = Install::find(cluster).await?;
    let own = flags.namespace.as_ref().filter(|_| install.webhook.is_null()).unwrap_or(&install.scope.own_namespace);
    checks.push(Check { name: "Kubernetes", finding: before::version(cluster).await });

    // Uninstalling keeps the CRDs, so they are no sign of an install.
    let account = Resource::SERVICE_ACCOUNT.named(Some(own), "podshare");
    if install.webhook.is_null() && permitted(cluster.client.get_metadata(&account).await)?.flatten().is_none() {
        checks.push(check("Permissions", before::permissions(cluster, own).await));
        return Ok(false);
    }
    checks.push(check("CRDs", installed::crds(cluster).await));
    checks.push(check("Policies", installed::policies(cluster, own).await));
    checks.push(check("Webhook", installed::webhook(cluster, &install, own).await));
    checks.push(check("Syncer", installed::lease(cluster, own).await));
    checks.extend(installed::digest_key(cluster, own).await.transpose().map(|it| check("Digest key", it)));
    if !install.webhook.is_null() {
        checks.push(check("Certificate", installed::certificate(cluster, &install, own).await));
        checks.push(check("Admission", admission::probe(cluster, &install).await));
    }
    checks.push(Check { name: "Shares", finding: installed::shares(cluster).await });
    Ok(true)
}

fn page(checks: &[Check], is_installed: bool, failed: usize) -> Page {
    let mut table = Table::bare();
    for Check { name, finding } in checks {
        let sign = match finding.result {
            Grade::Pass => Tone::Good.of("✓ "),
            Grade::Warning => Tone::Warning.of("! "),
            Grade::Failure => Tone::Bad.of("✗ "),
        };
        table.row([sign + name, (&finding.detail).into()]);
        if !finding.cure.is_empty() {
            table.row([Line::default(), Tone::Faint.of("→ ") + &finding.cure]);
        }
    }
    let has_warning = checks.iter().any(|check| check.finding.result == Grade::Warning);
    let mut page = Page::from(table);
    page.heading(match failed {
        0 if !is_installed => Tone::Good.of("podshare is not installed. This cluster can run it."),
        0 if has_warning => Tone::Warning.of("No check failed, but see the warnings."),
        0 => Tone::Good.of("podshare works."),
        _ => Tone::Bad.of(format!("{} failed.", output::count(failed, "check"))),
    });
    page
}
