//! Kubernetes' `$(NAME)` in the value of a variable, which stands for an earlier one. `$$` stands for `$`.

/// The value that reaches a container as `text`.
pub(crate) fn escape(text: &str) -> String {
    text.replace('$', "$$")
}

/// `value` with something else in the place of each reference to `name`.
pub(crate) fn substitute(value: &str, name: &str, with: &str) -> String {
    let reference = format!("$({name})");
    value.split("$$").map(|part| part.replace(&reference, with)).collect::<Vec<_>>().join("$$")
}

/// Whether these names and values set `name` before any of them builds on it, so that an earlier value is never seen.
pub(crate) fn hide<'a>(variables: impl Iterator<Item = (&'a str, &'a str)>, name: &str) -> bool {
    let builds_on_it = |value: &str| value.contains(name) && substitute(value, name, "") != value;
    variables.take_while(|(_, value)| !builds_on_it(value)).any(|(own, _)| own == name)
}
