//! `podshare rollout status --pods`: who is still behind, and so whether an old password may be revoked.

use std::{collections::BTreeMap, time::Instant};

use anyhow::{Result, ensure};
use podshare_api::{Condition, names};
use podshare_plan::{
    consumer::{Finding, Key, State, Survey},
    status::has_succeeded,
};
use podshare_runtime::{ApiError, Resource};
use serde::Serialize;

use super::follow;
use crate::{
    cluster::{
        Cluster, Install, Tracked,
        consumers::{self, Consumers, Copies},
        permitted,
    },
    output::{self, Line, Page, Table, Tone},
};

/// A live page must fit a terminal.
const MOST_ROWS: usize = 10;

/// One workload or bare Pod, as `rollout status --pods` and `rollout restart` show it.
#[derive(Clone, PartialEq, Serialize)]
pub struct Row {
    pub namespace: String,
    pub workload: String,
    pub state: State,
    /// Its Pods that are not known to hold the revision.
    pub outdated: u32,
    #[serde(skip)]
    is_left_alone: bool,
    #[serde(skip)]
    unknown_value: Option<Box<str>>,
}

impl Row {
    pub fn new(key: &Key, Finding { state, outdated, is_left_alone, unknown_value, .. }: &Finding) -> Self {
        let (namespace, workload) = (key.namespace.to_string(), key.owner.to_string());
        Self {
            namespace,
            workload,
            state: *state,
            outdated: *outdated,
            is_left_alone: *is_left_alone,
            unknown_value: unknown_value.clone(),
        }
    }

    pub fn state(&self) -> Line {
        if let Some(value) = &self.unknown_value {
            return Tone::Bad.of(format!("{} is {value:?}; write enabled or disabled", names::RESTART));
        }
        match self.state {
            State::Ready | State::Idle if self.is_left_alone => Tone::Warning.of("not restarted"),
            State::Ready | State::Idle if self.outdated > 0 => Tone::Plain.of("has Pods on old content"),
            State::Ready => Tone::Good.of("ready"),
            State::Idle => Tone::Plain.of("no Pod is ready"),
            State::Outdated => Tone::Warning.of("waits for its restart"),
            State::Restarting => Tone::Warning.of("restarting"),
            State::Blocked => Tone::Bad.of("its restart or its new Pods are held up"),
            State::Failed => Tone::Bad.of("fails on the new content"),
            State::Excused => Tone::Bad.of("fails for another reason"),
        }
    }
}

/// The rows as a table. One that is `live` shows only the first.
pub fn table<'a>(rows: impl IntoIterator<Item = &'a Row>, is_live: bool) -> Page {
    let (mut table, mut rows) = (Table::new(&["NAMESPACE", "WORKLOAD", "OUTDATED PODS", "STATE"]), rows.into_iter());
    for row in rows.by_ref().take(if is_live { MOST_ROWS } else { usize::MAX }) {
        table.row([(&row.namespace).into(), (&row.workload).into(), row.outdated.into(), row.state()]);
    }
    let mut page = Page::from(table);
    if let more @ 1.. = rows.count() {
        page.line(format!("and {more} more"));
    }
    page
}

/// Follows who is behind.
#[derive(Default)]
pub struct Pods {
    consumers: Consumers,
    /// When they were last listed.
    listed: Option<Instant>,
    pub behind: Vec<Row>,
    /// What holds it up; `None` once every running consumer holds the revision.
    pub waits_for: Option<String>,
}

impl Pods {
    /// Looks again. The Pods are listed live, so the answer needs no `restart` or waves, and cannot lag behind the edit.
    pub async fn look(&mut self, cluster: &Cluster, tracked: &Tracked) -> Result<()> {
        // What was seen a moment ago can keep the command waiting, but never ends it.
        if self.waits_for.is_some() && self.listed.is_some_and(|at| at.elapsed() < self.consumers.pause()) {
            return Ok(());
        }
        if tracked.spec.fleet().is_none() && permitted(self.list(cluster, tracked).await)?.is_some() {
            return Ok(());
        }
        let cure = match tracked.spec.fleet() {
            Some(_) => "run this in each member, or give it waves or share.rollout.restart",
            None => "to see them yourself, you must be allowed to list its copies, and all Shares and Pods",
        };
        ensure!(tracked.spec.needs_consumers(), "{} does not report on its Pods; {cure}", tracked.address());
        self.waits_for = match tracked.condition(Condition::PODS_UP_TO_DATE) {
            Some(condition) => (!condition.holds()).then(|| condition.message.clone()),
            None => Some("the syncer has not counted the Pods yet".into()),
        };
        Ok(())
    }

    /// Finds the Pods that are behind on the Share's source, on its copies, or on those of a Share that reads one.
    async fn list(&mut self, cluster: &Cluster, tracked: &Tracked) -> Result<(), ApiError> {
        let (install, mut others) =
            (Install::find(cluster).await?, cluster.list::<Tracked>(Resource::SHARE.all()).await?);
        others.retain(|other| other.name() != tracked.name());
        let (mut chain, mut all, mut lagging) = (vec![tracked.clone()], Vec::new(), None);
        while let Some(link) = chain.pop() {
            let (Some(share), world) = (link.share(), cluster.world_of(&install, &link, None).await?) else { continue };
            let copies = consumers::copies(&share, &world, None);
            let source =
                Some(consumers::source(&share)).filter(|_| all.is_empty() && !copies.values().any(|it| it.is_source));
            all.extend(source.into_iter().chain([copies]));
            for reader in others.extract_if(.., |it| it.spec.sources().iter().any(|at| world.objects.contains(at))) {
                let read = reader.spec.share().source.as_ref().and_then(|at| world.objects.get(at));
                let version = read.and_then(|copy| copy.metadata.resource_version);
                if follow::is_behind(&reader, &version) || !has_succeeded(reader.summary(), reader.wanted()) {
                    lagging = Some(format!("{} reads a copy, and has not passed the change on", reader.address()));
                }
                chain.push(reader);
            }
        }
        self.consumers.read(cluster, None, &Copies::new(), None).await?;
        let surveys: Vec<_> = all.iter().map(|copies| self.consumers.survey(copies)).collect();
        let behind: BTreeMap<_, _> =
            surveys.iter().flat_map(Survey::findings).filter(|(_, it)| it.outdated > 0).collect();
        self.behind = behind.iter().map(|(key, finding)| Row::new(key, finding)).collect();
        self.waits_for =
            (!behind.is_empty()).then(|| format!("behind: {}", output::some_of(behind.keys()))).or(lagging);
        self.listed = Some(Instant::now());
        Ok(())
    }

    /// Where they stand.
    pub fn summary(&self, tracked: &Tracked) -> Page {
        let state = self.waits_for.as_ref().map_or(Tone::Good.of("up to date"), |why| Tone::Warning.of(why));
        let mut page = Page::from_iter([Line::from("Pods: ") + state]);
        if self.behind.iter().any(|it| it.is_left_alone) && !tracked.spec.share().restarts() {
            page.line(
                Tone::Faint.of("  to roll what podshare may: ")
                    + format!("podshare rollout restart {}", tracked.argument()),
            );
        }
        page
    }
}
