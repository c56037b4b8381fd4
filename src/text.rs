//! Text that comes from outside, and text that goes out to people.

use std::io::Read;

use jiff::SignedDuration;

/// Decodes UTF-8, or the UTF-16 that PowerShell writes, and drops a byte order mark.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed).then(|| text.into_owned())
}

/// Reads one byte past `limit`, so that the caller can refuse what is too large.
pub fn read_capped(source: impl Read, limit: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Escapes what could move a terminal's cursor, forge a log line or reorder text.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Printable, and cut to `limit` characters.
pub fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}...", printable(&text[..end])),
        None => printable(text),
    }
}

/// One word of a shell command.
pub fn quoted(word: &str) -> String {
    let word = printable(word);
    shlex::try_quote(&word).map_or_else(|_| String::new(), Into::into)
}

/// A span in its two largest units, as kubectl writes ages: `45s`, `3m20s`, `2h`, `4d3h`.
pub fn span(duration: SignedDuration) -> String {
    let seconds = duration.as_secs().max(0);
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm'), (1, 's')];
    let Some(pair) = units.windows(2).find(|pair| seconds >= pair[0].0) else {
        return format!("{seconds}s");
    };
    let ((large, large_unit), (small, small_unit)) = (pair[0], pair[1]);
    match seconds % large / small {
        0 => format!("{}{large_unit}", seconds / large),
        rest => format!("{}{large_unit}{rest}{small_unit}", seconds / large),
    }
}

/// `1 Node`, `2 Nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    #[test]
    fn spans_keep_their_two_largest_units() {
        let cases = [(-5, "0s"), (59, "59s"), (60, "1m"), (200, "3m20s"), (7230, "2h")];
        for (seconds, text) in cases.into_iter().chain([(356_400, "4d3h")]) {
            assert_eq!(span(SignedDuration::from_secs(seconds)), text);
        }
    }

    #[test]
    fn terminal_escapes_and_line_breaks_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
        assert_eq!(excerpt("éééé", 2), "éé...");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_encoding_decodes_to_the_same_text(text in "[{a-z]\\PC{0,40}") {
            let marked = format!("\u{feff}{text}");
            let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [text.as_bytes(), marked.as_bytes(), &little, &big] {
                prop_assert_eq!(decode(bytes), Some(text.clone()));
            }
        }
    }
}
