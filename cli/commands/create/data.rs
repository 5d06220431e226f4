//! Gathers keys and values from literals, files and env files, as `kubectl create configmap` does.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    input::{self, text},
    model::{KEY_RULE, is_key},
    output,
};

/// kubectl's flags for content.
#[derive(clap::Args)]
#[group(id = "data", multiple = true)]
pub struct Sources {
    /// A key and its value
    #[arg(long, value_name = "KEY=VALUE")]
    from_literal: Vec<String>,

    /// A file, under its own name or KEY; or each file in a folder
    #[arg(long, value_name = "[KEY=]PATH", value_delimiter = ',')]
    from_file: Vec<String>,

    /// A file of KEY=VALUE lines; - is standard input
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    from_env_file: Vec<PathBuf>,
}

/// Each key's value, and where it was given.
#[derive(Default)]
struct Data(BTreeMap<String, (Vec<u8>, String)>);

impl Sources {
    /// Reads them all.
    pub fn read(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let mut data = Data::default();
        for (index, literal) in self.from_literal.iter().enumerate() {
            let place = format!("--from-literal number {}", index + 1);
            let (key, value) = literal.split_once('=').with_context(|| format!("{place}: write KEY=VALUE"))?;
            data.add(key, value.into(), place)?;
        }
        self.from_file.iter().try_for_each(|source| data.add_files(source))?;
        self.from_env_file.iter().try_for_each(|path| data.add_env_file(path))?;
        Ok(data.0.into_iter().map(|(key, (value, _))| (key, value)).collect())
    }
}

impl Data {
    /// The error for an invalid key does not show it, since it may be a line of a secret value that spans several.
    fn add(&mut self, key: &str, value: Vec<u8>, place: String) -> Result<()> {
        ensure!(is_key(key), "{place}: {KEY_RULE}");
        if let Some((_, earlier)) = self.0.get(key) {
            bail!("{place}: key {key} was already given at {earlier}; remove one of them");
        }
        self.0.insert(key.to_owned(), (value, place));
        Ok(())
    }

    fn add_files(&mut self, source: &str) -> Result<()> {
        let (key, path) = source.split_once('=').map_or((None, source), |(key, path)| (Some(key), path));
        ensure!(!path.is_empty() && !path.contains('='), "--from-file takes PATH or KEY=PATH, with no other '='");
        let mut files = vec![PathBuf::from(path)];
        if files[0].is_dir() {
            ensure!(key.is_none(), "{path} is a folder, whose files keep their names; leave out KEY=");
            files = input::folder(&files[0])?;
            for link in files.iter().filter(|file| file.is_symlink()) {
                output::warn(format!("skipped the link {}, as kubectl does; name it to read it", link.display()));
            }
            files.retain(|file| file.is_file() && !file.is_symlink());
        }
        files.iter().try_for_each(|file| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            self.add(key.unwrap_or(&name), text::bytes(file)?, text::name(file))
        })
    }

    fn add_env_file(&mut self, path: &Path) -> Result<()> {
        let before = self.0.len();
        for (index, line) in text::text(path)?.lines().enumerate() {
            let (place, line) = (format!("{}:{}", text::name(path), index + 1), line.trim_start());
            ensure!(!line.contains('\r'), "{place}: a carriage return stands within the line; use one line ending");
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (key, value) = variable(line).with_context(|| place.clone())?;
            let doubt = if line == key { Some("comes from the environment") } else { doubt(&value) };
            self.add(key, value.into(), place.clone())?;
            if let Some(doubt) = doubt {
                output::warn(format!("{place}: the value of {key} {doubt}, as with kubectl"));
            }
        }
        if self.0.len() == before {
            output::warn(format!("{} sets no variable", text::name(path)));
        }
        Ok(())
    }
}

fn variable(line: &str) -> Result<(&str, String)> {
    let Some((key, value)) = line.split_once('=') else {
        // kubectl gives an unset name an empty value, which hides typos and values that run over several lines.
        let value = is_key(line).then(|| env::var(line).ok()).flatten();
        return Ok((line, value.context("the line has no '=' and names no variable that is set; write KEY=VALUE")?));
    };
    ensure!(!key.starts_with("export "), "remove 'export'; an env file is not a shell script");
    ensure!(!key.ends_with(char::is_whitespace), "remove the spaces around '='");
    for quote in ['"', '\''] {
        let is_open = value.strip_prefix(quote).is_some_and(|rest| !rest.contains(quote));
        ensure!(!is_open, "the quote is not closed on this line; give such a value by --from-file or --from-literal");
    }
    Ok((key, value.to_owned()))
}

/// A warning if the value keeps something that a shell or a dotenv library would strip, and the user may not expect.
fn doubt(value: &str) -> Option<&'static str> {
    if value.starts_with(['"', '\'']) {
        Some("keeps its quotes")
    } else if value.contains(" #") {
        Some("keeps the # and what follows")
    } else {
        (value.trim() != value).then_some("keeps the spaces around it")
    }
}
