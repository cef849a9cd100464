//! What becomes of a row, and how to say why.

use jadeflow_flow::Reject;

use super::{block::Row, flaw::Flaw, table::Table};

/// How much of a rejected row is kept.
const MAX_TEXT_BYTES: usize = 4 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Kept,
    /// It does not meet the condition, so its other cells do not matter.
    Unwanted,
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
            let name = &table.layout.names[column];
            let mut reason = format!("{} in column {name:?} {flaw}", quote(&cell));
            let is_type =
                matches!(flaw, Flaw::NotNumber | Flaw::Code | Flaw::NotBoolean | Flaw::NotTime);
            if is_type && table.is_guessed(column) {
                reason += "; if the column holds text, say so in `types`";
            }
            reason
        }
        _ if row.width() == 0 => table.layout.syntax.fault(row.written()),
        _ => {
            let (found, expected) = (row.width(), table.columns().len());
            format!("expected {expected} cells, as in the header, but found {found}")
        }
    };
    let written = String::from_utf8_lossy(row.written());
    let text = written[..written.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
    Reject { place: format!("{}:{}", table.file.name, row.line()), reason, text }
}

/// A cell for a message: short, and with no control characters.
pub fn quote(cell: &[u8]) -> String {
    const SHOWN_BYTES: usize = 60;
    let shown = String::from_utf8_lossy(&cell[..cell.len().min(SHOWN_BYTES)]);
    format!("{shown:?}{}", if cell.len() > SHOWN_BYTES { "…" } else { "" })
}
