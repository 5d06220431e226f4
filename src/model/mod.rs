//! A cluster in memory, on which the syncer's planner and the webhook's injection run as they do on a real one.

mod change;
pub mod reasons;
pub mod workload;

use std::collections::BTreeMap;

use anyhow::Result;
use podshare_api::{
    Content, Digest, DigestKey, Kind, Namespace, Object, ObjectRef, Recipe, Scope, Share, StringMap, Targets, Timestamp,
};
use podshare_inject::{Found, Pod, Rule, Verdict};
use podshare_plan::{
    copy::{Disposal, Goal, How, Next, Rendered, Seen},
    status::Problem,
};
use serde_json::Value;

pub use self::change::{Action, Change, hide_differing, hide_secret, report};

/// Stands for a Secret's digest. The real one needs the cluster's key, and one without a key would let passwords be guessed.
const UNKNOWN_DIGEST: &str = "gggggggggg";

/// A namespace, with the label that the API server gives each.
pub fn namespace(name: &str, mut labels: StringMap) -> Namespace {
    labels.insert("kubernetes.io/metadata.name".into(), name.into());
    Namespace::new(name, labels.into())
}

/// The part of a cluster that podshare looks at.
#[derive(Default)]
pub struct World {
    pub scope: Scope,
    /// The webhook's `--skip-containers`.
    pub skip_containers: Vec<String>,
    pub namespaces: BTreeMap<String, Namespace>,
    pub objects: BTreeMap<ObjectRef, Object>,
}

/// What one Share comes to in one namespace.
pub struct Outcome {
    pub namespace: String,
    pub changes: Vec<Change>,
    pub state: State,
}

/// Where a namespace ends up.
pub enum State {
    Holds(Digest),
    /// It is served, with no copy to look at: it holds the source itself, or it is a cluster.
    Served,
    NoTarget,
    Failed(Problem),
}

/// A Pod after admission.
pub struct Admission {
    pub pod: Value,
    /// One for each Share that targets its namespace, in their order.
    pub verdicts: Vec<(Rule, Verdict)>,
}

impl World {
    /// Adds a namespace, or replaces it.
    pub fn add_namespace(&mut self, namespace: Namespace) {
        self.namespaces.insert(namespace.name.to_string(), namespace);
    }

    /// Adds a Secret or ConfigMap in its stored form, or replaces it.
    pub fn add_object(&mut self, kind: Kind, object: Object) {
        let [namespace, name] =
            [&object.metadata.namespace, &object.metadata.name].map(|it| it.clone().unwrap_or_default());
        self.objects.insert(ObjectRef { kind, namespace, name }, object);
    }

    /// What an object holds.
    pub fn content(&self, at: &ObjectRef) -> Option<Content> {
        self.objects.get(at).map(|object| Content::stored(at.kind, object))
    }

    /// The failures of the namespaces that targets name, and that are out of bounds or do not exist.
    pub fn absent(&self, targets: &Targets) -> Vec<Outcome> {
        let failure = |name: &str| {
            let problem = if !self.scope.watches(name) {
                Problem::namespace_not_watched()
            } else if !self.namespaces.contains_key(name) {
                Problem::namespace_missing()
            } else {
                return None;
            };
            Some(Outcome { namespace: name.into(), changes: Vec::new(), state: State::Failed(problem) })
        };
        targets.named().filter_map(failure).collect()
    }

