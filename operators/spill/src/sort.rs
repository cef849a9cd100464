//! Sorts any number of rows by time, in bounded memory.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use jadeflow_flow::{Batch, Error, Sorter, Timestamp};

use crate::spool::{Place, Spool};

/// Takes rows in any order. Rows of one time keep their order of arrival.
#[derive(Clone)]
pub struct DiskSort {
    time_column: usize,
    run_rows: usize,
    sorter: Sorter,
    /// Sorted runs. There is no file until the first one.
    runs: Vec<VecDeque<Place>>,
    spool: Option<Spool>,
}

/// The rows of a [`DiskSort`], in order. A clone goes through the same rows again.
#[derive(Clone)]
pub struct Sorted {
    sort: DiskSort,
    /// For each run that goes on, the time up to which its rows have been loaded.
    loaded: BinaryHeap<Reverse<(Timestamp, usize)>>,
    ready: VecDeque<Batch>,
}

impl DiskSort {
    /// A sort for rows whose time is in that column.
    pub fn new(time_column: usize) -> Self {
        let sorter = Sorter::new(time_column);
        Self { time_column, run_rows: 1 << 18, sorter, runs: Vec::new(), spool: None }
    }

    /// Takes some rows.
    pub fn push(&mut self, batch: Batch) -> Result<(), Error> {
        self.sorter.push(batch);
        if self.sorter.held() < self.run_rows { Ok(()) } else { self.spill() }
    }

    /// Ends the input.
    pub fn finish(mut self) -> Result<Sorted, Error> {
        if self.spool.is_some() {
            self.spill()?;
        }
        let loaded = (0..self.runs.len()).map(|run| Reverse((Timestamp::NULL, run))).collect();
        Ok(Sorted { sort: self, loaded, ready: VecDeque::new() })
    }

    fn spill(&mut self) -> Result<(), Error> {
        let mut spool = self.spool.take().map_or_else(Spool::new, Ok)?;
        let mut run = VecDeque::new();
        self.sorter
            .release(Timestamp::MAX, |batch| spool.write(&batch).map(|at| run.push_back(at)))?;
        self.runs.push(run);
        self.spool = Some(spool);
        Ok(())
    }
}

impl Sorted {
    /// The next rows, with the latest of their times.
    pub fn next_batch(&mut self) -> Result<Option<(Batch, Timestamp)>, Error> {
        let DiskSort { time_column, sorter, runs, spool, .. } = &mut self.sort;
        let latest = |batch: &Batch| batch.columns()[*time_column].times()[batch.len() - 1];
        while self.ready.is_empty() && (sorter.held() > 0 || !self.loaded.is_empty()) {
            let (time, run) =
                self.loaded.pop().map_or((Timestamp::MAX, usize::MAX), |first| first.0);
            sorter.release_ranked((time, run as u64), |batch| {
                self.ready.push_back(batch);
                Ok(())
            })?;
            if let Some((spool, place)) =
                spool.as_mut().zip(runs.get_mut(run).and_then(VecDeque::pop_front))
            {
                let batch = spool.read(place)?;
                self.loaded.push(Reverse((latest(&batch), run)));
                sorter.push_ranked(batch, run as u64);
            }
        }
        Ok(self.ready.pop_front().map(|batch| (batch.clone(), latest(&batch))))
    }
}

#[cfg(test)]
mod tests {
    use jadeflow_flow::Texts;
    use proptest::{
        collection::vec,
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_is_a_stable_sort(times in vec(-20..20_i64, 0..300), batch_rows in 1..40_usize, run_rows in 1..400_usize) {
            let mut rows = Vec::from_iter(times.iter().zip(0..).map(|(t, n)| (Timestamp(*t), format!("row {n}"))));
            let mut sort = DiskSort { run_rows, ..DiskSort::new(0) };
            for rows in rows.chunks(batch_rows) {
                let times = Vec::from_iter(rows.iter().map(|row| row.0)).into();
                sort.push(Batch::new(vec![times, Texts::from_iter(rows.iter().map(|row| &row.1)).into()])).unwrap();
            }
            let sorted = sort.finish().unwrap();
            rows.sort_by_key(|row| row.0);
            for mut sorted in [sorted.clone(), sorted] {
                let mut found = Vec::new();
                while let Some((batch, _)) = sorted.next_batch().unwrap() {
                    let [times, names] = batch.columns() else { panic!("two columns") };
                    found.extend(times.times().iter().copied().zip(names.texts().iter().map(String::from)));
                }
                prop_assert_eq!(&found, &rows);
            }
        }
    }
}
