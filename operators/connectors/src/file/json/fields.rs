//! Finds the columns of JSON, which has no header to name them.

use std::sync::Arc;

use jadeflow_flow::Error;

use super::lines::Fields;
use crate::{
    file::{
        input::text::TextFile,
        layout::{Layout, MAX_COLUMNS, is_same_name, too_many_columns},
        records::{Records, Syntax},
        verdict::line_in_file,
    },
    format::Format,
};

const SAMPLE_BYTES: usize = 1 << 20;

/// Takes the fields at the top of each file, and reads on while any `expected` name has not come.
pub fn detect(files: &[TextFile], mut expected: Vec<&String>) -> Result<Layout, Error> {
    let mut fields = Fields::new(files[0].format.is_document());
    for file in files {
        learn(file, &mut fields, &mut expected)?;
    }
    if fields.names().is_empty() {
        let cause = match &files[0].records[..] {
            "" => "is empty".to_owned(),
            path => format!("has no objects in an array at {path:?}; check `records`"),
        };
        return Err(Error::Input(format!("{} {cause}", files[0].name)));
    }
    let names = fields.names().to_vec();
    Ok(Layout { syntax: Syntax::Jsonl(Arc::new(fields)), names, first_line: 1 })
}

fn learn(file: &TextFile, fields: &mut Fields, expected: &mut Vec<&String>) -> Result<(), Error> {
    let mut lines = Records::open(file, Syntax::Jsonl(Arc::default()), 1)?;
    let (mut sampled, mut first_fault) = (0, None);
    while (sampled < SAMPLE_BYTES || !expected.is_empty())
        && let Some(block) = lines.next()?
    {
        let known = fields.names().len();
        for row in block.rows() {
            sampled += row.written().len();
            if let Err(fault) = fields.learn(row.written()) {
                first_fault.get_or_insert_with(|| (line_in_file(file, row), fault));
            }
            if fields.names().len() > MAX_COLUMNS {
                return Err(too_many_columns(file, line_in_file(file, row)));
            }
        }
        let new = &fields.names()[known..];
        expected.retain(|wanted| !new.iter().any(|name| is_same_name(name, wanted)));
    }
    let (Some((line, fault)), name) = (first_fault, &file.name) else { return Ok(()) };
    // An array or an indented object may have some lines that pass for rows.
    if file.format == Format::Jsonl && (fields.names().is_empty() || is_document(file)?) {
        return Err(Error::Input(format!(
            "{name} is not JSON Lines, with one whole object on each line; line {line}: {fault}"
        )));
    }
    if fields.names().is_empty() {
        return Err(Error::Input(format!("no record can be read; {name}:{line}: {fault}")));
    }
    Ok(())
}

fn is_document(file: &TextFile) -> Result<bool, Error> {
    let top = Records::open(file, Syntax::Jsonl(Arc::default()), 1)?.next()?;
    Ok(top.is_some_and(|top| matches!(top.row(0).written().trim_ascii(), b"{" | [b'[', ..])))
}
