//! Which rows fall in which window.

use std::{collections::BTreeMap, ops::Range};

use jadeflow::{
    Aggregation, Count, Graph, Harness, Session, Sliding, Stream, Timestamp, Tumbling, Window,
    seconds,
};
use jiff::{Span, Unit, civil::date, tz::TimeZone};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::{
    aggregates::{Summary, assert_summarises, summaries, summarise},
    driver::hand_fed,
    support::{By, ROUNDING, Reading, SECOND, assert_same, in_order, reading, readings, seeded},
};

/// A way to cut a stream into windows. Lengths are in seconds, unless they have a unit.
#[derive(Clone, Copy, Debug)]
pub enum Cut {
    Tumbling { size: u64 },
    Sliding { size: u64, every: u64 },
    Calendar { size: i64, every: i64, unit: Unit, zone: &'static str },
    Session { gap: u64 },
    Count { rows: usize },
}

impl Cut {
    pub fn fixed() -> impl Strategy<Value = Self> {
        prop_oneof![
            1 => (1..20_u64).prop_map(|size| Self::Tumbling { size }),
            2 => (1..8_u64, 1..16_u64)
                .prop_map(|(every, more)| Self::Sliding { size: every + more, every }),
        ]
    }

    pub fn session() -> impl Strategy<Value = Self> {
        (1..8_u64).prop_map(|gap| Self::Session { gap })
    }

    pub fn fixed_or_session() -> impl Strategy<Value = Self> {
        prop_oneof![2 => Self::fixed(), 1 => Self::session()]
    }

    /// Where rows decide a window's edges, only its end comes out in order, so that is its time.
    pub fn is_stamped_at_its_end(self) -> bool {
        matches!(self, Self::Session { .. } | Self::Count { .. })
    }

    pub fn window(self, by: By) -> Window {
        let window = match self {
            Self::Tumbling { size } => Tumbling::of(seconds(size)),
            Self::Sliding { size, every } => Sliding::of(seconds(size), seconds(every)),
            Self::Calendar { size, every, unit, zone } => {
                let text = |count| format!("{:#}", span_of(count, unit));
                Sliding::of(&*text(size), &*text(every)).tz(zone)
            }
            Self::Session { gap } => Session::with_gap(seconds(gap)),
            Self::Count { rows } => Count::of(rows as u64),
        };
        // A stream is grouped by its series unless it is told otherwise.
        if by == By::Series { window } else { window.by(by.columns()) }
    }

    pub fn aggregate(
        self,
        stream: &Stream<Reading>,
        by: By,
        aggregations: impl IntoIterator<Item = Aggregation>,
    ) -> Stream {
        stream.window(self.window(by)).aggregate(aggregations)
    }

    /// The windows of one group's rows, in a stream whose last row is at `stream_end`.
    pub fn windows(
        self,
        rows: &[Reading],
        stream_end: Timestamp,
    ) -> Vec<(Range<Timestamp>, Vec<Reading>)> {
        let last = |rows: &[Reading]| rows[rows.len() - 1].time;
        match self {
            Self::Session { gap } => rows
                .chunk_by(|row, next| next.time < row.time + seconds(gap))
                .map(|rows| (rows[0].time..last(rows) + seconds(gap), rows.to_vec()))
                .collect(),
            Self::Count { rows: size } => {
                let end = |rows: &[_]| if rows.len() == size { last(rows) } else { stream_end };
                rows.chunks(size).map(|rows| (rows[0].time..end(rows), rows.to_vec())).collect()
            }
            _ => {
                let mut windows = BTreeMap::<_, Vec<_>>::new();
                for row in rows {
                    for span in self.spans_around(row.time) {
                        windows.entry((span.start, span.end)).or_default().push(row.clone());
                    }
                }
                windows.into_iter().map(|((start, end), rows)| (start..end, rows)).collect()
            }
        }
    }

