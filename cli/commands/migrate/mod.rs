//! `podshare migrate`: prints the Shares that take over from another tool.
//!
//! An [`Inventory`] is read from the cluster or from files. Each tool's module turns its rules into drafts, and
//! [`handover`] fits those to the objects that stand in the namespaces.

mod distribution;
mod handover;
mod inventory;
mod reflector;

use std::process::ExitCode;

use anyhow::{Result, ensure};

use self::inventory::Inventory;
use crate::{
    cluster::Flags,
    input::{Files, manifests::Manifests},
    output::{self, Format},
};

const EXAMPLES: &str = "\
Examples:
  podshare migrate reflector > shares.yaml
  podshare migrate resourcedistribution -f distributions/ > shares.yaml";

const REFLECTOR: &str = "\
Examples:
  # Stop Reflector first. While it runs, removing a source's annotations deletes its mirrors
  podshare migrate reflector > shares.yaml
  kubectl scale deployment/reflector --replicas=0 -n kube-system
  kubectl apply --server-side -f shares.yaml

  # From files; -n is the namespace of objects that name none
  podshare migrate reflector -f secrets/ -f namespaces.yaml";

const DISTRIBUTION: &str = "\
Examples:
  # Without --cascade=orphan, Kubernetes deletes the copies
  podshare migrate resourcedistribution > shares.yaml
  kubectl apply --server-side -f shares.yaml
  kubectl delete resourcedistributions --all --cascade=orphan

  # From a file, with a Secret's values in a Secret in infra [default: podshare's namespace]
  podshare migrate resourcedistribution -f harbor.yaml -n infra";

/// Print Shares that take over another tool's copies in place; nothing is written to the cluster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    tool: Tool,
}

#[derive(clap::Subcommand)]
enum Tool {
    /// From the annotations of emberstack's Reflector, in the cluster or in the files of -f
    #[command(after_help = REFLECTOR)]
    Reflector(Options),
    /// From OpenKruise's ResourceDistributions, in the cluster or in the files of -f
    #[command(name = "resourcedistribution", alias = "resourcedistributions", after_help = DISTRIBUTION)]
    Distribution(Options),
}

#[derive(clap::Args)]
#[command(mut_arg("paths", |it| it.required(false)), mut_arg("recursive", |it| it.requires("paths")))]
struct Options {
    #[command(flatten)]
    files: Option<Files>,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

/// What the user must know beside the Shares. No note holds a value.
#[derive(Debug, Default)]
struct Notes {
    /// What will differ from today.
    warnings: Vec<String>,
    /// What got no Share, and why.
    errors: Vec<String>,
}

/// Runs the command.
pub async fn run(Args { tool }: Args, flags: &Flags) -> Result<ExitCode> {
    let (Tool::Reflector(options) | Tool::Distribution(options)) = &tool;
    let (namespace, mut notes) = (flags.namespace.as_deref(), Notes::default());
    let inventory = match (&options.files, &tool) {
        (Some(files), _) => Inventory::of_files(Manifests::read(files, namespace.unwrap_or("default"))?, &mut notes),
        (None, Tool::Reflector(_)) => {
            ensure!(namespace.is_none(), "mirrors cross namespaces, so the whole cluster is read; leave out -n");
            Inventory::of_reflector(&flags.connect()?).await?
        }
        (None, Tool::Distribution(_)) => Inventory::of_distributions(&flags.connect()?).await?,
    };
    let drafts = match tool {
        Tool::Reflector(_) => reflector::drafts(&inventory, &mut notes),
        Tool::Distribution(_) => {
            distribution::drafts(&inventory, namespace.unwrap_or(&inventory.scope.own_namespace), &mut notes)
        }
    };
    if drafts.is_empty() && notes.errors.is_empty() {
        notes.warnings.push("found nothing to migrate".into());
    }
    let objects = handover::manifests(drafts, &inventory, &mut notes);
    notes.warnings.iter().for_each(output::warn);
    notes.errors.iter().for_each(output::error);
    options.output.print_objects(objects.into_iter())?;
    Ok(super::exit_code(notes.errors.is_empty()))
}
