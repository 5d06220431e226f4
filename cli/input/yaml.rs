//! Reads YAML and JSON into a tree that knows its lines, within limits. No error quotes a value.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag, options};

use super::plain_scalar;

/// How deep lists and mappings may nest.
const MAX_DEPTH: usize = 100;
/// How much the aliases of one file may stand for, in MiB.
const MAX_ALIASED_MIB: usize = 8;
/// What a value counts for, beside its text.
const NODE_BYTES: usize = 32;

/// Why text is not YAML that kubectl would read in one way only.
#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub cause: String,
}

/// A value, and the line that it starts on; in a mapping, that of its key.
#[derive(Clone)]
pub struct Node {
    line: usize,
    shape: Rc<Shape>,
    bytes: usize,
    height: usize,
}

enum Shape {
    Scalar(Value),
    List(Vec<Node>),
    Map(BTreeMap<String, Node>),
}

impl Node {
    fn new(line: usize, shape: Shape) -> Self {
        let add = |(bytes, height): (usize, usize), (key, node): (&str, &Node)| {
            (bytes + key.len() + node.bytes, height.max(node.height + 1))
        };
        let (bytes, height) = match &shape {
            Shape::Scalar(value) => (value.as_str().map_or(0, str::len), 0),
            Shape::List(items) => items.iter().map(|node| ("", node)).fold((0, 1), add),
            Shape::Map(entries) => entries.iter().map(|(key, node)| (key.as_str(), node)).fold((0, 1), add),
        };
        Self { line, shape: Rc::new(shape), bytes: bytes + NODE_BYTES, height }
    }

    /// The value, with aliases written out.
    pub fn to_value(&self) -> Value {
        match &*self.shape {
            Shape::Scalar(value) => value.clone(),
            Shape::List(items) => items.iter().map(Self::to_value).collect(),
            Shape::Map(entries) => entries.iter().map(|(key, node)| (key.clone(), node.to_value())).collect(),
        }
    }

    /// A mapping's value.
    pub fn get(&self, key: &str) -> Option<&Self> {
        if let Shape::Map(entries) = &*self.shape { entries.get(key) } else { None }
    }

    /// A mapping's value, if that is text.
    pub fn text(&self, key: &str) -> Option<&str> {
        if let Shape::Scalar(value) = &*self.get(key)?.shape { value.as_str() } else { None }
    }

    /// A list's items.
    pub fn items(&self) -> &[Self] {
        if let Shape::List(items) = &*self.shape { items } else { &[] }
    }

    /// The line of a field such as `spec.overlays[0].data.app.conf`, or of as much of it as there is.
    pub fn line_of(&self, field: &str) -> usize {
        let field = field.strip_prefix('.').unwrap_or(field);
        let step = match field.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((index, rest)) => index.parse().ok().and_then(|at: usize| self.items().get(at)).zip(Some(rest)),
            None => {
                let mut ends = field.match_indices(['.', '[']).map(|(at, _)| at).chain([field.len()]).rev();
                ends.find_map(|end| self.get(&field[..end]).zip(Some(&field[end..])))
            }
        };
        step.map_or(self.line, |(node, rest)| node.line_of(rest))
    }
}

/// The documents in `text` that are not empty.
pub fn parse(text: &str) -> Result<Vec<Node>, SyntaxError> {
    let (mut documents, mut lines_before, mut aliased) = (Vec::new(), 0, 0);
    for piece in json_values(text).unwrap_or_else(|| vec![text]) {
        let parser = Parser::new_from_str_with_options(piece, options! { emit_comments: false });
        let mut reader = Reader { parser, lines_before, line: 0, anchors: HashMap::new(), aliased: &mut aliased };
        reader.documents(&mut documents).map_err(|error| with_hint(error, text))?;
        lines_before += piece.matches('\n').count();
    }
    documents.retain(|node| !matches!(*node.shape, Shape::Scalar(Value::Null)));
    Ok(documents)
}

/// Text that was copied from a page breaks in ways that are hard to see, and that the parser meets a line late.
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

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    lines_before: usize,
    line: usize,
    anchors: HashMap<usize, Node>,
    aliased: &'a mut usize,
}

