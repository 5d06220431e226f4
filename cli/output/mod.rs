//! What the user commands print. All text passes through [`Line`], so none can steer a terminal.

mod diff;
mod escape;
mod table;
mod yaml;

use std::{
    env,
    fmt::Display,
    io::{self, ErrorKind, IsTerminal, Write},
    ops::Add,
    time::Duration,
};

use anyhow::{Context, Result};
use clap::builder::styling::{AnsiColor, Style};
use podshare_api::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

pub use self::{diff::diff, table::Table};

/// What a piece of text means, which decides its colour. The gravest are last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
}

impl Tone {
    /// `text` in this tone.
    pub fn of(self, text: impl Display) -> Line {
        Line(vec![(self, escape::for_terminal(&text.to_string()))])
    }

    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

/// One line of escaped text. Join pieces with `+`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line(Vec<(Tone, String)>);

impl Line {
    /// The gravest of its tones.
    pub fn tone(&self) -> Tone {
        self.0.iter().map(|(tone, _)| *tone).max().unwrap_or(Tone::Plain)
    }

    fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    fn render(&self, colour: bool) -> String {
        let piece = |(tone, text): &(Tone, String)| match tone.style() {
            style if colour => format!("{style}{text}{style:#}"),
            _ => text.clone(),
        };
        self.0.iter().map(piece).collect::<String>() + "\n"
    }
}

impl Serialize for Line {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.render(false).trim_end())
    }
}

impl<T: Display> From<T> for Line {
    fn from(text: T) -> Self {
        Tone::Plain.of(text)
    }
}

impl<T: Into<Line>> Add<T> for Line {
    type Output = Self;

    fn add(mut self, more: T) -> Self {
        self.0.extend(more.into().0);
        self
    }
}

/// Lines to print together.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Page(Vec<Line>);

impl Page {
    /// Adds a line.
    pub fn line(&mut self, line: impl Into<Line>) {
        self.0.push(line.into());
    }

    /// Adds an empty line, unless it would be the first or follow another.
    pub fn gap(&mut self) {
        if self.0.last().is_some_and(|last| last.width() > 0) {
            self.0.push(Line::default());
        }
    }

    /// Starts a section.
    pub fn heading(&mut self, line: Line) {
        self.gap();
        self.line(line);
    }

    /// Adds lines as they are.
    pub fn append(&mut self, lines: impl Into<Page>) {
        self.0.extend(lines.into().0);
    }

    /// Adds lines, set in by one step.
    pub fn indent(&mut self, lines: impl Into<Page>) {
        self.0.extend(lines.into().0.into_iter().map(|line| Line::from("  ") + line));
    }

    /// Whether it has no line.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes it to standard output.
    pub fn print(&self) -> Result<()> {
        print(&self.render(has_colour(&io::stdout())))
    }

    /// Writes it over `earlier`, the page that was last printed on this terminal.
    pub fn print_over(&self, earlier: &Self) -> Result<()> {
        // Erasing moves the cursor up one row for each line, so long lines must be cut off rather than wrapped.
        let (no_wrap, wrap) = ("\x1b[?7l", "\x1b[?7h");
        print(&format!("{}{no_wrap}{}{wrap}", earlier.eraser(), self.render(has_colour(&io::stdout()))))
    }

    /// Takes it off the terminal, after [`print_over`](Self::print_over).
    pub fn erase(&self) -> Result<()> {
        print(&self.eraser())
    }

    fn eraser(&self) -> String {
        if self.is_empty() { String::new() } else { format!("\x1b[{}F\x1b[J", self.0.len()) }
    }

    fn render(&self, colour: bool) -> String {
        self.0.iter().map(|line| line.render(colour)).collect()
    }
}

impl FromIterator<Line> for Page {
    fn from_iter<I: IntoIterator<Item = Line>>(lines: I) -> Self {
        Self(lines.into_iter().collect())
    }
}

