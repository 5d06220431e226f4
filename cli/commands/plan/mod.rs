//! `podshare plan`: what applying some manifests, or deleting a Share, would do to the cluster. It writes nothing.

mod accounts;
mod delete;
mod edit;
mod fleet;
mod handover;
mod namespaces;
mod next_pods;
mod revision;
mod share;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    process::ExitCode,
};

use anyhow::{Result, ensure};
use podshare_api::{Namespace, Object, ObjectRef, WavePolicy};
use podshare_runtime::Resource;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::{edit::Edit, next_pods::NextPods};
use crate::{
    cluster::{self, Cluster, Flags, Install, Tracked, consumers::Consumers},
    input::Files,
    input::manifests::{Manifests, Written},
    model::{self, Action, Outcome, State, World},
    output::{self, Format, Line, Page, Tone, count},
};

const EXAMPLES: &str = "\
Examples:
  # What would this Share, or this edit of it, do?
  podshare plan -f share.yaml

  # What would an edit of a source do, through every Share that follows it?
  podshare plan -f harbor-secret.yaml -n infra

  # What would a namespace gain or lose with other labels?
  podshare plan -f namespace.yaml

  # What would deleting a Share remove, what would stay, and whose next Pods would lose it?
  podshare plan --delete harbor

Exit code, as with kubectl diff: 0 if nothing would change, 1 if something would, 2 on an error.";

/// Show what applying a Share would create, change, prune, restart or conflict with, or what deleting one would do
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("paths", |files| files.required(false).required_unless_present("delete")))]
pub struct Args {
    #[command(flatten)]
    files: Files,

    /// Plan the deletion of NAME, share/NAME or fleetshare/NAME, in place of an apply
    #[arg(long, value_name = "SHARE", conflicts_with = "paths")]
    delete: Option<String>,

    /// Output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    /// For a FleetShare: where the cluster Secrets are [default: as in the hub's Deployment]
    #[arg(long, value_name = "NAME")]
    cluster_namespace: Option<String>,
}

/// The cluster, and the files that would be applied to it.
struct Planner {
    cluster: Cluster,
    install: Install,
    manifests: Manifests,
    /// Every Share and FleetShare, as it would be.
    shares: Vec<Tracked>,
    /// The cluster as the plans so far leave it.
    world: World,
    /// The namespaces to which the files give other labels, as they are now; `None` for a new one.
    relabelled: BTreeMap<String, Option<Namespace>>,
    /// These two are listed when the first plan needs them. `None` if the user may not.
    next_pods: OnceCell<Option<Vec<(Workload, Value)>>>,
    consumers: OnceCell<Option<Consumers>>,
}

/// What becomes of one Share or FleetShare.
struct Plan {
    edit: Edit,
    new_namespaces: Vec<String>,
    /// By namespace; for a FleetShare, by cluster.
    outcomes: Vec<Outcome>,
    restarts: Vec<Workload>,
    /// The relabelled namespaces whose new Pods begin (`true`) or cease to get the Share.
    injection: BTreeMap<String, bool>,
    /// Those whose next Pods would lack the Share, because it is deleted or their namespace is relabelled.
    losing: Vec<Workload>,
    next_pods: BTreeSet<NextPods>,
    notes: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Workload {
    namespace: String,
    workload: String,
}

/// Runs the command.
pub async fn run(args: Args, flags: &Flags) -> Result<ExitCode> {
    let cluster = flags.connect()?;
    let manifests = Manifests::read(&args.files, &cluster.namespace)?;
    let mut install = Install::find(&cluster).await?;
    install.cluster_namespace = args.cluster_namespace.unwrap_or(install.cluster_namespace);
    let mut world = cluster.world(&install).await?;
    let shares = cluster.load_shares(&mut world).await?;
    let mut planner = Planner {
        cluster,
        install,
        manifests,
        shares,
        world,
        relabelled: BTreeMap::new(),
        next_pods: OnceCell::new(),
        consumers: OnceCell::new(),
    };
    let plans = match &args.delete {
        Some(argument) => vec![planner.deletion(argument).await?],
        None => planner.apply().await?,
    };
    match args.output {
        Some(format) => format.print(&json!({"items": plans.iter().map(Plan::report).collect::<Value>()}))?,
        None => page(&plans).print()?,
    }
    Ok(super::exit_code(!plans.iter().any(Plan::has_effect)))
}

impl Planner {
    async fn apply(&mut self) -> Result<Vec<Plan>> {
        self.apply_namespaces().await?;
        let (edits, mut plans) = (self.edits().await?, Vec::new());
        let edited: HashSet<_> = edits.iter().map(|edit| edit.after.address()).collect();
        self.shares.retain(|it| !edited.contains(&it.address()));
        for Edit { after, .. } in &edits {
            after.add_to(&mut self.world);
            self.shares.push(after.clone());
        }
        for edit in self.world.in_order_of_need(edits, |edit| edit.after.spec.share()) {
            plans.push(if edit.after.spec.fleet().is_some() {
                self.fleet_share(edit).await?
            } else {
                self.share(edit).await?
            });
        }
        Ok(plans)
    }

