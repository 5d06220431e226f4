//! How a revision reaches Pods, and the form in which status publishes that for the webhook.

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::{Digest, Inject, KeyMapping, Labels, ObjectRef, Overlay, Recipe, Selector, ShareSpec, is_default};

/// The part of a revision that is no content: `copy.name`, `copy.versioned` and `inject`.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exposure {
    /// The plain name of the copies.
    pub copy_name: String,
    pub versioned: bool,
    pub inject: Option<Inject>,
}

impl Exposure {
    /// What a spec asks for.
    pub fn of(spec: &ShareSpec) -> Self {
        Self { copy_name: spec.copy_name().into(), versioned: spec.copy.versioned, inject: spec.inject.clone() }
    }

    /// Names what the containers of a Pod get from it, given whether `podSelector` matches that Pod.
    ///
    /// Pods keep this for life, so its value for an exposure must never change.
    pub fn digest(&self, matches: impl Fn(&Selector) -> bool) -> Digest {
        let inject = self.inject.as_ref().filter(|it| it.is_for_containers() && matches(&it.pod_selector));
        let inject =
            inject.map(|it| Inject { image_pull_secret: None, pod_selector: Selector::default(), ..it.clone() });
        Self { copy_name: self.copy_name.clone(), versioned: self.versioned, inject }.whole_digest()
    }

    /// Whether it gives something to the containers of a Pod with these labels.
    pub fn selects(&self, labels: &Labels) -> bool {
        self.inject.as_ref().is_some_and(|it| it.is_for_containers() && it.pod_selector.matches(labels))
    }

    /// Names all of it.
    pub fn whole_digest(&self) -> Digest {
        Digest::of_json(self)
    }
}

/// What new Pods get. The webhook needs it before a namespace has its copy, and may read no stored revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InjectionStatus {
    /// Where the stable revision is served.
    pub stable: InjectionRule,
    /// Where the revision that is rolled out is served, if that differs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub candidate: Option<InjectionRule>,
    /// What Pods have that record no exposure, if that is not the stable rule's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first: Option<Exposure>,
}

/// All that the webhook needs of one revision.
#[serde_with::apply(
    Vec => #[serde(default, skip_serializing_if = "is_default")],
    bool => #[serde(default, skip_serializing_if = "is_default")],
)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InjectionRule {
    #[serde(flatten)]
    pub exposure: Exposure,
    /// Whether Pods record the exposure's digest. They record none for the Share's first exposure.
    pub is_edited: bool,
    /// The sources that have the copy's name. No copy is written in their namespaces.
    pub sources: Vec<SourceInPlace>,
    /// The selector of each overlay.
    pub overlays: Vec<Selector>,
    pub unusable: Vec<Unusable>,
}

/// A source that has the copy's name, so that Pods in its namespace get the source itself or nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceInPlace {
    pub namespace: String,
    /// Whether a copy holds the same, where no overlay applies.
    pub is_whole: bool,
}

/// A part of `inject` that would break Pods, in the namespaces to which exactly these overlays apply.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unusable {
    pub part: InjectPart,
    /// Only its entries that name this key. Empty for all of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: String,
    /// Their positions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overlays: Vec<usize>,
}

/// A field of `inject` that adds something to a Pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "camelCase")]
pub enum InjectPart {
    #[display("imagePullSecret")]
    ImagePullSecret,
    #[display("env")]
    Env,
    #[display("envFrom")]
    EnvFrom,
    #[display("volume or inject.volumeMounts")]
    Volume,
}

impl InjectionRule {
    /// The rule of a revision.
    pub fn of(recipe: &Recipe, unusable: Vec<Unusable>) -> Self {
        let overlays = recipe.layers.iter().map(|layer| &layer.overlay);
        Self::new(recipe.exposure.clone(), recipe.source.as_ref(), &recipe.keys, overlays, unusable)
    }

    fn new<'a>(
        exposure: Exposure,
        source: Option<&ObjectRef>,
        keys: &[KeyMapping],
        overlays: impl Iterator<Item = &'a Overlay> + Clone,
        unusable: Vec<Unusable>,
    ) -> Self {
        let froms = overlays.clone().flat_map(|overlay| &overlay.from).map(|it| (&it.namespace, &it.name, false));
        // With `copy.keys` the source never stands in for a copy, even if it has no other keys today: a key added to
        // the source later would reach the Pods that have mounted it.
        let all = source.map(|it| (&it.namespace, &it.name, keys.is_empty())).into_iter().chain(froms);
        let in_place = all.filter(|(_, name, _)| **name == exposure.copy_name);
        let sources: Vec<_> =
            in_place.map(|(namespace, _, is_whole)| SourceInPlace { namespace: namespace.clone(), is_whole }).collect();
        // Left out unless they matter, so that an edit of an overlay is seldom one of the rule.
        let overlays = overlays.filter(|_| !sources.is_empty() || !unusable.is_empty());
        let overlays = overlays.map(|overlay| overlay.selector.clone().unwrap_or_default()).collect();
        Self { exposure, is_edited: false, sources, overlays, unusable }
    }
}

impl InjectionStatus {
    /// What the webhook goes by until a syncer has reported on a Share.
    pub fn of(spec: &ShareSpec) -> Self {
        let (source, keys) = (spec.source.as_ref(), &spec.copy.keys);
        let stable = InjectionRule::new(Exposure::of(spec), source, keys, spec.overlays.iter(), Vec::new());
        Self { stable, ..Self::default() }
    }
}
