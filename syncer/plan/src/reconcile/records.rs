//! Keeps each revision's record up to date.

use podshare_api::{Outcome, Phase, Recipe, Revision, RolloutStatus};

use super::{Input, Memory};
use crate::{
    approval::EarlyApproval,
    revision::{Author, Record, Selection},
    rollout,
    share::Spec,
    source::Present,
};

/// The record of a new revision, which takes the state of the rollout over from the one before.
pub fn new(input: Input<'_>, spec: &Spec, recipe: &Recipe, memory: &Memory) -> Record {
    let Input { share, sources, history, now, .. } = input;
    let before = memory.highest.and_then(|highest| history.recipe(highest));
    let mut record = Record {
        author: Author::of(recipe, before.map(|before| &**before), &share.authors, sources),
        rollout: memory.rollout(input),
        approval: EarlyApproval::of(share, history, memory.highest, now),
        ..Record::new(&share.id.uid, spec, now)
    };
    if let Some((_, last)) = history.records().next_back() {
        record.first_exposure = last.first_exposure.clone();
    }
    let earlier = history.record(memory.highest).zip(before).filter(|(_, before)| before.source == recipe.source);
    record.source_changes = Some(match earlier {
        Some((earlier, before)) if before.base == recipe.base => earlier.source_changes(),
        Some((earlier, _)) => earlier.source_changes().and(None, now),
        None => {
            recipe.source.as_ref().and_then(|it| Some(sources.get(it)?.present()?.changes.clone())).unwrap_or_default()
        }
    });
    record
}

/// The newest record, if the source was written while nobody led and has the content that it had before. That may
/// have been an edit that was taken back, and a container may have started on it, so it counts as a change.
pub fn with_missed_edit(record: &Record, source: &Present, memory: &Memory) -> Option<Record> {
    let known = record.source_changes.as_ref().filter(|it| !memory.has_seen_source && it.last() < memory.since)?;
    let was_written = match &memory.source_version {
        Some(seen) => *seen != source.resource_version,
        // With no version to compare, as in a restored Share, only the time of the source's last write can tell.
        None => known.last() < source.changes.last(),
    };
    was_written.then(|| Record { source_changes: Some(known.and(None, memory.since)), ..record.clone() })
}

/// The records that must change if the rollout is to take this step. The newest's comes last, since it holds the step.
pub fn updated(
    Input { share, history, .. }: Input<'_>,
    spec: &Spec,
    newest: Revision,
    next: Option<&RolloutStatus>,
    approval: Option<EarlyApproval>,
) -> Vec<(Revision, Record)> {
    let updated = |(revision, stored): (Revision, &Record)| {
        let mut record = stored.clone();
        if history.recipe(revision).is_some_and(|recipe| spec.covers(recipe)) && !record.selection.is_of(spec) {
            record.selection = Selection::of(spec);
        }
        match next.filter(|next| next.revision == revision) {
            Some(it) if it.phase == Phase::Complete => {
                (record.outcome, record.reason) = (Outcome::Complete, String::new())
            }
            Some(it) if rollout::is_rejected(it) => {
                (record.outcome, record.reason) = (Outcome::Rejected, it.reason.clone())
            }
            _ => {}
        }
        if revision == newest {
            (record.approval, record.uid) = (approval.clone(), share.id.uid.clone());
            if next.map(RolloutStatus::step) != record.rollout.as_ref().map(RolloutStatus::step) {
                record.rollout = next.cloned();
            }
        }
        (record != *stored || history.revisions[&revision].is_unsaved).then_some((revision, record))
    };
    history.records().filter_map(updated).collect()
}
