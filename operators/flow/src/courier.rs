//! Hands rows to an [`Appender`] in portions that it can take.

use std::{mem::take, slice, thread, time::Duration};

use crate::{Appender, Batch, Error, Sink};

/// The pauses before each further try.
const RETRIES_MS: [u64; 5] = [100, 1000, 2000, 4000, 8000];

/// An appender as the sink of a run. A run has no disk to wait on, so it outlasts only a short outage.
pub struct Courier(Box<dyn Appender>);

impl Courier {
    /// Wraps an appender.
    pub fn boxed(appender: Box<dyn Appender>) -> Box<dyn Sink> {
        Box::new(Self(appender))
    }
}

impl Sink for Courier {
    fn write(&mut self, batch: &Batch) -> Result<(), Error> {
        for portion in portions(slice::from_ref(batch), self.0.rows_at_once()) {
            let mut pauses = RETRIES_MS.into_iter().map(Duration::from_millis);
            while let Err(error) = self.0.append(&portion) {
                thread::sleep(
                    pauses.next().filter(|_| matches!(error, Error::Failed(_))).ok_or(error)?,
                );
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<(), Error> {
        Ok(())
    }
}

/// Cuts batches into portions of `rows` rows. The last may have fewer, and none is empty.
pub fn portions(batches: &[Batch], rows: usize) -> Vec<Vec<Batch>> {
    let (mut portions, mut open, mut room) = (Vec::new(), Vec::new(), rows.max(1));
    for batch in batches {
        let mut start = 0;
        while start < batch.len() {
            let count = room.min(batch.len() - start);
            open.push(batch.clone().slice(start..start + count));
            (start, room) = (start + count, room - count);
            if room == 0 {
                portions.push(take(&mut open));
                room = rows.max(1);
            }
        }
    }
    portions.extend(Some(open).filter(|open| !open.is_empty()));
    portions
}
