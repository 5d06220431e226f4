//! Refuses, with no cluster, what the API server would refuse in a Share or FleetShare, by evaluating their CRDs.

use std::{cell::RefCell, collections::HashMap, fmt::Display};

use kube::CustomResourceExt;
use kube_cel::{CompiledSchema, Validator};
use regex::Regex;
use serde_json::{Map, Value, json};

use crate::json::items_at;

const DNS_SUBDOMAIN: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
/// The same in words.
pub const NAME_RULE: &str = "use lower-case letters, digits, '-' and '.', with a letter or digit at each end";

/// One reason for refusal. It never quotes a value.
#[derive(Debug)]
pub struct Violation {
    /// As in `spec.overlays[0].selector`; empty for the whole object.
    pub field: String,
    pub cause: String,
}

/// Each pattern is compiled when it is first needed.
type Patterns = RefCell<HashMap<String, Option<Regex>>>;

/// The schema of one CRD.
pub struct Schema {
    structure: Value,
    rules: CompiledSchema,
    patterns: Patterns,
}

impl Schema {
    /// The schema of `K`.
    pub fn of<K: CustomResourceExt>() -> Self {
        let mut structure = json!(K::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();

        let properties = &mut structure["properties"];
        (properties["apiVersion"], properties["kind"]) = (json!({"type": "string"}), json!({"type": "string"}));
        properties["metadata"] = metadata(&properties["spec"]);
        structure["required"] = json!(["metadata", "spec"]);
        Self { rules: kube_cel::compile_schema(&structure), structure, patterns: Patterns::default() }
    }

    /// Drops from `object` what the API server drops on create, and says what it would refuse in the rest.
    pub fn admit(&self, object: &mut Value) -> Vec<Violation> {
        object.as_object_mut().map(|fields| fields.remove("status"));
        let mut walk = Walk { violations: Vec::new(), patterns: &self.patterns };
        walk.value(&self.structure, object, "");
        // As in the API server, the CEL rules run only once types and sizes are right, which bounds their cost.
        if walk.violations.is_empty() {
            let errors = Validator::new().validate_compiled(&self.rules, object, None).err().into_iter().flatten();
            for error in errors {
                // Only a rule's own message is safe to show. An evaluation error may quote a Secret's value.
                walk.refuse(&error.field_path, message_of(&self.structure, &error.rule).unwrap_or(&error.rule));
            }
        }
        walk.violations
    }
}

fn message_of<'a>(schema: &'a Value, rule: &str) -> Option<&'a str> {
    match schema {
        Value::Object(_) if schema["rule"] == rule => schema["message"].as_str(),
        Value::Object(fields) => fields.values().find_map(|field| message_of(field, rule)),
        Value::Array(items) => items.iter().find_map(|item| message_of(item, rule)),
        _ => None,
    }
}

/// A schema for `metadata`. The CRD has none, because the API server has those checks built in.
fn metadata(spec: &Value) -> Value {
    // The rules for labels and annotations are borrowed from `spec.resource.metadata`, where the CRD spells them out.
    let share = spec["properties"].get("share").unwrap_or(spec);
    let inline = &share["properties"]["resource"]["properties"]["metadata"]["properties"];
    let others = [
        "generateName",
        "namespace",
        "selfLink",
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
        "ownerReferences",
        "finalizers",
        "managedFields",
    ];
    let mut properties: Value = others.into_iter().map(|name| (name, json!({}))).collect();
    properties["name"] = json!({"type": "string", "pattern": DNS_SUBDOMAIN});
    for map in ["labels", "annotations"] {
        properties[map] = inline[map].clone();
        properties[map]["maxProperties"] = Value::Null;
    }
    json!({"type": "object", "required": ["name"], "properties": properties})
}

struct Walk<'a> {
    violations: Vec<Violation>,
    patterns: &'a Patterns,
}

