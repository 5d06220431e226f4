//! Parses the values of flags.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use podshare_api::{Kind, ObjectRef};
use serde::de::DeserializeOwned;
use serde_json::json;

/// One of a field's `words`. With `ignore_case`, it may be typed in any case.
pub fn one_of<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    let word = move |typed: String| words.iter().find(|word| word.eq_ignore_ascii_case(&typed));
    PossibleValuesParser::new(words).try_map(move |typed| serde_json::from_value(json!(word(typed))))
}

/// `KEY=VALUE`.
pub fn key_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it needs an '='")
}

/// `[NAME=]KEY`.
pub fn renamed(text: &str) -> Result<(Option<String>, String), &'static str> {
    Ok(key_value(text).map_or((None, text.into()), |(name, key)| (Some(name), key)))
}

/// `KIND/NAMESPACE/NAME`.
pub fn object_ref(text: &str) -> Result<ObjectRef, &'static str> {
    const FORM: &str = "write secret/NAMESPACE/NAME or configmap/NAMESPACE/NAME";
    let [kind, namespace, name] = text.split('/').collect::<Vec<_>>()[..] else { return Err(FORM) };
    let kind = match kind.to_lowercase().as_str() {
        "secret" | "secrets" => Kind::Secret,
        "configmap" | "configmaps" | "cm" => Kind::ConfigMap,
        _ => return Err(FORM),
    };
    Ok(ObjectRef::new(kind, namespace, name))
}
