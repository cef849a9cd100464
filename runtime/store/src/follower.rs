//! Reads each of a sensor's readings once, however often it is stopped and resumed.

use std::{ops::Range, sync::atomic::Ordering};

use jadeflow_flow::{BATCH_ROWS, Batch, Timestamp, reading};
use serde::{Deserialize, Serialize};

use crate::{Error, Sensor, database::lock};

/// Yields what it has not seen of a sensor: first in order of time, and once it has caught up, in
/// order of arrival. The log is kept for it while it is open.
pub struct Follower {
    sensor: Sensor,
    id: u64,
    place: Place,
    /// While it catches up, readings from this time on come by scans, and not from the log.
    frontier: Option<Timestamp>,
    /// The nanoseconds that the next scan spans.
    page: i64,
    /// The last scan, if it has not all been yielded, and its next row.
    rest: Option<(Batch, usize)>,
}

/// How far a follower has come. Save it together with whatever was made of the readings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub(crate) cursor: i64,
    /// No reading after this has been yielded.
    pub(crate) latest: Timestamp,
}

/// Readings that a follower has not seen.
#[derive(Debug)]
pub struct News {
    /// Those that are new.
    pub readings: Batch,
    /// Those that take the place of readings that it may have seen.
    pub corrections: Batch,
    /// Whether the log was trimmed past its place. It has then missed any late readings and
    /// corrections that were there.
    pub is_overtaken: bool,
}

impl Follower {
    const FIRST_PAGE: i64 = 60_000_000_000;
    /// Each scan decodes a chunk of every series, so pages grow until they hold about one.
    const PAGE_ROWS: Range<usize> = 1 << 18..1 << 21;

    /// Resumes from `place`, or else starts before the first reading.
    pub fn open(sensor: &Sensor, place: Option<Place>) -> Self {
        let _still = sensor.hold_still();
        let id = sensor.0.followers_opened.fetch_add(1, Ordering::Relaxed);
        let place =
            place.unwrap_or(Place { cursor: sensor.head().sequence, latest: Timestamp::NULL });
        lock(&sensor.0.followers).insert(id, place);
        let frontier = Some(Timestamp(place.latest.0.saturating_add(1)));
        Self { sensor: sensor.clone(), id, place, frontier, page: Self::FIRST_PAGE, rest: None }
    }

    /// Leaves out all that is committed by now.
    pub fn from_now(sensor: &Sensor) -> Self {
        let mut follower = Self::open(sensor, None);
        (follower.place.latest, follower.frontier) =
            (sensor.latest().unwrap_or(Timestamp::NULL), None);
        follower
    }

    /// The next readings, or `None` if it has seen all that are committed.
    pub fn poll(&mut self) -> Result<Option<News>, Error> {
        if let Some((page, start)) = self.rest.take() {
            return Ok(Some(self.yield_from(page, start)));
        }
        let sensor = self.sensor.clone();
        // No commit may fall between the end of the log and a scan, or it would be seen twice.
        let _commits_wait = self.frontier.map(|_| sensor.hold_still());
        let frontier = self.frontier.unwrap_or(Timestamp::MAX);
        loop {
            let (entry, trimmed) = sensor.0.store.read(|db| {
                Ok((sensor.log(db).after(self.place.cursor)?, sensor.log(db).trimmed()?))
            })?;
            if self.place.cursor < trimmed {
                self.place.cursor = trimmed;
                self.frontier = Some(self.place.latest.shifted(1));
                return Ok(Some(News { is_overtaken: true, ..self.yielding(reading::none()) }));
            }
            let Some(entry) = entry else { break };
            self.place.cursor = entry.sequence;
            let times = reading::columns(&entry.readings).1;
            let [readings, corrections] = [false, true].map(|wanted| {
                let rows = times.iter().zip(&entry.are_corrections);
                let kept = rows.map(|(time, corrects)| *time < frontier && *corrects == wanted);
                entry.readings.clone().filter(kept)
            });
            if !readings.is_empty() || !corrections.is_empty() {
                return Ok(Some(News { corrections, ..self.yielding(readings) }));
            }
        }
        let Some(frontier) = self.frontier else { return Ok(None) };
        let Some(start) = sensor.first_from(frontier)? else {
            self.frontier = None;
            return Ok(None);
        };
        let page = self.scan_page(start)?;
        Ok(Some(self.yield_from(page, 0)))
    }

    /// Its place after the readings polled so far.
    pub fn place(&self) -> Place {
        self.place
    }

    /// Says that its place has been saved, so that the log before it may go.
    pub fn release(&self) {
        lock(&self.sensor.0.followers).insert(self.id, self.place);
    }

    /// Yields about a batch of a page. It ends between two times, so that its place says where.
    fn yield_from(&mut self, page: Batch, start: usize) -> News {
        let times = reading::columns(&page).1;
        let last = times.get(start + BATCH_ROWS - 1).copied().unwrap_or(Timestamp::MAX);
        let end = times.partition_point(|time| *time <= last);
        self.rest = (end < page.len()).then(|| (page.clone(), end));
        let news = self.yielding(page.slice(start..end));
        self.frontier = Some(self.place.latest.shifted(1));
        news
    }

    fn yielding(&mut self, readings: Batch) -> News {
        let newest = reading::columns(&readings).1.iter().max();
        self.place.latest = self.place.latest.max(newest.copied().unwrap_or(Timestamp::NULL));
        News { readings, corrections: reading::none(), is_overtaken: false }
    }

    /// Some readings from `start` on, in order of time.
    fn scan_page(&mut self, start: Timestamp) -> Result<Batch, Error> {
        loop {
            let (mut page, mut rows) = (reading::Builder::default(), 0);
            self.sensor.scan::<Error>(&(start..start.shifted(self.page)), |batch| {
                rows += batch.len();
                if rows <= Self::PAGE_ROWS.end || self.page == 1 {
                    page.append(&batch);
                }
                Ok(())
            })?;
            if rows > Self::PAGE_ROWS.end && self.page > 1 {
                self.page = (self.page / 8).max(1);
                continue;
            }
            if rows < Self::PAGE_ROWS.start {
                self.page = self.page.saturating_mul(4);
            }
            let page = page.take();
            let (mut order, times) =
                (Vec::from_iter(0..page.len() as u32), reading::columns(&page).1);
            order.sort_by_key(|row| times[*row as usize]);
            return Ok(page.take(&order));
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        lock(&self.sensor.0.followers).remove(&self.id);
    }
}
