//! Reflector's rules: the Shares that keep the mirrors that its annotations ask for.

mod rule;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use podshare_api::{Content, CopySpec, Object, ObjectRef, ShareSpec, Targets};

use self::rule::{Candidate, Rule};
use super::{Notes, handover::Draft, inventory::Inventory};

const PREFIX: &str = "reflector.v1.k8s.emberstack.com/";
const ALLOWED: &str = "reflection-allowed";
const AUTO: &str = "reflection-auto-enabled";
const ALLOWED_RULE: [&str; 2] = ["reflection-allowed-namespaces", "reflection-allowed-namespaces-selector"];
const AUTO_RULE: [&str; 2] = ["reflection-auto-namespaces", "reflection-auto-namespaces-selector"];
const REFLECTS: &str = "reflects";
const IS_AUTOMATIC: &str = "auto-reflects";
const OTHERS: [&str; 6] = [ALLOWED, AUTO, REFLECTS, IS_AUTOMATIC, "reflected-version", "reflected-at"];

type Placed<'a> = (&'a ObjectRef, &'a Object);

/// Whether an object has one of Reflector's annotations.
pub fn is_annotated(object: &Object) -> bool {
    keys(object).next().is_some()
}

/// A draft for each source and each name and type that its mirrors have.
pub fn drafts(inventory: &Inventory, notes: &mut Notes) -> Vec<Draft> {
    let mut mirrors = BTreeMap::<_, Vec<_>>::new();
    for (at, object) in &inventory.objects {
        if let Some(source) = reflects(at, object) {
            mirrors.entry(source).or_default().push((at, object));
        }
    }
    let mut drafts = Vec::new();
    for (at, object) in inventory.objects.iter().filter(|(_, object)| is_annotated(object)) {
        let mut warnings = oddities(at, object);
        if let Some(source) = Source::new(at, object, inventory) {
            match source.drafts(&mirrors.remove(at).unwrap_or_default(), &mut warnings) {
                Ok(made) => drafts.extend(made),
                Err(error) => notes.errors.push(format!("{at} gets no Share: {error}")),
            }
        }
        notes.warnings.extend(warnings.iter().map(|warning| format!("{at}: {warning}")));
    }
    for (source, mirrors) in mirrors {
        let why = "it was not found, or is no source that Reflector follows";
        notes.warnings.extend(left_alone(&mirrors, why).map(|warning| format!("{source}: {warning}")));
    }
    drafts
}

/// An object that allows mirrors.
struct Source<'a> {
    at: &'a ObjectRef,
    content: Content,
    allowed: Rule,
    /// Where Reflector makes mirrors by itself, as far as they are allowed.
    auto: Option<Rule>,
    inventory: &'a Inventory,
}

impl<'a> Source<'a> {
    fn new(at: &'a ObjectRef, object: &Object, inventory: &'a Inventory) -> Option<Self> {
        let rule =
            |[patterns, selector]: [&str; 2]| Rule::new(annotation(object, patterns), annotation(object, selector));
        let is_helms = object.secret_type.as_ref().is_some_and(|it| it.starts_with("helm.sh"));
        (is_on(object, ALLOWED) && !is_helms && reflects(at, object).is_none()).then(|| Self {
            at,
            content: Content::stored(at.kind, object),
            allowed: rule(ALLOWED_RULE),
            auto: is_on(object, AUTO).then(|| rule(AUTO_RULE)),
            inventory,
        })
    }

    fn drafts(&self, mirrors: &[Placed], warnings: &mut Vec<String>) -> Result<Vec<Draft>> {
        // Anybody may ask for a mirror. A Share for one that the source refuses would give its content away.
        let (kept, refused): (Vec<_>, Vec<_>) = mirrors.iter().partition(|(at, mirror)| {
            let namespace = self.candidate(&at.namespace, Some(mirror));
            if is_on(mirror, IS_AUTOMATIC) { self.reaches(namespace) } else { self.allowed.matches(namespace) }
        });
        warnings.extend(left_alone(&refused, "it does not allow them, or that cannot be told from here"));
        if self.auto.as_ref().is_none_or(|auto| !auto.includes(&self.allowed)) {
            warnings.push(
                "more namespaces may ask it for a mirror; with podshare, each must be added to a Share instead".into(),
            );
        }

        // Reflector leaves a hand-made mirror its name and type, and a Share has one of each.
        let mut groups = BTreeMap::<_, (Targets, BTreeSet<_>)>::new();
        if let Some(auto) = &self.auto {
            let targets = self.automatic(auto, &kept, warnings)?;
            groups.insert((&self.at.name, self.content.secret_type.clone()), (targets, BTreeSet::new()));
        }
        for (at, mirror) in kept {
            let (targets, holders) =
                groups.entry((&at.name, Content::stored(at.kind, mirror).secret_type)).or_default();
            let is_covered = self.inventory.selects(targets, &at.namespace).unwrap_or(is_on(mirror, IS_AUTOMATIC));
            if !is_covered && !self.inventory.namespaces.get(&at.namespace).is_some_and(|it| it.terminating) {
                targets.included_namespaces.extend([at.namespace.clone()]);
            }
            holders.insert(at.namespace.clone());
        }
        let draft = |((name, secret_type), (targets, holders)): ((&String, Option<String>), _)| {
            let copy = CopySpec {
                name: Some(name.clone()).filter(|it| *it != self.at.name),
                secret_type: secret_type.clone().filter(|_| secret_type != self.content.secret_type),
                ..CopySpec::default()
            };
            Draft {
                origin: self.at.to_string(),
                name: name.clone(),
                spec: ShareSpec { source: Some(self.at.clone()), targets, copy, ..ShareSpec::default() },
                content: Content { secret_type, ..self.content.clone() },
                needs_source: false,
                holders,
            }
        };
        self.content.clone().checked()?;
        Ok(groups.into_iter().map(draft).collect())
    }

