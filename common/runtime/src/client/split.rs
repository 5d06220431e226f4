//! Cuts a JSON list into its items as it arrives, so that only one is in memory at a time.
//!
//! serde_json cannot do this: it has no way to stop at the end of a piece and go on when the next one arrives.

/// Nesting inside `{"items": [`. The only array at the top of a list is its items.
const ITEMS: usize = 2;

/// Takes a list's bytes in pieces of any size.
#[derive(Default)]
pub(super) struct Splitter {
    /// The list so far, less its items.
    envelope: Vec<u8>,
    /// The start of an item that began in an earlier piece.
    item: Vec<u8>,
    depth: usize,
    in_items: bool,
    in_string: bool,
    escaped: bool,
}

impl Splitter {
    /// Calls `each` with every item that ends in this piece.
    pub fn push(&mut self, piece: &[u8], each: &mut dyn FnMut(&[u8])) {
        // `from` is the first byte that is not yet in the envelope, in an item, or dropped.
        let (mut from, mut at) = (0, 0);
        while at < piece.len() {
            if self.in_string {
                at += self.skip_string(&piece[at..]);
                continue;
            }
            let byte = piece[at];
            match byte {
                b'"' => self.in_string = true,
                b'{' | b'[' => {
                    if self.in_items && self.depth == ITEMS {
                        from = at;
                    } else if byte == b'[' && self.depth == ITEMS - 1 {
                        self.envelope.extend_from_slice(&piece[from..=at]);
                        self.in_items = true;
                    }
                    self.depth += 1;
                }
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    if self.in_items && self.depth == ITEMS {
                        self.item.extend_from_slice(&piece[from..=at]);
                        each(&self.item);
                        self.item.clear();
                    } else if self.in_items && self.depth < ITEMS {
                        (self.in_items, from) = (false, at);
                    }
                }
                _ => {}
            }
            at += 1;
        }
        if !self.in_items {
            self.envelope.extend_from_slice(&piece[from..]);
        } else if self.depth > ITEMS {
            self.item.extend_from_slice(&piece[from..]);
        }
    }

    /// The list with no items. It is valid JSON only if the whole list arrived.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    /// Advances within a string, and says by how many bytes.
    fn skip_string(&mut self, rest: &[u8]) -> usize {
        if std::mem::take(&mut self.escaped) {
            return 1;
        }
        let Some(at) = memchr::memchr2(b'"', b'\\', rest) else { return rest.len() };
        self.escaped = rest[at] == b'\\';
        self.in_string = self.escaped;
        at + 1
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use serde_json::{Value, from_slice, json};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_list_in_pieces_of_any_size_gives_its_items(
            texts in vec(r#"[\[\]{}"\\,aé\n]{0,8}"#, 0..6), size in 1..60_usize, pretty: bool,
        ) {
            let items: Vec<_> = texts.iter().map(|text| json!({text: [{"a": text}, [text]], "items": []})).collect();
            let list = |items: &[Value]| json!({"apiVersion": "[", "items": items, "metadata": {"continue": texts}});
            let text = if pretty { format!("{:#}", list(&items)) } else { list(&items).to_string() };
            let (mut splitter, mut found) = (Splitter::default(), Vec::<Value>::new());
            for piece in text.as_bytes().chunks(size) {
                prop_assert!(from_slice::<Value>(splitter.envelope()).is_err(), "a partial list looks whole");
                splitter.push(piece, &mut |item| found.push(from_slice(item).unwrap()));
            }
            prop_assert_eq!(found, items);
            prop_assert_eq!(from_slice::<Value>(splitter.envelope()).unwrap(), list(&[]));
        }
    }
}
