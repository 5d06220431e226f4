//! `podshare explain` of a Pod or workload: what it has of each Share, and what its next Pod would get.

use anyhow::{Context, Result};
use k8s_openapi::{api::core::v1::ServiceAccount, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use podshare_api::{Added, Injected, Kind, ObjectRef, Skipped, StringMap, Use, names};
use podshare_inject::{Additions, Found, Pod, Rule, Verdict};
use podshare_plan::consumer::{self, Holds, Owner};
use podshare_runtime::Resource;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    containers,
    explanation::{Explanation, Got},
    setting::Setting,
};
use crate::{
    cluster::{Cluster, consumers, permitted},
    json::items_at,
    model::{
        reasons,
        workload::{self, record},
    },
};

/// What would become of a new Pod.
#[derive(Default)]
pub struct Next {
    /// The Pod as it would be admitted; `None` if it is passed over, or that is not known.
    pub pod: Option<Value>,
    pub is_passed_over: bool,
    /// These two are known only to those who may list Shares.
    verdicts: Vec<(Rule, Verdict)>,
    hidden: Additions,
}

impl Next {
    fn record(&self) -> Injected {
        self.pod.as_ref().and_then(|pod| record(pod, names::INJECTED_SHARES)).unwrap_or_default()
    }
}

impl Explanation {
    pub(super) async fn workload(&mut self, cluster: &Cluster, kind: &workload::Kind, name: &str) -> Result<()> {
        let address = kind.resource.named(Some(&cluster.namespace), name);
        let object: Option<Value> = cluster.client.get(&address).await?;
        let object = object.with_context(|| format!("there is no {address}; -n gives its namespace"))?;
        let pod = with_claims(kind.pod(&object), &object);
        self.subject = if kind.is_pod() { address.to_string() } else { format!("{address}: its next Pod") };
        let setting = self.setting(cluster, &cluster.namespace).await?;
        let account = cluster.account(&cluster.namespace, &pod).await?;
        let next = self.next(cluster, &setting, &pod, account.as_ref()).await?;

        if kind.is_pod() {
            self.recorded(&setting, &pod, Some(&next));
        } else {
            next.pod.iter().for_each(|pod| self.recorded(&setting, pod, None));
            for (secret, share) in workload::inherited(&pod, account.as_ref()) {
                let got = format!("Secret {secret}, from ServiceAccount {}", workload::account_of(&pod));
                self.has(&share, got, setting.lack(&share, Kind::Secret, &secret, true).map(|why| (Got::Missing, why)));
            }
            self.running(cluster, kind, name, &setting, &next).await?;
        }
        let born = kind.is_pod().then(|| ObjectMeta::deserialize(&object["metadata"])).transpose()?;
        self.unrecorded(&setting, &next, born.as_ref());
        let shown = next.pod.as_ref().filter(|_| !kind.is_pod()).unwrap_or(&pod);
        self.containers = containers::of(cluster, shown, &next.hidden).await?;
        Ok(())
    }

