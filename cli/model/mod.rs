//! A cluster in memory, on which the syncer's planner and the webhook's injection run as they do on a real one.

mod admission;
mod change;
mod check;
mod objects;
pub mod reasons;
mod sources;
pub mod workload;

use std::collections::{BTreeMap, BTreeSet};

use podshare_api::{
    Content, Digest, DigestKey, Failure, Kind, Namespace, Object, ObjectRef, Recipe, Scope, Share, StringMap, Targets,
    Timestamp,
};
use podshare_plan::{
    copy::{Disposal, Goal, How, Next, ReadBy, Rendered, Seen, ShareIndex, Target},
    problem::Problem,
    share::Identity,
};

pub use self::{
    admission::Admission,
    change::{Action, Change, hide_differing, hide_secret, report},
    check::Checked,
    objects::{KEY_RULE, Objects, is_key},
    sources::stand_in,
};

/// Stands for a Secret's digest. The real one needs the cluster's key, and one without a key would let passwords be guessed.
const UNKNOWN_DIGEST: &str = "gggggggggg";

/// A namespace, with the label that the API server gives each.
pub fn namespace(name: &str, mut labels: StringMap) -> Namespace {
    labels.insert("kubernetes.io/metadata.name".into(), name.into());
    Namespace::new(name, labels.into())
}

/// What a Share wants its copies to look like.
pub fn goal(Share { metadata, spec, .. }: &Share) -> Goal {
    Goal::new(metadata.name.as_deref().unwrap_or_default(), metadata.uid.as_deref().unwrap_or_default(), spec)
}

fn seen(kind: Kind, object: Object) -> Seen {
    Seen::new(kind, object, &DigestKey::new(&[]))
}

/// The part of a cluster that podshare looks at.
#[derive(Clone, Default)]
pub struct World {
    pub scope: Scope,
    /// The webhook's `--skip-containers`.
    pub skip_containers: Vec<String>,
    pub namespaces: BTreeMap<String, Namespace>,
    pub objects: Objects,
    pub index: ShareIndex,
    /// The Shares whose copies cannot be seen or worked out, and are taken to exist.
    pub assumed: BTreeSet<String>,
}

/// What one Share comes to in one namespace.
pub struct Outcome {
    pub namespace: String,
    pub changes: Vec<Change>,
    pub state: State,
}

impl Outcome {
    /// Whether a copy is made or changed.
    pub fn is_written(&self) -> bool {
        self.changes.iter().any(|change| change.action < Action::Prune)
    }
}

/// Where a namespace ends up.
pub enum State {
    Holds(Digest),
    /// It is a target, but it holds the source itself, or it is a cluster.
    NeedsNoCopy,
    NoTarget,
    Failed(Problem),
}

impl World {
    /// An empty cluster with an install's settings.
    pub fn new(scope: Scope, skip_containers: Vec<String>) -> Self {
        Self { index: ShareIndex::new(scope.clone()), scope, skip_containers, ..Self::default() }
    }

    /// Makes a Share known to the others, in place of the one of its name.
    pub fn add_share(&mut self, share: &Share) {
        let goal = goal(share);
        self.add_reader("Share", &goal.share, share.spec.sources());
        let (name, injection) = (goal.share.clone(), share.status.iter().flat_map(|status| &status.injection));
        self.index.insert(&name, "", Some(goal));
        self.index
            .set_served(&name, injection.flat_map(|it| it.candidate.iter().chain([&it.stable])).map(|it| &it.exposure));
    }

    /// Deletes a Share, and leaves its copies to this goal.
    pub fn delete_share(&mut self, goal: Goal) {
        self.index.remove(&goal.share, "");
        self.index.insert_deleted(goal);
    }

    /// Notes what the spec of a Share or FleetShare reads.
    pub fn add_reader(&mut self, kind: &'static str, name: &str, sources: impl IntoIterator<Item = ObjectRef>) {
        self.index.set_sources(&Identity { kind, name: name.into(), uid: String::new() }, ReadBy::Spec, sources);
    }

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

    /// The namespaces that these targets select.
    pub fn targets<'a>(&'a self, targets: &'a Targets) -> impl Iterator<Item = &'a Namespace> {
        self.namespaces.values().filter(|namespace| targets.selects(namespace, &self.scope))
    }

    /// What an object holds.
    pub fn content(&self, at: &ObjectRef) -> Option<Content> {
        self.objects.get(at).map(|object| Content::stored(at.kind, &object))
    }

