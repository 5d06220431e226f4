//! The stored format of a revision: a head, and one part for each input, so that a source of 1 MiB fits a Secret.
//!
//! The overlays' text is one more part, since JSON could make it twice as long. Format 1 has it in the head.

use std::collections::BTreeMap;

use podshare_api::{Content, Entry, Exposure, KeyMapping, Kind, Layer, ObjectRef, Overlay, Recipe};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 2;
const HEAD_KEY: &str = "recipe.json";

/// The data of one Secret.
pub type Entries = BTreeMap<String, Entry>;

#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

/// All of a revision but the values of its inputs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Head {
    format: u32,
    kind: Kind,
    source: Option<ObjectRef>,
    /// The object first, then each overlay's `from`. Input I is in part I.
    inputs: Vec<Input>,
    overlays: Vec<Overlay>,
    cluster_overlays: Vec<Overlay>,
    /// Whether a last part holds the values of the overlays' `data` and `template`, each under its position.
    #[serde(default)]
    has_text: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Input {
    #[serde(rename = "type")]
    secret_type: Option<String>,
    /// The keys that stand in a ConfigMap's `data`.
    text_keys: Vec<String>,
}

impl Head {
    /// Reads a head; `None` if it is damaged.
    pub fn decode(entries: &Entries) -> Option<Self> {
        serde_json::from_slice(&entries.get(HEAD_KEY)?.bytes()).ok()
    }

    /// Whether a later release wrote this head. Such a revision must not be taken for a damaged one, and replaced.
    pub fn is_too_new(entries: &Entries) -> bool {
        let versioned = entries.get(HEAD_KEY).and_then(|json| serde_json::from_slice(&json.bytes()).ok());
        versioned.is_some_and(|head: Versioned| head.format > FORMAT)
    }

    /// How many parts the revision has.
    pub fn parts(&self) -> usize {
        self.inputs.len() + usize::from(self.has_text)
    }

    /// The kind of its copies.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The objects that the revision was made from.
    pub fn sources(self) -> Vec<ObjectRef> {
        let froms = self.overlays.iter().chain(&self.cluster_overlays).filter_map(|overlay| overlay.source(self.kind));
        self.source.into_iter().chain(froms).collect()
    }

    /// The data of the head, and of each part.
    pub fn encode(recipe: &Recipe) -> (Entries, Vec<Entries>) {
        let (inputs, mut parts): (_, Vec<_>) = recipe.inputs().map(Input::take_apart).unzip();
        let overlays = |layers: &[Layer]| layers.iter().map(|layer| layer.overlay.clone()).collect();
        let mut head = Self {
            format: FORMAT,
            kind: recipe.base.kind,
            source: recipe.source.clone(),
            inputs,
            overlays: overlays(&recipe.layers),
            cluster_overlays: overlays(&recipe.cluster_layers),
            has_text: false,
        };
        let text: Entries =
            head.text().map(|(key, text)| (key, Entry::binary(std::mem::take(text).as_bytes()))).collect();
        head.has_text = !text.is_empty();
        parts.extend(head.has_text.then_some(text));
        ([(HEAD_KEY.to_owned(), Entry::binary(&serde_json::to_vec(&head).unwrap_or_default()))].into(), parts)
    }

    /// Each value of the overlays, with its key in the last part.
    fn text(&mut self) -> impl Iterator<Item = (String, &mut String)> {
        let overlays = self.overlays.iter_mut().chain(&mut self.cluster_overlays);
        let values = overlays.flat_map(|overlay| overlay.data.values_mut().chain(overlay.template.values_mut()));
        values.enumerate().map(|(at, value)| (at.to_string(), value))
    }

    /// The whole revision; `None` if the parts do not fit the head.
    pub fn assemble(mut self, mut parts: Vec<Entries>, keys: &[KeyMapping], exposure: &Exposure) -> Option<Recipe> {
        if let Some(part) = parts.pop_if(|_| self.has_text) {
            for (key, text) in self.text() {
                *text = String::from_utf8(part.get(&key)?.bytes()).ok()?;
            }
        }
        let mut contents = self.inputs.into_iter().zip(parts).map(|(input, part)| input.assemble(self.kind, part));
        let base = contents.next()??;
        let mut layers = |overlays: Vec<Overlay>| {
            let layer = |overlay: Overlay| {
                let from = if overlay.from.is_some() { Some(contents.next()??) } else { None };
                Some(Layer { overlay, from })
            };
            overlays.into_iter().map(layer).collect::<Option<_>>()
        };
        let (layers, cluster_layers) = (layers(self.overlays)?, layers(self.cluster_overlays)?);
        let (keys, exposure) = (keys.to_vec(), exposure.clone());
        Some(Recipe { source: self.source, keys, base, cluster_layers, layers, exposure })
    }
}

impl Input {
    fn take_apart(content: &Content) -> (Self, Entries) {
        let (mut entries, mut text_keys) = (content.entries.clone(), Vec::new());
        for (key, entry) in &mut entries {
            if let Entry::Text(text) = entry {
                text_keys.push(key.clone());
                *entry = Entry::binary(text.as_bytes());
            }
        }
        (Self { secret_type: content.secret_type.clone(), text_keys }, entries)
    }

    fn assemble(self, kind: Kind, mut entries: Entries) -> Option<Content> {
        for key in &self.text_keys {
            let entry = entries.get_mut(key)?;
            *entry = Entry::Text(String::from_utf8(entry.bytes()).ok()?.into());
        }
        Some(Content { kind, secret_type: self.secret_type, entries })
    }
}
