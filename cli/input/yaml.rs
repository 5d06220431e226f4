//! Reads YAML and JSON with serde-saphyr, into values and the lines of their fields. No error quotes a value.
//!
//! A mapping's entries are put together here, because files must read as in kubectl: there `<<` replaces the keys
//! before it and may stand twice, and the library allows neither.

use std::{collections::BTreeMap, fmt};

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, MergeKeyPolicy, MessageFormatter, NonFiniteFloatPolicy, Options,
    Spanned, Tagged, UserMessageFormatter, budget::BudgetBreach, granit_parser::ErrorKind,
};

use super::scalar;

/// How deep lists and mappings may nest.
const MAX_DEPTH: usize = 100;
/// How much the aliases of one file may add to it.
const MAX_ALIASED_MIB: usize = 8;
const MAX_ALIASED_VALUES: usize = 1 << 18;

/// Why text is not YAML that kubectl would read in one way only.
#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub cause: String,
}

/// Where a value and its parts were written.
#[derive(Clone)]
pub struct Lines {
    /// The line that the value starts on; in a mapping, that of its key.
    pub first: usize,
    /// By key, or by an index such as `[0]`.
    parts: BTreeMap<String, Lines>,
}

impl Lines {
    /// Those of a field such as `spec.overlays[0].data.app.conf`, or of as much of it as there is.
    pub fn of(&self, field: &str) -> &Self {
        let field = field.strip_prefix('.').unwrap_or(field);
        let mut ends = field.match_indices(['.', '[']).map(|(at, _)| at).chain([field.len()]).rev();
        ends.find_map(|end| Some(self.parts.get(&field[..end])?.of(&field[end..]))).unwrap_or(self)
    }
}

/// The documents in `text` that are not empty.
pub fn parse(text: &str) -> Result<Vec<(Value, Lines)>, SyntaxError> {
    let (mut documents, mut lines_before) = (Vec::new(), 0);
    for piece in json_values(text).unwrap_or_else(|| vec![text]) {
        // The added line break keeps a block scalar at the very end from looking like an unquoted one.
        let source = Source { text: format!("{}\n", piece.strip_suffix('\n').unwrap_or(piece)), lines_before };
        documents.extend(source.documents().map_err(|error| with_hint(error, text))?);
        lines_before += piece.matches('\n').count();
    }
    Ok(documents)
}

/// Names the invisible faults of text copied from a web page. The parser may only trip over them on the next line.
fn with_hint(error: SyntaxError, text: &str) -> SyntaxError {
    let hint = |(index, line): (usize, &str)| {
        let is_markup = |at: usize| line[..at].trim().is_empty() || line[..at].ends_with([':', '-']);
        let cause = match line.find('\u{a0}') {
            _ if line.starts_with("```") => "this is a Markdown fence; remove it",
            Some(at) if is_markup(at) => "a no-break space stands where YAML needs a space; type it again",
            _ => return None,
        };
        Some(SyntaxError { line: index + 1, cause: cause.into() })
    };
    text.lines().enumerate().take(error.line).skip(error.line.saturating_sub(2)).find_map(hint).unwrap_or(error)
}

/// Splits JSON objects that follow one another with no `---`, as jq prints them.
fn json_values(text: &str) -> Option<Vec<&str>> {
    text.trim_start().strip_prefix('{')?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut pieces, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        value.ok()?;
        pieces.push(&text[start..stream.byte_offset()]);
        start = stream.byte_offset();
    }
    Some(pieces)
}

fn options(size: usize) -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        emit_comments: false,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            // The library counts what is written and what aliases repeat as one sum.
            max_total_scalar_bytes: size + (MAX_ALIASED_MIB << 20),
            max_nodes: size + MAX_ALIASED_VALUES,
            // The limits above bound these too, and their defaults would refuse a large export.
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn describe(error: &Error) -> String {
    let too_deep = format!("lists and mappings nest more than {MAX_DEPTH} deep, which is the limit");
    match error {
        Error::AliasError { error, .. } => describe(error),
        Error::UnknownAnchor { .. } => "this alias has no anchor; quote a value that starts with *".into(),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep,
        Error::Budget { breach: BudgetBreach::Nodes { .. } | BudgetBreach::ScalarBytes { .. }, .. } => {
            format!(
                "aliases stand for more than {MAX_ALIASED_MIB} MiB or {MAX_ALIASED_VALUES} values, which is the limit"
            )
        }
        Error::ExternalMessage { source, msg, .. } if let ExternalMessageSource::Parser(scan) = &**source => {
            match scan.kind() {
                ErrorKind::RecursionLimitExceeded => too_deep,
                // The library's message shows the character, which may be the first of a password.
                ErrorKind::UnexpectedCharacter { .. } => "this character cannot stand here; quote the value".into(),
                _ => msg.clone(),
            }
        }
        _ => UserMessageFormatter.format_message(error).into(),
    }
}

