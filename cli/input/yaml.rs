//! Reads YAML and JSON with serde-saphyr, into values and the lines of their fields. No error quotes a value.
//!
//! A mapping's entries are put together here, because files must read as in kubectl: there `<<` replaces the keys
//! before it and may stand twice, and the library allows neither.

use std::{collections::BTreeMap, iter};

use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, MergeKeyPolicy, MessageFormatter, NonFiniteFloatPolicy, Options,
    UserMessageFormatter, budget::BudgetBreach, granit_parser::ErrorKind,
};

use super::{
    node::{Node, Shape},
    scalar,
};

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
    parts: Option<Box<Parts>>,
}

#[derive(Clone)]
enum Parts {
    List(Vec<Lines>),
    /// Sorted by key.
    Map(Vec<(String, Lines)>),
}

impl Lines {
    /// Those of a field such as `spec.overlays[0].data.app.conf`, or of as much of it as there is.
    pub fn of(&self, field: &str) -> &Self {
        let field = field.strip_prefix('.').unwrap_or(field);
        let mut ends = field.match_indices(['.', '[']).map(|(at, _)| at).chain([field.len()]).rev();
        ends.find_map(|end| Some(self.part(&field[..end])?.of(&field[end..]))).unwrap_or(self)
    }

    /// By key, or by an index such as `[0]`.
    fn part(&self, name: &str) -> Option<&Self> {
        match self.parts.as_deref()? {
            Parts::List(items) => items.get(name.strip_prefix('[')?.strip_suffix(']')?.parse::<usize>().ok()?),
            Parts::Map(entries) => Some(&entries[entries.binary_search_by(|(key, _)| (**key).cmp(name)).ok()?].1),
        }
    }
}

type Parsed = Result<(Value, Lines), SyntaxError>;

/// The documents in `text` that are not empty. Each takes its full memory only when it is asked for.
pub fn parse(text: &str) -> impl Iterator<Item = Parsed> {
    let mut lines_before = 0;
    let documents = json_values(text).unwrap_or_else(|| vec![text]).into_iter().flat_map(move |piece| {
        // The added line break keeps a block scalar at the very end from looking like an unquoted one.
        let source = Source { text: format!("{}\n", piece.strip_suffix('\n').unwrap_or(piece)), lines_before };
        lines_before += piece.matches('\n').count();
        source.documents()
    });
    documents.map(|document| document.map_err(|error| with_hint(error, text)))
}

/// Names the invisible faults of text copied from a web page. The parser may only trip over them on the next line.
fn with_hint(error: SyntaxError, text: &str) -> SyntaxError {
    let hint = |(index, line): (usize, &str)| {
        let is_markup = |at: usize| line[..at].trim().is_empty() || line[..at].ends_with([':', '-']);
        let cause = match line.find('\u{a0}') {
            _ if line.starts_with("```") => "this is a Markdown fence; remove it",
            _ if line.trim_start().starts_with("//") => "JSON has no comments, and those of YAML start with #",
            Some(at) if is_markup(at) => "a no-break space stands where YAML needs a space; type it again",
            _ => return None,
        };
        Some(SyntaxError { line: index + 1, cause: cause.into() })
    };
    text.lines().enumerate().take(error.line).skip(error.line.saturating_sub(3)).find_map(hint).unwrap_or(error)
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
    fn documents(self) -> Box<dyn Iterator<Item = Parsed>> {
        match serde_saphyr::from_str_multiple_with_options::<_, Vec<Node>>(&self.text, options(self.text.len())) {
            Ok(nodes) => Box::new(nodes.into_iter().map(move |node| self.value(node))),
            Err(error) => {
                let line = self.lines_before + error.location().map_or(1, |at| at.line() as usize);
                Box::new(iter::once(Err(SyntaxError { line, cause: describe(&error) })))
            }
        }
    }

    fn value(&self, node: Node) -> Parsed {
        let (line, spelling) = (self.lines_before + node.line as usize, node.spelling(&self.text));
        let (value, parts) = match node.shape {
            Shape::Scalar(value) => {
                let value = scalar::as_in_kubectl(value, spelling, node.tag);
                (value.map_err(|cause| SyntaxError { line, cause: cause.into() })?, None)
            }
            Shape::List(nodes) => {
                let mut parts = Vec::with_capacity(nodes.len());
                let item = |node| {
                    let (value, lines) = self.value(node)?;
                    parts.push(lines);
                    Ok(value)
                };
                (Value::Array(nodes.into_iter().map(item).collect::<Result<_, _>>()?), Some(Parts::List(parts)))
            }
            Shape::Map(entries) => {
                let mut parts = BTreeMap::new();
                (self.mapping(entries, &mut parts)?.into(), Some(Parts::Map(parts.into_iter().collect())))
            }
        };
        Ok((value, Lines { first: line, parts: parts.map(Box::new) }))
    }

    fn mapping(
        &self,
        entries: Box<[(Node, Node)]>,
        parts: &mut BTreeMap<String, Lines>,
    ) -> Result<Map<String, Value>, SyntaxError> {
        let (mut map, mut written) = (Map::new(), BTreeMap::new());
        for (key, value) in entries {
            let is_merge = key.spelling(&self.text) == "<<";
            let ((key, Lines { first: line, .. }), (value, inner)) = (self.value(key)?, self.value(value)?);
            let refuse = |cause: &str| Err(SyntaxError { line, cause: cause.into() });
            if is_merge {
                // Of a list of mappings the first wins, so it is merged last.
                let sources = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
                for (index, source) in sources.iter().enumerate().rev() {
                    let Value::Object(more) = source else { return refuse("<< needs a mapping, or a list of them") };
                    map.extend(more.clone());
                    if let Some(Parts::Map(more)) = inner.of(&format!("[{index}]")).parts.as_deref() {
                        parts.extend(more.clone());
                    }
                }
                continue;
            }
            let key = match key {
                Value::String(text) => text,
                Value::Bool(_) | Value::Number(_) => key.to_string(),
                _ => return refuse("a key must be text; quote a {{template}}, or render it first"),
            };
            if let Some(earlier) = written.insert(key.clone(), line) {
                let key = super::shown(&key);
                return refuse(&format!(
                    "key {key:?} is already on line {earlier}; remove one, or put --- between objects"
                ));
            }
            parts.insert(key.clone(), Lines { first: line, ..inner });
            map.insert(key, value);
        }
        Ok(map)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_field_is_found_on_its_line_also_where_keys_hold_dots() {
        let (_, lines) = &parse("# note\na:\n  b.c:\n  - x\n  - d: 1\n    e:\n      2\n").next().unwrap().unwrap();
        let lines = ["", "a", "a.b.c", "a.b.c[1].e", "a.b.c[9]", "a.z"].map(|field| lines.of(field).first);
        assert_eq!(lines, [2, 2, 3, 6, 3, 2]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_is_read_or_refused_at_one_of_its_lines(text in "([-:{}\\[\\],?|>'\"#!é0 \t\n]|<<: |[&*]a |---\n){0,24}") {
            if let Some(error) = parse(&text).find_map(Result::err) {
                prop_assert!((1..=text.lines().count() + 1).contains(&error.line), "{error:?}");
            }
        }
    }
}
