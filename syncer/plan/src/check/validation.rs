//! `spec.validations`. A parser's own words may quote a value, so only the line of an error is passed on.

use podshare_api::{Content, Format, ShareSpec, Validation};
use regex::bytes::{Regex, RegexBuilder};
use serde::de::IgnoredAny;
use serde_saphyr::{NonFiniteFloatPolicy, Options};

use super::pem;

/// The most memory that one compiled pattern may take. It bounds the time for each byte of a value too.
const LARGEST_PATTERN: usize = 1 << 20;

/// What a spec demands of every revision.
#[derive(Clone, Default)]
pub struct Validations {
    /// With their patterns compiled.
    listed: Vec<(Validation, Option<Result<Regex, regex::Error>>)>,
    /// Whether ServiceAccounts list the copy as a pull secret.
    pub pulls: bool,
}

impl Validations {
    pub fn new(spec: &ShareSpec) -> Self {
        let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(LARGEST_PATTERN).build();
        // It is compiled alone first, because `a)|(b` would pair up with the added brackets.
        let whole = |pattern: &str| compile(pattern).and_then(|_| compile(&format!(r"\A(?:{pattern})\z")));
        let listed = spec.validations.iter().map(|it| (it.clone(), it.pattern.as_deref().map(whole))).collect();
        Self { listed, pulls: !spec.service_accounts.is_empty() }
    }

    /// Whether one of them is about this key.
    pub fn names(&self, key: &str) -> bool {
        self.listed.iter().any(|(validation, _)| validation.key == key)
    }

    /// What is wrong by the first that fails.
    pub fn flaw(&self, content: &Content) -> Option<String> {
        self.listed.iter().enumerate().find_map(|(at, (Validation { key, format, .. }, pattern))| {
            let flaw = match (content.entries.get(key).map(|entry| entry.bytes()), pattern) {
                (_, Some(Err(regex::Error::CompiledTooBig(_)))) => {
                    "has a pattern that is too large; shorten its repeats".into()
                }
                (_, Some(Err(_))) => "has a pattern that is no regular expression".into(),
                (None, _) => "is missing".into(),
                (Some(value), _) if value.is_empty() => "is empty".into(),
                (Some(value), Some(Ok(pattern))) if !pattern.is_match(&value) => "does not match the pattern".into(),
                (Some(value), _) => format.and_then(|format| syntax_error(format, &value))?,
            };
            Some(format!("key {key:?} {flaw} (validations[{at}])"))
        })
    }
}

fn syntax_error(format: Format, value: &[u8]) -> Option<String> {
    let line = match format {
        Format::Json => Some(serde_json::from_slice::<IgnoredAny>(value).err()?.line() as u64),
        Format::Yaml => {
            let error = serde_saphyr::from_slice_multiple_with_options::<IgnoredAny>(value, yaml_options()).err()?;
            error.location().map(|it| it.line())
        }
        Format::Pem => (!pem::is_pem(value)).then_some(None)?,
    };
    Some(format!("is no valid {format}{}", line.map(|line| format!(" at line {line}")).unwrap_or_default()))
}

/// The library's defaults would refuse some sound files of 1 MiB. The limit on nodes still bounds what aliases can do.
fn yaml_options() -> Options {
    serde_saphyr::options! {
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        budget: serde_saphyr::budget! {
            max_nodes: Content::MAX_SIZE,
            max_events: usize::MAX,
            max_documents: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    }
}
