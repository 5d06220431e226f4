//! The [`Recipe`] that turns an object and its overlays into the content for one target.

use std::collections::BTreeSet;

use crate::{
    Content, ContentError, Entry, Exposure, FleetShareSpec, KeyMapping, Kind, Labels, ObjectRef, Overlay, ShareSpec,
    StringMap, Subject, Template, names,
};

/// Secrets of these types log in to the cluster, so a copy would give that login to every target namespace.
const REFUSED_TYPES: [&str; 2] = ["kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token"];

/// Kubernetes refuses an object whose annotation keys and values are longer than this, all together.
const MAX_ANNOTATIONS: usize = 256 * 1024;

/// An overlay, with what its `from` held.
#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    pub overlay: Overlay,
    pub from: Option<Content>,
}

/// One revision: everything that copies are made from, and how they reach Pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    /// Where `base` came from, unless it was inline.
    pub source: Option<ObjectRef>,
    /// `copy.keys`.
    pub keys: Vec<KeyMapping>,
    /// The object, after `copy.keys` and `copy.type`.
    pub base: Content,
    /// A FleetShare's own overlays, which the hub applies for each cluster.
    pub cluster_layers: Vec<Layer>,
    /// The overlays that are applied for each namespace.
    pub layers: Vec<Layer>,
    pub exposure: Exposure,
}

impl Recipe {
    /// The recipe that a spec describes, with `read` giving what each of its sources holds now.
    pub fn new(spec: &ShareSpec, read: impl Fn(&ObjectRef) -> Option<Content>) -> Result<Self, ContentError> {
        let object = match (&spec.resource, &spec.source) {
            (Some(inline), None) => shareable(inline.content()?)?,
            (None, Some(source)) => input(source, &read)?,
            _ => return Err(ContentError::NoObject),
        };
        if let Some(missing) = spec.copy.keys.iter().find(|mapping| !object.entries.contains_key(&mapping.key)) {
            return Err(ContentError::KeyMissing(missing.key.clone()));
        }
        let mut base = select_keys(object, &spec.copy.keys)?;
        let overlays_set = |key: &str| spec.overlays.iter().any(|it| it.text().any(|(set, _)| set == key));
        let lacks_key = base.lacking_key(|key| base.entries.contains_key(key) || overlays_set(key)).is_some();
        if base.kind == Kind::Secret && spec.copy.secret_type.is_some() {
            base.secret_type.clone_from(&spec.copy.secret_type);
        } else if lacks_key && !spec.copy.keys.is_empty() {
            base.secret_type = Some("Opaque".into());
        }
        let size = spec.copy_annotations().iter().map(|(key, value)| key.len() + value.len()).sum();
        if size > MAX_ANNOTATIONS {
            return Err(ContentError::AnnotationsTooLarge(size));
        }
        let layers = Layer::resolve(&spec.overlays, Template::NAMESPACE, spec, read)?;
        let (source, keys, exposure) = (spec.source.clone(), spec.copy.keys.clone(), Exposure::of(spec));
        Self { source, keys, base: base.checked()?, cluster_layers: Vec::new(), layers, exposure }.with_bounded_text()
    }

    /// Like [`new`](Self::new), for a FleetShare.
    pub fn for_fleet(
        spec: &FleetShareSpec,
        read: impl Fn(&ObjectRef) -> Option<Content>,
    ) -> Result<Self, ContentError> {
        let share = Self::new(&spec.share, &read)?;
        let cluster_layers = Layer::resolve(&spec.overlays, Template::CLUSTER, &spec.share, read)?;
        Self { cluster_layers, ..share }.with_bounded_text()
    }

    /// The overlays' text is stored in one Secret.
    fn with_bounded_text(self) -> Result<Self, ContentError> {
        match self.text_size() {
            size if size > Content::MAX_SIZE => Err(ContentError::OverlaysTooLarge(size)),
            _ => Ok(self),
        }
    }

    /// The layers for namespaces, and then those for clusters.
    pub fn all_layers(&self) -> impl Iterator<Item = &Layer> {
        self.layers.iter().chain(&self.cluster_layers)
    }

    /// The object, and what each overlay's `from` held.
    pub fn inputs(&self) -> impl Iterator<Item = &Content> {
        [&self.base].into_iter().chain(self.all_layers().flat_map(|layer| &layer.from))
    }

    /// The bytes in its values, and in its overlays' text.
    pub fn size(&self) -> usize {
        self.inputs().map(Content::size).sum::<usize>() + self.text_size()
    }

    fn text_size(&self) -> usize {
        self.all_layers().flat_map(|layer| layer.overlay.text()).map(|(_, text)| text.len()).sum()
    }

    /// The same with an [outline](Content::outline) of each input. It equals the whole recipe.
    pub fn outline(&self) -> Self {
        let mut outline = self.clone();
        let froms = outline.layers.iter_mut().chain(&mut outline.cluster_layers).flat_map(|layer| &mut layer.from);
        froms.chain([&mut outline.base]).for_each(|input| *input = input.outline());
        outline
    }

    /// Whether one of its inputs is large.
    pub fn is_large(&self) -> bool {
        self.inputs().any(Content::is_large)
    }

    /// Whether it has all its values.
    pub fn is_whole(&self) -> bool {
        self.inputs().all(Content::is_whole)
    }

    /// Whether both give every target the same content.
    pub fn has_content_of(&self, other: &Self) -> bool {
        (&self.base, &self.layers, &self.cluster_layers) == (&other.base, &other.layers, &other.cluster_layers)
    }