    /// The targets of the automatic mirrors. What a Share cannot say becomes the names that match today.
    fn automatic(&self, auto: &Rule, mirrors: &[Placed], warnings: &mut Vec<String>) -> Result<Targets> {
        let (mut targets, unequal) = auto.and(&self.allowed);
        if unequal.is_empty() {
            return Ok(targets);
        }
        let (unequal, namespaces) = (unequal.join(" and "), &self.inventory.namespaces);
        ensure!(
            !namespaces.is_empty(),
            "a Share cannot say {unequal}, and the files have no Namespaces to list instead; add them, or leave out -f"
        );
        ensure!(
            self.inventory.is_live || !mirrors.is_empty() || (auto.is_readable() && self.allowed.is_readable()),
            "only its mirrors can tell what {unequal} matches, and the files have none; add them, or leave out -f"
        );
        let mirrors: BTreeMap<_, _> =
            mirrors.iter().filter(|(at, _)| at.name == self.at.name).map(|(at, it)| (&at.namespace, *it)).collect();
        let is_left = |name: &&String| {
            **name != self.at.namespace
                && !namespaces[*name].terminating
                && self.inventory.selects(&targets, name) == Some(false)
                && self.reaches(self.candidate(name, mirrors.get(name).copied()))
        };
        let today = Vec::from_iter(namespaces.keys().filter(is_left).cloned());
        let listed = if today.is_empty() { "none".into() } else { crate::output::some_of(&today) };
        warnings.push(format!(
            "a Share cannot say {unequal}, so it lists the namespaces reached that way today ({listed}) and misses later ones"
        ));
        targets.included_namespaces.extend(today);
        Ok(targets)
    }

    /// Whether Reflector makes a mirror there by itself.
    fn reaches(&self, namespace: Candidate) -> bool {
        self.allowed.matches(namespace) && self.auto.as_ref().is_some_and(|auto| auto.matches(namespace))
    }

    fn candidate<'b>(&'b self, name: &'b str, mirror: Option<&Object>) -> Candidate<'b> {
        // The content is the proof, since whoever owns the mirror could write any annotation.
        let entries = &self.content.entries;
        let is_served =
            !entries.is_empty() && mirror.is_some_and(|it| Content::stored(self.at.kind, it).entries == *entries);
        Candidate { name, labels: self.inventory.namespaces.get(name).map(|it| &it.labels), is_served }
    }
}

fn left_alone(mirrors: &[Placed], why: &str) -> Option<String> {
    let names = Vec::from_iter(mirrors.iter().map(|(at, _)| format!("{}/{}", at.namespace, at.name)));
    (!names.is_empty()).then(|| format!("no Share takes over the mirrors {}, since {why}", names.join(", ")))
}

/// The annotations that look as if they did something, and do not.
fn oddities(at: &ObjectRef, object: &Object) -> Vec<String> {
    let is_known = |key: &&str| [&OTHERS[..], &ALLOWED_RULE, &AUTO_RULE].concat().contains(key);
    let is_void = |key: &&str| match *key {
        ALLOWED | AUTO => !["true", "false"].contains(&annotation(object, key).trim().to_lowercase().as_str()),
        REFLECTS => reflects(at, object).is_none(),
        _ => !is_known(key),
    };
    let void = keys(object).filter(is_void);
    let mut oddities =
        Vec::from_iter(void.map(|key| format!("ignored {PREFIX}{key}, whose name or value is not known")));
    if is_on(object, AUTO) && Source::new(at, object, &Inventory::default()).is_none() {
        oddities
            .push(format!("ignored {AUTO}, as Reflector does without {ALLOWED}, on a mirror and on a Helm release"));
    }
    oddities
}

/// The source of a mirror.
fn reflects(at: &ObjectRef, object: &Object) -> Option<ObjectRef> {
    let (namespace, name) = annotation(object, REFLECTS).trim().split_once('/')?;
    Some(ObjectRef::new(at.kind, namespace, name))
}

/// .NET reads `true` in any case, and writes `True`.
fn is_on(object: &Object, key: &str) -> bool {
    annotation(object, key).trim().eq_ignore_ascii_case("true")
}

fn annotation<'a>(object: &'a Object, key: &str) -> &'a str {
    object.annotation(&format!("{PREFIX}{key}")).unwrap_or_default()
}

fn keys(object: &Object) -> impl Iterator<Item = &str> {
    object.metadata.annotations.iter().flatten().filter_map(|(key, _)| key.strip_prefix(PREFIX))
}
