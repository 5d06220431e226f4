//! Labels, and Kubernetes' label selectors over them.

mod text;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{StringMap, is_default, schema};

/// A label set, packed into one allocation: both processes hold one for every namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Box<str>);

/// Follows each key and each value. No valid label holds it.
const END: char = '\0';

impl Labels {
    /// The value of one label.
    pub fn get(&self, key: &str) -> Option<&str> {
        let mut parts = self.0.split(END);
        std::iter::from_fn(|| parts.next().zip(parts.next())).find_map(|(found, value)| (found == key).then_some(value))
    }
}

impl From<StringMap> for Labels {
    fn from(map: StringMap) -> Self {
        let parts = map.iter().flat_map(|(key, value)| [key, value]);
        let packed: String = parts.flat_map(|part| part.chars().filter(|c| *c != END).chain([END])).collect();
        Self(packed.as_str().into())
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect::<StringMap>().into()
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::<StringMap>::deserialize(deserializer)?.unwrap_or_default().into())
    }
}

/// A label selector. Every term must hold.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// Labels that must have exactly these values.
    #[schemars(transform = schema::labels)]
    pub match_labels: StringMap,
    /// Further terms.
    #[schemars(length(max = 32))]
    pub match_expressions: Vec<Requirement>,
}

/// One term of a selector.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = schema::requirement)]
pub struct Requirement {
    /// The label.
    #[schemars(transform = schema::label_key)]
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: Operator,
    /// For In and NotIn.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(inner(regex(pattern = schema::LABEL_VALUE), length(max = 63)))]
    pub values: Vec<String>,
}

/// How a term compares its label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    /// Whether it has no term, and so matches everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Whether every term holds for these labels.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.matches_with(|key| labels.get(key))
    }

    /// Like [`matches`](Self::matches), for labels that are held in another form.
    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|term| term.holds(label(&term.key)))
    }
}

impl Requirement {
    fn holds(&self, value: Option<&str>) -> bool {
        let listed = value.is_some_and(|value| self.values.iter().any(|candidate| candidate == value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}