    /// The objects that it was made from, in the order of [`ShareSpec::sources`].
    pub fn sources(&self) -> impl Iterator<Item = ObjectRef> {
        self.source.iter().cloned().chain(self.all_layers().filter_map(|layer| layer.overlay.source(self.base.kind)))
    }

    /// The source, if it has the copy's name, and so stands in the copy's place in its own namespace.
    pub fn source_in_place(&self) -> Option<&ObjectRef> {
        self.source.as_ref().filter(|source| source.name == self.exposure.copy_name)
    }

    /// Whether it was made from exactly these sources. A spec may pin only such a revision, because admission checks
    /// its author's right to read the sources that the spec names now, and no earlier ones.
    pub fn is_made_from(&self, sources: impl IntoIterator<Item = ObjectRef>) -> bool {
        self.sources().eq(sources)
    }

    /// The content for one namespace.
    pub fn render(&self, subject: Subject<'_>) -> Result<Content, ContentError> {
        Layer::apply(&self.layers, Template::NAMESPACE, self.base.clone(), subject)
    }

    /// One bit for each overlay that selects these labels, so targets with the same number get the same content.
    /// `None` if one of those overlays has a template, whose result differs from target to target.
    pub fn variant(&self, labels: &Labels) -> Option<u64> {
        self.layers.iter().try_fold(0u64, |variant, Layer { overlay, .. }| match overlay.applies_to(labels) {
            true if !overlay.template.is_empty() => None,
            applies => Some(variant.checked_mul(2)? + u64::from(applies)),
        })
    }
}

impl Layer {
    /// Checks overlays whose placeholders start with `root`, and reads their sources.
    pub fn resolve(
        overlays: &[Overlay],
        root: &'static str,
        spec: &ShareSpec,
        read: impl Fn(&ObjectRef) -> Option<Content>,
    ) -> Result<Vec<Self>, ContentError> {
        let resolve = |(index, overlay): (usize, &Overlay)| {
            // `copy.keys` also filters an overlay's source, which could otherwise bring back a key that was left out.
            let from = overlay.source(spec.kind()).map(|from| select_keys(input(&from, &read)?, &spec.copy.keys));
            let layer = Self { overlay: overlay.clone(), from: from.transpose()? }.with_sent_templates();
            for (key, text) in &layer.overlay.template {
                Template::parse(text, root).map_err(in_template(index, key))?;
            }
            Ok(layer)
        };
        overlays.iter().enumerate().map(resolve).collect()
    }

    /// Moves templates out of `from` and into the overlay. A hub sends a Secret's templates to a member that way,
    /// because they may hold a password, which must not stand in the member's Share.
    fn with_sent_templates(mut self) -> Self {
        let sent = self.from.as_mut().filter(|from| from.secret_type.as_deref() == Some(names::OVERLAY_TYPE));
        if let Some(json) = sent.and_then(|from| from.entries.remove(names::OVERLAY_TEMPLATES)) {
            self.overlay.template.extend(serde_json::from_slice::<StringMap>(&json.bytes()).unwrap_or_default());
        }
        self
    }

    /// Applies, in order, the layers that select `subject`.
    pub fn apply(
        layers: &[Self],
        root: &'static str,
        mut content: Content,
        subject: Subject<'_>,
    ) -> Result<Content, ContentError> {
        let (kind, entries) = (content.kind, &mut content.entries);
        for (index, Self { overlay, from }) in layers.iter().enumerate() {
            if !overlay.applies_to(subject.labels) {
                continue;
            }
            entries.extend(from.iter().flat_map(|from| from.entries.clone()));
            entries.extend(overlay.data.iter().map(|(key, text)| (key.clone(), Entry::text(kind, text))));
            for (key, text) in &overlay.template {
                let text = Template::parse(text, root).and_then(|template| template.render(subject));
                entries.insert(key.clone(), Entry::text(kind, &text.map_err(in_template(index, key))?));
            }
            overlay.remove.iter().for_each(|key| drop(entries.remove(key)));
        }
        within_limit(content)
    }
}

impl Content {
    /// Itself, unless it is of a type or size that cannot be shared.
    pub fn checked(self) -> Result<Self, ContentError> {
        within_limit(shareable(self)?)
    }
}

fn in_template(overlay: usize, key: &str) -> impl FnOnce(crate::TemplateError) -> ContentError {
    move |error| ContentError::Template { overlay, key: key.to_owned(), error }
}

fn input(source: &ObjectRef, read: impl Fn(&ObjectRef) -> Option<Content>) -> Result<Content, ContentError> {
    shareable(read(source).ok_or_else(|| ContentError::SourceMissing(source.clone()))?)
}

fn shareable(content: Content) -> Result<Content, ContentError> {
    match &content.secret_type {
        Some(name) if REFUSED_TYPES.contains(&name.as_str()) => Err(ContentError::RefusedType(name.clone())),
        _ => Ok(content),
    }
}

fn within_limit(content: Content) -> Result<Content, ContentError> {
    match content.size() {
        size if size > Content::MAX_SIZE => Err(ContentError::TooLarge(size)),
        _ => Ok(content),
    }
}

fn select_keys(mut content: Content, keys: &[KeyMapping]) -> Result<Content, ContentError> {
    if keys.is_empty() {
        return Ok(content);
    }
    let (all, mut taken) = (std::mem::take(&mut content.entries), BTreeSet::new());
    for KeyMapping { key, rename } in keys {
        let name = rename.as_ref().unwrap_or(key);
        if !taken.insert(name) {
            return Err(ContentError::DuplicateKey(name.clone()));
        }
        content.entries.extend(all.get(key).map(|entry| (name.clone(), entry.clone())));
    }
    Ok(content)
}
