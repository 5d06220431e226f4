//! The one reader of manifests: files, folders and standard input, in YAML or JSON.

pub mod manifests;
mod node;
mod scalar;
pub mod schema;
pub mod text;
pub mod yaml;

use std::{
    collections::HashSet,
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Error, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json::{items_at, text_at};

use self::yaml::Lines;
use crate::output;

/// The flags that name manifests.
#[derive(clap::Args)]
pub struct Files {
    /// Files or folders of YAML or JSON; - is standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,

    /// Read the folders inside folders too
    #[arg(short = 'R', long)]
    recursive: bool,
}

/// One Kubernetes object, and where it was written.
pub struct Document {
    pub value: Value,
    file: Rc<str>,
    lines: Lines,
}

impl Files {
    /// Calls `each` with every object, in order, with Lists taken apart.
    fn read(&self, each: &mut dyn FnMut(Document)) -> Result<()> {
        let (mut files, mut read) = (Vec::new(), HashSet::new());
        self.paths.iter().try_for_each(|path| self.find(path, &mut files))?;
        let named: HashSet<_> = self.paths.iter().collect();
        for path in files.iter().filter(|path| read.insert(*path)) {
            let (file, text) = (Rc::<str>::from(text::name(path)), text::text(path)?);
            let mut parsed = yaml::parse(&text).peekable();
            if parsed.peek().is_none() {
                output::warn(format!("{file} is empty"));
            }
            for document in parsed {
                let (value, lines) = document.map_err(|error| anyhow!("{file}:{}: {}", error.line, error.cause))?;
                // A folder may hold other YAML, such as a chart's values.
                if !named.contains(path) && value.get("kind").is_none() && value.get("apiVersion").is_none() {
                    output::warn(format!("{file}:{}: skipped, since it has no apiVersion or kind", lines.first));
                } else {
                    Document { value, file: file.clone(), lines }.flatten(None, each)?;
                }
            }
        }
        Ok(())
    }

    fn find(&self, path: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
        if path == "-" || !path.is_dir() {
            files.push(path.to_owned());
            return Ok(());
        }
        for entry in folder(path)? {
            let extension = entry.extension().unwrap_or_default().to_ascii_lowercase();
            let is_hidden = entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            match entry.is_dir() {
                _ if is_hidden => {}
                // A link to a folder may lead in a circle.
                true if entry.is_symlink() => output::warn(format!("skipped the link {}", entry.display())),
                true if self.recursive => self.find(&entry, files)?,
                true => output::warn(format!("skipped the folder {}; -R reads it", entry.display())),
                false if matches!(extension.to_str(), Some("yaml" | "yml" | "json")) => self.find(&entry, files)?,
                false => {}
            }
        }
        Ok(())
    }
}

/// A field's path or a key, up to a part with an odd character. A typo such as `{password:hunter2}` puts a value there.
fn shown(field: &str) -> String {
    let odd = field.find(|c: char| !c.is_ascii_alphanumeric() && !"-_./[]".contains(c));
    odd.map_or(field.into(), |at| format!("{}[hidden]", field[..at].trim_end_matches(|c| c != '.')))
}

/// What a folder holds, by name.
pub fn folder(path: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<_> = entries.with_context(|| format!("cannot read the folder {}", path.display()))?;
    entries.sort();
    Ok(entries)
}

impl Document {
    /// Calls `each` with the object, or with its items if it is a List. `implied` is the `apiVersion` and `kind` that a
    /// list such as `PodList` gives its items.
    fn flatten(mut self, implied: Option<(&str, &str)>, each: &mut dyn FnMut(Self)) -> Result<()> {
        let stated = self.value["apiVersion"].as_str().zip(self.value["kind"].as_str());
        let Some((api_version, kind)) = stated.or(implied.filter(|_| self.value.get("metadata").is_some())) else {
            bail!("{}: this is no Kubernetes object: it needs apiVersion and kind", self.place(""));
        };
        if let Some(kind) = kind.strip_suffix("List").filter(|_| self.value.get("items").is_some()) {
            let implied = (!kind.is_empty()).then_some((api_version, kind));
            return items_at(&self.value, "/items").iter().enumerate().try_for_each(|(index, item)| {
                let lines = self.lines.of(&format!("items[{index}]")).clone();
                Self { value: item.clone(), file: self.file.clone(), lines }.flatten(implied, each)
            });
        }
        (self.value["apiVersion"], self.value["kind"]) = (api_version.into(), kind.into());
        each(self);
        Ok(())
    }

    /// Its `apiVersion` and `kind`.
    pub fn type_meta(&self) -> (&str, &str) {
        (text_at(&self.value, "/apiVersion"), text_at(&self.value, "/kind"))
    }

    /// Its name, which may be empty.
    pub fn name(&self) -> &str {
        text_at(&self.value, "/metadata/name")
    }

    /// `FILE:LINE` of a field, or of the object for `""`.
    pub fn place(&self, field: &str) -> String {
        format!("{}:{}", self.file, self.lines.of(field).first)
    }

    /// An error about a field, or about the object for `""`.
    pub fn error(&self, field: &str, cause: impl Display) -> Error {
        let object = format!("{} {}", self.type_meta().1, self.name());
        let separator = if field.is_empty() { "" } else { ": " };
        let shown = shown(field);
        anyhow!("{}: {}: {shown}{separator}{cause}", self.place(field), object.trim_end())
    }

    /// The object as a `T`. An error names the field, but not what stood there.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        self.decode_at("")
    }

    /// Like [`decode`](Self::decode), for the part at a JSON pointer. One that is absent reads as null.
    pub fn decode_at<T: DeserializeOwned>(&self, pointer: &str) -> Result<T> {
        serde_path_to_error::deserialize(self.value.pointer(pointer).unwrap_or(&Value::Null)).map_err(|error| {
            let (field, message) =
                (format!("{}.{}", pointer.replace('/', "."), error.path()), error.inner().to_string());
            let cause = match message.rsplit_once(", expected ") {
                Some((_, "a string" | "a borrowed string")) => "must be a string; put it in quotes".into(),
                Some((_, "i32" | "i64" | "u32" | "u64")) => "must be a whole number".into(),
                Some((_, "a sequence")) => "must be a list".into(),
                Some((_, wanted)) => format!("must be {wanted}"),
                None if message.starts_with("missing field") => message,
                None => "is not valid".into(),
            };
            self.error(field.trim_matches('.'), cause)
        })
    }
}