    /// The Shares and FleetShares in the files, and those in the cluster that a source or Namespace there bears on.
    async fn edits(&self) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        for Written { document, .. } in &self.manifests.shares {
            edits.push(Edit::new(&self.cluster, document).await?);
        }
        let written: HashSet<_> = edits.iter().map(|edit| edit.after.address()).collect();
        for live in &self.shares {
            let follows = live.spec.sources().iter().any(|source| self.manifests.objects.contains_key(source));
            let is_relabelled = live.spec.fleet().is_none() && self.is_relabelled_for(live.spec.share());
            if (follows || is_relabelled) && !written.contains(&live.address()) {
                edits.push(Edit::none(live.clone()));
            }
        }
        ensure!(
            !edits.is_empty() || !self.manifests.namespaces.is_empty(),
            "the input holds no Share, FleetShare or Namespace, and no object that a Share follows"
        );
        Ok(edits)
    }

    /// Puts a Share's copies into the world, and whatever else has their name.
    async fn load_copies(&mut self, tracked: &Tracked) -> Result<()> {
        let (spec, kind) = (tracked.spec.share(), tracked.spec.share().kind());
        for query in [Resource::from(kind).all().name(spec.copy_name()), cluster::copies(kind, tracked.name())] {
            self.cluster.load(&mut self.world, kind, query).await?;
        }
        Ok(())
    }

    /// Puts sources into the world as they would be: from the files, or else from the cluster.
    async fn load_sources(&mut self, sources: Vec<ObjectRef>) -> Result<()> {
        for source in sources {
            let object: Option<Object> = match self.manifests.objects.get(&source) {
                Some(written) => Some(written.clone()),
                None if self.world.objects.contains(&source) => None,
                None => self.cluster.object(&source).await?,
            };
            self.world.objects.extend(object.map(|object| (source, object)));
        }
        Ok(())
    }
}

impl Plan {
    fn new(edit: Edit) -> Self {
        Self {
            edit,
            new_namespaces: vec![],
            outcomes: vec![],
            restarts: vec![],
            injection: BTreeMap::new(),
            losing: vec![],
            next_pods: BTreeSet::new(),
            notes: vec![],
        }
    }

    fn has_effect(&self) -> bool {
        self.edit.is_change
            || !self.injection.is_empty()
            || !self.new_namespaces.is_empty()
            || self.outcomes.iter().any(|it| !it.changes.is_empty())
    }

    fn failures(&self) -> impl Iterator<Item = Value> {
        self.outcomes.iter().filter_map(|outcome| match &outcome.state {
            State::Failed(it) => Some(json!({"target": outcome.namespace, "reason": it.reason, "message": it.message})),
            _ => None,
        })
    }

