//! `podshare rollout history`: the stored revisions, and what each changed.

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::Result;
use podshare_api::{Content, Entry, Kind, Layer, Outcome, Recipe, Revision, Timestamp};
use podshare_plan::revision::{Author, Record};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Install, Tracked, revisions},
    model::hide_differing,
    output::{self, Format, Page, Table, Tone, age},
};

#[derive(Serialize)]
struct Row {
    revision: Revision,
    created: String,
    #[serde(skip)]
    time: Timestamp,
    roles: Vec<&'static str>,
    outcome: Outcome,
    /// Why it was rejected.
    #[serde(skip_serializing_if = "String::is_empty")]
    reason: String,
    #[serde(flatten)]
    author: Author,
    source: String,
    /// Keys, marked `+`, `-` or `~`, against the stored revision before.
    changes: Vec<String>,
}

/// Runs the command.
pub async fn run(
    cluster: &Cluster,
    tracked: &Tracked,
    only: Option<Revision>,
    format: Option<Format>,
) -> Result<ExitCode> {
    let history = revisions::read(cluster, &Install::find(cluster).await?, tracked).await?;
    let before = |number: Revision| history.recipes.range(..number).rev().find_map(|(_, recipe)| recipe.as_deref());
    let recipe = |number| history.named(number).map_err(anyhow::Error::msg);
    let mut rows = Vec::new();
    for (number, record) in history.records() {
        rows.push(row(tracked, number, record, recipe(number)?, before(number)));
    }
    match (only, format) {
        (Some(number), _) => diff(before(number), recipe(number)?).print()?,
        (_, Some(format)) => format.print(&json!({"items": rows}))?,
        _ if rows.is_empty() => anyhow::bail!(tracked.no_revision()),
        _ => table(&rows).print()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn row(tracked: &Tracked, number: Revision, record: &Record, recipe: &Recipe, before: Option<&Recipe>) -> Row {
    let status = tracked.summary();
    let roles = [
        ("newest", status.revision),
        ("stable", status.rollout.as_ref().map(|rollout| rollout.stable_revision)),
        ("pinned", tracked.spec.policy().pinned_revision),
    ];
    // Only status has the verdict of the checks.
    let reported = status.history.iter().find(|it| it.revision == number);
    Row {
        revision: number,
        created: record.created_at.0.to_string(),
        time: record.created_at.0,
        outcome: reported.map_or(record.outcome, |it| it.outcome),
        reason: reported.map_or(&record.reason, |it| &it.reason).clone(),
        author: record.author.clone(),
        roles: roles.into_iter().filter(|(_, holder)| *holder == Some(number)).map(|(role, _)| role).collect(),
        source: recipe
            .source
            .as_ref()
            .map_or("inline".into(), |source| format!("{}/{}", source.namespace, source.name)),
        changes: before.map(|before| changes(before, recipe)).unwrap_or_default(),
    }
}

fn changes(before: &Recipe, after: &Recipe) -> Vec<String> {
    let (old, new) = (&before.base.entries, &after.base.entries);
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let change = |key: &String| match (old.get(key), new.get(key)) {
        (None, _) => Some(format!("+{key}")),
        (_, None) => Some(format!("-{key}")),
        (old, new) => (old != new).then(|| format!("~{key}")),
    };
    let others = [
        ("(type)", before.base.secret_type != after.base.secret_type),
        ("(overlays)", layers(before).ne(layers(after))),
        ("(copy.name)", before.exposure.copy_name != after.exposure.copy_name),
        ("(copy.versioned)", before.exposure.versioned != after.exposure.versioned),
        ("(inject)", before.exposure.inject != after.exposure.inject),
    ];
    let others = others.into_iter().filter(|(_, differs)| *differs).map(|(what, _)| what.to_owned());
    keys.into_iter().filter_map(change).chain(others).collect()
}

fn table(rows: &[Row]) -> Page {
    let mut table = Table::new(&["REVISION", "AGE", "SOURCE", "ROLE", "CHANGES", "OUTCOME", "CHANGED BY", "CAUSE"]);
    for Row { revision, time, roles, outcome, reason, author, source, changes, .. } in rows {
        let (roles, changes) = (Tone::Good.of(roles.join(", ")), output::some_of(changes));
        let outcome =
            if reason.is_empty() { Tone::Plain.of(outcome) } else { Tone::Bad.of(format!("{outcome} ({reason})")) };
        let (age, by, cause) = (age(Some(*time)), &author.changed_by, &author.change_cause);
        table.row([
            revision.into(),
            age.into(),
            source.into(),
            roles,
            changes.into(),
            outcome,
            by.into(),
            cause.into(),
        ]);
    }
    table.into()
}

fn diff(before: Option<&Recipe>, after: &Recipe) -> Page {
    let [mut old, mut new] = [before, Some(after)].map(|recipe| recipe.map_or(Value::Null, essence));
    if after.base.kind == Kind::Secret {
        let overlays = before.map_or(0, |before| layers(before).count()).max(layers(after).count());
        let maps =
            (0..overlays).flat_map(|at| ["data", "template", "fromData"].map(|map| format!("/overlays/{at}/{map}")));
        maps.chain(["/data".into()]).for_each(|pointer| hide_differing(&mut old, &mut new, &pointer));
    }
    output::diff(&old, &new)
}

fn essence(recipe: &Recipe) -> Value {
    let data = |content: &Content| {
        content.entries.iter().map(|(key, it)| (key, Entry::wire(it).to_string())).collect::<Value>()
    };
    let mut essence = json!({"data": data(&recipe.base)});
    let overlays = layers(recipe).map(|layer| {
        let mut overlay = json!(layer.overlay);
        if let Some(from) = &layer.from {
            overlay["fromData"] = data(from);
        }
        overlay
    });
    let overlays = Some(overlays.collect::<Vec<_>>()).filter(|overlays| !overlays.is_empty());
    let more = json!({"source": recipe.source, "type": recipe.base.secret_type, "overlays": overlays});
    json_patch::merge(&mut essence, &more);
    json_patch::merge(&mut essence, &json!(recipe.exposure));
    essence
}

fn layers(recipe: &Recipe) -> impl Iterator<Item = &Layer> {
    recipe.cluster_layers.iter().chain(&recipe.layers)
}