    /// Works out what a new Pod like this one gets from the Shares, or asks the webhook if the user may not see them.
    pub(super) async fn next(
        &mut self,
        cluster: &Cluster,
        setting @ Setting { install, world, .. }: &Setting,
        pod: &Value,
        account: Option<&ServiceAccount>,
    ) -> Result<Next> {
        let exemption = serde_json::from_str::<Pod>(&pod.to_string())?.exemption().map(|why| why.to_string());
        let labels = Option::<StringMap>::deserialize(&pod["metadata"]["labels"])?.unwrap_or_default().into();
        let left_alone = exemption.or_else(|| install.passes_over_pod(&labels));
        self.notes.extend(left_alone.as_ref().map(|why| format!("The Pod is left alone: {why}.")));
        let (mut next, mut off) =
            (Next { is_passed_over: left_alone.is_some(), ..Next::default() }, setting.injection_off());

        if let Some((shares, namespace)) = setting.sight() {
            let admission = world.admit(shares, namespace, pod.clone(), account)?;
            (next.verdicts, next.is_passed_over) = (admission.verdicts, next.is_passed_over || off.is_some());
            if !next.is_passed_over {
                self.notes.extend(admission.refusal.map(|why| format!("A new Pod is refused: {why}.")));
                (next.pod, next.hidden) = (Some(admission.pod), admission.hidden);
            }
        } else if !next.is_passed_over {
            match cluster.probe(&setting.name, pod).await {
                Ok(admitted) => {
                    let why = setting.namespace.as_ref().and_then(|namespace| install.passes_over(namespace));
                    let why = why.as_deref().unwrap_or("a dry-run Pod did not pass through podshare's webhook");
                    off = admitted.is_none().then(|| format!("Injection is off: {why}."));
                    (next.is_passed_over, next.pod) = (admitted.is_none(), admitted);
                }
                Err(error) => {
                    self.notes.push(format!("What a new Pod gets is not known, since a dry run failed: {error}"))
                }
            }
        }
        self.notes.splice(..0, off);
        Ok(next)
    }

    /// Answers from the annotations that the webhook left on a Pod. One that exists is compared with the `next`.
    pub(super) fn recorded(&mut self, setting: &Setting, pod: &Value, next: Option<&Next>) {
        for (share, why) in record::<Skipped>(pod, names::SKIPPED).unwrap_or_default() {
            self.answer(&share, Got::Missing, format!("skipped: {why}"));
        }
        let (text, added) = (pod.to_string(), record::<Added>(pod, names::ADDED).unwrap_or_default());
        let parsed = serde_json::from_str::<Pod>(&text).ok();
        for (share, used) in record::<Injected>(pod, names::INJECTED_SHARES).unwrap_or_default() {
            let Use { kind, name, digest, .. } = &used;
            let ways = parsed.as_ref().map(|pod| pod.ways_to(*kind, name)).unwrap_or_default();
            let how = if next.is_none() && added.contains_key(&share) { "injected as " } else { "" };
            let (got, lack) = match ways.join(", ") {
                none if none.is_empty() => (format!("{how}fixed values, by env"), None),
                ways => (format!("{how}{kind} {name}, by {ways}"), setting.lack(&share, *kind, name, digest.is_some())),
            };
            let is_seen = ways.iter().any(|way| *way != "imagePullSecrets");
            let change = || Some((Got::Outdated, change(setting, pod, next?, &share, &used, is_seen)?));
            self.has(&share, got, lack.map(|why| (Got::Missing, why)).or_else(change));
        }
    }

    /// Answers for the Shares that no record names. `born` is the metadata of an existing Pod.
    fn unrecorded(&mut self, setting: &Setting, next: &Next, born: Option<&ObjectMeta>) {
        for share in next.record().into_keys() {
            let known = setting.share(&share).zip(born);
            let why = match known.map(|(share, born)| born.creation_timestamp < share.metadata.creation_timestamp) {
                Some(true) => "the Pod is older than the Share",
                _ => "the Share did not apply when the Pod was created",
            };
            self.answer(&share, Got::Missing, format!("{why}; a new Pod gets it"));
        }
        for (share, why) in next.pod.iter().filter_map(|pod| record::<Skipped>(pod, names::SKIPPED)).flatten() {
            self.answer(&share, Got::Missing, format!("skipped: {why}"));
        }
        let Some((shares, namespace)) = setting.sight() else {
            return setting.copies().for_each(|(share, copy)| self.answer(&share, Got::No, unused(&copy, next)));
        };
        for share in shares {
            let name = share.metadata.name.as_deref().unwrap_or_default();
            let (result, detail) = match next.verdicts.iter().find(|(rule, _)| rule.share == name) {
                None => (
                    Got::No,
                    reasons::no_target(&share.spec.targets, &setting.world.scope, namespace).unwrap_or_default(),
                ),
                Some((_, Verdict::NotWanted(why))) => (Got::No, why.to_string()),
                Some(_) if next.is_passed_over => (Got::No, "it targets the namespace, but nothing is injected".into()),
                Some((_, verdict)) => (Got::Missing, verdict.to_string()),
            };
            self.answer(name, result, detail);
        }
    }