    /// The windows that hold `time`, where their edges do not depend on the rows.
    pub fn spans_around(self, time: Timestamp) -> Vec<Range<Timestamp>> {
        // Edges are numbered from some origin, and `near` is at most one off the edge before `time`.
        let spans = |near: i64, size: i64, every: i64, edge: &dyn Fn(i64) -> Timestamp| {
            let starts = (near - size - 1..=near + 1).filter(|start| start % every == 0);
            let spans = starts.map(|start| edge(start)..edge(start + size));
            spans.filter(|span| span.contains(&time)).collect()
        };
        match self {
            Self::Tumbling { size } => Self::Sliding { size, every: size }.spans_around(time),
            Self::Sliding { size, every } => {
                spans(time.0 / SECOND, size as i64, every as i64, &|edge| Timestamp(edge * SECOND))
            }
            Self::Calendar { size, every, unit, zone } => {
                let zone = TimeZone::get(zone).unwrap();
                let first_monday = date(1970, 1, 5);
                let origin = if unit == Unit::Week { first_monday } else { date(1970, 1, 1) };
                let elapsed = zone.to_datetime(time.to_jiff()).date() - origin;
                let near = elapsed.total((unit, origin)).unwrap() as i64;
                spans(near, size, every, &|edge| {
                    let midnight = (origin + span_of(edge, unit)).at(0, 0, 0, 0);
                    Timestamp::from_jiff(zone.to_timestamp(midnight).unwrap()).unwrap()
                })
            }
            Self::Session { .. } | Self::Count { .. } => panic!("{self:?} has no fixed edges"),
        }
    }
}

fn span_of(count: i64, unit: Unit) -> Span {
    match unit {
        Unit::Month => Span::new().months(count),
        Unit::Week => Span::new().weeks(count),
        _ => Span::new().days(count),
    }
}

/// Zones, each with a moment at which its clocks changed.
const CLOCK_CHANGES: [(&str, &str); 9] = [
    ("Europe/Paris", "2021-03-28T01:00Z"),
    ("Europe/Paris", "2021-10-31T01:00Z"),
    ("America/New_York", "1969-10-26T06:00Z"),
    ("Australia/Lord_Howe", "2021-04-03T15:00Z"), // By half an hour.
    ("America/Sao_Paulo", "2018-11-04T03:00Z"),   // Midnight never came.
    ("America/Havana", "2020-11-01T05:00Z"),      // Midnight came twice.
    ("America/St_Johns", "2009-11-01T02:31Z"),    // October came back after a minute.
    ("Pacific/Apia", "2011-12-30T10:00Z"),        // A whole day was skipped.
    ("UTC", "1970-01-01T00:00Z"),
];

/// Calendar windows, with rows in the hours, days and months around a change of clocks.
pub fn calendar_cases() -> impl Strategy<Value = (Cut, Vec<Reading>)> {
    let sizes = (1..4_i64, select(&[0, 0, 1, 2]), select(&[Unit::Day, Unit::Week, Unit::Month]));
    (select(&CLOCK_CHANGES), sizes).prop_flat_map(|((zone, change), (every, more, unit))| {
        let change: Timestamp = change.parse().unwrap();
        let half_hours = prop_oneof![-4..4_i64, -100..100_i64, -5_000..5_000_i64];
        let times = half_hours.prop_map(move |count| change.shifted(count * 1_800 * SECOND));
        let cut = Cut::Calendar { size: every + more, every, unit, zone };
        (Just(cut), vec(reading(times), 0..50).prop_map(in_order))
    })
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn tumbling_and_sliding_windows_align_to_the_epoch(
        rows in readings(), cut in Cut::fixed(), by in By::any(), seed: u64,
    ) {
        assert_summarises(&rows, cut, by, seed);
    }

    #[test]
    fn calendar_windows_run_from_local_midnight_to_local_midnight(
        (cut, rows) in calendar_cases(), by in By::any(), seed: u64,
    ) {
        assert_summarises(&rows, cut, by, seed);
    }

    #[test]
    fn a_session_ends_after_a_gap_of_silence(
        rows in readings(), cut in Cut::session(), by in By::any(), seed: u64,
    ) {
        assert_summarises(&rows, cut, by, seed);
    }

    #[test]
    fn count_windows_take_rows_in_order_of_time(
        rows in readings(), size in 1..7_usize, by in By::any(), seed: u64,
    ) {
        assert_summarises(&rows, Cut::Count { rows: size }, by, seed);
    }

    #[test]
    fn windows_come_out_as_soon_as_they_end_and_in_order_of_key(
        rows in readings(), cut in Cut::fixed_or_session(), step in 1..15_usize,
    ) {
        let [source] = hand_fed(&Graph::new());
        let mut harness = Harness::new(&summarise(&source, cut, By::Series)).unwrap();
        let mut open = summaries(&rows, cut, By::Series);
        prop_assert!(harness.push(&source, rows).unwrap().is_empty());
        for watermark in (-30..30).step_by(step).map(|second| Timestamp(second * SECOND)) {
            let ended = Vec::from_iter(open.extract_if(.., |row| row.end <= Some(watermark)));
            let found = harness.advance(watermark).unwrap();
            assert_same(&found, &ended, ROUNDING, &format!("at {watermark}"));
            let place = |row: &Summary| (row.end, row.area.clone(), row.key.clone());
            prop_assert!(found.iter().is_sorted_by_key(place));
        }
    }
}
