//! `podshare eject`: the patches with which workloads have what podshare gives them, without podshare.

mod template;

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::Result;
use podshare_api::names;
use podshare_plan::{
    consumer::{self, Owner, Readiness},
    copy::is_over,
};
use podshare_runtime::Resource;
use serde::Deserialize;
use serde_json::{Value, json};

use self::template::{Ejector, Need};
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
    /// What no patch cures.
    warnings: BTreeSet<String>,
    /// By namespace, the workloads whose templates need nothing.
    independent: BTreeSet<(String, Owner)>,
}

/// Runs the command.
pub async fn run(args: Args, flags: &Flags) -> Result<ExitCode> {
    let within = flags.namespace.as_deref();
    let (mut ejector, mut report) =
        (Ejector::new(flags.connect()?, args.share.as_deref(), within).await?, Report::default());
    for kind in workload::KINDS.iter().filter(|kind| !kind.is_pod()) {
        let listed = ejector.cluster.client.list(&kind.resource.all().within(within), |it| outline(kind, &it)).await?;
        for (pod, owner) in listed.into_iter().flatten() {
            report.add(&mut ejector, kind, &pod, owner).await?;
        }
    }
    let query = Resource::POD.all().within(within).labels(format!("{}=true", names::INJECTED));
    let checked = ejector.cluster.client.list(&query, |pod| report.check(&ejector, &pod)).await?;
    checked.into_iter().collect::<Result<()>>()?;

    args.output.print_objects(report.patches.iter().cloned())?;
    report.warnings.iter().for_each(output::warn);
    Ok(super::exit_code(report.patches.is_empty() && report.warnings.is_empty()))
}

/// A workload's Pod and controller, unless it makes no more Pods or is a Deployment's ReplicaSet. A CronJob's Job keeps
/// the template that it was made with.
fn outline(kind: &Kind, object: &Value) -> Option<(Value, Option<Owner>)> {
    let owner = items_at(object, "/metadata/ownerReferences").iter().find(|owner| owner["controller"] == true);
    let owner = owner.map(|owner| Owner::new(text_at(owner, "/kind"), text_at(owner, "/name")));
    let is_part = kind.resource == Resource::REPLICA_SET && owner.as_ref().is_some_and(|it| it.kind() == "Deployment");
    (!is_part && !is_over(kind.resource.kind, object)).then(|| (kind.pod(object), owner))
}

impl Report {
    async fn add(&mut self, ejector: &mut Ejector, kind: &Kind, pod: &Value, owner: Option<Owner>) -> Result<()> {
        let [namespace, name] = ["/metadata/namespace", "/metadata/name"].map(|at| text_at(pod, at));
        let workload = Owner::new(kind.resource.kind, name);
        let subject = format!("{workload} in {namespace}");
        let cannot = |why| [format!("{subject} depends on injection, and cannot be patched: {why}")];
        match ejector.need(pod, &subject).await? {
            Need::Nothing => self.independent.extend([(namespace.into(), workload)]),
            _ if kind.resource == Resource::JOB => self.warnings.extend(cannot("let it finish")),
            Need::Edit(why) => self.warnings.extend(cannot(why)),
            Need::Patch(patch) => {
                self.warnings.extend(owner.map(|it| format!("{it} controls {subject}, and may undo its patch")));
                self.patches.push(document(kind, namespace, name, patch));
            }
        }
        Ok(())
    }

    /// A running Pod shows what no template does: an older template that is still in use, or what a controller or
    /// another webhook adds.
    fn check(&mut self, ejector: &Ejector, pod: &Value) -> Result<()> {
        let known = consumer::Pod::deserialize(pod)?;
        let (namespace, owner) = (known.namespace.to_string(), &known.owner);
        let has_template = workload::KINDS.iter().any(|it| it.resource.kind == owner.kind().trim_start_matches("v1/"));
        let is_needed = if has_template {
            let is_serving = known.readiness == Readiness::Ready;
            is_serving && self.independent.contains(&(namespace.clone(), owner.clone())) && ejector.is_needed_by(pod)?
        } else {
            ejector.may_be_needed_by(pod) || ejector.is_needed_by(pod)?
        };
        if known.is_live() && is_needed {
            let cure = if has_template { "let its rollout finish, or give them" } else { "give them" };
            self.warnings.insert(format!(
                "the Pods of {owner} in {namespace} depend on injection; {cure} the references by hand"
            ));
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
