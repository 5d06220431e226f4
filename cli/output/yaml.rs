//! Writes YAML with serde-saphyr. This only orders the keys, and asks for quotes where the library would leave a
//! character unescaped that can steer a terminal, or write a block that kubectl cannot read.

use serde::{Serialize, Serializer, ser::Error};
use serde_json::Value;
use serde_saphyr::{DoubleQuoted, SingleQuoted};

use super::escape::{self, is_unsafe};

/// Keys that say what a thing is come first; the others are sorted.
const LEADING: [&str; 8] = ["apiVersion", "kind", "name", "namespace", "metadata", "resource", "source", "targets"];

/// One document, with no marker.
pub fn document(value: &Value) -> String {
    // A folded line would show in a diff as several.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    let yaml = serde_saphyr::to_string_with_options(&Styled(value), options);
    // What cannot be written safely in blocks is written as JSON, which is YAML too.
    escape::in_quotes(&yaml.unwrap_or_else(|_| format!("{value:#}\n")))
}

struct Styled<'a>(&'a Value);

impl Serialize for Styled<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(map) if map.keys().any(|key| key.contains(is_unsafe)) => {
                Err(S::Error::custom("the library cannot be told to quote a key"))
            }
            Value::Object(map) => {
                let mut entries: Vec<_> = map.iter().map(|(key, value)| (key, Styled(value))).collect();
                entries.sort_by_key(|(key, _)| LEADING.iter().position(|first| first == key).unwrap_or(LEADING.len()));
                serializer.collect_map(entries)
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Styled)),
            Value::String(text) if fits_block(text) => text.serialize(serializer),
            Value::String(text) if text.contains(is_unsafe) => DoubleQuoted(text).serialize(serializer),
            // JSON in an annotation is hard to read with a backslash before each quote.
            Value::String(text) if text.contains('"') => SingleQuoted(text).serialize(serializer),
            other => other.serialize(serializer),
        }
    }
}

/// Whether `text` can be a literal block. kubectl refuses one that starts with a tab, and a diff would not show white
/// space at the end of a line.
fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.chars().all(|c| matches!(c, '\n' | '\t') || !is_unsafe(c))
        && text.lines().all(|line| !line.ends_with([' ', '\t']))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;
    use crate::input::yaml::parse;

    fn values() -> impl Strategy<Value = Value> {
        let text = || prop_oneof!["(?s).{0,8}", "[-ay01:#'\"|. \n\t]{0,8}", "(on|No|~|null|<<|1e3|0x1f|a\nb\n?)"];
        let leaf = prop_oneof![text().prop_map(Value::from), any::<i32>().prop_map(Value::from), Just(Value::Null)];
        leaf.prop_recursive(3, 16, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map(text(), inner, 0..4).prop_map(|map| json!(map)),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn what_is_written_reads_back_the_same(value in values()) {
            let value = json!({"data": value});
            let text = document(&value);
            prop_assert!(text.chars().all(|c| matches!(c, '\n' | '\t') || !is_unsafe(c)));
            prop_assert_eq!(&parse(&text).next().unwrap().unwrap().0, &value, "{}", text);
        }
    }
}
