//! Aggregates by key: over tumbling or sliding windows of event time, or over the whole stream.

use std::{ops::Range, time::Duration};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{
    holds::{Holds, PaneOf, Visit},
    lanes::{Lane, Lanes},
    measures::Measures,
    panes::{Member, Pane, Panes},
};
use crate::{
    BATCH_ROWS, Batch, Build, BuildOperator, Error, Handover, Length, Needs, Operator, Output,
    Period, Placement, Schema, Settings, Texts, Timestamp, codec,
    period::Grid,
    reading::{self, Grouping, Summary},
    steps::{keys::Keys, times_of, unsound_snapshot},
};

pub(crate) type TimeWindow = Window<true>;
pub(crate) type Total = Window<false>;

/// Emits each window's rows, sorted by key, once the watermark has passed its end.
pub(crate) struct Window<const TIMED: bool> {
    /// Absent if the whole stream is one window.
    grid: Option<Grid>,
    time_column: Option<usize>,
    groups: Groups,
    lanes: Lanes,
    /// If present, the last measure counts rows: a value that only holds on makes no window.
    holds: Option<Holds>,
    /// Panes that start before this take no more rows.
    closed_before: Timestamp,
    schema: Schema,
}

struct Groups {
    keys: Keys,
    panes: Panes,
    measures: Measures,
}

/// The groups of the open panes come first in `keys` and `measures`, and then the lanes'.
#[derive(Serialize, Deserialize)]
struct Saved<Bytes> {
    closed_before: Timestamp,
    starts: Vec<Timestamp>,
    lanes: Vec<Lane>,
    keys: Texts,
    measures: Vec<Bytes>,
    holds: Bytes,
}

impl<const TIMED: bool> BuildOperator for Window<TIMED> {
    const NAME: &'static str = if TIMED { "window" } else { "aggregate" };

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let input = build.input;
        let (mut size, mut grid, mut zone) = (None, None, input.zone.clone());
        if TIMED {
            settings.check("input", input.timed());
            zone = settings.optional("tz").unwrap_or(zone);
            size = settings.required("size");
            let every = settings.optional("every").or(size);
            let sizes = size.zip(every);
            grid = sizes.and_then(|(size, every)| {
                settings.check("every", Grid::new(size, every, zone.clone()))
            });
        }
        let max_gap = settings.optional("max_gap");
        let keys = Keys::read(settings, input);
        let edges: &[&str] = if TIMED { &["start", "end"] } else { &[] };
        let (mut measures, schema) = Measures::read(settings, build, keys.as_ref(), edges)?;
        let holds = measures.holds().then(|| {
            measures.count_rows();
            let is_by_series = |by: &Keys| input.keys.iter().all(|key| by.columns.contains(key));
            let tumbles = grid.as_ref().is_some_and(|grid| !grid.slides());
            let skips_silence = tumbles && keys.as_ref().is_some_and(is_by_series);
            Holds::new(max_gap.unwrap_or_else(|| usual_max_gap(size)), skips_silence, build)
        });
        if holds.is_none() && max_gap.is_some() {
            settings.refuse("max_gap", "this applies only to aggregates such as time_weighted_avg");
        }
        Some(Self {
            grid,
            time_column: input.time,
            groups: Groups { keys: keys?, panes: Panes::default(), measures },
            lanes: Lanes::default(),
            holds,
            closed_before: Timestamp::MIN,
            schema: Schema { time: TIMED.then_some(schema.keys.len()), zone, ..schema },
        })
    }
}

/// The longer of 15 minutes and one window, but at most a thousand windows.
fn usual_max_gap(size: Option<Period>) -> Length {
    let size = size.map_or(Duration::MAX, |size| size.longest().into());
    Duration::from_mins(15).clamp(size, size.saturating_mul(1000)).into()
}

