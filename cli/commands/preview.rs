//! `podshare preview`: the copies and Pods that some manifests would give, with no cluster.

use std::{process::ExitCode, sync::Arc};

use anyhow::Result;
use k8s_openapi::api::core::v1::ServiceAccount;
use podshare_api::{
    Content, Failure, FleetShareSpec, ObjectRef, Recipe, Revision, Scope, Selector, Share, ShareSpec, ShareStatus,
    StringMap, names,
};
use podshare_inject::MESH_CONTAINERS;
use podshare_plan::{fleet::Cluster, share::Spec};
use serde_json::{Value, json};

use super::fleet;
use crate::{
    cluster::Flags,
    input::manifests::{Manifests, Written},
    input::{Document, Files},
    json::text_at,
    model::{self, Checked, State, World, reasons, workload},
    output::{self, Format, Line, Page, Table, Tone},
};

const EXAMPLES: &str = "\
Examples:
  # What a folder of manifests comes to
  podshare preview -f deploy/

  # The copies and Pods as objects, from kustomize's output
  kustomize build . | podshare preview -f - -o yaml

  # A FleetShare, as one member gets it
  podshare preview -f fleet.yaml -f app.yaml --cluster eu-1 --cluster-labels tier=production

-n is the namespace of objects that name none. Exit code: 0, or 1 if a Share or Pod would be refused, or a Share not be Ready.";

/// Show the copies and injected Pods that manifests would give, with no cluster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    files: Files,

    /// Print the copies and Pods as objects, in place of a diff
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    /// As the chart's injectByDefault
    #[arg(long)]
    inject_by_default: bool,

    /// As the chart's excludedNamespaces
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    excluded_namespaces: Vec<String>,

    /// As the chart's webhook.namespaceSelector, such as 'tier=web,!legacy'
    #[arg(long, value_name = "SELECTOR")]
    namespace_selector: Option<Selector>,

    /// As the webhook's flag [default: Istio's and Linkerd's containers]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_values = MESH_CONTAINERS, hide_default_value = true)]
    skip_containers: Vec<String>,

    #[command(flatten)]
    member: fleet::MemberFlags,
}

#[derive(Default)]
struct Preview {
    world: World,
    shares: Vec<Share>,
    page: Page,
    /// With `-o`, what it prints. As text, each takes a tenth of the memory.
    objects: Option<Vec<String>>,
    failures: Vec<String>,
    copies: usize,
    injected: usize,
}

/// Runs the command.
pub fn run(args: Args, flags: &Flags) -> Result<ExitCode> {
    let mut manifests = Manifests::read(&args.files, flags.namespace.as_deref().unwrap_or("default"))?;
    let scope = Scope {
        inject_by_default: args.inject_by_default,
        excluded: args.excluded_namespaces,
        selector: args.namespace_selector.unwrap_or_default(),
        ..Scope::default()
    };
    let (mut world, known) = (World::new(scope, args.skip_containers), args.member.known(manifests.objects.values()));
    world.objects.extend(std::mem::take(&mut manifests.objects));
    let shares = manifests.shares.iter().filter_map(|it| Some((it.object.share()?, &it.document)));
    let shares: Vec<_> = shares.collect();
    shares.iter().for_each(|(share, _)| world.add_share(share));
    add_namespaces(&mut world, &manifests);

    let mut preview = Preview { world, objects: args.output.map(|_| Vec::new()), ..Preview::default() };
    for (share, document) in preview.world.in_order_of_need(shares, |(share, _)| &share.spec) {
        preview.share(&share, document)?;
    }
    for Written { object, document } in &manifests.shares {
        if let Some(spec) = object.spec.fleet() {
            let member = known.clone().unwrap_or_else(|| args.member.made_up(spec));
            preview.fleet_share(spec, document, &member, known.is_some())?;
        }
    }
    for Written { object, document } in &manifests.pods {
        preview.pod(object, workload::find_account(&manifests.accounts, object), document)?;
    }
    if manifests.specs().next().is_none() {
        output::warn("the input holds no Share or FleetShare");
    }
    preview.finish(args.output, &manifests)
}

