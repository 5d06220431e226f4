//! Lays `status` out: what is wrong and the next step first, and no list longer than its part of a screen.

use std::{cmp::Reverse, collections::BTreeMap};

use podshare_api::Failure;

use super::{
    Detail,
    namespaces::{self, Row},
    summary::Summary,
};
use crate::{
    commands::waves,
    model::reasons,
    output::{self, Line, Page, Table, Tone},
};

const MOST_PROBLEMS: usize = 5;
const MOST_TARGETS: usize = 10;
const MOST_SHARES: usize = 30;

/// The text so far.
pub struct Screen {
    pub page: Page,
    /// `--all`: no list is cut.
    is_endless: bool,
}

impl Screen {
    pub fn new(warnings: &[&str], is_endless: bool) -> Self {
        Self { page: warnings.iter().map(|warning| Tone::Bad.of("! ") + warning).collect(), is_endless }
    }

    /// Adds every Share in brief.
    pub fn overview(&mut self, all: &[Summary<'_>]) {
        let mut troubled: Vec<_> = all.iter().filter(|it| it.state.tone() != Tone::Good).collect();
        troubled.sort_by_key(|it| Reverse(it.state.tone()));
        let problem = |it: &&Summary<'_>| reasons::alert() + format!("{}: {}", it.tracked.argument(), it.message);
        self.page.append(self.cut(troubled.iter().map(problem).collect()));
        if let Some(worst) = troubled.first() {
            self.page.line(next(format!("podshare status {}", worst.tracked.argument())));
        }
        self.page.gap();
        let header = ["NAME", "COPY", "STATE", "UP TO DATE", "REVISION", "INJECTS", "AGE"];
        self.page.append(self.table(&header, all.iter().map(Summary::row).collect(), ("Share", MOST_SHARES), 2));
        if all.is_empty() {
            self.page.line("There are no Shares; podshare create prints one.");
        }
    }

    /// Adds one Share.
    pub fn detail(&mut self, Detail { summary, failures, waves, namespaces, unknown_failures, .. }: &Detail<'_>) {
        let tracked = summary.tracked;
        // The message quotes the first failure, which has a line of its own here.
        let first = tracked.summary().failures.first().map(|it| format!("; {}: {}", it.namespace, it.message));
        let message = summary.message.replace(&first.unwrap_or_default(), "");
        self.page.heading(Tone::Strong.of(tracked.address()) + ": " + summary.state.clone() + format!(", {message}"));

        let mut problems = self.cut(by_cause(failures, self.is_endless));
        if *unknown_failures > 0 {
            let count = output::count(*unknown_failures, &format!("more {}", tracked.target_noun()));
            problems.line(reasons::alert() + format!("{count} failed; a status keeps only the first 50 causes"));
        }
        problems.append(Page::from_iter(summary.next.iter().map(next)));
        problems.append(behind(summary, namespaces));
        self.page.indent(problems);

        // A table that is folded no longer says who uses it.
        let is_folded = !self.is_endless && namespaces.len() > MOST_TARGETS;
        let facts = summary.facts(if is_folded { namespaces::users(namespaces) } else { String::new() });
        let has_waves = !waves.is_empty();
        let header = ["NAMESPACE", "WAVE", "COPY", "DIGEST", "PODS", "USED BY"];
        let namespaces = self.table(
            &header,
            namespaces.iter().map(|it| it.cells(has_waves, self.is_endless)).collect(),
            ("namespace", MOST_TARGETS),
            2,
        );
        let clusters = tracked.status.clusters.iter().map(|member| {
            let has_failed = tracked.summary().failures.iter().any(|it| it.namespace == member.name);
            let tone = if has_failed { Tone::Bad } else { Tone::Warning };
            let ready = if member.ready { Tone::Good.of("yes") } else { tone.of("no") };
            let revision = member.revision.map_or("-".into(), |revision| revision.to_string());
            [(&member.name).into(), ready, revision.into(), (&member.message).into()]
        });
        let clusters =
            self.table(&["CLUSTER", "READY", "REVISION", "MESSAGE"], clusters.collect(), ("cluster", MOST_TARGETS), 1);
        for section in [facts.into(), waves::table(tracked, waves), namespaces, clusters] {
            if !section.is_empty() {
                self.page.gap();
                self.page.indent(section);
            }
        }
    }

    fn cut(&self, mut problems: Vec<Line>) -> Page {
        if !self.is_endless && problems.len() > MOST_PROBLEMS {
            let more = problems.drain(MOST_PROBLEMS..).count();
            problems.push(Tone::Faint.of(format!("  and {more} more; --all lists them")));
        }
        problems.into_iter().collect()
    }

    /// The rows, worst first by their cell `state`. If there are over `most`, those that are well or do not fit are counted.
    fn table<const N: usize>(
        &self,
        header: &[&str; N],
        mut rows: Vec<[Line; N]>,
        (noun, most): (&str, usize),
        state: usize,
    ) -> Page {
        let is_troubled = |row: &[Line; N]| row[state].tone() >= Tone::Warning;
        rows.sort_by_key(|row| Reverse(is_troubled(row).then(|| row[state].tone())));
        let fits = self.is_endless || rows.len() <= most;
        let shown = if fits { rows.len() } else { rows.iter().take(most).filter(|row| is_troubled(row)).count() };
        let mut counts = BTreeMap::<_, usize>::new();
        rows.drain(shown..).for_each(|row| *counts.entry(Reverse(row[state].clone())).or_default() += 1);

        let (mut table, noun) = (Table::new(header), format!("{}{noun}", if shown > 0 { "more " } else { "" }));
        rows.into_iter().for_each(|row| table.row(row));
        for (Reverse(word), count) in counts {
            let mut row = std::array::from_fn(|_| Line::default());
            (row[0], row[state]) = (output::count(count, &noun).into(), word);
            table.row(row);
        }
        let mut page = Page::from(table);
        page.append(Page::from_iter((!fits).then(|| Tone::Faint.of("--all lists each."))));
        page
    }
}

fn next(step: impl Into<Line>) -> Line {
    Tone::Faint.of("  next: ") + step
}

/// A line for each cause, the commonest first.
fn by_cause(failures: &[Failure], is_endless: bool) -> Vec<Line> {
    let mut causes = BTreeMap::<_, Vec<_>>::new();
    failures.iter().for_each(|it| causes.entry((&it.reason, &it.message)).or_default().push(&it.namespace));
    let mut causes = Vec::from_iter(causes);
    causes.sort_by_key(|(_, targets)| Reverse(targets.len()));
    causes
        .into_iter()
        .map(|((reason, message), targets)| reasons::failure(reason, output::list(targets, is_endless), message))
        .collect()
}

/// Names the workloads that `rollout restart` is for.
fn behind(summary: &Summary<'_>, rows: &[Row]) -> Page {
    let place = |row: &Row, workload| format!("{workload} in {}", row.namespace);
    let outdated = rows
        .iter()
        .flat_map(|row| row.used_by.iter().filter(|(_, it)| it.outdated > 0).map(move |(name, _)| place(row, name)));
    let lacking = rows.iter().flat_map(|row| row.lacking.iter().map(move |name| place(row, name)));
    let lists = [("Outdated", output::some_of(outdated)), ("Lacking it", output::some_of(lacking))];
    let lines = lists
        .into_iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(what, list)| Tone::Warning.of(format!("! {what}")) + ": " + list);
    let mut page: Page = lines.collect();
    if !page.is_empty() {
        page.line(next(format!("podshare rollout restart {}", summary.tracked.argument())));
    }
    page
}
