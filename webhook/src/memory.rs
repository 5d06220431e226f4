//! Bounds the memory of the reviews under way. Each claims its part before it uses it, or is refused.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::refusal::{Refusal, VALUE_LIMIT};

/// For all bodies and what is parsed of them. Two threads work out patches, whose size has a limit of its own.
const TOTAL: usize = 64 << 20;
/// About what one JSON value takes once it is parsed.
const PER_VALUE: usize = 96;

static FREE: AtomicUsize = AtomicUsize::new(TOTAL);

/// One review's part. It is given back when dropped.
#[derive(Default)]
pub struct Claim(usize);

impl Claim {
    /// Raises it to this many bytes, if at least as many stay free. So large reviews leave room for ordinary ones.
    pub fn raise_to(&mut self, bytes: usize) -> Result<(), Refusal> {
        if bytes > self.0 {
            let rest = |free: usize| free.checked_sub(bytes - self.0).filter(|rest| *rest >= bytes.min(TOTAL / 4));
            FREE.fetch_update(Relaxed, Relaxed, rest).map_err(|_| Refusal::Busy)?;
            self.0 = bytes;
        }
        Ok(())
    }

    /// Raises it to what this body takes once it is parsed.
    pub fn raise_for(&mut self, body: &[u8]) -> Result<(), Refusal> {
        let values = count_values(body);
        if values > VALUE_LIMIT {
            return Err(Refusal::TooManyValues);
        }
        self.raise_to(body.len() + values * PER_VALUE)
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
        let claim = |bytes| Some(Claim::default()).and_then(|mut claim| claim.raise_to(bytes).is_ok().then_some(claim));
        let mut large = Vec::from_iter(std::iter::from_fn(|| claim(10_000_000)));
        assert_eq!(large.len(), 5);
        assert!(claim(100_000).is_some());
        large.pop();
        assert!(claim(10_000_000).is_some());
    }
}