/// Adds the namespaces of the input, and stand-ins for those that it only mentions.
fn add_namespaces(world: &mut World, manifests: &Manifests) {
    manifests.namespaces.iter().for_each(|namespace| world.add_namespace(namespace.clone()));
    for spec in manifests.specs() {
        world.create_namespaces(&spec.targets);
    }
    let of_pods = manifests.pods.iter().map(|pod| text_at(&pod.object, "/metadata/namespace"));
    let named = manifests.specs().flat_map(|spec| spec.targets.named());
    let mut assumed = Vec::new();
    for name in of_pods.chain(named) {
        if !world.namespaces.contains_key(name) {
            let labels = StringMap::from([(names::INJECT.into(), names::ENABLED.into())]);
            world.add_namespace(model::namespace(name, labels));
            assumed.push(name);
        }
    }
    if !assumed.is_empty() {
        let (assumed, label) = (output::some_of(assumed), format!("{}={}", names::INJECT, names::ENABLED));
        output::warn(format!("the input has no Namespace for {assumed}; assuming {label} and no other label"));
    }
}

impl Preview {
    fn share(&mut self, share: &Share, document: &Document) -> Result<()> {
        let recipe =
            Recipe::new(&share.spec, self.reader(&share.spec)).map_err(|error| document.error("spec", error))?;
        self.page.heading(Tone::Strong.of(format!("Share {}", document.name())));
        self.copies(share, &recipe, share.spec.sources(), document);
        Ok(())
    }

    fn fleet_share(
        &mut self,
        spec: &FleetShareSpec,
        document: &Document,
        member: &Cluster,
        is_known: bool,
    ) -> Result<()> {
        let recipe =
            Recipe::for_fleet(spec, self.reader(&spec.share)).map_err(|error| document.error("spec", error))?;
        self.page.heading(Tone::Strong.of(format!("FleetShare {}", document.name())) + " in cluster " + &member.name);
        let hint = "--cluster-labels gives the cluster's labels";
        match fleet::delivered(document.name(), &spec.share, &recipe, member) {
            _ if !spec.selects(&member.labels) => self.page.line(format!("  clusterSelector does not match; {hint}")),
            Ok((share, recipe)) => self.copies(&share, &recipe, spec.sources(), document),
            Err(problem) if problem.reason == "LabelMissing" && !is_known => {
                self.page.line(format!("  ? {}; {hint}", problem.message));
            }
            Err(problem) => return Err(document.error("spec", problem.message)),
        }
        Ok(())
    }

    fn reader(&self, spec: &ShareSpec) -> impl Fn(&ObjectRef) -> Option<Content> {
        |source| self.world.content(source).or_else(|| Some(model::stand_in(spec)))
    }

    fn copies(
        &mut self,
        share: &Share,
        recipe: &Recipe,
        mut sources: impl Iterator<Item = ObjectRef>,
        document: &Document,
    ) {
        let (spec, world, mut page) = (&share.spec, &mut self.world, Page::default());
        if let Some(source) = sources.find(|source| !world.objects.contains(source)) {
            let targets = world.targets(&spec.targets);
            let targets: Vec<_> = targets.map(|namespace| &namespace.name).collect();
            output::warn(format!(
                "{}: {source} is not in the input, so its copies are left out",
                document.place("spec")
            ));
            let place = if targets.is_empty() { "no namespace of the input".into() } else { output::some_of(targets) };
            page.line(format!("? {} {} in {place}, made from {source}", spec.kind(), spec.copy_name()));
            world.assumed.insert(document.name().to_owned());
            self.shares.push(Share { status: None, ..share.clone() });
            return self.page.indent(page);
        }
        let (first, targets) = ((Revision(1), &Arc::new(recipe.clone())), world.targets(&spec.targets).map(Into::into));
        let Checked { refusal, problem, warning, injection } =
            Checked::new(&Spec::Share(spec.clone()), first, None, targets);
        self.failures
            .extend(problem.map(|it| document.error("spec", format!("{}: {}", it.reason, it.message)).to_string()));
        if let Some(flaw) = warning {
            output::warn(format!("{}: {flaw}, so it would replace no sound pair", document.place("spec")));
        }
        if refusal.is_some() {
            page.line("it fails a validation, so no copy is made");
            self.shares.push(Share { status: Some(ShareStatus::default()), ..share.clone() });
            return self.page.indent(page);
        }
        let outcomes = world.sync(share, recipe, None);
        let mut failures = Vec::new();
        for outcome in &outcomes {
            match &outcome.state {
                State::Holds(digest) => {
                    let version = spec.copy.versioned.then(|| digest.versioned_name(spec.copy_name()));
                    for name in [spec.copy_name().to_owned()].into_iter().chain(version) {
                        self.copy(ObjectRef { kind: spec.kind(), namespace: outcome.namespace.clone(), name });
                    }
                }
                State::Failed(problem) => {
                    let cause = format!("{} in {}: {}", problem.reason, outcome.namespace, problem.message);
                    self.failures.push(document.error("", cause).to_string());
                    let (namespace, reason) = (outcome.namespace.clone(), problem.reason.into());
                    failures.push(Failure { namespace, reason, message: String::new() });
                }
                State::NeedsNoCopy | State::NoTarget => {}
            }
        }
        let status =
            ShareStatus { revision: Some(Revision(1)), failures, injection: Some(injection), ..ShareStatus::default() };
        self.shares.push(Share { status: Some(status), ..share.clone() });
        page.append(model::report(&outcomes));
        if outcomes.iter().all(|outcome| matches!(outcome.state, State::NoTarget)) {
            page.line(format!("no namespace of the input is among its targets: {}", reasons::targets(&spec.targets)));
        } else if page.is_empty() {
            page.line("its targets already hold the content");
        }
        self.page.indent(page);
    }