impl<const TIMED: bool> Operator for Window<TIMED> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn process(&mut self, _: usize, mut batch: Batch, output: &mut Output) -> Result<(), Error> {
        if let Some(column) = self.time_column {
            batch = output.without_late(batch, column, self.closed_before)?;
        }
        let times = times_of(&batch, self.time_column);
        self.with_holds(|holds, pane_of, visit| holds.push(&batch, times.times(), pane_of, visit))?;
        let slots = self.groups.keys.slots(&batch);
        let groups = self.groups.open(slots, times.times(), self.grid.as_ref())?;
        self.groups.measures.add(&batch, &groups, times.times());
        Ok(())
    }

    fn advance(&mut self, watermark: Timestamp, output: &mut Output) -> Result<Timestamp, Error> {
        let (boundary, promise) = self.bounds_at(watermark);
        if boundary <= self.closed_before {
            return Ok(promise);
        }
        self.flush_holds(boundary)?;
        if !TIMED && self.groups.keys.columns.is_empty() {
            // As in SQL, a total over no rows is still one row.
            self.groups.open(vec![0], &[Timestamp::MIN], None)?;
        }
        let active_at_most = self.groups.measures.open_count();
        if self.grid.as_ref().is_some_and(Grid::slides) {
            self.slide(boundary, output)?;
        }
        while let Some(mut pane) = self.groups.panes.close_before(boundary) {
            self.groups.keys.sort(&mut pane.members, |member| member.slot);
            self.emit(&pane.span, &pane.members, output)?;
        }
        self.closed_before = boundary;
        self.forget_idle_keys(active_at_most);
        Ok(promise)
    }

    fn grouping(&self) -> Option<Grouping> {
        let (by, grid) = (&self.groups.keys.columns, self.grid.clone());
        let parts_series = by.contains(&reading::TIME) || by.contains(&reading::VALUE);
        (self.groups.measures.take_summaries() && !parts_series).then(|| Grouping {
            is_by_key: by.contains(&reading::KEY),
            pane_of: Box::new(move |time| pane_of(grid.as_ref(), time)),
        })
    }

    fn add_summaries(&mut self, rows: &Batch, summaries: &[Summary]) -> Result<(), Error> {
        let (slots, times) = (self.groups.keys.slots(rows), times_of(rows, self.time_column));
        let groups = self.groups.open(slots, times.times(), self.grid.as_ref())?;
        self.groups.measures.add_summaries(&groups, summaries);
        Ok(())
    }

    fn needs_order(&self) -> bool {
        self.holds.is_some()
    }

    fn end_rows(&mut self) -> Result<(), Error> {
        self.flush_holds(Timestamp::MAX)
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        let (starts, mut slots, mut groups) = members_of(&self.groups.panes);
        let mut lanes = self.lanes.lanes.clone();
        slots.extend(lanes.iter().map(|lane| lane.slot));
        groups.extend(lanes.iter_mut().flat_map(Lane::groups_mut).map(|group| *group));
        codec::encode(&Saved::<ByteBuf> {
            closed_before: self.closed_before,
            starts,
            lanes,
            keys: self.groups.keys.save(slots),
            measures: self.groups.measures.encode(&groups)?,
            holds: self.holds.as_ref().map_or(Ok(Vec::new()), Holds::save)?.into(),
        })
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        let Saved::<&[u8]> { closed_before, starts, mut lanes, keys, measures, holds } =
            codec::decode(snapshot)?;
        if keys.ids().len() != starts.len() + lanes.len() || !lanes.iter().all(Lane::is_sound) {
            return Err(unsound_snapshot());
        }
        self.closed_before = self.closed_before.max(closed_before);
        let mut slots = self.groups.keys.load(&keys);
        let lane_slots = slots.split_off(starts.len());
        let mut groups = self.groups.open(slots, &starts, self.grid.as_ref())?;
        for (lane, slot) in lanes.iter_mut().zip(lane_slots) {
            lane.slot = slot;
            for group in lane.groups_mut() {
                *group = self.groups.measures.open();
                groups.push(*group);
            }
        }
        self.lanes.lanes.extend(lanes);
        self.lanes.move_slots(|slot| slot);
        self.holds.as_mut().map_or(Ok(()), |ours| ours.load(holds))?;
        self.groups.measures.absorb(&groups, &measures)
    }

    fn hand_over(&mut self, watermark: Timestamp) -> Result<Option<Handover>, Error> {
        let (boundary, _) = self.bounds_at(watermark);
        if boundary <= self.closed_before {
            return Ok(None);
        }
        self.flush_holds(boundary)?;
        let Groups { keys, panes, measures } = &mut self.groups;
        let (active_at_most, mut pieces) = (measures.open_count(), Vec::new());
        while let Some(Pane { span, members, .. }) = panes.close_before(boundary) {
            let (slots, groups): (_, Vec<_>) = members.iter().map(|m| (m.slot, m.group)).unzip();
            let piece = codec::encode(&(span.start, keys.save(slots), measures.encode(&groups)?))?;
            pieces.push((span.start, piece.into()));
            measures.close(groups);
        }
        self.closed_before = boundary;
        self.forget_idle_keys(active_at_most);
        Ok(Some((boundary, pieces)))
    }

    fn take_over(&mut self, piece: &[u8], since: Timestamp) -> Result<u64, Error> {
        let (start, keys, measures): (Timestamp, Texts, Vec<&[u8]>) = codec::decode(piece)?;
        let members = keys.ids().len();
        if start < self.bounds_at(since).0 {
            return Ok(members as u64);
        }
        let slots = self.groups.keys.load(&keys);
        let groups = self.groups.open(slots, &vec![start; members], self.grid.as_ref())?;
        self.groups.measures.absorb(&groups, &measures).map(|()| 0)
    }

    fn reach(&self, time: Timestamp) -> Option<Timestamp> {
        let held = self.holds.as_ref().map_or(0, |holds| holds.max_gap.nanos());
        TIMED.then(|| self.bounds_at(time.shifted(-held)).1)
    }

    fn needs(&self, _: usize, _: &Needs) -> Needs {
        self.groups.measures.needs(&self.groups.keys)
    }

    fn placement(&self) -> Placement {
        Placement::Merged
    }
}

