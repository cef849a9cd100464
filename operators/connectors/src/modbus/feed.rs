//! The feed `modbus`, which reads each unit's registers at each tick, in as few requests as it can.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jadeflow_flow::{Error, Settings};
use serde::Deserialize;

use super::{Fault, Format, Line, Order, Span, Table};
use crate::feed::{Backoff, Feed, FeedSite, Inbox, Metronome, Moment, OpenFeed, Shape};

pub(crate) struct ModbusFeed {
    line: Line,
    metronome: Metronome,
    /// How many registers that no sensor wants one request may pass over.
    gap: u16,
    usual: Choices,
    sensors: usize,
    points: BTreeMap<u8, Vec<Point>>,
}

/// What a sensor may leave to its feed.
#[derive(Clone, Default)]
struct Choices {
    units: Option<Units>,
    table: Option<Table>,
    format: Option<Format>,
    order: Option<Order>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a number from 0 to 255, or a list of them")]
enum Units {
    One(u8),
    /// Each is a series.
    Several(BTreeSet<u8>),
}

/// One number of one unit.
#[derive(Clone)]
struct Point {
    sensor: usize,
    key: String,
    span: Span,
    format: Format,
    order: Order,
    /// What the unit gives when it has no value.
    missing: Option<f64>,
}

/// One request, and the points in it.
type Block = (Span, Vec<Point>);

struct Unit {
    id: u8,
    blocks: Vec<Block>,
    backoff: Backoff,
    /// By sensor.
    troubles: BTreeMap<usize, String>,
}

struct Master {
    line: Line,
    metronome: Metronome,
    units: Vec<Unit>,
    /// The tick in hand, and the units that have yet to be read for it.
    round: Option<(Moment, Vec<usize>)>,
}

impl ModbusFeed {
    pub fn read(settings: &mut Settings<'_>, site: &FeedSite<'_>) -> Option<Self> {
        let (metronome, usual) = (Metronome::read(settings), Choices::default().or(settings));
        let (gap, points) = (settings.optional("gap").unwrap_or(0), BTreeMap::new());
        let line = Line::read(settings, site.folder)?;
        Some(Self { line, metronome: metronome?, gap, usual, sensors: 0, points })
    }
}

impl Choices {
    fn or(self, settings: &mut Settings<'_>) -> Self {
        Self {
            units: settings.optional("unit_id").or(self.units),
            table: settings.optional("table").or(self.table),
            format: settings.optional("format").or(self.format),
            order: settings.optional("order").or(self.order),
        }
    }
}

impl OpenFeed for ModbusFeed {
    fn add_sensor(&mut self, settings: &mut Settings<'_>) -> Option<Shape> {
        let Choices { units, table, format, order } = self.usual.clone().or(settings);
        let (start, missing) = (settings.required::<u16>("register"), settings.optional("missing"));
        let format = if table.is_some_and(Table::has_bits) { Some(Format::U16) } else { format };
        for (key, _) in
            [("table", table.is_none()), ("format", format.is_none())].iter().filter(|it| it.1)
        {
            settings.require(key);
        }
        let (table, format, start) = (table?, format?, start?);
        let span = Span { table, start, count: format.width() };
        // A feed's order is that of its wide numbers.
        let order = match order
            .filter(|_| span.count > 1 || settings.has("order") && !table.has_bits())
        {
            None if span.count > 1 && !settings.has("order") => {
                let advice = "set `order` to \"ABCD\", \"CDAB\", \"BADC\" or \"DCBA\"";
                settings.refuse_table(format!("{advice}; `jadeflow modbus probe` shows all four"));
                return None;
            }
            order => order.unwrap_or(Order::Abcd),
        };
        if span.end() > 1 << 16 {
            settings.refuse("register", "its number would run past the last register");
        }
        let (ids, is_keyed) = match units.unwrap_or(Units::One(1)) {
            Units::One(id) => ([id].into(), false),
            Units::Several(ids) => (ids, true),
        };
        if ids.is_empty() {
            settings.refuse("unit_id", "name at least one unit");
        }
        for id in ids {
            let key = if is_keyed { id.to_string() } else { String::new() };
            let point = Point { sensor: self.sensors, key, span, format, order, missing };
            self.points.entry(id).or_default().push(point);
        }
        self.sensors += 1;
        Some(Shape { is_keyed, is_stamped: false })
    }

    fn open(&self) -> Result<Box<dyn Feed>, Error> {
        let unit = |(id, points): (&u8, &Vec<Point>)| {
            let (backoff, troubles) = Default::default();
            Unit { id: *id, blocks: group(points.clone(), self.gap), backoff, troubles }
        };
        let (line, metronome) = (self.line.reopened(), self.metronome.clone());
        Ok(Box::new(Master {
            line,
            metronome,
            units: self.points.iter().map(unit).collect(),
            round: None,
        }))
    }

