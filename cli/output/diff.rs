//! The difference between two objects, as lines of YAML.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::{Page, Tone, yaml};

/// What changed, under the keys that lead to it. `after` is shown whole where `before` is null.
pub fn diff(before: &Value, after: &Value) -> Page {
    let text = |value: &Value| if value.is_null() { String::new() } else { yaml::document(value) };
    let (before, after) = (text(before), text(after));
    let difference = TextDiff::from_lines(&before, &after);
    let mut lines: Vec<_> =
        difference.iter_all_changes().map(|it| (it.tag(), it.value().trim_end_matches('\n'))).collect();
    keep_items_whole(&mut lines);
    let (mut page, mut unshown_parents) = (Page::default(), Vec::<&str>::new());
    for (tag, line) in lines {
        unshown_parents.retain(|parent| is_within(line, parent));
        let (tone, sign) = match tag {
            ChangeTag::Insert => (Tone::Good, '+'),
            ChangeTag::Delete => (Tone::Bad, '-'),
            ChangeTag::Equal => {
                unshown_parents.push(line);
                continue;
            }
        };
        unshown_parents.drain(..).for_each(|parent| page.line(format!("  {parent}")));
        page.line(tone.of(format!("{sign} {line}").trim_end()));
    }
    page
}

/// Makes an added or removed list item show from its first line. When two items start with the same line, the diff
/// may mark the rest of one item and the first line of the next; this moves the mark up by a line.
fn keep_items_whole(lines: &mut [(ChangeTag, &str)]) {
    for start in 1..lines.len() {
        let ((before, line), tag) = (lines[start - 1], lines[start].0);
        if before == ChangeTag::Equal && tag != before && line.trim_start().starts_with("- ") {
            let last = start + lines[start..].iter().take_while(|(other, _)| *other == tag).count() - 1;
            if lines[last].1 == line {
                lines.swap(start - 1, last);
            }
        }
    }
}

/// Whether `line` is nested under `parent`. A list's items are indented no more than its key, so a dash adds depth.
fn is_within(line: &str, parent: &str) -> bool {
    let depth = |line: &str| {
        let text = line.trim_start_matches(' ');
        line.len() - text.len() + usize::from(text.starts_with("- "))
    };
    !parent.is_empty() && (line.is_empty() || depth(line) > depth(parent))
}
