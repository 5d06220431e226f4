//! Bounds the memory of the reviews under way. Each claims its part before it uses it, or is refused.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::refusal::{REVIEW_LIMIT, Refusal};

/// For all reviews together. The allocator may keep as much again, since each of two threads has its own free memory.
const TOTAL: usize = 48 << 20;
/// About what one JSON value takes once it is parsed.
const PER_VALUE: usize = 96;
/// About what it takes to add one entry to a container, up to the answer's text.
const PER_ENTRY: usize = 3 << 10;

static FREE: AtomicUsize = AtomicUsize::new(TOTAL);

/// A part of that memory. It is given back when dropped.
#[derive(Default)]
pub struct Claim(usize);

impl Claim {
    /// For the work on a patch that adds this many entries.
    pub fn for_entries(entries: usize) -> Result<Self, Refusal> {
        Self::of(entries.saturating_mul(PER_ENTRY))
    }

    pub fn of(bytes: usize) -> Result<Self, Refusal> {
        let mut claim = Self(0);
        claim.raise_to(bytes).map(|()| claim)
    }

    /// Raises it to this many bytes, if enough stay free. So large reviews leave room for ordinary ones.
    pub fn raise_to(&mut self, bytes: usize) -> Result<(), Refusal> {
        if bytes > REVIEW_LIMIT {
            return Err(Refusal::TooComplex);
        }
        let more = bytes.saturating_sub(self.0);
        let rest = |free: usize| free.checked_sub(more).filter(|rest| *rest >= bytes.min(TOTAL - REVIEW_LIMIT));
        FREE.fetch_update(Relaxed, Relaxed, rest).map_err(|_| Refusal::Busy)?;
        self.0 += more;
        Ok(())
    }

    /// Raises it to what this body takes once it is parsed.
    pub fn raise_for(&mut self, body: &[u8]) -> Result<(), Refusal> {
        self.raise_to(body.len() + count_values(body) * PER_VALUE)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        FREE.fetch_add(self.0, Relaxed);
    }
}

/// Counts the commas and opening brackets outside strings. Each value follows one.
fn count_values(json: &[u8]) -> usize {
    let (mut values, mut in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b',' | b'{' | b'[' => values += usize::from(!in_string),
            _ => {}
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_holds_no_values() {
        assert_eq!(count_values(br#"{"a,\"{":[1,"\\",{}]}"#), 5);
    }

    #[test]
    fn large_reviews_are_refused_while_ordinary_ones_still_fit_and_until_one_ends() {
        let claim = |bytes| Claim::of(bytes).ok();
        let mut large = Vec::from_iter(std::iter::from_fn(|| claim(10_000_000)));
        assert_eq!(large.len(), 4);
        assert!(claim(100_000).is_some());
        large.pop();
        assert!(claim(10_000_000).is_some());
    }
}
