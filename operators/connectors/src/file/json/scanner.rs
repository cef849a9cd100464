//! Finds the items of a JSON document's arrays, in flat memory.
//!
//! It judges only brackets and quotes. A parser would give up the whole file for one bad record.

use std::io::{self, BufRead};

use crate::file::input::{bytes::over_limit, chunks::MAX_LINE_BYTES};

pub const MAX_DEPTH: usize = 64;

pub struct Scanner<R> {
    input: R,
    /// Whether an object at the top is an item, and not searched for arrays.
    takes_top_objects: bool,
    /// The arrays and objects around the items, each with the length of the path outside it.
    levels: Vec<(u8, usize)>,
    /// The keys that lead to the latest item, joined by dots.
    pub path: String,
    /// How many arrays and objects have begun at the top.
    pub roots: u64,
    /// Counted from 1.
    pub line: u64,
    /// The brackets that are open within an item.
    brackets: Vec<u8>,
}

impl<R: BufRead> Scanner<R> {
    pub fn new(input: R, takes_top_objects: bool) -> Self {
        let (levels, path, brackets) = Default::default();
        Self { input, takes_top_objects, levels, path, roots: 0, line: 1, brackets }
    }

    /// Whether some array or object has not been closed.
    pub fn is_inside(&self) -> bool {
        !self.levels.is_empty()
    }

    /// Puts the next item into `item`, on one line, and returns the line on which it starts.
    pub fn next(&mut self, item: &mut Vec<u8>) -> io::Result<Option<u64>> {
        item.clear();
        while let Some(&byte) = self.input.fill_buf()?.first() {
            let around = self.levels.last().map(|(bracket, _)| *bracket);
            let is_item = around.map_or(byte != b'{' || self.takes_top_objects, |at| at == b'[');
            match byte {
                b'\n' => self.line += 1,
                b' ' | b'\t' | b'\r' | b',' | b':' => {}
                b']' | b'}' => self.path.truncate(self.levels.pop().map_or(0, |(_, kept)| kept)),
                b'[' => self.enter(byte, item)?,
                b'{' if !is_item => self.enter(byte, item)?,
                _ => {
                    let line = self.line;
                    item.clear();
                    self.take_value(item)?;
                    if is_item {
                        return Ok(Some(line));
                    }
                    continue;
                }
            }
            self.input.consume(1);
        }
        Ok(None)
    }

    /// Within an object, the value that was last taken is this one's `key`.
    fn enter(&mut self, bracket: u8, key: &[u8]) -> io::Result<()> {
        if self.levels.len() == MAX_DEPTH {
            let line = self.line;
            return Err(over_limit(format!("line {line}: JSON may nest at most {MAX_DEPTH} deep")));
        }
        let outside = self.path.len();
        match self.levels.last() {
            None => self.roots += 1,
            Some((b'{', _)) => {
                self.path += if outside > 0 { "." } else { "" };
                self.path += String::from_utf8_lossy(key).trim().trim_matches('"');
            }
            Some(_) => {}
        }
        self.levels.push((bracket, outside));
        Ok(())
    }

    /// Takes an object or a scalar. One that is broken ends where the next seems to begin.
    fn take_value(&mut self, value: &mut Vec<u8>) -> io::Result<()> {
        let (first_line, brackets) = (self.line, &mut self.brackets);
        let (mut is_quoted, mut is_escaped, mut previous) = (false, false, 0);
        brackets.clear();
        loop {
            let text = self.input.fill_buf()?;
            let mut end = text.is_empty().then_some(0);
            let mut has_breaks = false;
            for (at, &byte) in text.iter().enumerate() {
                if is_quoted && byte != b'\n' {
                    (is_quoted, is_escaped) =
                        (is_escaped || byte != b'"', !is_escaped && byte == b'\\');
                    continue;
                }
                let innermost = brackets.last().copied();
                match byte {
                    b'"' => is_quoted = true,
                    b',' | b':' | b'\n' | b'\r' | b']' | b'}' if innermost.is_none() => {
                        end = Some(at);
                    }
                    b'\n' | b'\r' => {
                        self.line += u64::from(byte == b'\n');
                        (is_quoted, is_escaped, has_breaks) = (false, false, true);
                        continue;
                    }
                    b' ' | b'\t' => continue,
                    b'{' if innermost == Some(b'{') && previous != b':' => end = Some(at),
                    b']' if brackets.len() == 1 => end = Some(at),
                    b'{' | b'[' => brackets.push(byte),
                    b'}' | b']' => {
                        brackets.pop();
                        end = brackets.is_empty().then_some(at + 1);
                    }
                    _ => {}
                }
                if end.is_some() {
                    break;
                }
                previous = byte;
            }
            let (start, taken) = (value.len(), end.unwrap_or(text.len()));
            value.extend_from_slice(&text[..taken]);
            self.input.consume(taken);
            if has_breaks || memchr::memchr(b'\r', &value[start..]).is_some() {
                let breaks = value[start..].iter_mut().filter(|b| matches!(b, b'\n' | b'\r'));
                breaks.for_each(|byte| *byte = b' ');
            }
            if value.len() > MAX_LINE_BYTES {
                let cause = format!("line {first_line}: a record may be at most 1 MiB long");
                return Err(over_limit(cause));
            }
            if end.is_some() {
                return Ok(());
            }
        }
    }
}
