//! What `status` says of a Share or FleetShare as a whole. The text is made from the same fields as `-o json`.

use podshare_api::{Condition, Inject, Kind, ObjectRef, Selector, Targets, Timestamp};
use podshare_plan::status::{NO_TARGETS, PINNED};
use serde::Serialize;
use serde_json::Value;

use crate::{
    cluster::Tracked,
    commands::waves,
    model::reasons,
    output::{self, Line, Table, Tone},
};

const UNOBSERVED: &str = "the syncer has not seen this spec yet";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary<'a> {
    #[serde(skip)]
    pub tracked: &'a Tracked,
    #[serde(flatten)]
    brief: Value,
    /// `Ready`, or the reason why not.
    pub state: Line,
    pub message: &'a str,
    /// What to do about it.
    pub next: Option<String>,
    pub created_at: Option<Timestamp>,
    copy: Copied<'a>,
    cluster_selector: Option<&'a Selector>,
    targets: &'a Targets,
    inject: Option<&'a Inject>,
    service_accounts: &'a [String],
}

#[derive(Serialize)]
struct Copied<'a> {
    kind: Kind,
    name: &'a str,
    source: Option<&'a ObjectRef>,
    versioned: bool,
}

impl<'a> Summary<'a> {
    pub fn new(tracked: &'a Tracked) -> Self {
        let (spec, ready) = (tracked.spec.share(), tracked.condition(Condition::READY));
        let is_stalled = tracked.stall().is_some();
        let state = match ready {
            None => Tone::Warning.of("Unobserved"),
            Some(ready) if [NO_TARGETS, PINNED].contains(&&*ready.reason) => Tone::Warning.of(&ready.reason),
            Some(ready) if ready.holds() => Tone::Good.of("Ready"),
            Some(ready) => if is_stalled { Tone::Bad } else { Tone::Warning }.of(&ready.reason),
        };
        let (name, source) = (spec.copy_name(), spec.source.as_ref());
        Self {
            tracked,
            brief: tracked.brief(),
            state,
            message: ready.map_or(UNOBSERVED, |ready| &ready.message),
            next: match ready {
                None => Some("if that lasts, run podshare doctor".into()),
                Some(_) => waves::next_step(tracked).or_else(|| {
                    let follow = format!("podshare rollout status {}", tracked.argument());
                    is_stalled.then(|| format!("remove the cause, then run {follow}"))
                }),
            },
            created_at: tracked.metadata.creation_timestamp.as_ref().map(|time| time.0),
            copy: Copied { kind: spec.kind(), name, source, versioned: spec.copy.versioned },
            cluster_selector: tracked.spec.fleet().and_then(|fleet| fleet.cluster_selector.as_ref()),
            targets: &spec.targets,
            inject: spec.inject.as_ref(),
            service_accounts: &spec.service_accounts,
        }
    }

    /// Its row among all Shares.
    pub fn row(&self) -> [Line; 7] {
        let status = self.tracked.summary();
        [
            self.tracked.argument().into(),
            format!("{} {}", self.copy.kind, self.copy.name).into(),
            self.state.clone(),
            format!("{}/{}", status.succeeded, status.desired).into(),
            self.revision().into(),
            reasons::injects(self.inject).into(),
            output::age(self.created_at).into(),
        ]
    }

    /// What it is, a fact to a line, and its `users`.
    pub fn facts(&self, users: String) -> Table<2> {
        let (tracked, Copied { kind, name, source, versioned }) = (self.tracked, &self.copy);
        let origin = source.map_or("inline".into(), |source| format!("from {source}"));
        let versioned = if *versioned { ", versioned" } else { "" };
        let clusters = tracked.spec.fleet().map(|_| self.cluster_selector.map_or("all".into(), ToString::to_string));
        let retained = tracked.summary().retained.filter(|copies| *copies > 0).map(|copies| {
            format!(
                "{}; podshare explain ns/NAME says what keeps each",
                output::count(copies as usize, "unwanted copy")
            )
        });
        let facts = [
            ("Copy", format!("{kind} {name}, {origin}{versioned}")),
            ("Clusters", clusters.unwrap_or_default()),
            ("Targets", reasons::targets(self.targets)),
            ("Injects", reasons::injects(self.inject)),
            ("Accounts", output::some_of(self.service_accounts)),
            ("Revision", self.revision()),
            ("Retained", retained.unwrap_or_default()),
            ("Used by", users),
            ("Consumers", waves::consumers(tracked)),
            ("Restarts", waves::restarts(tracked)),
        ];
        let mut table = Table::bare();
        for (name, fact) in facts.into_iter().filter(|(_, fact)| !fact.is_empty()) {
            table.row([Tone::Faint.of(name), fact.into()]);
        }
        table
    }

    fn revision(&self) -> String {
        let status = self.tracked.summary();
        let newest = status.revision.map_or("-".into(), |revision| revision.to_string());
        match (self.tracked.spec.policy().pinned_revision, status.update_revision) {
            (Some(pinned), _) => format!("{pinned} (pinned; newest {newest})"),
            (_, served @ Some(revision)) if served != status.revision => {
                format!("{revision} (newest {newest} is refused)")
            }
            _ => newest,
        }
    }
}