impl Walk<'_> {
    fn matches(&self, pattern: &str, text: &str) -> bool {
        let mut patterns = self.patterns.borrow_mut();
        let compiled = patterns.entry(pattern.into()).or_insert_with(|| Regex::new(pattern).ok());
        compiled.as_ref().is_some_and(|pattern| pattern.is_match(text))
    }

    fn refuse(&mut self, field: &str, cause: impl Display) {
        self.violations.push(Violation { field: field.to_owned(), cause: cause.to_string() });
    }

    fn value(&mut self, schema: &Value, value: &mut Value, field: &str) {
        match (schema["type"].as_str(), &mut *value) {
            (None, _) | (Some("boolean"), Value::Bool(_)) => {}
            (Some("object"), Value::Object(fields)) => self.object(schema, fields, field),
            (Some("array"), Value::Array(items)) => {
                self.bounds(schema, ["minItems", "maxItems"], items.len() as f64, " entries", field);
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(&schema["items"], item, &format!("{field}[{index}]"));
                }
            }
            (Some("string"), Value::String(text)) => self.text(schema, text, field),
            (Some("integer"), Value::Number(number)) if number.is_i64() => {
                self.bounds(schema, ["minimum", "maximum"], number.as_f64().unwrap_or_default(), "", field);
            }
            (Some("string"), Value::Bool(_) | Value::Number(_)) => {
                self.refuse(field, "must be a string; put it in quotes, or YAML reads a number or a boolean");
            }
            (Some("object"), _) => self.refuse(field, "must be a mapping (type object)"),
            (Some("array"), _) => self.refuse(field, "must be a list (type array)"),
            (Some("boolean"), _) => self.refuse(field, "must be true or false, with no quotes (type boolean)"),
            (Some(wanted), _) => self.refuse(field, format!("must be of type {wanted}")),
        }
    }

    fn object(&mut self, schema: &Value, fields: &mut Map<String, Value>, field: &str) {
        let within = |key: &str| if field.is_empty() { key.to_owned() } else { format!("{field}.{key}") };
        let schema_of = |key: &str| schema["properties"].get(key).or(schema.get("additionalProperties"));
        fields.retain(|key, value| !value.is_null() || schema_of(key).is_none());
        self.bounds(schema, ["minProperties", "maxProperties"], fields.len() as f64, " keys", field);
        for (key, value) in &mut *fields {
            match schema_of(key) {
                Some(schema) => self.value(schema, value, &within(key)),
                None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                None => self.refuse(&within(key), unknown(schema, key)),
            }
        }
        for key in items_at(schema, "/required").iter().filter_map(Value::as_str) {
            if !fields.contains_key(key) {
                self.refuse(&within(key), "Required value");
            }
        }
    }

    fn text(&mut self, schema: &Value, text: &str, field: &str) {
        self.bounds(schema, ["minLength", "maxLength"], text.chars().count() as f64, " characters", field);
        let choices: Vec<_> = items_at(schema, "/enum").iter().filter_map(Value::as_str).collect();
        if !choices.is_empty() && !choices.contains(&text) {
            self.refuse(field, format!("must be one of {}", choices.join(", ")));
        }
        if let Some(pattern) = schema["pattern"].as_str()
            && !self.matches(pattern, text)
        {
            match pattern {
                DNS_SUBDOMAIN => self.refuse(field, NAME_RULE),
                _ => self.refuse(field, format!("must match {pattern}")),
            }
        }
    }

    fn bounds(&mut self, schema: &Value, [least, most]: [&str; 2], size: f64, unit: &str, field: &str) {
        let [above, below] = match unit {
            "" => ["be greater than or equal to", "be less than or equal to"],
            _ => ["have at least", "have at most"],
        };
        if let Some(least) = schema[least].as_f64().filter(|least| size < *least) {
            self.refuse(field, format!("must {above} {least}{unit}"));
        }
        if let Some(most) = schema[most].as_f64().filter(|most| size > *most) {
            self.refuse(field, format!("must {below} {most}{unit}"));
        }
    }
}

fn unknown(schema: &Value, key: &str) -> String {
    let known = schema["properties"].as_object().into_iter().flatten();
    let known = known.filter(|(_, field)| !field["description"].as_str().is_some_and(|it| it.starts_with("Refused")));
    let known: Vec<&str> = known.map(|(name, _)| name.as_str()).collect();
    match similar::get_close_matches(key, &known, 1, 0.7).first() {
        Some(close) => format!("unknown field; did you mean {close}?"),
        None => format!("unknown field; the fields here are {}", known.join(", ")),
    }
}
