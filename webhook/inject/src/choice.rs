//! Whether a Pod uses one Share, and under which name.

use std::collections::BTreeSet;

use podshare_api::{EnvFrom, EnvVar, Inject, InjectPart, Use, VolumeMount};

use crate::{
    Found, NotWanted, Rule, Skip, Verdict,
    references::Reference,
    rule::Standing,
    subject::{Subject, Wanted},
};

/// A Share that a Pod uses, or should.
pub(crate) struct Choice<'r> {
    pub rule: &'r Rule,
    /// What to add, or why nothing.
    wanted: Result<Wanted<'r>, NotWanted>,
    /// The parts of that which would break the Pod; with a key, only their entries that name it.
    unusable: Vec<(InjectPart, &'r str)>,
    /// The name and digest that the Pod gets.
    pub used: Use,
    /// The positions of the references to this Share that the Pod came with.
    pub own: Vec<usize>,
    pub mounted: Mounted,
    /// The variables of its `env` that some container has.
    pub given: BTreeSet<&'r str>,
    standing: Standing<'r>,
    /// Another Share that targets the namespace, and whose copy stands under this one's name.
    rival: Option<&'r str>,
    /// The copy, or a key of it, is missing but may come soon, so the Pod should wait for it.
    pub is_awaited: bool,
}

/// What became of a Share's mounts.
#[derive(Default)]
pub(crate) struct Mounted {
    /// Some container gets one.
    pub anywhere: bool,
    /// Why some container cannot have one.
    pub blocked: Option<Skip>,
    /// The volume's name in this Pod.
    pub name: String,
    /// The Pod does not have the volume yet.
    pub new: bool,
}

impl<'r> Choice<'r> {
    /// Decides whether the Pod uses `rule`, one of `all` that target its namespace, and under which name.
    pub fn new(
        subject: &Subject<'_>,
        rule: &'r Rule,
        all: &[&'r Rule],
        find: &mut impl FnMut(&'r Rule, &str) -> Found,
        lacks_key: impl Fn(&str) -> bool,
    ) -> Result<Self, NotWanted> {
        if subject.skips(&rule.share) {
            return Err(NotWanted::SkipShares);
        }
        let wanted = subject.wanted(rule);
        let mut is_own = |it: &Reference<'_>| subject.refers_to_copy(it, rule, find);
        let own: Vec<_> = (0..subject.references.len()).filter(|&at| is_own(&subject.references[at])).collect();
        if own.is_empty() {
            wanted?;
        }
        let found = find(rule, &rule.copy_name);
        let standing = rule.standing(subject.namespace, found);
        let is_others = found == Found::OtherCopy && standing == Standing::Taken;
        let is_namesake =
            |other: &Rule| other.share != rule.share && (other.kind, &other.copy_name) == (rule.kind, &rule.copy_name);
        let mut rivals = all.iter().copied().filter(|other| is_others && is_namesake(other));
        let rival = rivals.find(|it| matches!(find(it, &rule.copy_name), Found::Copy(_))).map(|it| &*it.share);
        let own = if is_others { Vec::new() } else { own };
        if own.is_empty() {
            wanted?;
        }
        // A copy whose Share no longer targets the namespace is about to be handed to this Share, so it is worth a wait.
        let is_missing = found == Found::Nothing || (is_others && rival.is_none());
        // Status names a new key before the copies have it.
        let lacks_key =
            |key: &str| matches!(found, Found::Copy(_)) && wanted.is_ok_and(|it| it.containers) && lacks_key(key);
        let is_awaited = (is_missing || rule.is_ahead_of(lacks_key)) && rule.may_come(&subject.namespace.name);
        let digest = if let Standing::HasCopy(digest) = standing { digest } else { None };
        // Pull secrets keep the plain name, so that running Pods get a new password.
        let only_pulls = !wanted.is_ok_and(|wanted| wanted.containers)
            && own.iter().all(|&at| subject.references[at].is_pull_secret());
        let version =
            digest.filter(|_| rule.versioned && !only_pulls).map(|digest| digest.versioned_name(&rule.copy_name));
        let name = version.filter(|name| matches!(find(rule, name), Found::Copy(_)));
        let injection =
            rule.recorded.as_ref().map(|it| it.digest(|pods| pods.matches_with(|key| subject.pod.label(key))));
        let plain = (name.is_some() && !own.is_empty()).then(|| rule.copy_name.as_str().into());
        let used = Use {
            kind: rule.kind,
            name: name.unwrap_or_else(|| rule.copy_name.clone()),
            plain,
            digest,
            injection,
            without: Box::default(),
        };
        let mut unusable =
            Vec::from_iter(rule.unusable_in(subject.namespace).into_iter().map(|it| (it.part, &*it.key)));
        unusable.extend(rule.inject.iter().flat_map(Inject::keys).filter(|(_, key)| lacks_key(key)));
        unusable.retain(|(part, _)| {
            wanted.is_ok_and(|it| if *part == InjectPart::ImagePullSecret { it.pull_secret } else { it.containers })
        });
        Ok(Self {
            rule,
            wanted,
            unusable,
            used,
            own,
            mounted: Mounted::default(),
            given: BTreeSet::new(),
            standing,
            rival,
            is_awaited,
        })
    }

    /// The Share's `inject`, if its variables and mounts are to be added.
    pub fn for_containers(&self) -> Option<&'r Inject> {
        let wanted = self.wanted.ok().filter(|wanted| wanted.containers)?;
        (self.has_copy() || self.standing == Standing::Coming).then_some(wanted.inject)
    }

    /// Whether the namespace holds what the Share serves.
    pub fn has_copy(&self) -> bool {
        matches!(self.standing, Standing::HasCopy(_))
    }

    fn is_usable(&self, part: InjectPart, key: &str) -> bool {
        !self.unusable.iter().any(|it| *it == (part, "") || *it == (part, key))
    }

    /// The entries of its `env` that are to be added.
    pub fn env(&self) -> impl Iterator<Item = &'r EnvVar> {
        let all = self.for_containers().into_iter().flat_map(|inject| &inject.env);
        all.filter(|it| self.is_usable(InjectPart::Env, it.key.as_deref().unwrap_or_default()))
    }