    /// Notes the order in which the changed targets get a new revision. `wave_of` is asked about each.
    fn note_waves<'a>(&mut self, wave_of: impl Fn(&str) -> Option<&'a str>, policy: &'a WavePolicy) {
        let is_updated = |outcome: &&Outcome| {
            outcome.is_written() || self.next_pods.iter().any(|pods| pods.of.namespace == outcome.namespace)
        };
        let step = |wave| {
            let targets = self.outcomes.iter().filter(is_updated).filter(|it| wave_of(&it.namespace) == Some(wave));
            let targets = Some(output::some_of(targets.map(|outcome| &outcome.namespace))).filter(|it| !it.is_empty());
            format!("{wave} ({})", targets.as_deref().unwrap_or("no change"))
        };
        if policy.paused {
            self.notes.push("the rollout is paused, so the new content waits for podshare rollout resume".into());
        }
        if !policy.waves.is_empty() {
            let steps: Vec<_> = policy.wave_names().map(step).collect();
            self.notes.push(format!("the new content goes in waves: {}", steps.join(", then ")));
        }
        let tries_it = |outcome: &&Outcome| match &outcome.state {
            State::Holds(_) => true,
            State::NeedsNoCopy => self.edit.after.spec.fleet().is_some(),
            State::Failed(problem) => !problem.leaves_target_alone(),
            State::NoTarget => false,
        };
        for wave in policy.waves.iter().map(|wave| wave.name.as_str()) {
            if !self.outcomes.iter().filter(tries_it).any(|outcome| wave_of(&outcome.namespace) == Some(wave)) {
                self.notes.push(format!("wave {wave} has no target that can get a copy, so the rollout would halt"));
            }
        }
    }

    fn report(&self) -> Value {
        let changes = self.outcomes.iter().flat_map(|outcome| {
            outcome.changes.iter().map(|change| {
                let mut change = json!(change);
                change["target"] = outcome.namespace.as_str().into();
                change
            })
        });
        json!({
            "kind": self.edit.after.resource().kind,
            "name": self.edit.after.name(),
            "spec": self.edit.word(),
            "newNamespaces": self.new_namespaces,
            "changes": changes.collect::<Value>(),
            "failures": self.failures().collect::<Value>(),
            "restarts": self.restarts,
            "injection": self.injection,
            "losing": self.losing,
            "nextPods": self.next_pods,
            "notes": self.notes,
        })
    }

    fn show(&self, page: &mut Page) {
        page.heading(Tone::Strong.of(self.edit.after.address()) + format!(": {}", self.edit.word()));
        page.indent(self.edit.diff.clone());
        let mut effects = Page::default();
        self.new_namespaces
            .iter()
            .for_each(|name| effects.line(Action::Create.line() + " Namespace " + Tone::Strong.of(name)));
        effects.append(model::report(&self.outcomes));
        for (namespace, is_injected) in &self.injection {
            let (sign, what) = if *is_injected { (Tone::Good.of("+ "), "get") } else { (Tone::Bad.of("! "), "lose") };
            effects.line(sign + format!("new Pods in {namespace} {what} it"));
        }
        for Workload { namespace, workload } in &self.restarts {
            effects.line(Tone::Warning.of("~ restart") + format!(" {workload} in {namespace}"));
        }
        for Workload { namespace, workload } in &self.losing {
            effects.line(Tone::Bad.of("! ") + format!("the next Pods of {workload} in {namespace} lose it"));
        }
        for NextPods { of: of @ Workload { namespace, workload }, lack } in &self.next_pods {
            let pods = format!("the next Pods of {workload} in {namespace}");
            if !lack.is_empty() {
                let keys = lack.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
                effects.line(Tone::Bad.of("! ") + format!("{pods} need a key that the copy would lack: {keys}"));
            } else if !self.restarts.contains(of) && !self.losing.contains(of) {
                effects.line(Tone::Warning.of("~ ") + format!("{pods} change"));
            }
        }
        self.notes.iter().for_each(|note| effects.line(Tone::Faint.of("note: ") + note));
        if !self.edit.diff.is_empty() && !effects.is_empty() {
            page.gap();
        }
        page.indent(effects);
    }
}

fn page(plans: &[Plan]) -> Page {
    let mut page = Page::default();
    plans.iter().for_each(|plan| plan.show(&mut page));
    let changes = || plans.iter().flat_map(|plan| &plan.outcomes).flat_map(|outcome| &outcome.changes);
    let tally = |actions: &[Action]| changes().filter(|change| actions.contains(&change.action)).count();
    let created = tally(&[Action::Create]) + plans.iter().map(|plan| plan.new_namespaces.len()).sum::<usize>();
    let changed = tally(&[Action::Update, Action::Recreate, Action::Adopt, Action::Release]);
    let (pruned, restarts) =
        (tally(&[Action::Prune, Action::PruneWhenUnused]), plans.iter().flat_map(|it| &it.restarts).count());
    let summary = if plans.iter().any(Plan::has_effect) {
        Line::from(format!("{created} to create, {changed} to change, {pruned} to prune, {restarts} to restart."))
    } else {
        "Nothing would change.".into()
    };
    let summary = match tally(&[Action::Keep]) {
        0 => summary,
        kept => summary + format!(" {} would stay.", count(kept, "copy")),
    };
    page.heading(match plans.iter().flat_map(Plan::failures).count() {
        0 => summary,
        failed => summary + Tone::Bad.of(format!(" {} cannot be served.", count(failed, "target"))),
    });
    page
}
