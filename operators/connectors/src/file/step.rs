//! Finds the usual time between two readings of a series.

use std::{collections::BTreeMap, time::Duration};

use jadeflow_flow::{Error, Length, Rejects, Timestamp};

use super::{mapping::Mapping, reader::Reader, sieve::series_of, table::Table};
use crate::day::DAY;

/// How many rows are sorted at a time.
const SLAB_ROWS: usize = 1 << 20;
/// Stamps with this many different steps have no usual one.
const MAX_STEPS: usize = 1 << 16;
/// Months differ in length, so no length can be subtracted for them.
const LONGEST_STEP: u64 = 27 * DAY as u64;

/// How often a step was taken, in all and in a row.
#[derive(Default)]
struct Tally {
    count: usize,
    longest_run: usize,
}

/// The step that most readings take, unless another one holds for a stretch of the file.
pub fn usual(table: &Table) -> Result<Length, Error> {
    let mapping = Mapping::new(table, Vec::from_iter(table.schema.time))?;
    let mut reader = Reader::new(&mapping, Timestamp::MAX, 1)?;
    let (mut slab, mut steps) = (Vec::new(), BTreeMap::new());
    while steps.len() < MAX_STEPS
        && let Some(rows) = reader.next(&mut Rejects::default())?
    {
        let series = rows.kept().map(|row| series_of(row, &table.schema.keys));
        slab.extend(series.zip(rows.batch.columns()[0].times().iter().copied()));
        if slab.len() >= SLAB_ROWS {
            count_steps(&mut slab, &mut steps);
        }
    }
    count_steps(&mut slab, &mut steps);

    let total: usize = steps.values().map(|tally| tally.count).sum();
    let length = |step: u64| Length::from(Duration::from_nanos(step));
    // Gaps come singly. A step that comes again and again is another interval.
    let holds = |tally: &Tally| {
        tally.longest_run >= 12 || tally.longest_run >= 3 && 20 * tally.count >= total
    };
    let usual =
        steps.iter().find(|(step, tally)| 2 * tally.count > total && **step <= LONGEST_STEP);
    let rival =
        steps.iter().find(|(step, tally)| Some(*step) != usual.map(|u| u.0) && holds(tally));
    let doubt = match (usual, rival) {
        (Some((step, _)), None) => return Ok(length(*step)),
        (Some((step, _)), Some((other, _))) => {
            format!("steps of both {} and {}", length(*step), length(*other))
        }
        (None, _) => "no usual step".to_owned(),
    };
    let name = table.name();
    Err(Error::at(
        &["stamp"],
        format!("{name} has {doubt}, so a stamp at the end needs `interval`, such as \"15m\""),
    ))
}

/// Empties `slab` into `steps`, which are in nanoseconds.
fn count_steps(slab: &mut Vec<(u64, Timestamp)>, steps: &mut BTreeMap<u64, Tally>) {
    slab.sort_unstable();
    slab.dedup();
    for series in slab.chunk_by(|one, next| one.0 == next.0) {
        let taken = series.array_windows().map(|[one, next]| next.1.0.abs_diff(one.1.0));
        for run in Vec::from_iter(taken).chunk_by(u64::eq) {
            let tally = steps.entry(run[0]).or_default();
            (tally.count, tally.longest_run) =
                (tally.count + run.len(), tally.longest_run.max(run.len()));
        }
    }
    slab.clear();
}
