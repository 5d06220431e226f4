//! `podshare rollout status --pods`: who is still behind, and so whether an old password may be revoked.

use std::time::Instant;

use anyhow::{Result, ensure};
use podshare_api::Condition;
use podshare_plan::consumer::{Finding, Key, State};
use serde::Serialize;

use crate::{
    cluster::{
        Cluster, Install, Tracked,
        consumers::{self, Consumers},
        permitted,
    },
    output::{self, Line, Page, Table, Tone},
};

/// A live page must fit a terminal.
const MOST_ROWS: usize = 20;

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
}

impl Row {
    pub fn new(key: &Key, Finding { state, outdated, is_left_alone, .. }: &Finding) -> Self {
        let (namespace, workload) = (key.namespace.to_string(), key.owner.to_string());
        Self { namespace, workload, state: *state, outdated: *outdated, is_left_alone: *is_left_alone }
    }

    pub fn state(&self) -> Line {
        match self.state {
            State::Ready | State::Idle if self.is_left_alone => Tone::Warning.of("not restarted"),
            State::Ready | State::Idle if self.outdated > 0 => Tone::Plain.of("old Pods remain"),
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
    page.append(
        Some(rows.count())
            .filter(|more| *more > 0)
            .map(|more| Line::from(format!("and {more} more")))
            .into_iter()
            .collect::<Page>(),
    );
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
        if let Some(share) = tracked.share() {
            let read = async {
                let world = cluster.world_of(&Install::find(cluster).await?, tracked, None).await?;
                self.consumers.read(cluster, None, &consumers::copies(&share, &world, None), None).await
            };
            if permitted(read.await)?.is_some() {
                let behind = self.consumers.survey.findings().filter(|(_, finding)| finding.outdated > 0);
                (self.behind, self.listed) =
                    (behind.map(|(key, finding)| Row::new(key, finding)).collect(), Some(Instant::now()));
                let names =
                    output::some_of(self.behind.iter().map(|it| format!("{} in {}", it.workload, it.namespace)));
                self.waits_for = (!self.behind.is_empty()).then(|| format!("behind: {names}"));
                return Ok(());
            }
        }
        let cure = match tracked.spec.fleet() {
            Some(_) => "run this in each member, or give it waves or share.rollout.restart",
            None => "and you may not list its copies and all Pods",
        };
        ensure!(tracked.spec.needs_consumers(), "{} does not report on its Pods; {cure}", tracked.address());
        self.waits_for = match tracked.condition(Condition::PODS_UP_TO_DATE) {
            Some(condition) => (!condition.holds()).then(|| condition.message.clone()),
            None => Some("the syncer has not counted the Pods yet".into()),
        };
        Ok(())
    }

    /// One line on where they stand.
    pub fn headline(&self, tracked: &Tracked) -> Line {
        let cure = format!("; to roll them: podshare rollout restart {}", tracked.argument());
        match &self.waits_for {
            Some(why) if self.behind.iter().any(|it| it.is_left_alone) && !tracked.spec.share().restarts() => {
                Line::from("Pods: ") + Tone::Warning.of(why) + cure
            }
            Some(why) => Line::from("Pods: ") + Tone::Warning.of(why),
            None => Line::from("Pods: ") + Tone::Good.of("up to date"),
        }
    }
}
