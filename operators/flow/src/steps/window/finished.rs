//! Windows that each have edges of their own, on their way out.

use std::ops::Range;

use super::measures::Measures;
use crate::{BATCH_ROWS, Batch, Error, Output, Timestamp, steps::keys::Keys};

pub(super) struct Finished {
    pub slot: u32,
    pub span: Range<Timestamp>,
    pub group: u32,
}

/// Emits a row for each window, and closes their groups.
pub(super) fn emit(
    windows: &[Finished],
    keys: &Keys,
    measures: &mut Measures,
    output: &mut Output,
) -> Result<(), Error> {
    for windows in windows.chunks(BATCH_ROWS) {
        let groups = Vec::from_iter(windows.iter().map(|window| window.group));
        let mut columns = keys.to_columns(windows.iter().map(|window| window.slot).collect());
        columns.push(Vec::from_iter(windows.iter().map(|window| window.span.start)).into());
        columns.push(Vec::from_iter(windows.iter().map(|window| window.span.end)).into());
        columns.extend(measures.finish(&groups));
        measures.close(groups);
        output.emit(Batch::new(columns))?;
    }
    Ok(())
}
