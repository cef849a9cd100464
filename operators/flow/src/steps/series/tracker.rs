//! What a step that follows each series has to say, and what it is told.

use std::ops::Range;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    BATCH_ROWS, Batch, Build, ColumnWriter, Error, Haste, Length, Output, Settings, Timestamp,
    Type, Value, Zone,
    reading::{Margin, Meaning},
    steps::keys::Keys,
};

/// Turns one series' readings into rows. A missing value is NaN.
pub(crate) trait Tracker: Sized + Send + 'static {
    const NAME: &'static str;
    /// The columns after the keys. The first is the event time; unnamed, it keeps the input's name.
    const COLUMNS: &[(&str, Type)];
    /// Whether a reading changes only the rows between its near neighbours, which can then be revised.
    const IS_REVISABLE: bool = false;

    type State: Default + Serialize + DeserializeOwned + Send;

    fn read(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self>;

    /// Takes a reading that is later than all before it.
    fn push(&self, _: &mut Self::State, _: (Timestamp, f64), _: &mut Rows) -> Result<(), Error>;

    /// The time past which it stops waiting for the next reading.
    fn due(&self, state: &Self::State, around: &Surroundings) -> Option<Timestamp>;

    /// Stops waiting, and so is no longer due.
    fn give_up(&self, state: &mut Self::State, rows: &mut Rows) -> Result<(), Error>;

    /// Emits what is left when the stream ends.
    fn finish(&self, _: &mut Self::State, _: &mut Rows) -> Result<(), Error> {
        Ok(())
    }

    /// The earliest time about which it has yet to emit a row.
    fn unsettled(&self, _: &Self::State) -> Option<Timestamp> {
        None
    }

    /// The event time of a row about `time`.
    fn stamp(&self, time: Timestamp, _: &Zone) -> Timestamp {
        time
    }

    /// Refuses a sensor's values, or gives the tracker for them.
    fn suited_to(&self, _: &Meaning) -> Result<Option<Self>, String> {
        Ok(None)
    }

    fn margin(&self) -> Margin {
        Margin::Near
    }

    /// Whether a reading tells what happened in the gap before it, however long that was.
    fn fills_gaps(&self) -> bool {
        false
    }

    fn haste(&self) -> Haste {
        Haste::None
    }
}

/// What holds for all series of a step.
pub(crate) struct Surroundings {
    pub zone: Zone,
    /// Rows are wanted about these times only.
    pub times: Range<Timestamp>,
    /// Nothing is known from this time on.
    pub now: Timestamp,
    /// In a live graph, when its history ends.
    pub live_since: Option<Timestamp>,
    /// The step's watermark. No row may be earlier.
    pub floor: Timestamp,
}

impl Surroundings {
    pub fn in_zone(zone: Zone) -> Self {
        let (floor, now) = (Timestamp::MIN, Timestamp::MAX);
        Self { zone, times: floor..now, now, live_since: None, floor }
    }

    /// Alerts before this are kept quiet.
    pub fn quiet_until(&self) -> Timestamp {
        self.live_since.unwrap_or(Timestamp::MIN).max(self.times.start)
    }

    /// When to give up on a series that was last heard at `time`. Only a live graph has to.
    pub fn deadline(&self, time: Timestamp, patience: i64) -> Option<Timestamp> {
        const PATIENCE_WITH_HISTORY: Length = Length::seconds(31 * 86_400);
        let in_history = time.shifted(PATIENCE_WITH_HISTORY.nanos()).min(self.live_since?);
        Some(in_history.max(time.shifted(patience)))
    }
}

/// Where one series' rows go.
pub(crate) struct Rows<'a, 'b> {
    pub around: &'a Surroundings,
    pub(super) slot: u32,
    pub(super) keys: &'a Keys,
    pub(super) gathered: &'a mut Gathered,
    pub(super) output: &'a mut Output<'b>,
}

pub(super) struct Gathered {
    pub slots: Vec<u32>,
    pub columns: Vec<ColumnWriter>,
}

impl Rows<'_, '_> {
    #[inline]
    pub fn emit<const N: usize>(&mut self, cells: [Value; N]) -> Result<(), Error> {
        let Gathered { slots, columns } = self.gathered;
        slots.push(self.slot);
        columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell));
        if slots.len() < BATCH_ROWS { Ok(()) } else { self.flush() }
    }

    pub(super) fn flush(&mut self) -> Result<(), Error> {
        let mut columns = self.keys.to_columns(std::mem::take(&mut self.gathered.slots));
        columns.extend(self.gathered.columns.iter_mut().map(ColumnWriter::take));
        self.output.emit(Batch::new(columns))
    }
}
