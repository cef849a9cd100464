//! Readings that wait on the disk for a clock that can be believed.

use jadeflow_flow::{Batch, Error, Timestamp, codec, reading};
use jadeflow_store::{Changes, Entry, Sensor, Store};
use serde::{Deserialize, Serialize};

use super::{Doubt, HostClock};

const LIST: &str = "held/1";
const SLICE_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Held {
    node: String,
    sensor: String,
    readings: Batch,
    /// Until their stamps are final: the doubt whose estimates those are, and how many nanoseconds
    /// more the machine's clock showed.
    doubt: Option<(Doubt, i64)>,
}

impl HostClock {
    /// Durably keeps readings that were stamped in a `doubt`.
    pub fn hold(
        &self,
        store: &Store,
        sensor: &Sensor,
        readings: Batch,
        doubt: Doubt,
    ) -> Result<(), Error> {
        let Some(first) = reading::columns(&readings).1.first() else { return Ok(()) };
        let (number, tag) = (first.0, rand::random::<u64>().to_string());
        let doubt = Some((doubt, Timestamp::now().nanos_since(self.now())));
        let held =
            Held { node: sensor.node().into(), sensor: sensor.name().into(), readings, doubt };
        let mut changes = Changes::default();
        changes.put(LIST, Entry { number, tag, value: codec::encode(&held)? });
        Ok(store.apply(&changes)?)
    }
}

/// Commits some held readings under their right times. Returns whether there were any.
///
/// Those of an earlier run keep their estimates, since nothing says how long the host was down.
pub(super) fn release(store: &Store, sensors: &[Sensor], clock: &HostClock) -> Result<bool, Error> {
    let entries = store.entries(LIST, i64::MIN..i64::MAX, SLICE_BYTES)?;
    if entries.is_empty() || !clock.is_believed() {
        return Ok(false);
    }
    let (mut stamped, mut all) = (Changes::default(), Vec::new());
    for entry in entries {
        let mut held: Held = codec::decode(&entry.value)?;
        let error = held.doubt.take().map_or(0, |(doubt, shown)| {
            let state = clock.observe();
            state.errors.get(&doubt).copied().unwrap_or(if state.was_trusted { shown } else { 0 })
        });
        let (keys, times, values) = reading::columns(&held.readings);
        let times = times.iter().map(|time: &Timestamp| time.shifted(error)).collect();
        held.readings = reading::batch(keys.clone(), times, values.to_vec());
        stamped.put(LIST, Entry { value: codec::encode(&held)?, ..entry.clone() });
        all.push((held, entry));
    }
    // Once their times are settled on the disk, committing them twice does no harm.
    store.apply(&stamped)?;
    let mut done = Changes::default();
    for (Held { node, sensor, readings, .. }, entry) in all {
        let open = sensors.iter().find(|it| it.node() == node && it.name() == sensor).cloned();
        open.map_or_else(|| Sensor::open(store, &node, &sensor), Ok)?.commit(&readings, None)?;
        done.clear(LIST, entry.number..entry.number + 1);
    }
    store.apply(&done)?;
    Ok(true)
}
