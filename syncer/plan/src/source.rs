//! The objects that a spec names, and the content that they give.

use std::{collections::BTreeMap, sync::Arc};

use podshare_api::{Changes, Content, Object, ObjectRef, Recipe, Scope, names};

use crate::{problem::Problem, revision::Authors, share::Spec};

/// What is known of each source that a spec names.
pub type Sources = BTreeMap<ObjectRef, Source>;

/// What is known of one source.
#[derive(Clone)]
pub enum Source {
    /// It cannot, or may not, be read.
    Refused(Problem),
    Missing,
    Present(Arc<Present>),
}

/// A source that exists.
#[derive(Clone)]
pub struct Present {
    pub content: Content,
    pub resource_version: String,
    /// Whether it is itself some Share's copy.
    pub is_copy: bool,
    pub authors: Authors,
    pub changes: Changes,
}

impl Source {
    /// The source that stands at `place`, given the flag `--require-shareable`.
    pub fn new(place: &ObjectRef, object: &Object, require_shareable: bool) -> Self {
        if require_shareable && !object.is_shareable() {
            let message = format!("{place} lacks the label {}=true", names::SHAREABLE);
            return Self::Refused(Problem::new(Problem::SOURCE_NOT_SHAREABLE, message));
        }
        Self::Present(Arc::new(Present {
            content: Content::stored(place.kind, object),
            resource_version: object.metadata.resource_version.clone().unwrap_or_default(),
            is_copy: names::copy_claim(object.metadata.annotations.as_ref(), &place.namespace, &place.name).is_some(),
            authors: Authors::new(&object.metadata),
            changes: Changes::of(&object.metadata),
        }))
    }

    /// The refusal of a source in a namespace that the install may not touch.
    pub fn unwatched(place: &ObjectRef, scope: &Scope) -> Option<Self> {
        let message = || format!("{place} is outside --watch-namespaces; add its namespace");
        (!scope.watches(&place.namespace)).then(|| Self::Refused(Problem::new(Problem::SOURCE_NOT_WATCHED, message())))
    }

    /// The same with an [outline](Content::outline) of its content.
    pub fn outline(&self) -> Self {
        let large = self.present().filter(|present| present.content.is_large());
        let outline = |it: &Present| Self::Present(Arc::new(Present { content: it.content.outline(), ..it.clone() }));
        large.map_or_else(|| self.clone(), outline)
    }

    /// The object, if it exists and may be read.
    pub fn present(&self) -> Option<&Present> {
        if let Self::Present(present) = self { Some(present) } else { None }
    }
}

/// The content that the spec asks for now, or why there is none.
///
/// A source that is not shareable is reported before all else, because it alone stops the last revision from spreading.
pub fn content(spec: &Spec, sources: &Sources) -> Result<Recipe, Problem> {
    let mut refusals = sources.values().filter_map(|it| if let Source::Refused(why) = it { Some(why) } else { None });
    if let Some(problem) = refusals.clone().find(|problem| problem.reason == Problem::SOURCE_NOT_SHAREABLE) {
        return Err(problem.clone());
    }
    let read = |place: &ObjectRef| Some(sources.get(place)?.present()?.content.clone());
    refusals.next().map_or_else(|| spec.recipe(read).map_err(Problem::from), |problem| Err(problem.clone()))
}
