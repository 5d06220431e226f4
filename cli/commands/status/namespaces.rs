//! Where a Share stands in each namespace, and who uses it there.

use std::collections::BTreeMap;

use anyhow::Result;
use podshare_api::{Digest, Failure, Namespace, ObjectRef, Revision, names};
use podshare_inject::ShareRules;
use podshare_plan::consumer::Pod;
use serde::Serialize;

use super::failures;
use crate::{
    cluster::{
        self, Cluster, Install, Tracked,
        consumers::{self, Consumers},
        permitted,
    },
    model::World,
    output::{self, Line, Tone},
};

/// One Share in one namespace.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub namespace: String,
    wave: String,
    state: Line,
    digest: Option<Digest>,
    /// By workload.
    pub used_by: BTreeMap<String, Users>,
    /// The workloads with a Pod that would get the Share, and lacks it.
    pub lacking: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Users {
    pods: usize,
    /// How many are not known to hold what the copy does.
    pub outdated: usize,
}

/// What the rows are made from.
struct Seen<'a> {
    tracked: &'a Tracked,
    rules: ShareRules,
    world: &'a World,
    consumers: Consumers,
    failures: &'a [Failure],
    sees_copies: bool,
    is_settled: bool,
}

/// The rows of all namespaces or of `only` one, and every failure that is known.
pub async fn read(
    cluster: &Cluster,
    install: &Install,
    tracked: &Tracked,
    only: Option<&str>,
) -> Result<(Vec<Row>, Vec<Failure>)> {
    let (kind, no_rows) = (tracked.spec.share().kind(), Ok((Vec::new(), tracked.summary().failures.clone())));
    let Some(share) = tracked.share() else { return no_rows };
    let Some(mut world) = permitted(cluster.world(install).await)? else {
        output::warn("you may not list namespaces, so they are left out");
        return no_rows;
    };
    let copies = cluster::copies(kind, tracked.name()).within(only).metadata_only();
    let sees_copies = permitted(cluster.load(&mut world, kind, copies).await)?.is_some();
    let (copies, mut consumers) = (consumers::copies(&share, &world, None), Consumers::default());
    let sees_pods = permitted(consumers.read(cluster, only, &copies, Some((&share, &world))).await)?.is_some();
    if !sees_copies || !sees_pods {
        output::warn(format!("you may not list both {kind}s and Pods, so some columns are left out; try -n"));
    }
    let failures = failures::of(cluster, tracked, &world, only).await?;
    let (rules, is_settled) = (ShareRules::new(&share), tracked.is_settled(&world));
    let seen = Seen { tracked, rules, world: &world, consumers, failures: &failures, sees_copies, is_settled };
    let shown = world.namespaces.values().filter(|namespace| only.is_none_or(|only| *only == *namespace.name));
    Ok((shown.filter_map(|namespace| seen.row(namespace)).collect(), failures))
}

impl Seen<'_> {
    fn row(&self, namespace: &Namespace) -> Option<Row> {
        let Self { tracked, world, failures, .. } = *self;
        let (spec, status, policy) = (tracked.spec.share(), tracked.summary(), tracked.spec.policy());
        let at = ObjectRef::new(spec.kind(), &namespace.name, &self.rules.get(namespace).copy_name);
        let copy = world.objects.get(&at).filter(|_| world.objects.owner_of(&at) == Some(tracked.name()));
        let digest: Option<Digest> = copy.as_ref().and_then(|copy| copy.annotation(names::DIGEST)?.parse().ok());
        let due = status.rollout.as_ref().map(|rollout| rollout.revision_for(policy, namespace.into()));
        let failure = failures.binary_search_by(|it| it.namespace.cmp(&at.namespace)).ok().map(|at| &failures[at]);
        let may_have_failed = status.failed as usize > failures.len()
            && status.failures.last().is_some_and(|last| last.namespace < at.namespace);
        let state = match (failure, due) {
            _ if !spec.targets.selects(namespace, &world.scope) => {
                copy.map(|_| Tone::Faint.of("no longer a target"))?
            }
            (Some(failure), _) => Tone::Bad.of(&failure.reason),
            _ if spec.sources().any(|source| source == at) => Tone::Good.of("holds the source"),
            _ if copy.is_none() && self.sees_copies => Tone::Warning.of("no copy"),
            (_, Some(Revision::UNKNOWN)) => "keeps its content".into(),
            (_, Some(due)) if Some(due) != tracked.wanted() => format!("keeps revision {due}").into(),
            _ if may_have_failed => Tone::Warning.of("unknown"),
            (_, Some(due)) if self.is_settled => Tone::Good.of(format!("revision {due}")),
            (_, Some(due)) => Tone::Good.of(format!("gets revision {due}")),
            (_, None) => Tone::Warning.of("pending"),
        };
        let (used_by, lacking) = self.users(&namespace.name);
        Some(Row {
            namespace: at.namespace,
            wave: policy.wave_of(&namespace.labels).into(),
            state,
            digest,
            used_by,
            lacking,
        })
    }

    fn users(&self, namespace: &str) -> (BTreeMap<String, Users>, Vec<String>) {
        let Consumers { index, survey, .. } = &self.consumers;
        let (mut used_by, mut lacking) = (BTreeMap::<_, Users>::new(), Vec::new());
        for (key, consumer) in index.within(namespace) {
            let (current, workload) = (survey.copy(namespace), consumer.workload.as_deref());
            for pod in consumer.pods.iter().filter(|pod| pod.lacks.is_empty()) {
                let holds = current.and_then(|copy| copy.held_by(pod, workload));
                if holds.is_some() || pod.use_of(self.tracked.name()).is_some() {
                    used_by.entry(key.owner.to_string()).or_default().pods += 1;
                }
            }
            let lacks = consumer.pods.iter().filter(|pod| !pod.lacks.is_empty());
            let outdated =
                survey.finding(key).map_or(0, |it| it.outdated as usize).saturating_sub(lacks.clone().count());
            used_by.entry(key.owner.to_string()).and_modify(|users| users.outdated = outdated);
            lacking.extend(lacks.clone().any(Pod::is_live).then(|| key.owner.to_string()));
        }
        (used_by, lacking)
    }
}

impl Row {
    /// Its cells in the table.
    pub fn cells(&self, has_waves: bool, is_endless: bool) -> [Line; 6] {
        let Self { namespace, wave, state, digest, used_by, .. } = self;
        let pods = match used_by.values().fold((0, 0), |(all, old), it| (all + it.pods, old + it.outdated)) {
            (0, _) => Line::default(),
            (pods, 0) => pods.into(),
            (pods, outdated) => Line::from(pods) + Tone::Warning.of(format!(" ({outdated} outdated)")),
        };
        let (wave, digest) = (if has_waves { wave } else { "" }, digest.as_ref().map_or("", Digest::as_str));
        let users = output::list(used_by.keys(), is_endless);
        [namespace.into(), wave.into(), state.clone(), Tone::Faint.of(digest), pods, users.into()]
    }
}

/// Who uses the Share in these namespaces; empty if nobody does.
pub fn users(rows: &[Row]) -> String {
    output::some_of(rows.iter().flat_map(|row| row.used_by.keys().map(|name| format!("{name} in {}", row.namespace))))
}
