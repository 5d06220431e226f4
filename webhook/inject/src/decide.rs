//! Decides what a Pod gets: makes a choice for each Share, and turns the choices into a patch and verdicts.

use json_patch::Patch;
use podshare_api::Namespace;

use crate::{
    Found, Lack, NotWanted, Outcome, Pod, Rule, Verdict, choice::Choice, entries, patch, record, require,
    subject::Subject,
};

/// Decides what a new Pod gets. Applying the patch and asking again gives an empty patch.
///
/// - `rules`: the Shares that target the Pod's namespace, sorted by [`Rule::order`].
/// - `skip_containers`: the install-wide `--skip-containers`.
/// - `find`: what stands under a name in that namespace. It is asked only about Shares that this Pod would use or
///   requires: for the copy's plain name, and for versioned names.
/// - `lacks_key`: whether a Share's copy there is known to lack a key.
pub fn inject<'r>(
    pod: &Pod<'_>,
    namespace: &Namespace,
    rules: impl IntoIterator<Item = &'r Rule>,
    skip_containers: &[String],
    mut find: impl FnMut(&'r Rule, &str) -> Found,
    lacks_key: impl Fn(&Rule, &str) -> bool,
) -> Outcome<'r> {
    if let Some(why) = pod.exemption() {
        let verdicts = rules.into_iter().map(|rule| (rule, Verdict::NotWanted(NotWanted::Exempt(why)))).collect();
        return Outcome { verdicts, ..Outcome::default() };
    }
    let subject = Subject::new(pod, namespace, skip_containers);
    let rules: Vec<_> = rules.into_iter().collect();
    let mut choices: Vec<_> = rules
        .iter()
        .map(|&rule| (rule, Choice::new(&subject, rule, &rules, &mut find, |key| lacks_key(rule, key))))
        .collect();

    let mut patch = Patch::default();
    let mut chosen: Vec<_> = choices.iter_mut().filter_map(|(_, choice)| choice.as_mut().ok()).collect();
    let [additions, hidden] = entries::of(&subject, &mut chosen);
    // References are renamed first, because additions shift the positions in their paths.
    point_at_versions(&subject, &chosen, &mut patch);
    subject.earlier.replace(pod, &additions, &mut patch);
    let mut awaited: Vec<_> = chosen.iter().filter(|choice| choice.is_awaited).map(|choice| choice.rule).collect();

    let mut warnings = Vec::new();
    let verdicts: Vec<_> = choices
        .into_iter()
        .map(|(rule, choice)| (rule, choice.map_or_else(Verdict::NotWanted, |choice| choice.verdict(&mut warnings))))
        .collect();
    record::write(pod, &verdicts, &additions, &mut patch, &mut warnings);
    let lacks = require::lacks(&subject, &verdicts, &mut find);
    let is_unused = |verdict: &Verdict| verdict.used().is_none();
    let required = verdicts.iter().filter(|(rule, it)| is_unused(it) && lacks.get(&rule.share) == Some(&Lack::NotYet));
    awaited.extend(required.map(|(rule, _)| *rule));
    Outcome { patch, additions, hidden, warnings, verdicts, awaited, lacks }
}

/// Gives the Pod's own references the chosen name of each copy, and the others the name that they were written with.
fn point_at_versions(subject: &Subject<'_>, chosen: &[&mut Choice<'_>], patch: &mut Patch) {
    for (at, reference) in subject.references.iter().enumerate().filter(|(_, reference)| !reference.is_pull_secret()) {
        let choice = chosen.iter().find(|choice| choice.own.contains(&at));
        let name = choice.map_or_else(|| subject.as_written(reference), |choice| &choice.used.name);
        if name != reference.name {
            patch::add(patch, reference, name);
        }
    }
}
