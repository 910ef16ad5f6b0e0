//! Finds the places where any of a few hundred literals may stand.
//!
//! The `aho-corasick` crate's fast search takes too few literals, and its automaton takes too long to
//! build for a process that makes one call. Here each literal is known by its rarest four bytes.

/// Letters from the most common to the least. Anything else is rarer still.
const COMMON: &[u8] = b" etaoinsrlcdhupmfgywbv";
/// What may follow a literal of three bytes.
const FOLLOWERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789_-:";

pub(crate) struct Sieve {
    /// Whether any gram has this hash.
    table: Box<[bool; 1 << 16]>,
    /// Each gram, its literal's number and its offset in that. Sorted.
    grams: Vec<(u32, usize, usize)>,
}

impl Sieve {
    /// Each literal has at least three bytes.
    pub fn new<'a>(literals: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut grams = Vec::with_capacity(1024);
        for (number, literal) in literals.enumerate() {
            let rarity =
                |byte: &u8| COMMON.iter().position(|it| it == byte).unwrap_or(COMMON.len());
            let windows = (0..).zip(literal.windows(4).filter_map(<[u8]>::first_chunk));
            match (
                windows.max_by_key(|(_, window)| window.iter().map(rarity).sum::<usize>()),
                literal,
            ) {
                (Some((offset, window)), _) => grams.push((gram(*window), number, offset)),
                (None, &[a, b, c]) => {
                    grams.extend(FOLLOWERS.iter().map(|&d| (gram([a, b, c, d]), number, 0)))
                }
                (None, _) => {}
            }
        }
        grams.sort_unstable();
        let mut table = Box::new([false; 1 << 16]);
        for (gram, ..) in &grams {
            table.get_mut(hash(*gram)).into_iter().for_each(|slot| *slot = true);
        }
        Self { table, grams }
    }

    /// Calls `found` with a literal's number and where it would start. Case is ignored, and the rest
    /// of the literal is still to be compared.
    pub fn search(&self, text: &[u8], mut found: impl FnMut(usize, usize)) {
        let passes = |window: &[u8]| {
            window
                .first_chunk()
                .is_some_and(|bytes| self.table.get(hash(gram(*bytes))) == Some(&true))
        };
        let mut start = 0;
        while start < text.len() {
            let rest = text.get(start..).unwrap_or_default();
            // Eight places are tested with one branch.
            let block = rest.first_chunk::<11>();
            if block.is_none_or(|block| {
                block.windows(4).fold(false, |any, window| any | passes(window))
            }) {
                for (at, window) in
                    (start..start + 8).zip(rest.windows(4)).filter(|(_, it)| passes(it))
                {
                    self.look_up(window, at, &mut found);
                }
            }
            start += 8;
        }
    }

    fn look_up(&self, window: &[u8], at: usize, found: &mut impl FnMut(usize, usize)) {
        let wanted = window.first_chunk().map_or(0, |bytes| gram(*bytes));
        let first = self.grams.partition_point(|(gram, ..)| *gram < wanted);
        for (_, number, offset) in
            self.grams.iter().skip(first).take_while(|(gram, ..)| *gram == wanted)
        {
            at.checked_sub(*offset).into_iter().for_each(|start| found(*number, start));
        }
    }
}

fn gram(bytes: [u8; 4]) -> u32 {
    u32::from_le_bytes(bytes) | 0x2020_2020
}

fn hash(gram: u32) -> usize {
    (gram.wrapping_mul(0x9e37_79b1) >> 16) as usize
}
