//! What a node or a cluster publishes, and whether a job can be served from it.

use std::collections::BTreeSet;

use jadeflow_connectors::SensorSource;
use jadeflow_flow::{
    Area, Length, Selection,
    reading::{Conversion, Fidelity, Kind, Meaning},
    unknown,
};
use jadeflow_topology::{NodeConfig, SensorConfig};
use serde::{Deserialize, Serialize};

/// A sensor in an area. Like offers are folded into one, so they do not even count the nodes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Offer {
    /// The sensor's name.
    pub sensor: String,
    /// Where it is.
    pub area: Area,
    /// What its values stand for.
    pub kind: Kind,
    /// The unit of its values.
    pub unit: Option<String>,
    /// The time between two readings of a series, if its owner states it.
    pub interval: Option<Length>,
    /// How true its values are, likewise.
    pub fidelity: Option<Fidelity>,
    /// Whether it has series keys that jobs may not see.
    pub private_keys: bool,
    /// Whether its readings are made up.
    pub simulated: bool,
}

pub(crate) type Offers = BTreeSet<Offer>;

impl Offer {
    /// The sensors that a node shares.
    pub(crate) fn all_of(node: &NodeConfig) -> Offers {
        let shared = node.sensors.iter().filter(|(_, sensor)| sensor.share);
        shared.map(|(name, sensor)| Self::of(name, sensor, &node.area)).collect()
    }

    /// What a node in `area` would say of a sensor.
    pub fn of(name: &str, sensor: &SensorConfig, area: &Area) -> Self {
        Self {
            sensor: name.to_owned(),
            area: area.clone(),
            kind: sensor.kind,
            unit: sensor.unit.clone(),
            interval: sensor.interval,
            fidelity: sensor.fidelity,
            private_keys: !sensor.share_keys
                && sensor.source.as_ref().is_none_or(SensorSource::is_keyed),
            simulated: sensor.source.as_ref().is_some_and(SensorSource::is_simulated),
        }
    }

    /// Whether a selection asks for it.
    pub fn is_in(&self, selection: &Selection) -> bool {
        self.is_near(selection)
            && self.fidelity >= selection.min_fidelity
            && selection
                .max_interval
                .is_none_or(|most| self.interval.is_some_and(|own| own <= most))
    }

    /// Whether it is the selected sensor in the selected area, however well it is read.
    fn is_near(&self, selection: &Selection) -> bool {
        self.sensor == selection.sensor
            && selection.area.as_ref().is_none_or(|area| area.includes(&self.area))
    }

    /// From its unit to another, if that is possible.
    pub fn conversion_to(&self, unit: Option<&str>) -> Option<Conversion> {
        Conversion::between(self.unit.as_deref().unwrap_or_default(), unit.unwrap_or_default())
    }

    /// What its values are, in a selection that the Master has settled.
    pub fn meaning_in(&self, settled: &Selection) -> Meaning {
        let (unit, longest_interval) = (settled.unit.clone(), settled.longest_interval);
        Meaning { kind: self.kind, unit, interval: self.interval, longest_interval }
    }

    fn description(&self) -> String {
        let unit =
            self.unit.as_deref().map_or("with no unit".to_owned(), |unit| format!("in {unit}"));
        format!("{} {unit} in {}", self.kind, self.area)
    }
}

/// The offers in `selection`, if they can go into one answer. Its unit defaults to the first one's.
pub(crate) fn select<'a>(
    selection: &Selection,
    reads_keys: bool,
    offers: &[&'a Offer],
) -> Result<Vec<&'a Offer>, String> {
    let Selection { sensor, area, unit, .. } = selection;
    let mut selected: Vec<&Offer> = offers.iter().copied().filter(|o| o.is_in(selection)).collect();
    selected.sort();
    let Some(first) = selected.first() else {
        if offers.iter().any(|offer| offer.is_near(selection)) {
            return Err(format!(
                "no sensor {sensor:?} there states so high a fidelity or so short an interval"
            ));
        }
        let having = offers.iter().filter(|offer| offer.sensor == *sensor);
        let areas: BTreeSet<&str> = having.flat_map(|offer| offer.area.lineage()).collect();
        return Err(match area.as_ref().filter(|_| !areas.is_empty()) {
            Some(area) => {
                format!("for sensor {sensor:?}, {}", unknown("area", area.as_str(), areas))
            }
            None => {
                unknown("sensor", sensor, BTreeSet::from_iter(offers.iter().map(|o| &o.sensor)))
            }
        });
    };
    let mixes = |offer: &&&Offer| {
        offer.kind.mixes_with(first.kind) && offer.conversion_to(first.unit.as_deref()).is_some()
    };
    if let Some(other) = selected.iter().find(|offer| !mixes(offer)) {
        let (first, other) = (first.description(), other.description());
        return Err(format!(
            "sensor {sensor:?} is {first}, but {other}; ask for one area at a time"
        ));
    }
    if let Some(unit) = unit.as_ref().filter(|unit| first.conversion_to(Some(unit)).is_none()) {
        return Err(format!(
            "sensor {sensor:?} is {}, which cannot be given in {unit}",
            first.description()
        ));
    }
    if let Some(private) = selected.iter().find(|offer| offer.private_keys).filter(|_| reads_keys) {
        return Err(format!(
            "the keys of sensor {sensor:?} in {} are private; leave them out \
             (in the first window, with `by = [\"area\"]`), or its owner can set `share_keys = true` on the sensor",
            private.area
        ));
    }
    Ok(selected)
}