    /// Makes the namespaces that `createNamespaces` asks for, and returns their names.
    pub fn create_namespaces<'a>(&mut self, targets: &'a Targets) -> Vec<&'a str> {
        let Some(create) = targets.create_namespaces.as_ref().filter(|_| self.scope.watched.is_empty()) else {
            return Vec::new();
        };
        let missing: Vec<_> = targets.named().filter(|name| !self.namespaces.contains_key(*name)).collect();
        missing.iter().for_each(|name| self.add_namespace(namespace(name, create.labels.clone())));
        missing
    }

    /// Makes every write that the syncer would make to bring `recipe` everywhere.
    pub fn sync(&mut self, share: &Share, recipe: &Recipe) -> Vec<Outcome> {
        let goal = Goal::new(share);
        let namespaces: Vec<_> = self.namespaces.values().filter(|it| !it.terminating).cloned().collect();
        let outcome = |namespace: Namespace| {
            let mut changes = Vec::new();
            let state = if share.spec.targets.selects(&namespace, &self.scope) {
                self.serve(&goal, recipe, &namespace, &mut changes).unwrap_or_else(State::Failed)
            } else {
                State::NoTarget
            };
            changes.extend(self.leftovers(&goal, &namespace.name, &state));
            Outcome { namespace: namespace.name.to_string(), changes, state }
        };
        namespaces.into_iter().map(outcome).collect()
    }

    fn serve(
        &mut self,
        goal: &Goal,
        recipe: &Recipe,
        namespace: &Namespace,
        changes: &mut Vec<Change>,
    ) -> Result<State, Problem> {
        let mut wanted = Rendered::new(recipe.render(namespace.into())?, &DigestKey::new(&[]));
        if let (Kind::Secret, Ok(unknown)) = (goal.kind, UNKNOWN_DIGEST.parse()) {
            wanted.digest = unknown;
        }
        loop {
            // With a key from the end of time, a Secret whose content is right keeps its real digest.
            let write =
                match goal.serve(&namespace.name, &wanted, &self.seen(goal.kind, &namespace.name), Timestamp::MAX) {
                    Next::Write(write) => write,
                    Next::Holds(digest) => return Ok(State::Holds(digest)),
                    Next::IsSource => return Ok(State::Served),
                    Next::Conflict(message) => return Err(Problem::new(Problem::CONFLICT, message)),
                };
            let name = write.object.metadata.name.clone().unwrap_or_default();
            let at = ObjectRef { kind: goal.kind, namespace: namespace.name.to_string(), name };
            let before = self.objects.insert(at.clone(), write.object.clone());
            let action = match (&write.how, &before) {
                (_, None) => Action::Create,
                (_, Some(before)) if !goal.owns(&Seen::new(goal.kind, before.clone())) => Action::Adopt,
                (How::Recreate(_), _) => Action::Recreate,
                _ => Action::Update,
            };
            // A version holds what the plain copy does, so it is shown after that, and without its content.
            let [before, after] = [before.as_ref(), Some(&write.object)].map(|it| it.filter(|_| at.name == goal.name));
            changes.insert(0, Change::new(action, &at, before, after));
        }
    }

    fn leftovers(&self, goal: &Goal, namespace: &str, state: &State) -> Vec<Change> {
        let seen = self.seen(goal.kind, namespace);
        let leftovers = match state {
            State::Holds(digest) => goal.leftovers(namespace, Some(*digest), &seen),
            State::Failed(_) => goal.leftovers_of_failed(namespace, &seen),
            State::Served | State::NoTarget => goal.leftovers(namespace, None, &seen),
        };
        let change = |(object, disposal): (&Seen, Disposal)| {
            let action = match disposal {
                Disposal::Delete => Action::Prune,
                Disposal::DeleteWhenUnused => Action::PruneWhenUnused,
                Disposal::Release => Action::Release,
            };
            let at = ObjectRef { kind: object.kind, namespace: namespace.into(), name: object.name.to_string() };
            Change::new(action, &at, None, None)
        };
        leftovers.into_iter().map(change).collect()
    }

    fn seen(&self, kind: Kind, namespace: &str) -> Vec<Seen> {
        let from = self.objects.range(ObjectRef { kind, namespace: namespace.into(), name: String::new() }..);
        let within = from.take_while(|(at, _)| at.kind == kind && at.namespace == namespace);
        within.map(|(_, object)| Seen::new(kind, object.clone())).collect()
    }

    /// What the webhook makes of a new Pod, given that injection is on for its namespace.
    pub fn admit(&self, shares: &[Share], namespace: &Namespace, mut pod: Value) -> Result<Admission> {
        let targeting = shares.iter().filter(|share| share.spec.targets.selects(namespace, &self.scope));
        let mut rules: Vec<_> = targeting.map(Rule::new).collect();
        rules.sort_by(|a, b| a.order().cmp(&b.order()));
        let text = pod.to_string();
        let find = |rule: &Rule, name: &str| self.find(rule, &namespace.name, name);
        let outcome =
            podshare_inject::inject(&serde_json::from_str::<Pod>(&text)?, &rules, &self.skip_containers, find);
        if let Some(patch) = &outcome.patch {
            json_patch::patch(&mut pod, &serde_json::from_slice::<json_patch::Patch>(patch)?)?;
        }
        Ok(Admission { pod, verdicts: outcome.verdicts.into_iter().map(|(rule, it)| (rule.clone(), it)).collect() })
    }

    /// What stands under a name, as the webhook sees it.
    pub fn find(&self, rule: &Rule, namespace: &str, name: &str) -> Found {
        let at = ObjectRef { kind: rule.kind, namespace: namespace.into(), name: name.into() };
        let Some(object) = self.objects.get(&at) else { return Found::Nothing };
        rule.judge(namespace, name, object.metadata.annotations.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn world(namespaces: &[&str]) -> World {
        let mut world = World::default();
        namespaces.iter().for_each(|name| world.add_namespace(namespace(name, StringMap::new())));
        world
    }

    fn sync(world: &mut World, share: &str, copy: &str) -> Outcome {
        let resource = json!({"kind": "ConfigMap", "metadata": {"name": copy}});
        let spec = serde_json::from_value(json!({"resource": resource, "targets": {"allNamespaces": true}})).unwrap();
        let recipe = Recipe::new(&spec, |_| None).unwrap();
        world.sync(&Share::new(share, spec), &recipe).remove(0)
    }

    fn reason(outcome: &Outcome) -> &str {
        if let State::Failed(problem) = &outcome.state { problem.reason } else { "" }
    }

    #[test]
    fn a_copy_of_an_earlier_name_is_pruned_also_where_the_new_name_is_taken() {
        let mut world = world(&["shop"]);
        sync(&mut world, "ours", "old");
        sync(&mut world, "theirs", "new");
        let outcome = sync(&mut world, "ours", "new");
        let changes: Vec<_> = outcome.changes.iter().map(|change| (change.action, &*change.name)).collect();
        assert_eq!((reason(&outcome), changes), ("Conflict", vec![(Action::PruneWhenUnused, "old")]));
    }

    #[test]
    fn a_named_namespace_that_is_not_watched_fails_whether_or_not_it_exists() {
        let mut world = world(&["inside", "outside"]);
        world.scope.watched = vec!["inside".into(), "late".into()];
        let names = ["gone", "inside", "late", "outside"].map(String::from);
        let absent = world.absent(&Targets { included_namespaces: names.into_iter().collect(), ..Targets::default() });
        let reasons: Vec<_> = absent.iter().map(|outcome| (&*outcome.namespace, reason(outcome))).collect();
        let expected =
            [("gone", "NamespaceNotWatched"), ("late", "NamespaceMissing"), ("outside", "NamespaceNotWatched")];
        assert_eq!(reasons, expected);
    }
}
