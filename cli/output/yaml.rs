//! Writes YAML that kubectl reads back unchanged, and that holds no character which could steer a terminal.

use serde_json::Value;

use super::{escaped_json, is_unsafe};
use crate::input::plain_scalar;

/// Keys that say what a thing is come first; the others are sorted.
const LEADING: [&str; 8] = ["apiVersion", "kind", "name", "namespace", "metadata", "resource", "source", "targets"];

/// One document, with no marker.
pub fn document(value: &Value) -> String {
    let mut text = String::new();
    write(&mut text, value, 0);
    text
}

/// Writes `value` from where `out` ends, with any further line set in by `indent`.
fn write(out: &mut String, value: &Value, indent: usize) {
    let margin = |index: usize| " ".repeat(if index == 0 { 0 } else { indent });
    match value {
        Value::Object(map) if !map.is_empty() => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_key(|(key, _)| LEADING.iter().position(|first| first == key).unwrap_or(LEADING.len()));
            for (index, (key, value)) in entries.into_iter().enumerate() {
                *out += &format!("{}{}:", margin(index), one_line(key));
                let (before, indent) = match value {
                    Value::Object(map) if !map.is_empty() => (format!("\n{}", " ".repeat(indent + 2)), indent + 2),
                    Value::Array(items) if !items.is_empty() => (format!("\n{}", " ".repeat(indent)), indent),
                    _ => (" ".to_owned(), indent + 2),
                };
                *out += &before;
                write(out, value, indent);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                *out += &format!("{}- ", margin(index));
                write(out, item, indent + 2);
            }
        }
        Value::String(text) if fits_block(text) => {
            *out += if text.ends_with('\n') { "|\n" } else { "|-\n" };
            for line in text.lines() {
                *out += &format!("{}{line}\n", " ".repeat(if line.is_empty() { 0 } else { indent }));
            }
        }
        Value::String(text) => *out += &(one_line(text) + "\n"),
        other => *out += &format!("{other}\n"),
    }
}

/// Whether a literal block holds `text` with no indentation or keep indicator.
fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.chars().all(|c| matches!(c, '\n' | '\t') || !is_unsafe(c))
        && text.lines().all(|line| !line.ends_with([' ', '\t']))
}

fn one_line(text: &str) -> String {
    // Other readers take more for numbers and dates than kubectl does, so whatever starts like one is quoted.
    let is_plain = text.trim_start_matches('.').starts_with(|c: char| c.is_alphabetic() || c == '/' || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || " -_./:@=+,()*".contains(c))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && plain_scalar(text).is_some_and(|value| value.is_string());
    match Value::from(text).to_string() {
        _ if is_plain => text.to_owned(),
        _ if text.contains('"') && !text.contains('\'') && !text.contains(is_unsafe) => format!("'{text}'"),
        quoted => escaped_json(&quoted),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;
    use crate::input::parse;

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
            prop_assert_eq!(parse(&text).unwrap()[0].to_value(), value, "{}", text);
        }
    }
}
