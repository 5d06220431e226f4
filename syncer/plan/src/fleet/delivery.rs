//! What one member is sent: a Share that holds no content, and the objects that it points at.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::{
    Content, CopySpec, Digest, DigestKey, Entry, Exposure, InlineMetadata, InlineObject, Kind, Layer, Object,
    ObjectRef, Overlay, OverlaySource, Recipe, ShareSpec, StringMap, Targets, Template, TemplateError, names,
};

use super::{Cluster, FleetWave};
use crate::problem::Problem;

/// One revision of a FleetShare, as one member gets it.
#[derive(Debug)]
pub struct Delivery {
    /// The name of the FleetShare, and of the member's Share.
    pub name: String,
    pub spec: ShareSpec,
    /// The member's wave, if the FleetShare has any.
    pub wave: Option<FleetWave>,
    /// What the spec's `source` and each `from` hold. They are named for it, so new content is a new spec.
    pub contents: BTreeMap<ObjectRef, Content>,
}

impl Delivery {
    /// Takes the content and its exposure from `recipe`, which may be an earlier revision, and all else from the
    /// FleetShare's `share`.
    pub fn new(
        name: &str,
        share: &ShareSpec,
        recipe: &Recipe,
        cluster: &Cluster,
        key: &DigestKey,
    ) -> Result<Self, Problem> {
        let mut contents = BTreeMap::new();
        let mut store = |content: Content| {
            let name = Digest::of(&content, key).versioned_name(&stem(name));
            let place = ObjectRef { kind: content.kind, namespace: cluster.namespace.clone(), name };
            contents.insert(place.clone(), content);
            place
        };
        let base = Layer::apply(&recipe.cluster_layers, Template::CLUSTER, recipe.base.clone(), cluster.into())?;
        let source = store(plain(base.kind, base.entries));
        let mut spec = ShareSpec {
            resource: None,
            source: None,
            copy: copy_spec(share, recipe, cluster)?,
            inject: recipe.exposure.inject.clone().filter(|_| share.inject.is_some()),
            overlays: recipe.layers.iter().map(|layer| overlay(layer, base.kind, &mut store)).collect(),
            ..share.clone()
        };
        if share.is_immutable() {
            // Only an inline object can ask for immutable copies, so an empty one stands in, and an overlay fills it.
            let metadata = InlineMetadata { name: recipe.exposure.copy_name.clone(), ..InlineMetadata::default() };
            spec.resource = Some(InlineObject { kind: base.kind, metadata, immutable: true, ..Default::default() });
            spec.overlays.insert(0, Overlay { from: Some(overlay_source(source)), ..Overlay::default() });
        } else {
            spec.source = Some(source);
        }
        Ok(Self { name: name.to_owned(), spec, wave: None, contents })
    }

    /// Whether a member's Share holds this revision already, whatever else differs.
    pub fn is_held_by(&self, present: &ShareSpec) -> bool {
        let revision =
            |it: &ShareSpec| (it.source.clone(), it.overlays.clone(), it.copy.secret_type.clone(), Exposure::of(it));
        revision(present) == revision(&self.spec)
    }

    /// Whether a copy or a version may have this name.
    pub fn may_write(&self, name: &str) -> bool {
        let plain = self.spec.copy_name();
        name == plain || (self.spec.copy.versioned && Digest::in_versioned_name(name, plain).is_some())
    }

    /// Sends it to the namespaces that its revision was meant for, less those that are excluded by now.
    pub fn limit_to(&mut self, targets: &Targets) {
        self.spec.targets = targets.clone().without_excluded(&self.spec.targets);
    }

    /// Leaves a namespace out.
    pub fn exclude(&mut self, namespace: String) {
        let excluded = &mut self.spec.targets.excluded_namespaces;
        *excluded = excluded.iter().cloned().chain([namespace]).collect();
    }

