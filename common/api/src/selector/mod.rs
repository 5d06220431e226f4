//! Kubernetes' label selectors.
//!
//! Written by hand because k8s-openapi's `LabelSelector` takes any word as an operator, so a CRD made from it would
//! store a misspelt one; the test below shows that. kube's `Selector` cannot read the text of `--namespace-selector`,
//! nor match the packed [`Labels`].

mod text;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Labels, StringMap, is_default, schema};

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

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_misspelt_operator_is_refused_where_the_librarys_type_takes_it() {
        let misspelt = json!({"matchExpressions": [{"key": "tier", "operator": "Notin", "values": ["prod"]}]});
        from_value::<LabelSelector>(misspelt.clone()).unwrap();
        assert!(from_value::<Selector>(misspelt).unwrap_err().to_string().contains("unknown variant `Notin`"));
    }
}
