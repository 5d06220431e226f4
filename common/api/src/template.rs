//! The `{{namespace.name}}` templates of overlays. They substitute, and do nothing else.

use crate::{Labels, Namespace};

/// The namespace or cluster that content is rendered for.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub name: &'a str,
    pub labels: &'a Labels,
}

impl<'a> From<&'a Namespace> for Subject<'a> {
    fn from(namespace: &'a Namespace) -> Self {
        Self { name: &namespace.name, labels: &namespace.labels }
    }
}

/// Why a template cannot be read or rendered. A Secret's template may hold a password, so only a position is given.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    #[error("the {{{{ at character {at} is never closed; put text that is no template under data")]
    Unclosed { at: usize },
    #[error("the placeholder at character {at} is neither {{{{{root}.name}}}} nor {{{{{root}.labels.KEY}}}}")]
    Unknown { at: usize, root: &'static str },
    #[error("{subject} has no label {label:?}; add it, or give the overlay a selector that demands it")]
    LabelMissing { subject: String, label: String },
}

/// A parsed template.
pub struct Template<'a>(Vec<Part<'a>>);

enum Part<'a> {
    Text(&'a str),
    Name,
    Label(&'a str),
}

impl<'a> Template<'a> {
    /// What placeholders start with in a Share.
    pub const NAMESPACE: &'static str = "namespace";
    /// What placeholders start with in a FleetShare.
    pub const CLUSTER: &'static str = "cluster";

    /// Reads a template whose placeholders start with `root`.
    pub fn parse(text: &'a str, root: &'static str) -> Result<Self, TemplateError> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, opened)) = rest.split_once("{{") {
            let at = || text[..text.len() - opened.len()].chars().count() - 1;
            let (placeholder, after) = opened.split_once("}}").ok_or_else(|| TemplateError::Unclosed { at: at() })?;
            let part =
                Part::parse(placeholder.trim(), root).ok_or_else(|| TemplateError::Unknown { at: at(), root })?;
            parts.extend([Part::Text(before), part]);
            rest = after;
        }
        parts.push(Part::Text(rest));
        Ok(Self(parts))
    }

    /// Fills it in. What is filled in is never read as a template again.
    pub fn render(&self, subject: Subject<'_>) -> Result<String, TemplateError> {
        let missing = |label: &str| TemplateError::LabelMissing { subject: subject.name.into(), label: label.into() };
        let fill = |part: &Part<'a>| match *part {
            Part::Text(text) => Ok(text),
            Part::Name => Ok(subject.name),
            Part::Label(label) => subject.labels.get(label).ok_or_else(|| missing(label)),
        };
        self.0.iter().map(fill).collect()
    }
}

impl<'a> Part<'a> {
    fn parse(placeholder: &'a str, root: &str) -> Option<Self> {
        let is_key =
            |key: &&str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        match placeholder.strip_prefix(root)? {
            ".name" => Some(Self::Name),
            field => field.strip_prefix(".labels.").filter(is_key).map(Self::Label),
        }
    }
}