    fn copy(&mut self, at: ObjectRef) {
        let Some(mut copy) = self.world.objects.get(&at) else { return };
        // A Share has no UID before it is created.
        copy.metadata.owner_references = None;
        if let Some(objects) = &mut self.objects {
            objects.push(json!(model::hide_secret(at.kind, copy)).to_string());
        }
        self.copies += 1;
    }

    fn pod(&mut self, pod: &Value, account: Option<&ServiceAccount>, document: &Document) -> Result<()> {
        let [namespace, stem] = ["/metadata/namespace", "/metadata/generateName"].map(|at| text_at(pod, at));
        let Some(namespace) = self.world.namespaces.get(namespace) else { return Ok(()) };
        let name = Some(document.name()).filter(|name| !name.is_empty()).unwrap_or(stem);
        self.page.heading(Tone::Strong.of(format!("{} {}/{name}", document.type_meta().1, namespace.name)));
        let mut verdicts = Table::bare();
        let [before, inherited] =
            [&[][..], &self.shares].map(|shares| self.world.inherit(shares, namespace, pod.clone(), account));
        let after = if let Some(why) = reasons::injection_off(&self.world.scope, namespace) {
            verdicts.row([reasons::no() + format!("not injected: {why}"), Line::default()]);
            inherited
        } else {
            let admission = self.world.admit(&self.shares, namespace, inherited, account)?;
            admission.verdicts.iter().for_each(|(rule, it)| verdicts.row(reasons::verdict(&rule.share, it)));
            if admission.verdicts.is_empty() {
                verdicts.row([reasons::no() + "no Share targets its namespace", Line::default()]);
            }
            self.failures.extend(admission.refusal.map(|why| document.error("", why).to_string()));
            self.injected += usize::from(admission.verdicts.iter().any(|(_, verdict)| verdict.used().is_some()));
            admission.pod
        };
        self.page.indent(verdicts);
        self.page.indent(output::diff(&before["spec"], &after["spec"]));
        self.objects.iter_mut().for_each(|objects| objects.push(after.to_string()));
        Ok(())
    }

    fn finish(mut self, format: Option<Format>, manifests: &Manifests) -> Result<ExitCode> {
        if let Some(format) = format {
            format.print_objects(self.objects.iter().flatten().filter_map(|json| serde_json::from_str(json).ok()))?;
        } else {
            let (shares, copies) =
                (output::count(manifests.specs().count(), "Share"), output::count(self.copies, "copy"));
            let pods = output::count(manifests.pods.len(), "Pod");
            self.page.heading(format!("{shares}, {copies}, {} of {pods} injected.", self.injected).into());
            if !manifests.skipped.is_empty() {
                self.page.line(Tone::Faint.of(format!("Skipped: {}.", output::some_of(&manifests.skipped))));
            }
            self.page.print()?;
        }
        self.failures.iter().for_each(output::error);
        Ok(super::exit_code(self.failures.is_empty()))
    }
}