    /// Its `envFrom`, if that is to be added.
    pub fn env_from(&self) -> Option<&'r EnvFrom> {
        self.for_containers()?.env_from.as_ref().filter(|_| self.is_usable(InjectPart::EnvFrom, ""))
    }

    /// Its mounts that are to be added.
    pub fn mounts(&self) -> impl Iterator<Item = &'r VolumeMount> {
        let all = self.for_containers().into_iter().flat_map(Inject::mounts);
        all.filter(|it| self.is_usable(InjectPart::Volume, &it.sub_path))
    }

    /// Whether the copy is to be named as a pull secret. That holds even if it is missing or its name is taken: a wrong
    /// pull secret shows the Pod no values, and none can be added to a Pod later.
    pub fn for_pulls(&self) -> bool {
        self.wanted.is_ok_and(|wanted| wanted.pull_secret)
    }

    fn skip(&self) -> Option<Skip> {
        // A missing pull secret is no skip: the Pod names it, and the kubelet uses it once it exists.
        let is_lost = |wanted: Wanted<'_>| wanted.containers || self.standing == Standing::Taken;
        let unserved = self.standing.skip(self.rival).filter(|_| self.wanted.is_ok_and(is_lost));
        unserved
            .or(self.unusable.first().map(|(part, _)| Skip::UnusableContent(*part)))
            .or_else(|| self.mounted.blocked.clone())
    }

    pub fn verdict(mut self, warnings: &mut Vec<String>) -> Verdict {
        let names = self.rule.inject.iter().flat_map(|inject| &inject.env).map(|variable| &variable.name);
        self.used.without = names.filter(|name| !self.given.contains(name.as_str())).cloned().collect();
        let injected =
            self.for_pulls() || self.env().next().is_some() || self.env_from().is_some() || self.mounted.anywhere;
        let uses = match self.standing {
            Standing::Taken => !self.for_pulls() && !self.own.is_empty(),
            _ => injected || !self.own.is_empty(),
        };
        let (share, Use { kind, name, .. }) = (&self.rule.share, &self.used);
        if uses && !matches!(self.standing, Standing::HasCopy(_) | Standing::Taken) {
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