/// YAML text, and where in its file it starts.
struct Source {
    text: String,
    lines_before: usize,
}

impl Source {
    fn documents(&self) -> Result<Vec<(Value, Lines)>, SyntaxError> {
        let nodes: Vec<Node> = serde_saphyr::from_str_multiple_with_options(&self.text, options(self.text.len()))
            .map_err(|error| SyntaxError {
                line: self.lines_before + error.location().map_or(1, |at| at.line() as usize),
                cause: describe(&error),
            })?;
        nodes.into_iter().map(|node| self.value(node)).collect()
    }

    /// A scalar as it was typed, with any quotes.
    fn spelling(&self, node: &Node) -> &str {
        let span = node.defined.span();
        let bytes = span.byte_offset().zip(span.byte_len());
        bytes.and_then(|(start, size)| self.text.get(start as usize..(start + size) as usize)).unwrap_or_default()
    }

    fn value(&self, node: Node) -> Result<(Value, Lines), SyntaxError> {
        let (line, spelling) = (self.lines_before + node.defined.line() as usize, self.spelling(&node));
        let mut lines = Lines { first: line, parts: BTreeMap::new() };
        let value = match node.value {
            Tagged(Shape::Scalar(value), tag) => scalar::as_in_kubectl(value, spelling, tag.as_deref())
                .map_err(|cause| SyntaxError { line, cause: cause.into() })?,
            Tagged(Shape::List(nodes), _) => {
                let items: Vec<_> = nodes.into_iter().map(|node| self.value(node)).collect::<Result<_, _>>()?;
                let (values, parts): (Vec<_>, Vec<_>) = items.into_iter().unzip();
                lines.parts.extend(parts.into_iter().enumerate().map(|(index, part)| (format!("[{index}]"), part)));
                values.into()
            }
            Tagged(Shape::Map(entries), _) => self.mapping(entries, &mut lines)?.into(),
        };
        Ok((value, lines))
    }

    fn mapping(&self, entries: Vec<(Node, Node)>, lines: &mut Lines) -> Result<Map<String, Value>, SyntaxError> {
        let (mut map, mut written) = (Map::new(), BTreeMap::new());
        for (key, value) in entries {
            let is_merge = self.spelling(&key) == "<<";
            let ((key, Lines { first: line, .. }), (value, inner)) = (self.value(key)?, self.value(value)?);
            let refuse = |cause: &str| Err(SyntaxError { line, cause: cause.into() });
            if is_merge {
                // Of a list of mappings the first wins, so it is merged last.
                let sources = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
                for (index, source) in sources.iter().enumerate().rev() {
                    let Value::Object(more) = source else { return refuse("<< needs a mapping, or a list of them") };
                    map.extend(more.clone());
                    lines.parts.extend(inner.of(&format!("[{index}]")).parts.clone());
                }
                continue;
            }
            let key = match key {
                Value::String(text) => text,
                Value::Bool(_) | Value::Number(_) => key.to_string(),
                _ => return refuse("a key must be text; quote a {{template}}, or render it first"),
            };
            if let Some(earlier) = written.insert(key.clone(), line) {
                return refuse(&format!(
                    "key {key:?} is already on line {earlier}; remove one, or put --- between objects"
                ));
            }
            lines.parts.insert(key.clone(), Lines { first: line, ..inner });
            map.insert(key, value);
        }
        Ok(map)
    }
}

/// A value as the library reads it, with its place and its tag.
type Node = Spanned<Tagged<Shape>>;

enum Shape {
    /// `None` for infinity and NaN, which JSON lacks.
    Scalar(Option<Value>),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }
    fn visit_unit<E>(self) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(Value::Null)))
    }
    fn visit_bool<E>(self, value: bool) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(value.into())))
    }
    fn visit_i64<E>(self, value: i64) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(value.into())))
    }
    fn visit_u64<E>(self, value: u64) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(value.into())))
    }
    fn visit_f64<E>(self, value: f64) -> Result<Shape, E> {
        Ok(Shape::Scalar(value.is_finite().then(|| value.into())))
    }
    fn visit_str<E>(self, value: &str) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(value.into())))
    }
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Shape::List)
    }
    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Shape::Map)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_field_is_found_on_its_line_also_where_keys_hold_dots() {
        let (_, lines) = &parse("# note\na:\n  b.c:\n  - x\n  - d: 1\n    e:\n      2\n").unwrap()[0];
        let lines = ["", "a", "a.b.c", "a.b.c[1].e", "a.b.c[9]", "a.z"].map(|field| lines.of(field).first);
        assert_eq!(lines, [2, 2, 3, 6, 3, 2]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_is_read_or_refused_at_one_of_its_lines(text in "([-:{}\\[\\],?|>'\"#!é0 \t\n]|<<: |[&*]a |---\n){0,24}") {
            if let Err(error) = parse(&text) {
                prop_assert!((1..=text.lines().count() + 1).contains(&error.line), "{error:?}");
            }
        }
    }
}
