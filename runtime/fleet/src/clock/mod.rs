//! A host's idea of the time of day, which outlasts a clock that jumps.

mod held;
mod judge;
mod timekeeper;

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use jadeflow_flow::{Error, Timestamp};
use jadeflow_store::Store;
use parking_lot::{Mutex, MutexGuard};

use judge::{Judge, Verdict};
pub(crate) use timekeeper::Timekeeper;

const RECORD: &str = "clock/1";

/// Clones share it.
#[derive(Debug, Clone)]
pub(crate) struct HostClock(Arc<Mutex<State>>);

/// One stretch of time during which the clock is not believed. It is drawn at random.
pub(crate) type Doubt = u64;

#[derive(Debug)]
struct State {
    judge: Judge,
    observed: Instant,
    doubt: Option<Doubt>,
    /// For each doubt that has ended, the nanoseconds by which its estimates were early.
    errors: BTreeMap<Doubt, i64>,
    /// Whether the operator has said that the machine's clock was right all along.
    was_trusted: bool,
}

impl HostClock {
    /// Goes on from the mark in `store`, unless the machine's clock is to be `trusted` as it stands.
    pub fn open(store: &Store, is_trusted: bool) -> Result<Self, Error> {
        let saved = store.load(RECORD)?.filter(|_| !is_trusted);
        let judge = saved.unwrap_or_else(|| Judge::new(Timestamp::now()));
        let (observed, errors) = (Instant::now(), BTreeMap::new());
        let state = State { judge, observed, doubt: None, errors, was_trusted: is_trusted };
        Ok(Self(Arc::new(Mutex::new(state))))
    }

    /// The time of day or, in a doubt, an estimate that moves evenly.
    pub fn read(&self) -> (Timestamp, Option<Doubt>) {
        let state = self.observe();
        (state.judge.estimate, state.doubt)
    }

    pub fn now(&self) -> Timestamp {
        self.read().0
    }

    pub fn is_believed(&self) -> bool {
        self.read().1.is_none()
    }

    /// The time by which readings' age is judged. In a doubt there is none.
    pub fn for_retention(&self) -> Option<Timestamp> {
        let state = self.observe();
        state.doubt.is_none().then_some(state.judge.aged)
    }

    fn observe(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.lock();
        let State { judge, observed, doubt, errors, .. } = &mut *state;
        let (wall, instant) = (Timestamp::now(), Instant::now());
        let elapsed = instant - std::mem::replace(observed, instant);
        let expected = judge.estimate + elapsed;
        judge.observe(wall, elapsed);
        if judge.verdict != Verdict::Right {
            doubt.get_or_insert_with(|| {
                tracing::warn!(
                    "the clock shows {wall}, but it was {} before; until it is right, readings with \
                     no time of their own are held, and files and retention wait. If it is right \
                     already, start with --trust-clock",
                    judge.mark
                );
                rand::random()
            });
        } else if let Some(doubt) = doubt.take() {
            tracing::info!("the clock is believed again");
            errors.insert(doubt, wall.nanos_since(expected));
        }
        state
    }
}
