//! Sorts any number of readings by time, in bounded memory.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    sync::Arc,
};

use jadeflow_flow::Timestamp;

use super::{input::bytes::ReadAt, series::Reading};

/// 32 MB of readings.
const RUN_READINGS: usize = 1 << 20;
const READING_BYTES: usize = 32;

/// Takes readings in any order. Each full run is sorted and moved to a temporary file.
pub struct Sorting {
    run_readings: usize,
    held: Vec<Reading>,
    spilled: Option<Arc<File>>,
    full_runs: usize,
}

/// The readings in order, which can be gone through any number of times.
pub struct Sorted(Sorting, Arc<[Reading]>);

/// One pass over sorted readings.
pub struct Merge {
    runs: Vec<Box<dyn Iterator<Item = io::Result<Reading>> + Send>>,
    /// The first reading of each run that has any left.
    heads: Vec<Option<Reading>>,
    order: BinaryHeap<Reverse<(Rank, usize)>>,
}

/// Readings of one time keep the order of their rows.
type Rank = (Timestamp, u64, u32);

impl Sorting {
    pub fn new() -> Self {
        Self { run_readings: RUN_READINGS, held: Vec::new(), spilled: None, full_runs: 0 }
    }

    pub fn push(&mut self, reading: Reading) -> io::Result<()> {
        self.held.push(reading);
        if self.held.len() < self.run_readings {
            return Ok(());
        }
        let file = match &mut self.spilled {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?.into()),
        };
        let mut file = BufWriter::new(&**file);
        self.held.sort_unstable_by_key(rank);
        self.held
            .drain(..)
            .try_for_each(|reading| file.write_all(encode(reading).as_flattened()))?;
        self.full_runs += 1;
        file.flush()
    }

    pub fn finish(mut self) -> Sorted {
        self.held.sort_unstable_by_key(rank);
        let last_run = std::mem::take(&mut self.held).into();
        Sorted(self, last_run)
    }
}

impl Sorted {
    pub fn len(&self) -> usize {
        self.0.full_runs * self.0.run_readings + self.1.len()
    }

    pub fn merge(&self) -> io::Result<Merge> {
        let (Sorting { run_readings, spilled, full_runs, .. }, last) = (&self.0, self.1.clone());
        let last = Box::new((0..last.len()).map(move |index| Ok(last[index])));
        let mut merge = Merge { runs: vec![last], heads: Vec::new(), order: BinaryHeap::new() };
        for (run, file) in (0..*full_runs).zip(spilled.iter().cycle()) {
            let start = (run * run_readings * READING_BYTES) as u64;
            let mut file = BufReader::new(ReadAt::new(file.clone(), start));
            merge.runs.push(Box::new((0..*run_readings).map(move |_| decode(&mut file))));
        }
        merge.heads.resize(merge.runs.len(), None);
        (0..merge.runs.len()).try_for_each(|run| merge.advance(run))?;
        Ok(merge)
    }
}

impl Merge {
    /// The next `count` readings, or as many as are left.
    pub fn take(&mut self, count: usize) -> io::Result<Vec<Reading>> {
        let mut readings = Vec::new();
        while readings.len() < count
            && let Some(Reverse((_, run))) = self.order.pop()
        {
            readings.extend(self.heads[run]);
            self.advance(run)?;
        }
        Ok(readings)
    }

    fn advance(&mut self, run: usize) -> io::Result<()> {
        self.heads[run] = self.runs[run].next().transpose()?;
        self.order.extend(self.heads[run].map(|head| Reverse((rank(&head), run))));
        Ok(())
    }
}

fn rank(reading: &Reading) -> Rank {
    (reading.time, reading.ordinal, reading.series)
}

fn encode(Reading { series, time, value, ordinal }: Reading) -> [[u8; 8]; READING_BYTES / 8] {
    [series.into(), time.0.cast_unsigned(), value.to_bits(), ordinal].map(u64::to_le_bytes)
}

fn decode(file: &mut impl Read) -> io::Result<Reading> {
    let mut words = [[0; 8]; READING_BYTES / 8];
    file.read_exact(words.as_flattened_mut())?;
    let [series, time, value, ordinal] = words.map(u64::from_le_bytes);
    let (time, value) = (Timestamp(time.cast_signed()), f64::from_bits(value));
    Ok(Reading { series: series as u32, time, value, ordinal })
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::vec,
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn each_pass_is_a_stable_sort(times in vec(-20..20_i64, 0..200), run_readings in 1..250_usize) {
            let reading = |(time, row): (&i64, u32)| {
                Reading { series: row % 3, time: Timestamp(*time), value: row.into(), ordinal: row.into() }
            };
            let mut readings = Vec::from_iter(times.iter().zip(0..).map(reading));
            let mut sorting = Sorting { run_readings, ..Sorting::new() };
            readings.iter().try_for_each(|reading| sorting.push(*reading))?;
            readings.sort_by_key(|reading| reading.time);
            let sorted = sorting.finish();
            prop_assert_eq!(sorted.len(), readings.len());
            for _ in 0..2 {
                let mut merge = sorted.merge()?;
                let found = [merge.take(7)?, merge.take(usize::MAX)?].concat();
                prop_assert!(found.into_iter().map(encode).eq(readings.iter().copied().map(encode)));
            }
        }
    }
}
