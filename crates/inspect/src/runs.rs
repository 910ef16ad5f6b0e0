//! Finds long stretches of base64, in either alphabet.

use std::ops::Range;

/// Each of at least `least` characters. Prose is skipped in strides of about that length.
pub(crate) fn base64_runs(text: &[u8], least: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        while let Some(gap) =
            text.get(start..start + least)?.iter().rposition(|byte| !is_base64(*byte))
        {
            start += gap + 1;
        }
        let run =
            start..start + text.get(start..)?.iter().take_while(|byte| is_base64(**byte)).count();
        start = run.end;
        Some(run)
    })
}

pub(crate) fn is_base64(byte: u8) -> bool {
    const ALPHABET: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0_u8);
        while byte < 128 {
            if let (_, [slot, ..]) = table.split_at_mut(byte as usize) {
                *slot = byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_');
            }
            byte += 1;
        }
        table
    };
    ALPHABET.get(usize::from(byte)) == Some(&true)
}
