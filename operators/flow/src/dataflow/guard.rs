//! Finds the rows that make a step panic, and keeps them from it.
//!
//! A step that has panicked is not used again. Its graph goes back to a saved state, and hands the
//! guard on.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use crate::{Batch, Error, Reject};

/// A row is set aside once it alone has made its step panic so often.
const STRIKES: u8 = 3;

#[derive(Clone, Default)]
pub(crate) struct Guard {
    /// Set by a panic. The step then gets its rows one at a time.
    pub is_wary: bool,
    /// By the text of a row: how often it was the cause, and the panic's message.
    strikes: BTreeMap<String, (u8, String)>,
    pub set_aside: Vec<Reject>,
}

impl Guard {
    /// Gives `rows` to the step `id`.
    #[inline]
    pub fn pass(
        guard: &mut Option<Self>,
        id: &str,
        rows: Batch,
        mut process: impl FnMut(Batch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match guard {
            None => process(rows),
            Some(guard) => guard.watch(id, rows, &mut process),
        }
    }

    fn watch(
        &mut self,
        id: &str,
        rows: Batch,
        process: &mut dyn FnMut(Batch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut attempt = |rows| {
            catch_unwind(AssertUnwindSafe(|| process(rows))).map_err(|panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default().to_owned()
            })
        };
        let failure = |message: &str| Error::Panic(format!("step {id:?} panicked: {message}"));
        if !self.is_wary {
            let outcome = attempt(rows);
            self.is_wary = outcome.is_err();
            return outcome.map_err(|message| failure(&message))?;
        }
        for row in 0..rows.len() {
            if !self.strikes.is_empty()
                && let Some((STRIKES.., message)) = self.strikes.get(&rows.describe(row))
            {
                let (place, reason) = (format!("step {id}"), format!("it panics: {message}"));
                self.set_aside.push(Reject { place, reason, text: rows.describe(row) });
                continue;
            }
            attempt(rows.take(&[row as u32])).map_err(|message| {
                let record = self.strikes.entry(rows.describe(row)).or_default();
                *record = (record.0 + 1, message);
                failure(&record.1)
            })??;
        }
        Ok(())
    }
}
