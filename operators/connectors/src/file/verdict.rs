//! What becomes of a row, and how to say why.

use jadeflow_flow::Reject;

use super::{
    block::Row, flaw::Flaw, input::text::TextFile, json::document::Numbered, records::misaligned,
    table::Table,
};

/// How much of a rejected row is kept.
const MAX_TEXT_BYTES: usize = 4 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Kept,
    /// It does not meet the condition, so its other cells do not matter.
    Unwanted,
    /// It stands for a time that the clocks skipped, and has no value, so nothing is wrong.
    Void,
    /// It cannot be split, or its cells do not line up with the header.
    Misshapen,
    Flawed {
        column: u16,
        flaw: Flaw,
    },
}

impl Verdict {
    pub fn flawed(column: usize, flaw: Flaw) -> Self {
        Self::Flawed { column: column as u16, flaw }
    }
}

/// Says why `row` is left out.
pub fn describe(table: &Table, row: Row<'_>, verdict: Verdict) -> Reject {
    let reason = match verdict {
        Verdict::Flawed { column, flaw } => {
            let column = usize::from(column);
            let mut cell = row.cell(column).to_vec();
            if let Some(clock) = table.clock.filter(|_| table.schema.time == Some(column)) {
                cell.extend(b" ".iter().chain(row.cell(clock)));
            }
            let name = match table.spread_columns() {
                Some([label, value]) if column == value => String::from_utf8_lossy(row.cell(label)),
                _ => table.name_of(column).into(),
            };
            let mut reason = format!("{} in column {name:?} {flaw}", quote(&cell));
            let is_type =
                matches!(flaw, Flaw::NotNumber | Flaw::Code | Flaw::NotBoolean | Flaw::NotTime);
            if is_type && table.is_guessed(column) {
                reason += "; if the column holds text, say so in `types`";
            }
            reason
        }
        _ if row.width() == 0 => table.syntax(row.part()).fault(row.written()),
        _ => misaligned(table.columns().len(), row.width()),
    };
    let file = &table.parts[row.part()].file;
    let record = file.format.is_document().then(|| Numbered::read(row.written()).record);
    let written = String::from_utf8_lossy(record.unwrap_or(row.written()));
    let text = written[..written.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
    Reject { place: format!("{}:{}", file.name, line_in_file(file, row)), reason, text }
}

/// The line on which someone who opens `file` finds `row`.
pub fn line_in_file(file: &TextFile, row: Row<'_>) -> u64 {
    let stated = || str::from_utf8(Numbered::read(row.written()).line).ok()?.parse().ok();
    file.format.is_document().then(stated).flatten().unwrap_or(row.line())
}

/// A cell for a message: short, and with no control characters.
pub fn quote(cell: &[u8]) -> String {
    const SHOWN_BYTES: usize = 60;
    let shown = String::from_utf8_lossy(&cell[..cell.len().min(SHOWN_BYTES)]);
    format!("{shown:?}{}", if cell.len() > SHOWN_BYTES { "…" } else { "" })
}
