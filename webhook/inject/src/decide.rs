//! Decides, Share by Share, whether a Pod uses it and under which name.

use podshare_api::{Digest, Inject, Injected, Namespace, PullSecret, Use, names};

use crate::{
    Found, Lack, NotWanted, Outcome, Pod, Rule, Skip, Verdict,
    entries::{self, Mounted},
    patch::Patch,
    pod::{Container, Text},
    record,
    references::{self, Reference},
    registry, require,
    rule::Standing,
};

/// Decides what a new Pod gets. Applying the patch and asking again gives no patch.
///
/// - `rules`: the Shares that target the Pod's namespace, sorted by [`Rule::order`].
/// - `skip_containers`: the install-wide `--skip-containers`.
/// - `find`: what stands under a name in that namespace. It is asked only about Shares that this Pod would use or
///   requires: for the copy's plain name, and for versioned names.
pub fn inject<'r>(
    pod: &Pod<'_>,
    namespace: &Namespace,
    rules: impl IntoIterator<Item = &'r Rule>,
    skip_containers: &[String],
    mut find: impl FnMut(&'r Rule, &str) -> Found,
) -> Outcome<'r> {
    if let Some(why) = pod.exemption() {
        let verdicts = rules.into_iter().map(|rule| (rule, Verdict::NotWanted(NotWanted::Exempt(why)))).collect();
        return Outcome { verdicts, ..Outcome::default() };
    }
    let subject = Subject::new(pod, namespace, skip_containers);
    let rules: Vec<_> = rules.into_iter().collect();
    let mut choices: Vec<_> = rules.iter().map(|&rule| (rule, subject.choose(rule, &rules, &mut find))).collect();

    let mut patch = Patch::default();
    let mut chosen: Vec<_> = choices.iter_mut().filter_map(|(_, choice)| choice.as_mut().ok()).collect();
    entries::write(&subject, &mut chosen, &mut patch);
    let mut awaited: Vec<_> = chosen.iter().filter(|choice| choice.is_awaited).map(|choice| choice.rule).collect();

    let mut warnings = Vec::new();
    let verdicts: Vec<_> = choices
        .into_iter()
        .map(|(rule, choice)| (rule, choice.map_or_else(Verdict::NotWanted, |choice| choice.verdict(&mut warnings))))
        .collect();
    record::write(pod, &verdicts, &mut patch, &mut warnings);
    let lacks = require::lacks(&subject, &verdicts, &mut find);
    let is_unused = |verdict: &Verdict| verdict.used().is_none();
    let required = verdicts.iter().filter(|(rule, it)| is_unused(it) && lacks.get(&rule.share) == Some(&Lack::NotYet));
    awaited.extend(required.map(|(rule, _)| *rule));
    Outcome { patch: patch.finish(), warnings, verdicts, awaited, lacks }
}

/// A Pod, with what every Share asks about it worked out once.
pub(crate) struct Subject<'p> {
    pub pod: &'p Pod<'p>,
    pub namespace: &'p Namespace,
    pub references: Vec<Reference<'p>>,
    /// From an earlier pass, or from the Pod that this one was cloned from. It is a hint, and never carried over.
    earlier: Injected,
    skip_shares: Text<'p>,
    skip_containers: Text<'p>,
    always_skipped: &'p [String],
}

/// A Share that a Pod uses, or should.
pub(crate) struct Choice<'r> {
    pub rule: &'r Rule,
    /// What to add, or why nothing.
    wanted: Result<Wanted<'r>, NotWanted>,
    /// The name and digest that the Pod gets.
    pub used: Use,
    /// The positions of the references to this Share that the Pod came with.
    pub own: Vec<usize>,
    pub mounted: Mounted,
    standing: Standing<'r>,
    /// Another Share that targets the namespace, and whose copy stands under this one's name.
    rival: Option<&'r str>,
    is_awaited: bool,
}

/// The parts of a Share's `inject` that suit a Pod.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'r> {
    inject: &'r Inject,
    pull_secret: bool,
    /// It has an `envFrom` or `volume`, and some container takes it.
    containers: bool,
}

impl<'p> Subject<'p> {
    fn new(pod: &'p Pod<'p>, namespace: &'p Namespace, always_skipped: &'p [String]) -> Self {
        let earlier = pod.annotation(names::INJECTED_SHARES).and_then(|record| serde_json::from_str(&record).ok());
        Self {
            pod,
            namespace,
            references: references::of(pod),
            earlier: earlier.unwrap_or_default(),
            skip_shares: pod.annotation(names::SKIP_SHARES).unwrap_or_default(),
            skip_containers: pod.annotation(names::SKIP_CONTAINERS).unwrap_or_default(),
            always_skipped,
        }
    }

    /// Whether nobody has opted this container out.
    pub fn covers(&self, inject: &Inject, container: &Container<'_>) -> bool {
        let name = &*container.name;
        let mut skipped = self.always_skipped.iter().chain(&inject.skip_containers);
        !skipped.any(|skipped| skipped == name) && !lists(&self.skip_containers, name)
    }

    /// Whether the Pod has opted out of this Share.
    pub fn skips(&self, share: &str) -> bool {
        lists(&self.skip_shares, share)
    }

