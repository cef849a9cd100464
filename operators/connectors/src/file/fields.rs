//! Finds the columns of a file of JSON Lines, which has no header to name them.

use std::sync::Arc;

use jadeflow_flow::Error;

use super::{
    jsonl::Fields,
    layout::{Layout, MAX_COLUMNS, is_same_name, too_many_columns},
    records::{Records, Syntax},
    text::TextFile,
};

const SAMPLE_BYTES: usize = 1 << 20;

/// Takes the fields at the top of `file`, and reads on while any `expected` name has not come.
pub fn detect(file: &TextFile, mut expected: Vec<&String>) -> Result<Layout, Error> {
    let mut lines = Records::open(file, Syntax::Jsonl(Arc::default()), 1)?;
    let (mut fields, mut sampled, mut first_fault) = (Fields::default(), 0, None);
    while (sampled < SAMPLE_BYTES || !expected.is_empty())
        && let Some(block) = lines.next()?
    {
        let known = fields.names().len();
        for row in block.rows() {
            sampled += row.written().len();
            if let Err(fault) = fields.learn(row.written()) {
                first_fault.get_or_insert((row.line(), fault));
            }
            if fields.names().len() > MAX_COLUMNS {
                return Err(too_many_columns(file, row.line()));
            }
        }
        let new = &fields.names()[known..];
        expected.retain(|wanted| !new.iter().any(|name| is_same_name(name, wanted)));
    }
    let name = &file.name;
    // An array or an indented object may have some lines that pass for rows.
    match first_fault {
        Some((line, fault)) if fields.names().is_empty() || is_document(file)? => {
            Err(Error::Input(format!(
                "{name} is not JSON Lines, with one whole object on each line; line {line}: {fault}"
            )))
        }
        _ if fields.names().is_empty() => Err(Error::Input(format!("{name} is empty"))),
        _ => {
            let names = fields.names().to_vec();
            Ok(Layout { syntax: Syntax::Jsonl(Arc::new(fields)), names, first_line: 1 })
        }
    }
}

fn is_document(file: &TextFile) -> Result<bool, Error> {
    let top = Records::open(file, Syntax::Jsonl(Arc::default()), 1)?.next()?;
    Ok(top.is_some_and(|top| matches!(top.row(0).written().trim_ascii(), b"{" | [b'[', ..])))
}