/// The forms of `-o`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    /// Prints one value.
    pub fn print(self, value: &impl Serialize) -> Result<()> {
        let value = serde_json::to_value(value)?;
        print(&match self {
            Self::Json => escape::in_quotes(&format!("{value:#}\n")),
            Self::Yaml => yaml::document(&value),
        })
    }

    /// Prints objects as kubectl reads them: YAML documents, or a JSON `List`.
    pub fn print_objects(self, objects: impl Iterator<Item = Value> + Clone) -> Result<()> {
        print(&match self {
            Self::Json => {
                let list = List { api_version: "v1", items: objects, kind: "List" };
                escape::in_quotes(&(serde_json::to_string_pretty(&list)? + "\n"))
            }
            Self::Yaml => Vec::from_iter(objects.map(|object| yaml::document(&object))).join("---\n"),
        })
    }
}

/// Its items are made one at a time, as they are written.
#[derive(Serialize)]
#[serde(rename_all = "camelCase", bound = "I: Iterator<Item = Value> + Clone")]
struct List<I> {
    api_version: &'static str,
    #[serde(serialize_with = "each")]
    items: I,
    kind: &'static str,
}

fn each<S: Serializer>(items: &(impl Iterator<Item = Value> + Clone), serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(items.clone())
}

/// Writes text that is already escaped. A closed pipe is no error, so that `| head` does not change the exit code.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Prints a warning on standard error.
pub fn warn(message: impl Display) {
    tell(Tone::Warning.of("warning: ") + message);
}

/// Prints an error on standard error.
pub fn error(message: impl Display) {
    tell(Tone::Bad.of("error: ") + message);
}

fn tell(line: Line) {
    let mut stderr = io::stderr();
    // There is nowhere left to report a failure.
    let _ = stderr.write_all(line.render(has_colour(&stderr)).as_bytes());
}

/// Whether `stream` is a terminal that can redraw lines.
pub fn is_live(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

fn has_colour(stream: &impl IsTerminal) -> bool {
    is_live(stream) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// `1 Pod`, `2 Pods`, `2 copies`.
pub fn count(number: usize, noun: &str) -> String {
    match noun.strip_suffix('y') {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) if !stem.ends_with('e') => format!("{number} {stem}ies"),
        _ => format!("{number} {noun}s"),
    }
}

/// The first few names, and how many more there are.
pub fn some_of<T: Display>(names: impl IntoIterator<Item = T>) -> String {
    list(names, false)
}

/// Every name if the list may be endless, and otherwise [`some_of`] them.
pub fn list<T: Display>(names: impl IntoIterator<Item = T>, is_endless: bool) -> String {
    let most = if is_endless { usize::MAX } else { 6 };
    let mut names = names.into_iter();
    let shown = names.by_ref().take(most).map(|name| name.to_string()).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// How long ago, as kubectl says it.
pub fn age(time: Option<Timestamp>) -> String {
    time.map_or(String::new(), |time| roughly(Timestamp::now().duration_since(time).try_into().unwrap_or_default()))
}

/// A duration in its largest unit that gives at least 2, as in `90s` or `3d`.
pub fn roughly(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let unit = [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|(size, _)| seconds >= 2 * size);
    let (size, letter) = unit.unwrap_or((1, 's'));
    format!("{}{letter}", seconds / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_steer_a_terminal() {
        let line = Tone::Bad.of("a\x1b[2J\r\n\u{9b}\u{202e}é");
        assert_eq!(line.render(false), "a\\u{1b}[2J\\r\\n\\u{9b}\\u{202e}é\n");
        assert_eq!(Tone::Bad.of("a").render(true), "\x1b[31ma\x1b[0m\n");
        assert_eq!(escape::in_quotes("\"\u{9b}\u{7f}é\"\n"), "\"\\u009b\\u007fé\"\n");
    }

    #[test]
    fn columns_line_up_by_width_on_screen() {
        let mut table = Table::new(&["NAME", "EMPTY", "N"]);
        table.row(["日本語".into(), "".into(), "1".into()]);
        table.row([Tone::Good.of("é"), "".into(), "".into()]);
        assert_eq!(Page::from(table).render(false), "NAME     N\n日本語   1\né\n");
    }
}