impl<'a> Reader<'a> {
    fn documents(&mut self, documents: &mut Vec<Node>) -> Result<(), SyntaxError> {
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(()),
                event if event.is_node() => documents.push(self.node(event, 0)?),
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<Event<'a>, SyntaxError> {
        let next = self.parser.next_event().ok_or_else(|| self.error("the file ends too early"))?;
        let (event, span) = next.map_err(|error| SyntaxError {
            line: self.lines_before + error.marker().line(),
            cause: describe(&error),
        })?;
        self.line = self.lines_before + span.start.line();
        Ok(event)
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Node, SyntaxError> {
        let (line, anchor) = (self.line, event.anchor_id());
        let shape = match event {
            Event::Alias(id) => return self.alias(id, depth),
            Event::Scalar(text, style, _, tag) => {
                Shape::Scalar(scalar(&text, style, tag.as_deref()).map_err(|cause| self.error(cause))?)
            }
            _ if depth == MAX_DEPTH => return Err(self.error(too_deep())),
            Event::SequenceStart(..) => Shape::List(self.list(depth + 1)?),
            Event::MappingStart(..) => Shape::Map(self.map(depth + 1)?),
            _ => return Err(self.error("a value is missing")),
        };
        let node = Node::new(line, shape);
        self.anchors.extend(anchor.map(|id| (id, node.clone())));
        Ok(node)
    }

    fn alias(&mut self, id: usize, depth: usize) -> Result<Node, SyntaxError> {
        let node = self.anchors.get(&id).ok_or_else(|| self.error("an alias stands inside its own anchor"))?;
        *self.aliased += node.bytes;
        if *self.aliased > MAX_ALIASED_MIB << 20 {
            return Err(self.error(format!("aliases stand for more than {MAX_ALIASED_MIB} MiB, which is the limit")));
        }
        if depth + node.height > MAX_DEPTH {
            return Err(self.error(too_deep()));
        }
        Ok(Node { line: self.line, ..node.clone() })
    }

    fn list(&mut self, depth: usize) -> Result<Vec<Node>, SyntaxError> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<BTreeMap<String, Node>, SyntaxError> {
        let (mut entries, mut written) = (BTreeMap::new(), BTreeSet::new());
        loop {
            let event = self.next()?;
            if matches!(event, Event::MappingEnd) {
                return Ok(entries);
            }
            let (line, is_merge) = (self.line, event.scalar() == Some(("<<", ScalarStyle::Plain)));
            let key = match &*self.node(event, depth)?.shape {
                Shape::Scalar(Value::String(text)) => text.clone(),
                Shape::Scalar(other) if !other.is_null() => other.to_string(),
                _ => return Err(self.error("a key must be text; quote a {{template}}, or render it first")),
            };
            let event = self.next()?;
            let value = Node { line, ..self.node(event, depth)? };
            if is_merge {
                merge(&mut entries, &value)?;
                continue;
            }
            let earlier = entries.insert(key.clone(), value).map_or(0, |earlier| earlier.line);
            if !written.insert(key.clone()) {
                let cause = format!("key {key:?} is already on line {earlier}; remove one, or put --- between objects");
                return Err(SyntaxError { line, cause });
            }
        }
    }

    fn error(&self, cause: impl Into<String>) -> SyntaxError {
        SyntaxError { line: self.line, cause: cause.into() }
    }
}

/// As in kubectl, `<<` replaces the keys before it, and the first mapping in its list wins.
fn merge(entries: &mut BTreeMap<String, Node>, value: &Node) -> Result<(), SyntaxError> {
    let sources = if let Shape::List(items) = &*value.shape { items } else { std::slice::from_ref(value) };
    for source in sources.iter().rev() {
        let Shape::Map(more) = &*source.shape else {
            return Err(SyntaxError { line: value.line, cause: "<< needs a mapping, or a list of them".into() });
        };
        entries.extend(more.clone());
    }
    Ok(())
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, &'static str> {
    let typed = || plain_scalar(text).ok_or("Kubernetes has no infinite or undefined numbers; quote the value");
    match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")).as_ref().map(Option::as_deref) {
        None if style == ScalarStyle::Plain => typed(),
        Some(Some("null" | "bool" | "int" | "float")) => typed(),
        Some(Some("binary")) => {
            let bytes = BASE64_STANDARD.decode(text.replace('\n', "")).map_err(|_| "a !!binary value is not base64")?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        _ => Ok(text.into()),
    }
}

fn too_deep() -> String {
    format!("lists and mappings nest more than {MAX_DEPTH} deep, which is the limit")
}

fn describe(error: &ScanError) -> String {
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => too_deep(),
        // The character may be the first of a password.
        ErrorKind::UnexpectedCharacter { .. } => "this character cannot stand here; quote the value".into(),
        _ => error.info(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_field_is_found_on_its_line_also_where_keys_hold_dots() {
        let node = &parse("# note\na:\n  b.c:\n  - x\n  - d: 1\n    e:\n      2\n").unwrap()[0];
        let lines = ["", "a", "a.b.c", "a.b.c[1].e", "a.b.c[9]", "a.z"].map(|field| node.line_of(field));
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
