//! Text, escaped for each format.

pub fn push_csv(output: &mut Vec<u8>, text: &str) {
    // Some spreadsheets split at semicolons and tabs, which would start a new cell.
    const IS_SPECIAL: [bool; 256] = {
        let (mut table, mut special) = ([false; 256], b",;\t\"\n\r".as_slice());
        while let [byte, rest @ ..] = special {
            (table[*byte as usize], special) = (true, rest);
        }
        table
    };
    let needs_quotes = text.bytes().any(|byte| IS_SPECIAL[usize::from(byte)]);
    output.extend(needs_quotes.then_some(b'"'));
    output.extend(is_formula(text).then_some(b'\''));
    if needs_quotes {
        for piece in text.as_bytes().split_inclusive(|byte| *byte == b'"') {
            output.extend_from_slice(piece);
            output.extend(piece.ends_with(b"\"").then_some(b'"'));
        }
        output.push(b'"');
    } else {
        output.extend_from_slice(text.as_bytes());
    }
}

pub fn push_json(output: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(output, text).expect("a vector takes any text");
}

/// Whether a spreadsheet would run it, so that CSV has an apostrophe before it.
pub fn is_formula(text: &str) -> bool {
    let is_number = || text.parse().is_ok_and(f64::is_finite);
    // East Asian spreadsheets also take the full-width signs.
    text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && !is_number()
}
