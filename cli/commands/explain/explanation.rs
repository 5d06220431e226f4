//! What `explain` finds out, for a Pod and a namespace alike, and how it is printed.

use podshare_api::Kind;
use serde::Serialize;

use super::containers::Container;
use crate::{
    model::reasons,
    output::{Line, Page, Table, Tone},
};

#[derive(Default, Serialize)]
pub struct Explanation {
    pub subject: String,
    /// Remarks that are about no one Share, such as that injection is off or that the user may not read something.
    pub notes: Vec<String>,
    /// Whether there may be more Shares, which the user may not see.
    pub partial: bool,
    pub shares: Vec<Answer>,
    pub containers: Vec<Container>,
    /// In a namespace, the copies that no Share wants any more.
    pub unwanted: Vec<Unwanted>,
}

#[derive(Serialize)]
pub struct Answer {
    pub share: String,
    pub result: Got,
    pub detail: String,
}

/// Whether the Pod or namespace has a Share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Got {
    Yes,
    /// The Pod started with something else than a new Pod would get.
    Outdated,
    /// The Share is meant for it, but has not reached it.
    Missing,
    /// The Share is not meant for it.
    No,
}

/// A copy that its Share no longer wants, or whose Share is gone.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unwanted {
    pub share: String,
    pub kind: Kind,
    pub name: String,
    /// Why it is still there.
    pub reason: String,
    /// The command that deletes it.
    pub delete: String,
}

impl Explanation {
    /// Adds the answer for a Share, unless it has one already.
    pub fn answer(&mut self, share: &str, result: Got, detail: impl ToString) {
        if !self.shares.iter().any(|answer| answer.share == share) {
            self.shares.push(Answer { share: share.into(), result, detail: detail.to_string() });
        }
    }

    /// Adds the answer for a Share of which the subject has `got` something. Only one with no `flaw` gets a tick.
    pub fn has(&mut self, share: &str, got: String, flaw: Option<(Got, &str)>) {
        match flaw {
            Some((result, why)) => self.answer(share, result, format!("{got}; {why}")),
            None => self.answer(share, Got::Yes, got),
        }
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        page.line(Tone::Strong.of(&self.subject));
        page.indent(self.notes.iter().map(Into::into).collect::<Page>());
        let mut table = Table::bare();
        for Answer { share, result, detail } in &self.shares {
            let sign = match result {
                Got::Yes => reasons::yes(),
                Got::Outdated | Got::Missing => reasons::alert(),
                Got::No => reasons::no(),
            };
            table.row([sign + share, detail.into()]);
        }
        page.heading(Tone::Strong.of(match (self.shares.is_empty(), self.partial) {
            (true, true) => "Shares: none that you can see",
            (true, false) => "No Shares",
            (false, _) => "Shares",
        }));
        page.indent(table);
        self.containers.iter().for_each(|container| container.show(&mut page));
        if !self.unwanted.is_empty() {
            page.heading(Tone::Strong.of("Unwanted copies"));
        }
        for Unwanted { share, kind, name, reason, delete } in &self.unwanted {
            page.line(Line::from("  ") + reasons::alert() + format!("{kind} {name}, of Share {share}: {reason}"));
            page.line(Tone::Faint.of("    to delete it now: ") + delete);
        }
        page
    }
}