    /// The failures of the namespaces that targets name, and that are out of bounds or do not exist.
    pub fn absent(&self, targets: &Targets) -> Vec<Outcome> {
        let failure = |name: &str| {
            let problem = Problem::of_named_namespace(name, &self.scope, !self.namespaces.contains_key(name))?;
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

    /// Makes every write that the syncer would make to bring `recipe` to every target, or to those that it is `only` for.
    /// There is an outcome for each target, and for each other namespace that holds a copy.
    pub fn sync(&mut self, share: &Share, recipe: &Recipe, only: Option<&Targets>) -> Vec<Outcome> {
        self.add_share(share);
        let goal = goal(share).exposed(&recipe.exposure);
        let is_concerned = |it: &&Namespace| {
            let has_copy = || self.around(&goal, &it.name).iter().any(|object| goal.owns(object));
            !it.terminating && (share.spec.targets.selects(it, &self.scope) || has_copy())
        };
        let mut outcomes = Vec::<Outcome>::new();
        for namespace in Vec::from_iter(self.namespaces.values().filter(is_concerned).cloned()) {
            let mut changes = Vec::new();
            let state = if !share.spec.targets.selects(&namespace, &self.scope) {
                State::NoTarget
            } else if only.is_some_and(|only| !only.selects(&namespace, &self.scope)) {
                State::Failed(Problem::awaiting_wave())
            } else {
                self.serve(&goal, recipe, &namespace, &mut changes).unwrap_or_else(State::Failed)
            };
            changes.extend(self.leftovers(&goal, &namespace));
            changes.shrink_to_fit();
            let earlier = outcomes.last().into_iter().flat_map(|last| &last.changes);
            changes.iter_mut().zip(earlier).for_each(|(change, earlier)| change.share_memory_with(earlier));
            outcomes.push(Outcome { namespace: namespace.name.to_string(), changes, state });
        }
        outcomes
    }

    fn serve(
        &mut self,
        goal: &Goal,
        recipe: &Recipe,
        namespace: &Namespace,
        changes: &mut Vec<Change>,
    ) -> Result<State, Problem> {
        let mut wanted = Rendered::new(recipe, namespace, &DigestKey::new(&[]))?;
        if let (Kind::Secret, Ok(unknown)) = (goal.kind, UNKNOWN_DIGEST.parse()) {
            wanted.digest = unknown;
        }
        loop {
            let write = match self.next(goal, namespace, &wanted) {
                Next::Write(write) => write,
                Next::Holds(digest) => return Ok(State::Holds(digest)),
                Next::IsSource => return Ok(State::NeedsNoCopy),
                Next::Conflict(message) => return Err(Problem::new(Failure::CONFLICT, message)),
            };
            let name = write.object.metadata.name.clone().unwrap_or_default();
            let at = ObjectRef { kind: goal.kind, namespace: namespace.name.to_string(), name };
            let before = self.objects.get(&at);
            let action = match (&write.how, &before) {
                (_, None) => Action::Create,
                _ if self.objects.owner_of(&at) != Some(&goal.share) => Action::Adopt,
                (How::Recreate(_), _) => Action::Recreate,
                _ => Action::Update,
            };
            // A version holds what the plain copy does, so it is shown after that, and without its content.
            let [before, after] = [before.as_ref(), Some(&write.object)].map(|it| it.filter(|_| at.name == goal.name));
            changes.insert(0, Change::new(action, &at, before, after));
            self.objects.insert(at, write.object);
        }
    }

    fn next(&self, goal: &Goal, namespace: &Namespace, wanted: &Rendered) -> Next {
        let owner_of = |at: &ObjectRef| self.objects.owner_of(at).map(str::to_owned);
        let seen = &self.around(goal, &namespace.name);
        // With a key from the end of time, a Secret whose content is right keeps its real digest.
        goal.serve(
            Target { namespace, seen, index: &self.index, owner_of: &owner_of, now: Timestamp::now() },
            wanted,
            Timestamp::MAX,
        )
    }

    fn leftovers(&self, goal: &Goal, namespace: &Namespace) -> Vec<Change> {
        let seen = self.around(goal, &namespace.name);
        let change = |(copy, disposal): (&Seen, Disposal)| {
            let action = match disposal {
                Disposal::Delete => Action::Prune,
                Disposal::DeleteWhenUnused => Action::PruneWhenUnused,
                Disposal::KeepFor(_) | Disposal::Keep => {
                    goal.released(&namespace.name, copy, &self.index).map(|_| Action::Release)?
                }
            };
            Some(Change::new(action, &copy.place(&namespace.name), None, None))
        };
        goal.unwanted(namespace, &seen, &self.index).into_iter().filter_map(change).collect()
    }

    fn around(&self, Goal { kind, share, name, .. }: &Goal, namespace: &str) -> Vec<Seen> {
        self.objects.around(*kind, namespace, share, name).into_iter().map(|object| seen(*kind, object)).collect()
    }

    /// A Share's copies in a namespace.
    pub fn copies(&self, kind: Kind, namespace: &str, share: &str) -> Vec<Seen> {
        let around = self.objects.around(kind, namespace, share, share).into_iter().map(|object| seen(kind, object));
        around.filter(|object| object.shape.share.as_deref() == Some(share)).collect()
    }

    /// The objects of one kind in a namespace.
    pub fn seen(&self, kind: Kind, namespace: &str) -> Vec<Seen> {
        self.objects.within(kind, namespace).map(|object| seen(kind, object)).collect()
    }

    /// As much of it as decides what Pods get from one Share.
    pub fn part(&self, share: &Share) -> Self {
        let Goal { kind, share, name, .. } = goal(share);
        let mut part = Self::new(self.scope.clone(), self.skip_containers.clone());
        let objects = self.namespaces.keys().flat_map(|namespace| self.objects.around(kind, namespace, &share, &name));
        objects.for_each(|object| part.add_object(kind, object));
        part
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
        world.sync(&Share::new(share, spec), &recipe, None).remove(0)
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
