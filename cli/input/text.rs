//! Reads a file or standard input within a size limit, and decodes text as editors save it.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};

/// The most that is read of one file, in MiB.
const MAX_MIB: u64 = 32;

/// What messages call a path.
pub fn name(path: &Path) -> String {
    if path == "-" { "<stdin>".into() } else { path.display().to_string() }
}

/// The bytes of a file, or of standard input for `-`.
pub fn bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read = |source: &mut dyn Read| source.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes);
    let size = if path == "-" { read(&mut io::stdin()) } else { File::open(path).and_then(|mut file| read(&mut file)) };
    let size = size.with_context(|| format!("cannot read {}", name(path)))?;
    ensure!(size as u64 <= MAX_MIB << 20, "{} is larger than {MAX_MIB} MiB, which is the limit", name(path));
    Ok(bytes)
}

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark. Each line ends in `\n`.
pub fn text(path: &Path) -> Result<String> {
    let bytes = bytes(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    // No text holds a NUL, but UTF-16 with no mark is full of them, and may be well-formed UTF-8.
    if let Some(at) = text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        let line = text[..at].matches('\n').count() + 1;
        bail!(
            "{}:{line}: this is not UTF-8 text, or UTF-16 with a byte order mark; save the file as UTF-8",
            name(path)
        );
    }
    // Files that were joined by `cat` have a byte order mark at the start of each.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace("\n\u{feff}", "\n");
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}
