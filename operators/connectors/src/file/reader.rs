//! One pass over a table that ends.

use jadeflow_flow::{Error, Rejects, Timestamp};

use super::{
    mapping::Mapping,
    pass::Pass,
    sieve::{Rows, Sieve},
};

pub struct Reader {
    pass: Pass,
    pub sieve: Sieve,
}

impl Reader {
    /// Rejects the rows that are stamped at `horizon` or later.
    pub fn new(mapping: &Mapping, horizon: Timestamp, threads: usize) -> Result<Self, Error> {
        let mut sieve = Sieve::new(mapping);
        sieve.horizon = horizon;
        Ok(Self { pass: Pass::new(sieve.parser.clone(), threads)?, sieve })
    }

    /// The next rows, or `None` at the end of the file.
    pub fn next(&mut self, rejects: &mut Rejects) -> Result<Option<Rows>, Error> {
        while let Some(parsed) = self.pass.next()? {
            let rows = self.sieve.sift(parsed, rejects)?;
            if !rows.batch.is_empty() {
                return Ok(Some(rows));
            }
        }
        self.sieve.conclude().map(|()| None)
    }

    /// The share of the file that has been read.
    pub fn progress(&self) -> f64 {
        self.pass.progress()
    }
}
