//! Reads a file or standard input within a size limit, and decodes text as editors save it.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};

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

/// The text of a file in UTF-8 or UTF-16, with `\n` for each line ending and no byte order mark.
pub fn text(path: &Path) -> Result<String> {
    let text = decode(bytes(path)?).map_err(|readable| {
        let line = readable.matches('\n').count() + 1;
        anyhow!("{}:{line}: this is not UTF-8 or UTF-16 text; save the file as UTF-8", name(path))
    })?;
    // Files that were joined by `cat` have a mark at the start of each.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace("\n\u{feff}", "\n");
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}

/// The text, or as much of it as could be read.
fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let unit: Option<fn([u8; 2]) -> u16> = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=127, 0, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=127, ..] => Some(u16::from_be_bytes),
        _ => None,
    };
    let (text, is_whole) = match (unit, bytes.as_chunks()) {
        (Some(unit), (pairs, odd)) => {
            let units = || char::decode_utf16(pairs.iter().copied().map(unit));
            (units().map_while(Result::ok).collect(), odd.is_empty() && units().all(|c| c.is_ok()))
        }
        (None, _) => {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            (valid.to_owned(), valid.len() == bytes.len())
        }
    };
    match text.split_once('\0') {
        Some((before, _)) => Err(before.to_owned()),
        None if is_whole => Ok(text),
        None => Err(text),
    }
}