    fn claim(&self) -> Option<String> {
        self.line.claim()
    }
}

fn group(mut points: Vec<Point>, gap: u16) -> Vec<Block> {
    points.sort_by_key(|point| point.span);
    let mut blocks: Vec<Block> = Vec::new();
    for point in points {
        let reach = |block: &Span| point.span.end() - u32::from(block.start);
        let takes = |(block, _): &&mut Block| {
            block.table == point.span.table
                && u32::from(point.span.start) <= block.end() + u32::from(gap)
                && reach(block) <= Span::MAX_COUNT.into()
        };
        match blocks.last_mut().filter(takes) {
            Some((block, points)) => {
                block.count = block.count.max(reach(block) as u16);
                points.push(point);
            }
            None => blocks.push((point.span, vec![point])),
        }
    }
    blocks
}

impl Feed for Master {
    /// Reads one unit.
    fn poll(&mut self, inboxes: &mut [Inbox]) -> Result<Duration, Error> {
        let round = self.round.as_mut().and_then(|(tick, left)| Some((*tick, left.pop()?)));
        let Some((tick, unit)) = round else {
            let tick = self.metronome.tick(inboxes[0].now());
            self.round = tick.ok().map(|tick| (tick, self.plan_round()));
            return Ok(tick.err().unwrap_or_default());
        };
        self.units[unit].read(&mut self.line, tick, inboxes);
        for point in self.units[unit].blocks.iter().flat_map(|(_, points)| points) {
            let trouble = self.units.iter().find_map(|unit| unit.troubles.get(&point.sensor));
            inboxes[point.sensor].report(trouble.cloned().map_or(Ok(()), Err));
        }
        Ok(Duration::ZERO)
    }
}

impl Master {
    /// The last is first. A silent unit costs a timeout, so only one gets a turn, after all the others.
    fn plan_round(&mut self) -> Vec<usize> {
        let numbers = (0..self.units.len()).rev();
        let (silent, answering): (Vec<_>, Vec<_>) =
            numbers.partition(|at| self.units[*at].backoff.has_failed());
        let rested = silent.into_iter().filter(|at| !self.units[*at].backoff.is_resting());
        let mut rested = Vec::from_iter(rested);
        rested.sort_by_key(|at| self.units[*at].backoff.until());
        rested.truncate(if answering.is_empty() { usize::MAX } else { 1 });
        rested.into_iter().chain(answering).collect()
    }
}

impl Unit {
    fn read(&mut self, line: &mut Line, tick: Moment, inboxes: &mut [Inbox]) {
        self.troubles.clear();
        match self.read_blocks(line, tick, inboxes) {
            Ok(()) => self.backoff.reset(),
            Err(fault) => {
                self.backoff.fail();
                let sensors = self.blocks.iter().flat_map(|(_, points)| points).map(|it| it.sensor);
                self.troubles.extend(sensors.map(|at| (at, format!("unit {}: {fault}", self.id))));
            }
        }
    }

    fn read_blocks(
        &mut self,
        line: &mut Line,
        tick: Moment,
        inboxes: &mut [Inbox],
    ) -> Result<(), Fault> {
        let is_unused = |table: &Table| self.blocks.iter().all(|(span, _)| span.table != *table);
        let tables = [Table::Input, Table::Holding, Table::Discrete, Table::Coil];
        line.settle(self.id, tables.into_iter().find(is_unused))?;
        let mut next = 0;
        while let Some((span, points)) = self.blocks.get(next) {
            match line.ask(self.id, *span) {
                Ok(registers) => points.iter().for_each(|point| {
                    let own = &registers[usize::from(point.span.start - span.start)..];
                    // Manuals give a signed type's marker by its bits, such as 0x8000.
                    let [value, bits] = [point.format, point.format.unsigned()]
                        .map(|it| it.decode(own, point.order));
                    let is_missing = point.missing.is_some_and(|it| it == value || it == bits);
                    let value = if is_missing { f64::NAN } else { value };
                    // Only a long key is refused.
                    _ = inboxes[point.sensor].push_at(&point.key, tick, value);
                }),
                // One register that the unit lacks must not cost the others theirs.
                Err(Fault::Refused(2 | 3)) if points.len() > 1 => {
                    let apart = Vec::from_iter(points.iter().map(|it| (it.span, vec![it.clone()])));
                    self.blocks.splice(next..=next, apart);
                    continue;
                }
                Err(fault @ Fault::Refused(_)) => {
                    let trouble = format!("unit {}, register {}: {fault}", self.id, span.start);
                    self.troubles.extend(points.iter().map(|it| (it.sensor, trouble.clone())));
                }
                Err(fault) => return Err(fault),
            }
            next += 1;
        }
        Ok(())
    }
}
