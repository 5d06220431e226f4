//! `podshare eject`: the patches with which workloads have what podshare gives them, without podshare.

mod template;

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::Result;
use podshare_api::names;
use podshare_plan::copy::is_over;
use podshare_runtime::Resource;
use serde_json::{Value, json};

use self::template::Ejector;
use crate::{
    cluster::Flags,
    json::{items_at, text_at},
    model::workload::{self, Kind},
    output::{self, Format},
};

const EXAMPLES: &str = "\
Examples:
  # Patches for every workload, to list under patches in a kustomization
  podshare eject > ejected.yaml

  # What would one namespace's workloads need, to do without one Share?
  podshare eject harbor -n shop

It writes nothing, and without -n covers every namespace. Exit code: 0 if nothing depends on injection, 1 if something
does, 2 on an error.";

/// Print patches that give workloads their own references to what podshare injects
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only what this Share injects [default: every Share]
    share: Option<String>,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

/// What depends on injection.
#[derive(Default)]
struct Report {
    patches: Vec<Value>,
    /// What a patch does not cure.
    warnings: BTreeSet<String>,
}

/// Runs the command.
pub async fn run(args: Args, flags: &Flags) -> Result<ExitCode> {
    let within = flags.namespace.as_deref();
    let (mut ejector, mut report) =
        (Ejector::new(flags.connect()?, args.share.as_deref(), within).await?, Report::default());
    for kind in &workload::KINDS {
        let query = kind.resource.all().within(within);
        let query = if kind.is_pod() { query.labels(format!("{}=true", names::INJECTED)) } else { query };
        let listed = ejector.cluster.client.list(&query, |object| outline(kind, &object)).await?;
        for (pod, controller) in listed.into_iter().flatten() {
            report.add(&mut ejector, kind, &pod, controller).await?;
        }
    }
    args.output.print_objects(&report.patches)?;
    report.warnings.iter().for_each(output::warn);
    Ok(super::exit_code(report.patches.is_empty() && report.warnings.is_empty()))
}

/// An object's Pod and the kind and name of its controller, unless it makes no more Pods or another object has the template.
fn outline(kind: &Kind, object: &Value) -> Option<(Value, Option<String>)> {
    let owner = items_at(object, "/metadata/ownerReferences").iter().find(|owner| owner["controller"] == true);
    let owner = owner.map(|owner| ["/apiVersion", "/kind", "/name"].map(|at| text_at(owner, at)));
    let counts = match owner {
        // A Job keeps the template that it was made with, whatever becomes of its CronJob.
        Some([version, owner, _]) => {
            kind.resource == Resource::JOB || Kind::of(version, owner).is_none_or(Kind::is_pod)
        }
        None => !kind.is_pod(),
    };
    (counts && !is_over(kind.resource.kind, object))
        .then(|| (kind.pod(object), owner.map(|[_, kind, name]| format!("{kind} {name}"))))
}

impl Report {
    async fn add(&mut self, ejector: &mut Ejector, kind: &Kind, pod: &Value, controller: Option<String>) -> Result<()> {
        let [namespace, name] = ["/metadata/namespace", "/metadata/name"].map(|at| text_at(pod, at));
        if kind.is_pod() {
            let warning =
                |it| format!("the Pods of {it} in {namespace} depend on injection; give them the references by hand");
            self.warnings.extend(controller.filter(|_| ejector.has_given(pod)).map(warning));
            return Ok(());
        }
        let subject = format!("{} {name} in {namespace}", kind.resource.kind);
        let Some(patch) = ejector.patch(pod, &subject).await? else { return Ok(()) };
        if kind.resource == Resource::JOB {
            self.warnings.insert(format!("{subject} depends on injection, and cannot be patched; let it finish"));
        } else {
            self.warnings.extend(controller.map(|it| format!("{it} controls {subject}, and may undo its patch")));
            self.patches.push(document(kind, namespace, name, patch));
        }
        Ok(())
    }
}

/// The patch of a workload, from that of its Pod template.
fn document(kind: &Kind, namespace: &str, name: &str, template: Value) -> Value {
    let fields = kind.template.rsplit('/').filter(|field| !field.is_empty());
    let mut document = fields.fold(template, |inner, field| json!({field: inner}));
    document["apiVersion"] = kind.resource.api_version.into();
    document["kind"] = kind.resource.kind.into();
    document["metadata"] = json!({"name": name, "namespace": namespace});
    document
}
