//! About a thousand sealed readings of one series: how they are found, summarised and checked.

use std::{borrow::Cow, ops::RangeInclusive};

use jadeflow_flow::{Timestamp, codec, reading::Summary};
use rusqlite::{Connection, Row};
use twox_hash::XxHash64;

use crate::{
    Error,
    column::{Effort, Integers, Numbers},
    points::{Points, Run},
};

pub(crate) const CHUNK_READINGS: usize = 1024;
const HOUR_NANOS: i64 = 3_600_000_000_000;
/// With fewer readings in an hour, their summary would take more room than they do.
const READINGS_WORTH_A_SUMMARY: usize = 32;
/// Stands for the hour of a summary that covers its whole chunk.
const WHOLE: i32 = i32::MIN;

/// Four little-endian words. A stored chunk is a head, and then one of these for each summary.
type Block = [u8; 32];

/// A row of the table `chunks`.
pub(crate) struct Chunk<'a> {
    pub first: Timestamp,
    pub last: Timestamp,
    pub address: Address,
    summaries: Cow<'a, [Block]>,
}

/// Where a chunk's readings are, and their checksum.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub pack: i64,
    pub offset: u32,
    pub length: u32,
    pub checksum: u32,
}

/// The chunks of one series.
#[derive(Clone, Copy)]
pub(crate) struct Chunks<'a> {
    pub db: &'a Connection,
    pub sensor: i64,
    pub key: &'a str,
}

impl<'a> Chunk<'a> {
    /// For one reading or more.
    pub fn new(points: Run<'_>, address: Address) -> Self {
        let (mut hours, mut rest) = (Vec::new(), points);
        while let Some(time) = rest.first() {
            let (hour, within);
            hour = time.0.div_euclid(HOUR_NANOS) as i32;
            (within, rest) = rest.split(span_of(hour).end().shifted(1));
            hours.push((hour, within.values));
        }
        if hours.len() * READINGS_WORTH_A_SUMMARY > points.len() {
            hours = vec![(WHOLE, points.values)];
        }
        let summaries = hours.into_iter().map(|(hour, values)| {
            let Summary { rows, count, sum, min, max } = Summary::of(values);
            let counts = pair(hour as u32, (rows << 16 | count) as u32);
            block([counts, sum.to_bits(), min.to_bits(), max.to_bits()])
        });
        let (first, last) = (points.times[0], points.times[points.len() - 1]);
        Self { first, last, address, summaries: summaries.collect() }
    }

    /// From a row that begins with `last, chunk`.
    pub fn read(row: &'a Row<'_>, key: &str) -> Result<Self, Error> {
        let (last, stored) = (Timestamp(row.get(0)?), row.get_ref(1)?.as_blob()?);
        if let ([head, summaries @ ..], []) = stored.as_chunks()
            && let [checksums, first, pack, place] = words(head)
            && checksums as u32 == checksum_of_row(key, last, stored)
        {
            let (offset, length) = ((place >> 32) as u32, place as u32);
            let checksum = (checksums >> 32) as u32;
            let address = Address { pack: pack as i64, offset, length, checksum };
            let (first, summaries) = (Timestamp(first as i64), summaries.into());
            return Ok(Self { first, last, address, summaries });
        }
        Err(Error::damaged(format!("the summaries of {key:?} up to {last} fail their checksum")))
    }

    /// The column `chunk`.
    pub fn stored(&self, key: &str) -> Vec<u8> {
        let Address { pack, offset, length, checksum } = self.address;
        let head = [pair(checksum, 0), self.first.0 as u64, pack as u64, pair(offset, length)];
        let mut stored = [&block(head), self.summaries.as_flattened()].concat();
        let checksum = checksum_of_row(key, self.last, &stored);
        stored[..size_of::<u32>()].copy_from_slice(&checksum.to_le_bytes());
        stored
    }

