//! How Reflector selects namespaces, and as much of that as a Share's targets can say.

use podshare_api::{Labels, Selector, Targets, glob, names};
use regex::Regex;

/// A list of patterns and a selector. A namespace needs to match only one of them.
pub struct Rule(Vec<Term>);

/// One pattern or selector, and how it was written.
struct Term {
    text: String,
    test: Test,
}

enum Test {
    /// A pattern that podshare can write too, in podshare's spelling.
    Glob(String),
    Regex(Regex),
    Selector(Selector),
    /// Either wrong, or in syntax that only .NET has, such as a lookahead.
    Unreadable,
}

/// A namespace, as far as it is known.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub name: &'a str,
    pub labels: Option<&'a Labels>,
    /// Whether a mirror there holds the source's content. That answers for a term that cannot be evaluated.
    pub is_served: bool,
}

impl Rule {
    /// Reads the two annotations, of which a missing one is empty. With neither, every namespace matches.
    pub fn new(patterns: &str, selector: &str) -> Self {
        let patterns = if patterns.is_empty() && selector.is_empty() { ".*" } else { patterns };
        let pattern = |text| as_glob(text).map(Test::Glob).or_else(|| Regex::new(text).ok().map(Test::Regex));
        let patterns = names::listed(patterns).map(|text| (text, pattern(text)));
        let selector = (!selector.is_empty()).then(|| (selector, selector.parse().ok().map(Test::Selector)));
        let terms = patterns.chain(selector);
        Self(terms.map(|(text, test)| Term { text: text.into(), test: test.unwrap_or(Test::Unreadable) }).collect())
    }

    pub fn matches(&self, namespace: Candidate) -> bool {
        self.0.iter().any(|term| term.matches(namespace.name, namespace.labels).unwrap_or(namespace.is_served))
    }

    /// Whether every term can be evaluated.
    pub fn is_readable(&self) -> bool {
        !self.0.iter().any(|term| matches!(term.test, Test::Unreadable))
    }

    /// Whether it is sure to match whatever `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|term| self.covers(term))
    }

    fn covers(&self, term: &Term) -> bool {
        self.0.iter().any(|it| it.covers(term))
    }

    /// Targets that select only namespaces which match both rules, now and later. They select all of those unless some
    /// terms have no equal, which are returned too.
    pub fn and(&self, other: &Self) -> (Targets, Vec<String>) {
        let (ours, our_rest): (Vec<_>, Vec<_>) = self.0.iter().partition(|it| other.covers(it));
        let (theirs, their_rest): (Vec<_>, Vec<_>) = other.0.iter().partition(|it| self.covers(it));
        let (mut globs, mut selector, mut unequal) = (Vec::new(), Selector::default(), Vec::new());
        for term in ours.into_iter().chain(theirs) {
            match &term.test {
                Test::Glob(pattern) => globs.push(pattern.clone()),
                Test::Selector(covered) => selector = covered.clone(),
                Test::Regex(_) | Test::Unreadable => unequal.push(format!("{:?}", term.text)),
            }
        }
        // Terms that the other rule does not cover may still overlap.
        for (a, b) in our_rest.iter().flat_map(|a| their_rest.iter().map(move |b| (a, b))) {
            match (&a.test, &b.test, format!("{},{}", a.text, b.text).parse()) {
                (Test::Selector(_), Test::Selector(_), Ok(both)) => selector = both,
                _ if a.misses(b) || b.misses(a) => {}
                _ => unequal.push(format!("{:?} within {:?}", a.text, b.text)),
            }
        }
        if globs.iter().any(|it| it == "*") {
            return (Targets { all_namespaces: true, ..Targets::default() }, Vec::new());
        }
        unequal.sort();
        unequal.dedup();
        let included_namespaces = globs.into_iter().collect();
        (Targets { included_namespaces, namespace_label_selector: selector, ..Targets::default() }, unequal)
    }
}

