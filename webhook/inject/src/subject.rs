//! The Pod under review, and which parts of a Share suit it.

use podshare_api::{Digest, Inject, Injected, Namespace, PullSecret, names};

use crate::{
    Earlier, Found, NotWanted, Pod, Rule,
    pod::{Container, Text},
    references::{self, Reference},
    registry,
};

/// A Pod, with what every Share asks about it worked out once.
pub(crate) struct Subject<'p> {
    pub pod: &'p Pod<'p>,
    pub namespace: &'p Namespace,
    /// The entries that podshare added to it, or to the Pod that it was cloned from.
    pub earlier: Earlier,
    /// Those in its other entries.
    pub references: Vec<Reference<'p>>,
    /// What it used then. That only helps to recognise versioned names: the new record is made afresh.
    uses: Injected,
    skip_shares: Text<'p>,
    skip_containers: Text<'p>,
    always_skipped: &'p [String],
}

/// The parts of a Share's `inject` that suit a Pod.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'r> {
    pub inject: &'r Inject,
    pub pull_secret: bool,
    /// It has variables or mounts, and some container takes it.
    pub containers: bool,
}

impl<'p> Subject<'p> {
    pub fn new(pod: &'p Pod<'p>, namespace: &'p Namespace, always_skipped: &'p [String]) -> Self {
        let (earlier, mut references) = (Earlier::of(pod), references::of(pod));
        references.retain(|reference| !earlier.contains(reference.site.entry()));
        Self {
            pod,
            namespace,
            earlier,
            references,
            uses: pod.record(names::INJECTED_SHARES),
            skip_shares: pod.annotation(names::SKIP_SHARES).unwrap_or_default(),
            skip_containers: pod.annotation(names::SKIP_CONTAINERS).unwrap_or_default(),
            always_skipped,
        }
    }

    /// Whether this container takes the Share: neither the install, the Share nor the Pod skips it.
    pub fn covers(&self, inject: &Inject, container: &Container<'_>) -> bool {
        let name = &*container.name;
        let mut skipped = self.always_skipped.iter().chain(&inject.skip_containers);
        !skipped.any(|skipped| skipped == name) && !lists(&self.skip_containers, name)
    }

    /// Whether the Pod has opted out of this Share.
    pub fn skips(&self, share: &str) -> bool {
        lists(&self.skip_shares, share)
    }

    pub fn wanted<'r>(&self, rule: &'r Rule) -> Result<Wanted<'r>, NotWanted> {
        let inject = rule.inject.as_ref().ok_or(NotWanted::DistributeOnly)?;
        if !inject.pod_selector.matches_with(|key| self.pod.label(key)) {
            return Err(NotWanted::PodSelector);
        }
        let pull_secret = inject.image_pull_secret.as_ref().is_some_and(|secret| self.pulls_with(secret));
        let for_containers = inject.is_for_containers();
        let containers = for_containers && self.pod.containers().any(|(_, container)| self.covers(inject, container));
        match (pull_secret || containers, for_containers) {
            (true, _) => Ok(Wanted { inject, pull_secret, containers }),
            (false, true) => Err(NotWanted::SkipContainers),
            (false, false) => Err(NotWanted::Registries),
        }
    }

    fn pulls_with(&self, secret: &PullSecret) -> bool {
        let volumes = self.pod.spec.volumes.iter().filter_map(|volume| Some(&volume.image.as_ref()?.reference));
        let mut images = self.pod.containers().map(|(_, container)| &container.image).chain(volumes);
        secret.registries.is_empty()
            || images.any(|image| secret.registries.iter().any(|registry| registry::serves(registry, image)))
    }

    /// The name that a reference had before an earlier admission pointed it at a version.
    pub fn as_written<'a>(&'a self, reference: &Reference<'a>) -> &'a str {
        let mut uses = self.uses.values().filter(|used| (used.kind, &*used.name) == (reference.kind, reference.name));
        uses.find_map(|used| used.plain.as_deref()).unwrap_or(reference.name)
    }

    /// Whether a reference is to this Share's copy, under its plain name or as any version of it.
    pub fn refers_to_copy<'r>(
        &self,
        reference: &Reference<'_>,
        rule: &'r Rule,
        find: &mut impl FnMut(&'r Rule, &str) -> Found,
    ) -> bool {
        if reference.kind != rule.kind {
            return false;
        }
        if reference.is_pull_secret() || Digest::in_versioned_name(reference.name, &rule.copy_name).is_none() {
            return reference.name == rule.copy_name;
        }
        // The namespace's own objects from kustomize have the form NAME-DIGEST too, and may not exist yet.
        self.as_written(reference) == rule.copy_name
            || self.uses.get(&rule.share).is_some_and(|used| used.name == reference.name)
            || (rule.versioned && matches!(find(rule, reference.name), Found::Copy(_)))
    }
}

/// Whether a comma-separated list holds this name.
fn lists(list: &str, name: &str) -> bool {
    names::listed(list).any(|entry| entry == name)
}