    pub fn into_owned(self) -> Chunk<'static> {
        let Self { first, last, address, summaries } = self;
        Chunk { first, last, address, summaries: summaries.into_owned().into() }
    }

    /// One for each hour that has readings or, if those are few, one for all. Each comes with the
    /// times that it covers.
    pub fn summaries(&self) -> impl Iterator<Item = (RangeInclusive<Timestamp>, Summary)> {
        self.summaries.iter().map(|block| {
            let [counts, numbers @ ..] = words(block);
            let [sum, min, max] = numbers.map(f64::from_bits);
            let (start, end) = span_of((counts >> 32) as i32).into_inner();
            let (rows, count) = (counts >> 16 & 0xffff, counts & 0xffff);
            (start.max(self.first)..=end.min(self.last), Summary { rows, count, sum, min, max })
        })
    }

    pub fn len(&self) -> usize {
        self.summaries().map(|(_, summary)| summary.rows as usize).sum()
    }

    /// Checks and unpacks what lies at its address.
    pub fn decode(&self, key: &str, data: &[u8]) -> Result<Points, Error> {
        self.check(key, data)?;
        let (times, values): (Integers, Numbers) = codec::decode(data).map_err(Error::damaged)?;
        Ok(Points { times: times.unpack(Timestamp)?, values: values.unpack()? })
    }

    pub fn check(&self, key: &str, data: &[u8]) -> Result<(), Error> {
        if checksum(0, data) != self.address.checksum {
            let Self { first, last, .. } = self;
            let readings = format!("the readings of {key:?} from {first} to {last}");
            return Err(Error::damaged(format!("{readings} fail their checksum")));
        }
        Ok(())
    }
}

impl Chunks<'_> {
    /// The first that ends at `time` or later.
    pub fn reaching(self, time: Timestamp) -> Result<Option<Chunk<'static>>, Error> {
        self.find(true, time, |_| true)
    }

    /// The last that ends before `time`.
    pub fn before(self, time: Timestamp) -> Result<Option<Chunk<'static>>, Error> {
        self.find(false, time, |_| true)
    }

    /// `times`, and on each side a chunk's worth of readings or all that there are.
    pub fn near(
        self,
        times: &RangeInclusive<Timestamp>,
    ) -> Result<RangeInclusive<Timestamp>, Error> {
        let far_enough = |is_forward, time: Timestamp| {
            let mut passed = 0;
            self.find(is_forward, time, |chunk| {
                passed += if is_forward && chunk.first <= time { 0 } else { chunk.len() };
                passed >= CHUNK_READINGS
            })
        };
        let start = far_enough(false, *times.start())?.map_or(Timestamp::MIN, |chunk| chunk.first);
        Ok(start..=far_enough(true, *times.end())?.map_or(Timestamp::MAX, |chunk| chunk.last))
    }

    fn find(
        self,
        is_forward: bool,
        time: Timestamp,
        mut is_it: impl FnMut(&Chunk<'_>) -> bool,
    ) -> Result<Option<Chunk<'static>>, Error> {
        let mut select = self.db.prepare_cached(if is_forward {
            "SELECT last, chunk FROM chunks WHERE sensor = ? AND key = ? AND last >= ? ORDER BY last"
        } else {
            "SELECT last, chunk FROM chunks WHERE sensor = ? AND key = ? AND last < ? \
             ORDER BY last DESC"
        })?;
        let mut rows = select.query((self.sensor, self.key, time.0))?;
        while let Some(row) = rows.next()? {
            let chunk = Chunk::read(row, self.key)?;
            if is_it(&chunk) {
                return Ok(Some(chunk.into_owned()));
            }
        }
        Ok(None)
    }
}

/// A sensor's chunks from some key and end on, as `last, chunk, key`.
pub(crate) const CHUNKS_FROM: &str = "SELECT last, chunk, key FROM chunks \
    WHERE sensor = ? AND (key, last) >= (?, ?) ORDER BY key, last";

/// The bytes that go into a pack.
pub(crate) fn encode(points: Run<'_>) -> Result<Vec<u8>, Error> {
    let times = Integers::of_times(points.times, Effort::Thorough)?;
    codec::encode(&(times, Numbers::of(points.values, Effort::Thorough)?)).map_err(Error::damaged)
}

/// SQLite keeps none of its own.
pub(crate) fn checksum(seed: u64, bytes: &[u8]) -> u32 {
    XxHash64::oneshot(seed, bytes) as u32
}

fn checksum_of_row(key: &str, last: Timestamp, stored: &[u8]) -> u32 {
    checksum(checksum(last.0 as u64, key.as_bytes()).into(), &stored[size_of::<u32>()..])
}

fn span_of(hour: i32) -> RangeInclusive<Timestamp> {
    let start = |hour: i64| Timestamp(hour.saturating_mul(HOUR_NANOS));
    match hour {
        WHOLE => Timestamp::MIN..=Timestamp::MAX,
        _ if start(i64::from(hour) + 1) == Timestamp::MAX => start(hour.into())..=Timestamp::MAX,
        _ => start(hour.into())..=start(i64::from(hour) + 1).shifted(-1),
    }
}

fn pair(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn block(words: [u64; 4]) -> Block {
    bytemuck::cast(words.map(u64::to_le))
}

fn words(block: &Block) -> [u64; 4] {
    bytemuck::cast::<_, [u64; 4]>(*block).map(u64::from_le)
}