    /// The object that holds one of the contents.
    pub fn object(&self, place: &ObjectRef, content: &Content) -> Object {
        let labels = [(names::FLEET_SHARE, self.name.as_str()), (names::SHAREABLE, "true")];
        let metadata = ObjectMeta {
            name: Some(place.name.clone()),
            namespace: Some(place.namespace.clone()),
            labels: Some(labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect()),
            ..ObjectMeta::default()
        };
        Object { immutable: Some(true), ..content.to_object(metadata) }
    }

    /// Whether an object that the member holds will do in place of [`object`](Self::object).
    pub fn is_intact(&self, found: &Object, content: &Content) -> bool {
        found.immutable == Some(true)
            && found.is_shareable()
            && Self::owner_of(found) == Some(&self.name)
            && Content::stored(content.kind, found) == *content
    }

    /// The FleetShare whose content object this is. One that was duplicated under another name is nobody's.
    pub fn owner_of(object: &Object) -> Option<&str> {
        let owner = object.label(names::FLEET_SHARE)?;
        Digest::in_versioned_name(object.metadata.name.as_ref()?, &stem(owner)).map(|_| owner)
    }
}

fn stem(fleet_share: &str) -> String {
    format!("podshare-fleet-{fleet_share}")
}

/// Content of no particular type: a type's required keys may come only with a later overlay.
fn plain(kind: Kind, entries: BTreeMap<String, Entry>) -> Content {
    Content { kind, secret_type: (kind == Kind::Secret).then(|| "Opaque".into()), entries }
}

fn overlay_source(ObjectRef { namespace, name, .. }: ObjectRef) -> OverlaySource {
    OverlaySource { namespace, name }
}

/// An overlay with the same effect as the layer, whose values all stand in its `from`; a Secret's templates too.
fn overlay(layer: &Layer, kind: Kind, store: impl FnOnce(Content) -> ObjectRef) -> Overlay {
    let mut overlay = layer.overlay.clone();
    let mut content = plain(kind, layer.from.iter().flat_map(|from| from.entries.clone()).collect());
    let data = std::mem::take(&mut overlay.data);
    content.entries.extend(data.into_iter().map(|(key, text)| (key, Entry::text(kind, &text))));
    if kind == Kind::Secret && !overlay.template.is_empty() {
        let json = serde_json::to_vec(&std::mem::take(&mut overlay.template)).unwrap_or_default();
        content.entries.insert(names::OVERLAY_TEMPLATES.into(), Entry::binary(&json));
        content.secret_type = Some(names::OVERLAY_TYPE.into());
    }
    overlay.from = (!content.entries.is_empty()).then(|| overlay_source(store(content)));
    overlay
}

/// Spells out what the member could not tell from a content object. The recipe has applied `keys` already.
fn copy_spec(share: &ShareSpec, recipe: &Recipe, cluster: &Cluster) -> Result<CopySpec, Problem> {
    let mut inline = share.resource.as_ref().map(|inline| inline.metadata.clone()).unwrap_or_default();
    inline.annotations.remove(names::LAST_APPLIED);
    Ok(CopySpec {
        name: Some(recipe.exposure.copy_name.clone()),
        versioned: recipe.exposure.versioned,
        labels: inline.labels.into_iter().chain(rendered_labels(&share.copy.labels, cluster)?).collect(),
        annotations: inline.annotations.into_iter().chain(share.copy.annotations.clone()).collect(),
        keys: Vec::new(),
        secret_type: recipe.base.secret_type.clone(),
        ..share.copy.clone()
    })
}

fn rendered_labels(labels: &StringMap, cluster: &Cluster) -> Result<StringMap, Problem> {
    let render = |(key, text): (&String, &String)| {
        let value = Template::parse(text, Template::CLUSTER).and_then(|template| template.render(cluster.into()));
        value.map(|value| (key.clone(), value)).map_err(|error| match error {
            TemplateError::LabelMissing { label, .. } => Problem::new(
                "LabelMissing",
                format!("share.copy.labels.{key}: the cluster has no label {label:?}; add it to the cluster's Secret"),
            ),
            error => Problem::new("InvalidTemplate", format!("share.copy.labels.{key}: {error}")),
        })
    };
    labels.iter().map(render).collect()
}
