//! Checks each revision before it moves, for the syncer, `preview` and `plan`. No verdict is stored, or shows a value.
//!
//! [`Checks`] finds the flaws of the content that each target would get. [`Judge`] says which of them stop a revision.

mod content;
mod judge;
pub mod pem;
mod validation;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use podshare_api::{Condition, Content, Labels, Layer, Recipe, Revision, Subject, Template};

use self::validation::Validations;
pub use self::{
    content::{Check, Verdict},
    judge::Judge,
};
use crate::{problem::Problem, share::Spec};

/// The verdict on each revision, for one target.
pub type Verdicts = BTreeMap<Revision, Arc<Verdict>>;

/// The checks of one spec, and the revisions that they are run on. Content that many targets get is checked once.
#[derive(Clone, Default)]
pub struct Checks {
    generation: i64,
    is_fleet: bool,
    validations: Validations,
    recipes: BTreeMap<Revision, Arc<Recipe>>,
    /// By revision and the overlays that apply.
    known: HashMap<(Revision, Vec<usize>), Arc<Verdict>>,
    /// Of the revisions that are the same for every target.
    common: Verdicts,
    /// Of the others, the verdicts on the object without its overlays. They stand in where no target can get a revision.
    bases: Verdicts,
    /// Rises whenever the verdicts for single targets change.
    epoch: u64,
    lacks_values: bool,
}

impl Checks {
    /// Turns to this spec and these revisions.
    pub fn update<'a>(
        &mut self,
        spec: &Spec,
        generation: i64,
        recipes: impl Iterator<Item = (Revision, &'a Arc<Recipe>)>,
    ) {
        let recipes: BTreeMap<_, _> = recipes.map(|(revision, recipe)| (revision, recipe.clone())).collect();
        let is_news = generation != self.generation || !recipes.keys().eq(self.recipes.keys());
        if !std::mem::take(&mut self.lacks_values) && !is_news {
            return self.recipes = recipes;
        }
        let varied = self.varies();
        if generation != self.generation || self.recipes.is_empty() {
            self.validations = Validations::new(spec.share());
            self.known.clear();
        }
        self.known.retain(|(revision, _), _| recipes.contains_key(revision));
        (self.generation, self.is_fleet, self.recipes) = (generation, spec.fleet().is_some(), recipes);
        self.epoch += u64::from(is_news && (varied || self.varies()));
        self.common = self
            .verdicts(Subject { name: "", labels: &Labels::default() }, |recipe| !is_conditional(recipe.all_layers()));
        let others = self.recipes.iter().filter(|(revision, _)| !self.common.contains_key(revision));
        self.lacks_values |= others.clone().any(|(_, recipe)| !recipe.base.is_whole());
        let base = |recipe: &Recipe| Arc::new(Verdict::new(&recipe.base, &recipe.exposure, &self.validations, &[]));
        self.bases = others.map(|(revision, recipe)| (*revision, base(recipe))).collect();
    }

    /// Whether a check has met a value that an [outline](Recipe::outline) omits. If so, the verdicts are of no use until
    /// it is updated with whole revisions, and asked again about the targets since.
    pub fn lacks_values(&self) -> bool {
        self.lacks_values
    }

    /// Changes whenever [`of`](Self::of) must be asked again for every target.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The verdicts for one target; `None` if they are the same for all.
    pub fn of(&mut self, target: Subject<'_>) -> Option<Verdicts> {
        // A hub does not know its members' namespaces, so it leaves content that depends on them to the members.
        let is_fleet = self.is_fleet;
        self.varies().then(|| self.verdicts(target, |recipe| !(is_fleet && is_conditional(&recipe.layers))))
    }

    fn varies(&self) -> bool {
        self.recipes.values().any(|recipe| is_conditional(recipe.all_layers()))
    }

    fn verdicts(&mut self, target: Subject<'_>, is_checked: impl Fn(&Recipe) -> bool) -> Verdicts {
        let Self { recipes, known, validations, is_fleet, lacks_values, .. } = self;
        let verdict = |(&revision, recipe): (&Revision, &Arc<Recipe>)| {
            let own = if *is_fleet { &recipe.cluster_layers } else { &recipe.layers };
            let key =
                (revision, Vec::from_iter((0..own.len()).filter(|&at| own[at].overlay.applies_to(target.labels))));
            if let Some(known) = known.get(&key) {
                return Some((revision, known.clone()));
            }
            // A target for which no content can be made fails by itself, and says nothing of the revision.
            let content = Layer::apply(&recipe.cluster_layers, Template::CLUSTER, recipe.base.clone(), target).ok()?;
            let content = Layer::apply(&recipe.layers, Template::NAMESPACE, content, target).ok()?;
            *lacks_values |= !content.is_whole();
            let content = Some(content).filter(Content::is_whole)?;
            let verdict = Arc::new(Verdict::new(&content, &recipe.exposure, validations, &key.1));
            if !key.1.iter().flat_map(|&at| own[at].overlay.template.keys()).any(|key| validations.names(key)) {
                known.insert(key, verdict.clone());
            }
            Some((revision, verdict))
        };
        recipes.iter().filter(|(_, recipe)| is_checked(recipe)).filter_map(verdict).collect()
    }
}

/// The first flaw of content which the copy that it would replace does not have.
///
/// A namespace's labels can change what it gets of a revision that has long passed its checks.
pub fn regression(spec: &Spec, recipe: &Recipe, old: &Content, new: &Content) -> Option<Problem> {
    let validations = Validations::new(spec.share());
    let verdict = |content| Verdict::new(content, &recipe.exposure, &validations, &[]);
    let old = verdict(old);
    let flaw = verdict(new).first(|check| old.passes(check))?;
    Some(Problem::new(
        Condition::INVALID_CONTENT,
        format!("it keeps its copy: with the overlays that now apply, {flaw}"),
    ))
}

/// Whether these layers give different targets different content.
fn is_conditional<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> bool {
    layers.into_iter().any(|Layer { overlay, .. }| overlay.selector.is_some() || !overlay.template.is_empty())
}
