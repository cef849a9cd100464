//! Text with `{column}` in it. What a column holds is escaped for its place, so it stays text.

use std::fmt::Write;

use jadeflow_flow::{Batch, Schema, Zone};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::display;

/// Where the text goes.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// Nothing in it has a meaning, as in a payload, or it is escaped later.
    Plain,
    Topic,
    Url,
    Header,
}

pub(crate) struct Template {
    /// Each column, with the text before it.
    pieces: Vec<(String, usize)>,
    end: String,
    place: Place,
    zone: Zone,
}

impl Template {
    /// `{{` and `}}` stand for braces.
    pub fn new(mut text: &str, place: Place, schema: &Schema) -> Result<Self, String> {
        let (mut pieces, mut literal) = (Vec::new(), String::new());
        while let Some((before, rest)) = text.split_once('{') {
            literal += &before.replace("}}", "}");
            if let Some(rest) = rest.strip_prefix('{') {
                literal.push('{');
                text = rest;
                continue;
            }
            let (name, rest) =
                rest.split_once('}').ok_or("a { is never closed; write {{ for one")?;
            pieces.push((
                std::mem::take(&mut literal),
                schema.find(name).map_err(|_| no_column(schema))?,
            ));
            text = rest;
        }
        let (end, zone) = (literal + &text.replace("}}", "}"), schema.zone.clone());
        Ok(Self { pieces, end, place, zone })
    }

    pub fn is_constant(&self) -> bool {
        self.pieces.is_empty()
    }

    /// The column, if it is nothing but one.
    pub fn sole_column(&self) -> Option<usize> {
        let [(before, column)] = &self.pieces[..] else { return None };
        (before.is_empty() && self.end.is_empty()).then_some(*column)
    }

    pub fn fill(&self, batch: &Batch, row: usize) -> String {
        const TOPIC: &AsciiSet = &CONTROLS.add(b'%').add(b'/').add(b'+').add(b'#').add(b'$');
        const URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
        const HEADER: &AsciiSet = &CONTROLS.add(b'%');
        let mut text = String::new();
        for (before, column) in &self.pieces {
            text += before;
            let cell = display(batch.columns()[*column].get(row), &self.zone).to_string();
            _ = match self.place {
                Place::Plain => text.write_str(&cell),
                Place::Url => write!(text, "{}", utf8_percent_encode(&cell, URL)),
                Place::Header => write!(text, "{}", utf8_percent_encode(&cell, HEADER)),
                // Brokers take letters of any script, but hang up on some other code points.
                Place::Topic => cell.split_inclusive(|_| true).try_for_each(|one| {
                    match one.chars().all(char::is_alphanumeric) {
                        true => text.write_str(one),
                        false => write!(text, "{}", utf8_percent_encode(one, TOPIC)),
                    }
                }),
            };
        }
        text + &self.end
    }
}

/// The name is not repeated, since it may be part of a secret that has braces.
fn no_column(schema: &Schema) -> String {
    let names = Vec::from_iter(schema.fields.iter().map(|field| field.name.as_str())).join(", ");
    format!("what stands in braces is none of the columns {names}; for a brace, write {{{{ or }}}}")
}
