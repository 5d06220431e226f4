//! `podshare explain`: what a Pod, a workload or a namespace gets, what it does not, and why.

mod explanation;
mod namespace;
mod variables;

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::{Injected, Namespace, Skipped, StringMap, Use, names};
use podshare_inject::{Additions, Found, Pod, Rule, Verdict};
use podshare_plan::consumer::{self, Holds, Owner};
use podshare_runtime::Resource;
use serde::Deserialize;
use serde_json::Value;

use self::explanation::{Explanation, Got, Setting};
use crate::{
    cluster::{Cluster, Flags, consumers, permitted},
    model::{
        Admission, reasons,
        workload::{self, record},
    },
    output::Format,
};

const EXAMPLES: &str = "\
Examples:
  # Why does this Pod lack a variable?
  podshare explain pod/web-7d4b9c-x2x9q -n shop

  # What would the next Pod of a Deployment get?
  podshare explain deploy/web -n shop

  # Which Shares reach a namespace, and which copies are left over there?
  podshare explain namespace/shop";

/// Say what a Pod, workload or namespace gets, what it does not, and why
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// pod/NAME, namespace/NAME, or a workload such as deploy/NAME, sts/NAME, ds/NAME, job/NAME or cronjob/NAME
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
    subject: Vec<String>,

    /// Output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// Runs the command.
