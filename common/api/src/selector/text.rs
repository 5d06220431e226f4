//! Label selectors in kubectl's short form: `tier=web,env in (dev,test),!legacy`.

use std::{fmt, str::FromStr};

use super::{Operator, Requirement, Selector};

impl FromStr for Selector {
    type Err = &'static str;

    /// Keys and values are not checked here, but by the API server.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mut selector, mut in_list) = (Self::default(), false);
        let ends_term = |c: char| {
            in_list = c == '(' || (in_list && c != ')');
            c == ',' && !in_list
        };
        for term in text.split(ends_term) {
            let term = requirement(term.trim()).filter(|term| !term.key.is_empty() && !term.key.contains(' '));
            let term = term.ok_or("write terms such as KEY=VALUE, KEY!=VALUE, KEY, !KEY or 'KEY in (A,B)'")?;
            match (term.operator, &term.values[..]) {
                (Operator::In, [value]) if !selector.match_labels.contains_key(&term.key) => {
                    selector.match_labels.insert(term.key, value.clone());
                }
                _ => selector.match_expressions.push(term),
            }
        }
        Ok(selector)
    }
}

fn requirement(term: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some((head, list)) = term.split_once('(') {
        let values = Some(list.strip_suffix(')')?);
        match head.trim_end().rsplit_once(' ')? {
            (key, "in") => (key, Operator::In, values),
            (key, "notin") => (key, Operator::NotIn, values),
            _ => return None,
        }
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, Operator::NotIn, Some(value))
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, Operator::In, Some(value))
    } else {
        term.strip_prefix('!').map_or((term, Operator::Exists, None), |key| (key, Operator::DoesNotExist, None))
    };
    let values = values.into_iter().flat_map(|list| list.split(',')).map(|value| value.trim().to_owned());
    Some(Requirement { key: key.trim().to_owned(), operator, values: values.collect() })
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let terms = self.match_expressions.iter().map(|Requirement { key, operator, values }| match operator {
            Operator::In => format!("{key} in ({})", values.join(",")),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            Operator::Exists => key.clone(),
            Operator::DoesNotExist => format!("!{key}"),
        });
        f.write_str(&labels.chain(terms).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_term_is_read() {
        let parse = Selector::from_str;
        let selector = parse("a=1, b==2,a=3,c!=4,d in (5, 6),e notin (7),f,!g").unwrap();
        assert_eq!(selector.to_string(), "a=1,b=2,a in (3),c notin (4),d in (5,6),e notin (7),f,!g");
        assert_eq!(parse(&selector.to_string()).unwrap(), selector);
        for bad in ["", "a=1,", "=1", "a in (1", "a within (1)", "a b"] {
            assert!(parse(bad).unwrap_err().starts_with("write terms such as"), "{bad}");
        }
    }
}
