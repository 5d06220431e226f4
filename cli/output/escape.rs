//! Escapes the characters with which text from a file or a cluster could steer a terminal.

/// Control characters, and those that break lines, reorder text or cannot stand in YAML.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` with Rust's escapes, such as `\n` and `\u{1b}`.
pub fn for_terminal(text: &str) -> String {
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// JSON or YAML in which unsafe characters stand only within double quotes, with those escaped. Line breaks and tabs
/// are left, since the serializers have escaped those that are within quotes.
pub fn in_quotes(document: &str) -> String {
    let is_left = |c| matches!(c, '\n' | '\t') || !is_unsafe(c);
    document.chars().map(|c| if is_left(c) { c.into() } else { format!("\\u{:04x}", u32::from(c)) }).collect()
}
