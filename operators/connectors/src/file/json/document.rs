//! Turns a JSON document's records into numbered lines.
//!
//! Each is the line on which the record starts in the file, a space, and the record. For one that
//! is known to be bad, `!`, the reason and a tab come before the record.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
};

use super::scanner::Scanner;
use crate::file::{
    input::{bytes::malformed, chunks::CHUNK_BYTES, generated},
    stamp::is_stamp,
};

type Text = Box<dyn Read + Send>;

/// The records in the array at `path`. With no path, objects at the top are records too.
pub fn as_lines(text: Text, path: String) -> Text {
    convert(text, path, |record, _, output| output.write_all(record))
}

/// As [`as_lines`], where `write` takes each record with the number of its outermost array.
pub fn convert(
    text: Text,
    path: String,
    mut write: impl FnMut(&[u8], u64, &mut Vec<u8>) -> io::Result<()> + Send + 'static,
) -> Text {
    let mut scanner = Scanner::new(BufReader::with_capacity(CHUNK_BYTES, text), path.is_empty());
    let mut record = Vec::new();
    generated::reader(move |output| {
        while output.len() < CHUNK_BYTES / 8 {
            let Some(line) = scanner.next(&mut record)? else {
                if scanner.is_inside() {
                    write!(output, "{} ", scanner.line)?;
                    write_fault("the document ends before its closing bracket", b"", output)?;
                }
                return Ok(false);
            };
            if scanner.path == path {
                let start = output.len();
                output.extend(itoa::Buffer::new().format(line).bytes().chain(*b" "));
                let numbered = output.len();
                write(&record, scanner.roots, output)
                    .map_err(|cause| malformed(format!("line {line}: {cause}")))?;
                if output.len() == numbered { output.truncate(start) } else { output.push(b'\n') }
            }
        }
        Ok(true)
    })
}

pub fn write_fault(reason: &str, record: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    write!(output, "!{}\t", reason.replace(char::is_control, " "))?;
    output.write_all(record)
}

/// The parts of a numbered line.
pub struct Numbered<'a> {
    pub line: &'a [u8],
    pub fault: Option<&'a [u8]>,
    pub record: &'a [u8],
}

impl<'a> Numbered<'a> {
    #[inline]
    pub fn read(text: &'a [u8]) -> Self {
        let split = |text: &'a [u8], mark| {
            let at = text.iter().position(|byte| *byte == mark)?;
            Some((&text[..at], &text[at + 1..]))
        };
        let (line, rest) = split(text, b' ').unwrap_or((b"", text));
        match rest.strip_prefix(b"!").and_then(|rest| split(rest, b'\t')) {
            Some((fault, record)) => Self { line, fault: Some(fault), record },
            None => Self { line, fault: None, record: rest },
        }
    }
}

/// The path of the only array of objects, or else of the only one whose first object has a time.
pub fn find_records(text: Text) -> io::Result<String> {
    const MOST_LISTED: usize = 40;
    let mut text = BufReader::with_capacity(CHUNK_BYTES, text);
    if text.fill_buf()?.trim_ascii_start().starts_with(b"[") {
        return Ok(String::new());
    }
    let (mut scanner, mut record, mut arrays) =
        (Scanner::new(text, false), Vec::new(), BTreeMap::new());
    while arrays.len() < MOST_LISTED && scanner.next(&mut record)?.is_some() {
        if record.starts_with(b"{") && !arrays.contains_key(&scanner.path) {
            arrays.insert(scanner.path.clone(), has_time(&record));
        }
    }
    if arrays.values().any(|has_time| *has_time) {
        arrays.retain(|_, has_time| *has_time);
    }
    let mut paths = Vec::from_iter(arrays.into_keys());
    if paths.len() > 1 {
        let (first, all) = (&paths[0], paths.join(", "));
        return Err(malformed(format!(
            "it has several arrays of records ({all}); choose one, as in records = \"{first}\""
        )));
    }
    Ok(paths.pop().unwrap_or_default())
}

fn has_time(record: &[u8]) -> bool {
    let in_quotes = record.split(|byte| *byte == b'"');
    let bare = record.split(|byte| b":,} ".contains(byte));
    in_quotes.chain(bare).any(is_stamp)
}