    fn choose<'r>(
        &self,
        rule: &'r Rule,
        all: &[&'r Rule],
        find: &mut impl FnMut(&'r Rule, &str) -> Found,
    ) -> Result<Choice<'r>, NotWanted> {
        if self.skips(&rule.share) {
            return Err(NotWanted::SkipShares);
        }
        let wanted = self.wanted(rule);
        // A pull secret that another Share adds under this name must not look like the Pod's own on a second pass.
        let is_namesake = |other: &&'r Rule| {
            other.share != rule.share && (other.kind, &other.copy_name) == (rule.kind, &rule.copy_name)
        };
        let adds_pull_secret =
            |other: &'r Rule| !self.skips(&other.share) && self.wanted(other).is_ok_and(|it| it.pull_secret);
        let is_added =
            |it: &Reference<'_>| it.is_pull_secret() && all.iter().copied().filter(is_namesake).any(adds_pull_secret);
        let mut is_own = |it: &Reference<'_>| self.means(it, rule, find) && !is_added(it);
        let own: Vec<_> = (0..self.references.len()).filter(|&at| is_own(&self.references[at])).collect();
        if own.is_empty() {
            wanted?;
        }
        let found = find(rule, &rule.copy_name);
        let standing = rule.standing(self.namespace, found);
        let is_others = found == Found::OtherCopy && standing == Standing::Taken;
        let mut rivals = all.iter().copied().filter(|other| is_others && is_namesake(other));
        let rival = rivals.find(|it| matches!(find(it, &rule.copy_name), Found::Copy(_))).map(|it| &*it.share);
        let own = if is_others { Vec::new() } else { own };
        if own.is_empty() {
            wanted?;
        }
        // The copy of a Share that has left the namespace is about to be handed over.
        let is_awaited =
            (found == Found::Nothing || (is_others && rival.is_none())) && rule.may_come(&self.namespace.name);
        let digest = if let Standing::Served(digest) = standing { digest } else { None };
        // Pull secrets keep the plain name, so that running Pods get a new password.
        let only_pulls =
            !wanted.is_ok_and(|wanted| wanted.containers) && own.iter().all(|&at| self.references[at].is_pull_secret());
        let version =
            digest.filter(|_| rule.versioned && !only_pulls).map(|digest| digest.versioned_name(&rule.copy_name));
        let name = version.filter(|name| matches!(find(rule, name), Found::Copy(_)));
        let used = Use { kind: rule.kind, name: name.unwrap_or_else(|| rule.copy_name.clone()), digest };
        Ok(Choice { rule, wanted, used, own, mounted: Mounted::default(), standing, rival, is_awaited })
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

    /// Whether a reference is to this Share's copy, under its plain name or as any version of it.
    fn means<'r>(
        &self,
        reference: &Reference<'_>,
        rule: &'r Rule,
        find: &mut impl FnMut(&'r Rule, &str) -> Found,
    ) -> bool {
        if reference.kind != rule.kind {
            return false;
        }
        if reference.name == rule.copy_name {
            return true;
        }
        if reference.is_pull_secret() || Digest::in_versioned_name(reference.name, &rule.copy_name).is_none() {
            return false;
        }
        // A clone may have lost its record, and what kustomize generates for the namespace itself looks like a version.
        let recorded = self.earlier.get(&rule.share).is_some_and(|used| used.name == reference.name);
        let mut is_free = |name: &str| matches!(find(rule, name), Found::Copy(_) | Found::Nothing);
        (recorded || (rule.versioned && is_free(&rule.copy_name))) && is_free(reference.name)
    }
}

impl<'r> Choice<'r> {
    /// The Share's `inject`, if its `envFrom` and `volume` are to be added.
    pub fn for_containers(&self) -> Option<&'r Inject> {
        let wanted = self.wanted.ok().filter(|wanted| wanted.containers)?;
        matches!(self.standing, Standing::Served(_) | Standing::Coming).then_some(wanted.inject)
    }

    /// Whether the copy is to be named as a pull secret. Whatever has that name is harmless, and it cannot be added later.
    pub fn for_pulls(&self) -> bool {
        self.wanted.is_ok_and(|wanted| wanted.pull_secret)
    }

    fn skip(&self) -> Option<Skip> {
        // A pull secret that is missing now works once it comes.
        let is_lost = |wanted: Wanted<'_>| wanted.containers || self.standing == Standing::Taken;
        let unserved = Skip::of(self.standing, self.rival).filter(|_| self.wanted.is_ok_and(is_lost));
        unserved.or_else(|| self.mounted.blocked.clone())
    }

    fn verdict(self, warnings: &mut Vec<String>) -> Verdict {
        let injected = self.for_pulls()
            || self.for_containers().is_some_and(|inject| inject.env_from.is_some())
            || self.mounted.anywhere;
        let uses = match self.standing {
            Standing::Taken => !self.for_pulls() && !self.own.is_empty(),
            _ => injected || !self.own.is_empty(),
        };
        let (share, Use { kind, name, .. }) = (&self.rule.share, &self.used);
        if uses && !matches!(self.standing, Standing::Served(_) | Standing::Taken) {
            warnings.push(format!("podshare: {kind} {name} does not exist yet; see: podshare status {share}"));
        }
        match self.skip() {
            Some(why) => {
                warnings.push(format!("podshare: skipped Share {share}: {why}"));
                Verdict::Skipped { why, used: uses.then_some(self.used) }
            }
            None if injected => Verdict::Injected(self.used),
            None if uses => Verdict::OwnReference(self.used),
            None => Verdict::NotWanted(NotWanted::OwnMount),
        }
    }
}

/// Whether a comma-separated list holds this name.
fn lists(list: &str, name: &str) -> bool {
    names::listed(list).any(|entry| entry == name)
}