impl Term {
    fn matches(&self, name: &str, labels: Option<&Labels>) -> Option<bool> {
        match &self.test {
            Test::Glob(pattern) => Some(glob(pattern, name)),
            // Reflector anchors nothing. It wants the first match to be the whole name, so `a|ab` misses `ab`.
            Test::Regex(regex) => Some(regex.find(name).is_some_and(|found| found.len() == name.len())),
            Test::Selector(selector) => labels.map(|labels| selector.matches(labels)),
            Test::Unreadable => None,
        }
    }

    /// The only name that it matches, if it is a plain name.
    fn name(&self) -> Option<&str> {
        match &self.test {
            Test::Glob(name) if !name.contains('*') => Some(name),
            _ => None,
        }
    }

    /// Whether it is sure to match whatever `other` does.
    fn covers(&self, other: &Self) -> bool {
        match (&self.test, &other.test) {
            // Only a `*` matches a `*`, and so whatever that may stand for.
            (Test::Glob(wide), Test::Glob(narrow)) => glob(wide, narrow),
            (Test::Glob(wide), _) => wide == "*",
            (Test::Selector(a), Test::Selector(b)) => a == b,
            (Test::Selector(_), _) | (_, Test::Selector(_)) => false,
            _ => self.text == other.text || other.name().is_some_and(|name| self.matches(name, None) == Some(true)),
        }
    }

    /// Whether it is sure to match nothing that `other` does.
    fn misses(&self, other: &Self) -> bool {
        other.name().is_some_and(|name| self.matches(name, None) == Some(false))
    }
}

/// A regular expression in podshare's spelling, if it is made of plain characters and `.*`.
fn as_glob(pattern: &str) -> Option<String> {
    let pattern = pattern.strip_prefix('^').unwrap_or(pattern);
    let pattern = pattern.strip_suffix('$').unwrap_or(pattern).replace("\\-", "-");
    let is_plain = |part: &str| part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    Some(pattern.replace(".*", "*")).filter(|it| (1..=63).contains(&it.len()) && pattern.split(".*").all(is_plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The targets' names and selector, and what has no equal.
    fn both(auto: (&str, &str), allowed: (&str, &str)) -> [String; 3] {
        let (targets, unequal) = Rule::new(auto.0, auto.1).and(&Rule::new(allowed.0, allowed.1));
        let names =
            targets.included_namespaces.iter().map(String::as_str).chain(targets.all_namespaces.then_some("ALL"));
        [Vec::from_iter(names).join(","), targets.namespace_label_selector.to_string(), unequal.join(",")]
    }

    #[test]
    fn what_a_share_can_say_stays_a_rule() {
        assert_eq!(both(("", ""), ("", "")), ["ALL", "", ""]);
        assert_eq!(both(("", ""), ("shop", "")), ["shop", "", ""]);
        assert_eq!(both(("", ""), ("", "tier=web")), ["", "tier=web", ""]);
        assert_eq!(both(("a-.*, ^b\\-.*$", "x=1"), ("a-.*,b-.*", "x=1")), ["a-*,b-*", "x=1", ""]);
        assert_eq!(both(("a-1,b-1,c-x-.*", ""), ("a-[0-9],c-.*", "")), ["a-1,c-x-*", "", ""]);
        assert_eq!(both(("", "x=1"), ("", "!y")), ["", "x=1,!y", ""]);
        assert_eq!(both((" ", ""), ("", "")), ["", "", ""]);
    }

    #[test]
    fn what_it_cannot_say_is_named() {
        assert_eq!(both(("shop,team-*", ""), ("", "")), ["shop", "", "\"team-*\""]);
        assert_eq!(both(("a-.*", ""), ("", "x=1")), ["", "", "\"a-.*\" within \"x=1\""]);
        assert_eq!(both(("", ""), ("^(?!kube).*", "")), ["", "", "\"^(?!kube).*\""]);
    }
}