impl<const TIMED: bool> Window<TIMED> {
    /// The time before which `watermark` closes all panes, and the watermark of the output.
    fn bounds_at(&self, watermark: Timestamp) -> (Timestamp, Timestamp) {
        match &self.grid {
            _ if [Timestamp::MIN, Timestamp::MAX].contains(&watermark) => (watermark, watermark),
            Some(grid) => {
                let open = grid.first_open_at(watermark);
                (grid.window(open - 1).end, grid.window(open).start)
            }
            None => (Timestamp::MIN, Timestamp::MIN),
        }
    }

    /// Emits the sliding windows that end by `boundary`, skipping stretches with no rows.
    fn slide(&mut self, boundary: Timestamp, output: &mut Output) -> Result<(), Error> {
        let Some(grid) = self.grid.clone() else { return Ok(()) };
        let mut number = grid.first_open_at(self.closed_before);
        loop {
            let Groups { keys, panes, measures } = &mut self.groups;
            if self.lanes.lanes.is_empty() {
                let Some(next) = panes.iter().next() else { return Ok(()) };
                number = number.max(grid.first_open_at(next.span.start));
            }
            let window = grid.window(number);
            if window.end > boundary {
                return Ok(());
            }
            self.lanes.drop_before(window.start, measures);
            while let Some(pane) = panes.close_before(window.end) {
                self.lanes.add(pane, keys, measures)?;
            }
            let members = self.lanes.sum_up(measures)?;
            self.emit(&window, &members, output)?;
            number += 1;
        }
    }

    /// Emits a row for each member, and closes their groups.
    fn emit(
        &mut self,
        window: &Range<Timestamp>,
        members: &[Member],
        output: &mut Output,
    ) -> Result<(), Error> {
        let Groups { keys, measures, .. } = &mut self.groups;
        let groups = Vec::from_iter(members.iter().map(|member| member.group));
        for (members, groups) in members.chunks(BATCH_ROWS).zip(groups.chunks(BATCH_ROWS)) {
            let mut columns = keys.to_columns(members.iter().map(|member| member.slot).collect());
            if TIMED {
                columns.extend(
                    [window.start, window.end].map(|edge| vec![edge; members.len()].into()),
                );
            }
            columns.extend(measures.finish(groups));
            let rows = columns.pop_if(|_| self.holds.is_some()).filter(|_| TIMED);
            output.emit(match rows {
                Some(rows) => {
                    Batch::new(columns).filter(rows.numbers().iter().map(|rows| *rows > 0.0))
                }
                None => Batch::new(columns),
            })?;
        }
        measures.close(groups);
        Ok(())
    }

    fn flush_holds(&mut self, time: Timestamp) -> Result<(), Error> {
        self.with_holds(|holds, pane_of, visit| {
            if !TIMED {
                // The whole stream has no end for a series' last row to hold until.
                holds.discard();
            }
            holds.flush(time, pane_of, visit)
        })
    }

    fn with_holds(
        &mut self,
        work: impl FnOnce(&mut Holds, &PaneOf, &mut Visit) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (Some(holds), grid) = (&mut self.holds, self.grid.as_ref()) else { return Ok(()) };
        work(holds, &|time| pane_of(grid, time), &mut |batch, spans| {
            let starts = Vec::from_iter(spans.iter().map(|span| span.start));
            let slots = self.groups.keys.slots(batch);
            let groups = self.groups.open(slots, &starts, grid)?;
            self.groups.measures.hold(batch, &groups, spans);
            Ok(())
        })
    }

    /// Renumbers the keys, so that memory follows the active ones.
    fn forget_idle_keys(&mut self, active_at_most: usize) {
        let Groups { keys, panes, .. } = &mut self.groups;
        if keys.slot_count() <= 2 * active_at_most + BATCH_ROWS || active_at_most == 0 {
            return;
        }
        let mut active = keys.emptied();
        panes.move_slots(|slot| active.adopt(keys, slot));
        self.lanes.move_slots(|slot| active.adopt(keys, slot));
        *keys = active;
    }
}

impl Groups {
    /// Turns each row's key slot into a group for which every measure has room.
    fn open(
        &mut self,
        mut slots: Vec<u32>,
        times: &[Timestamp],
        grid: Option<&Grid>,
    ) -> Result<Vec<u32>, Error> {
        let Self { keys, panes, measures } = self;
        panes.assign((&mut slots, keys.slot_count()), times, |time| pane_of(grid, time), measures);
        measures.make_room().map(|()| slots)
    }
}

/// The start of each member's pane, its key slot and its group.
fn members_of<'a>(panes: &'a Panes) -> (Vec<Timestamp>, Vec<u32>, Vec<u32>) {
    let members = |pane: &'a Pane| pane.members.iter().map(|m| (pane.span.start, m.slot, m.group));
    panes.iter().flat_map(members).collect()
}

fn pane_of(grid: Option<&Grid>, time: Timestamp) -> Range<Timestamp> {
    grid.map_or(Timestamp::MIN..Timestamp::MAX, |grid| grid.pane(time))
}
