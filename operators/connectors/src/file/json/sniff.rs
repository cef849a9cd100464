//! Tells the formats apart by a file's first text, since names and pipes do not.

use jiter::Jiter;

use super::{scanner::Scanner, senml};
use crate::format::Format;

pub fn format_of(top: &str) -> Format {
    let mut marks = top.chars().filter(|mark| !mark.is_whitespace());
    match (marks.next(), marks.next()) {
        (Some('['), Some('{' | '[' | ']')) => match first_record(top) {
            Some(record) if senml::is_record(&record) => Format::Senml,
            _ => Format::Json,
        },
        (Some('{'), Some('"' | '}')) if is_lines(top) => Format::Jsonl,
        (Some('{'), Some('"' | '}')) => Format::Json,
        _ => Format::Csv,
    }
}

fn is_lines(top: &str) -> bool {
    let is_object = |line: &str| {
        let mut json = Jiter::new(line.as_bytes()).with_allow_inf_nan();
        line.starts_with('{') && json.next_skip().and_then(|()| json.finish()).is_ok()
    };
    let mut lines = top.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    match (lines.next().unwrap_or_default(), lines.next()) {
        (only, None) => is_object(only) && first_record(only).is_none(),
        // One bad line may come first.
        (first, Some(second)) => is_object(first) || is_object(second) && !first.ends_with('['),
    }
}

/// The first object that lies in an array.
fn first_record(text: &str) -> Option<Vec<u8>> {
    let (mut scanner, mut record) = (Scanner::new(text.as_bytes(), false), Vec::new());
    while !record.starts_with(b"{") {
        scanner.next(&mut record).ok()??;
    }
    Some(record)
}