    /// Points to one of a workload's running Pods, and answers from its record for the Shares that nothing else names.
    async fn running(
        &mut self,
        cluster: &Cluster,
        kind: &workload::Kind,
        name: &str,
        setting: &Setting,
        next: &Next,
    ) -> Result<()> {
        let query = Resource::POD.within(&cluster.namespace).labels(format!("{}=true", names::INJECTED));
        let pods = permitted(cluster.list::<consumer::Pod>(query).await)?.unwrap_or_default();
        let owner = Owner::new(kind.resource.kind, name);
        let Some(first) = pods.iter().find(|pod| pod.is_live() && pod.owner == owner).map(|pod| &pod.name) else {
            return Ok(());
        };
        self.notes.push(format!("For a running Pod: podshare explain pod/{first} -n {}", cluster.namespace));
        if setting.sight().is_none_or(|(shares, _)| shares.is_empty()) {
            let pod = cluster.client.get(&Resource::POD.named(Some(&cluster.namespace), first)).await?;
            self.recorded(setting, &pod.unwrap_or_default(), Some(next));
        }
        Ok(())
    }
}

/// What to say of a copy whose Share the user may not see, and that no record names.
pub fn unused(copy: &str, next: &Next) -> String {
    let is_known = next.pod.is_some() || next.is_passed_over;
    format!("{copy} is copied{}", if is_known { ", and not injected" } else { "" })
}

/// How a new Pod would differ from this one in a Share. `is_seen` if its containers see the content.
fn change(setting: &Setting, pod: &Value, next: &Next, share: &str, used: &Use, is_seen: bool) -> Option<&'static str> {
    let plain = used.digest.and_then(|it| used.name.strip_suffix(&format!("-{it}"))).unwrap_or(&used.name);
    let at = ObjectRef::new(used.kind, &setting.name, plain);
    let (holds, coming) = (holds(setting, share, pod), next.record().remove(share));
    match setting.find(share, &at) {
        _ if setting.shares.is_some() && setting.share(share).is_none() => Some("its Share is gone"),
        Found::Copy(now @ Some(_)) if now != used.digest && is_seen && holds != Some(Holds::Current) => {
            Some("the content has changed since the Pod was created")
        }
        _ if coming.is_none() && (next.pod.is_some() || next.is_passed_over) => Some("a new Pod would not get it"),
        _ => {
            let is_edited = || coming.is_some_and(|it| it.injection != used.injection);
            holds.map_or_else(is_edited, |it| it == Holds::Outdated).then_some("a new Pod would get something else")
        }
    }
}

/// What a Pod has of a Share's copy, if the user can see the Share.
fn holds(setting: &Setting, share: &str, pod: &Value) -> Option<Holds> {
    let (share, namespace) = setting.share(share).zip(setting.namespace.as_ref())?;
    let mut world = setting.world.clone();
    world.add_namespace(namespace.clone());
    consumers::copies(share, &world, None).get(&namespace.name)?.held_by(&consumer::Pod::deserialize(pod).ok()?, None)
}

/// A StatefulSet's Pod with the volumes of its claims, without which the API server would refuse its mounts.
fn with_claims(mut pod: Value, owner: &Value) -> Value {
    for name in items_at(owner, "/spec/volumeClaimTemplates").iter().map(|claim| &claim["metadata"]["name"]) {
        let others = items_at(&pod, "/spec/volumes").iter().filter(|it| it["name"] != *name).cloned();
        pod["spec"]["volumes"] =
            others.chain([json!({"name": name, "persistentVolumeClaim": {"claimName": name}})]).collect();
    }
    pod
}