pub async fn run(args: Args, flags: &Flags) -> Result<ExitCode> {
    let subject = args.subject.join("/");
    let (word, name) = subject.split_once('/').unwrap_or(("pod", &subject));
    let kind = match workload::Kind::called(word) {
        None if ["ns", "namespace", "namespaces"].contains(&word.to_lowercase().as_str()) => None,
        None => bail!("cannot explain a {word}; give pod/NAME, namespace/NAME or a workload such as deploy/NAME"),
        known => known,
    };
    let cluster = flags.connect()?;
    let mut explanation = Explanation::default();
    match kind {
        Some(kind) => explanation.workload(&cluster, kind, name).await?,
        None => explanation.namespace(&cluster, name).await?,
    }
    explanation.shares.sort_by(|a, b| (a.result, &a.share).cmp(&(b.result, &b.share)));
    match args.output {
        Some(format) => format.print(&explanation)?,
        None => explanation.page().print()?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Explanation {
    async fn workload(&mut self, cluster: &Cluster, kind: &workload::Kind, name: &str) -> Result<()> {
        let address = kind.resource.named(Some(&cluster.namespace), name);
        let object: Option<Value> = cluster.client.get(&address).await?;
        let object = object.with_context(|| format!("there is no {address}; -n gives its namespace"))?;
        let mut pod = kind.pod(&object);
        self.subject = if kind.is_pod() { address.to_string() } else { format!("{address}: its next Pod") };
        let setting = self.setting(cluster, &cluster.namespace).await?;

        let exemption = serde_json::from_str::<Pod>(&pod.to_string())?.exemption().map(|why| why.to_string());
        let labels = Option::<StringMap>::deserialize(&pod["metadata"]["labels"])?.unwrap_or_default().into();
        let passed_over = exemption.or_else(|| setting.install.passes_over_pod(&labels));
        self.notes.extend(passed_over.as_ref().map(|why| format!("The Pod is left alone: {why}.")));
        if kind.is_pod() {
            self.recorded(&pod, &setting, &cluster.namespace);
        }
        let mut hidden = Additions::new();
        if let Some(namespace) = &setting.namespace {
            let born = kind.is_pod().then(|| ObjectMeta::deserialize(&object["metadata"])).transpose()?;
            let is_off = passed_over.is_some() || setting.install.passes_over(namespace).is_some();
            let (shares, account) = (setting.shares.as_deref(), cluster.account(&cluster.namespace, &pod).await?);
            let next = setting.world.admit(shares.unwrap_or_default(), namespace, pod.clone(), account.as_ref())?;
            for (secret, share) in workload::inherited(&pod, account.as_ref()).into_iter().filter(|_| !kind.is_pod()) {
                if is_off
                    || next.verdicts.iter().any(|(rule, it)| rule.share == share && matches!(it, Verdict::NotWanted(_)))
                {
                    let detail = format!("Secret {secret}, from ServiceAccount {}", workload::account_of(&pod));
                    self.answer(&share, Got::Yes, detail);
                }
            }
            self.decided(&setting, namespace, &next, born.as_ref(), is_off);
            let refusal = next.refusal.filter(|_| !is_off && shares.is_some());
            self.notes.extend(refusal.map(|why| format!("A new Pod is refused: {why}.")));
            hidden.extend(next.hidden.into_iter().filter(|_| !is_off));
            pod = if kind.is_pod() || is_off { pod } else { next.pod };
        }
        if !kind.is_pod() {
            self.running(cluster, kind, name, &setting).await?;
        }
        self.containers = variables::of(cluster, &pod, &hidden).await?;
        Ok(())
    }

    /// Answers from the annotations that the webhook left on the Pod. This works for a user who may read only the Pod.
    fn recorded(&mut self, pod: &Value, setting @ Setting { world, .. }: &Setting, namespace: &str) {
        for (share, why) in record::<Skipped>(pod, names::SKIPPED).unwrap_or_default() {
            self.answer(&share, Got::Missing, format!("skipped: {why}"));
        }
        let text = pod.to_string();
        let parsed = serde_json::from_str::<Pod>(&text).ok();
        for (share, Use { kind, name, digest, .. }) in
            record::<Injected>(pod, names::INJECTED_SHARES).unwrap_or_default()
        {
            let plain = digest.and_then(|it| name.strip_suffix(&format!("-{it}"))).unwrap_or(&name).to_owned();
            let rule = Rule { share, kind, copy_name: plain, ..Rule::default() };
            let ways = parsed.as_ref().map(|pod| pod.ways_to(kind, &name)).unwrap_or_default();
            let got = if ways.is_empty() {
                "fixed values, by env".into()
            } else {
                format!("{kind} {name}, by {}", ways.join(", "))
            };
            let holds = holds(setting, &rule.share, pod);
            let (result, detail) = match world.find(&rule, namespace, &rule.copy_name) {
                Found::Copy(now @ Some(_))
                    if now != digest
                        && ways.iter().any(|way| *way != "imagePullSecrets")
                        && holds != Some(Holds::Current) =>
                {
                    (Got::Outdated, format!("{got}; the content has changed since the Pod was created"))
                }
                _ if holds == Some(Holds::Outdated) => {
                    (Got::Outdated, format!("{got}; a new Pod would get something else"))
                }
                Found::Other | Found::OtherCopy => (Got::Yes, format!("{got}; that object is not this Share's copy")),
                _ => (Got::Yes, got),
            };
            self.answer(&rule.share, result, detail);
        }
    }

    /// Answers for the Shares that the Pod's annotations do not name, from what a new Pod like it would get. `born` is
    /// the metadata of an existing Pod, and `None` for a workload.
    fn decided(
        &mut self,
        Setting { world, shares, .. }: &Setting,
        namespace: &Namespace,
        admission: &Admission,
        born: Option<&ObjectMeta>,
        is_off: bool,
    ) {
        for share in shares.iter().flatten() {
            let name = share.metadata.name.as_deref().unwrap_or_default();
            let verdict = admission.verdicts.iter().find(|(rule, _)| rule.share == name).map(|(_, verdict)| verdict);
            let (result, detail) = match (verdict, born) {
                (None, _) => {
                    (Got::No, reasons::no_target(&share.spec.targets, &world.scope, namespace).unwrap_or_default())
                }
                (Some(Verdict::NotWanted(why)), _) => (Got::No, why.to_string()),
                _ if is_off => (Got::No, "it targets the namespace, but nothing is injected".into()),
                (Some(skipped @ Verdict::Skipped { .. }), _) => (Got::Missing, skipped.to_string()),
                (Some(verdict), None) => (Got::Yes, verdict.to_string()),
                (Some(_), Some(born)) if born.creation_timestamp < share.metadata.creation_timestamp => {
                    (Got::Missing, "the Pod is older than the Share; a new Pod gets it".into())
                }
                _ => (Got::Missing, "the Share did not apply when the Pod was created; a new Pod gets it".into()),
            };
            self.answer(name, result, detail);
        }
    }

    /// Points to one of a workload's running Pods, and answers from its annotations if the user can see no Share.
    async fn running(&mut self, cluster: &Cluster, kind: &workload::Kind, name: &str, setting: &Setting) -> Result<()> {
        let query = Resource::POD.within(&cluster.namespace).labels(format!("{}=true", names::INJECTED));
        let pods = permitted(cluster.list::<consumer::Pod>(query).await)?.unwrap_or_default();
        let owner = Owner::new(kind.resource.kind, name);
        let Some(first) = pods.iter().find(|pod| pod.is_live() && pod.owner == owner).map(|pod| &pod.name) else {
            return Ok(());
        };
        self.notes.push(format!("For a running Pod: podshare explain pod/{first} -n {}", cluster.namespace));
        if setting.shares.as_ref().is_none_or(Vec::is_empty) || setting.namespace.is_none() {
            let pod = cluster.client.get(&Resource::POD.named(Some(&cluster.namespace), first)).await?;
            self.recorded(&pod.unwrap_or_default(), setting, &cluster.namespace);
        }
        Ok(())
    }
}

/// What a Pod has of a Share's copy, if the user can see the Share.
fn holds(Setting { world, namespace, shares, .. }: &Setting, share: &str, pod: &Value) -> Option<Holds> {
    let share = shares.as_ref()?.iter().find(|it| it.metadata.name.as_deref() == Some(share))?;
    let (mut world, namespace) = (world.clone(), namespace.as_ref()?);
    world.add_namespace(namespace.clone());
    consumers::copies(share, &world, None).get(&namespace.name)?.held_by(&consumer::Pod::deserialize(pod).ok()?, None)
}
