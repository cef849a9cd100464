//! Which rows of two inputs meet.

use std::{collections::BTreeSet, ops::Range};

use jadeflow::{Join, Key, Row, Stream, Timestamp, seconds};
use proptest::{option, prelude::*};

use crate::{
    driver::Trial,
    support::{By, Reading, SECOND, readings, seeded},
    windows::Cut,
};

#[derive(Clone, Copy, Debug)]
pub struct Matching {
    pub rule: Rule,
    pub on: By,
    pub is_inner: bool,
}

/// Lengths are in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Lookup,
    AsOf {
        within: Option<u64>,
    },
    SameWindow {
        size: u64,
    },
    /// Each side's rows last so long or, with no length, for as many seconds as their value says.
    Overlap {
        lengths: [Option<u64>; 2],
    },
}

#[derive(Row)]
pub struct Pair {
    pub area: Key,
    pub key: Key,
    pub time: Timestamp,
    pub value: Option<f64>,
    other_time: Option<Timestamp>,
    pub other_value: Option<f64>,
}

/// A reading with its own end, which may be null or lie before its start.
#[derive(Row)]
struct Interval {
    area: Key,
    key: Key,
    time: Timestamp,
    value: Option<f64>,
    end: Option<Timestamp>,
}

fn span_of(row: &Reading, length: Option<u64>) -> Option<Range<Timestamp>> {
    let length = length.map(|length| length as f64).or(row.value)?;
    Some(row.time..row.time.shifted((length * SECOND as f64) as i64))
}

impl Rule {
    pub fn timed() -> impl Strategy<Value = Self> {
        prop_oneof![Self::as_of(), Self::same_window(), Self::overlap()]
    }

    fn as_of() -> impl Strategy<Value = Self> {
        option::of(0..10_u64).prop_map(|within| Self::AsOf { within })
    }

    fn same_window() -> impl Strategy<Value = Self> {
        (1..15_u64).prop_map(|size| Self::SameWindow { size })
    }

    fn overlap() -> impl Strategy<Value = Self> {
        let length = || option::of(1..10_u64);
        [length(), length()].prop_map(|lengths| Self::Overlap { lengths })
    }

    /// The rows among `others` that `row` meets.
    fn matches<'a>(self, row: &Reading, others: &'a [Reading]) -> Vec<&'a Reading> {
        match self {
            Self::Lookup => others.iter().collect(),
            Self::AsOf { within } => {
                let latest = others.iter().rfind(|other| other.time <= row.time);
                let is_fresh = |other: &&Reading| {
                    within.is_none_or(|within| row.time <= other.time + seconds(within))
                };
                latest.filter(is_fresh).into_iter().collect()
            }
            Self::SameWindow { size } => {
                let window = Cut::Tumbling { size }.spans_around(row.time).remove(0);
                others.iter().filter(|other| window.contains(&other.time)).collect()
            }
            Self::Overlap { .. } => {
                others.iter().filter(|other| self.overlap_of(row, other).is_some()).collect()
            }
        }
    }

    /// The time that two rows have in common, and its share of the first one's.
    fn overlap_of(self, row: &Reading, other: &Reading) -> Option<(Range<Timestamp>, f64)> {
        let Self::Overlap { lengths } = self else { return None };
        let (ours, theirs) = (span_of(row, lengths[0])?, span_of(other, lengths[1])?);
        let common = ours.start.max(theirs.start)..ours.end.min(theirs.end);
        let share = (common.end.0 - common.start.0) as f64 / (ours.end.0 - ours.start.0) as f64;
        (!common.is_empty()).then_some((common, share))
    }
}

impl Matching {
    pub fn by(rule: impl Strategy<Value = Rule>) -> impl Strategy<Value = Self> {
        (rule, By::any(), any::<bool>())
            .prop_map(|(rule, on, is_inner)| Self { rule, on, is_inner })
            .prop_filter("a lookup needs a key", |m| (m.rule, m.on) != (Rule::Lookup, By::Nothing))
    }

    /// Adds a step called `join`.
    pub fn join(self, inputs: &[Stream<Reading>]) -> Stream<Pair> {
        let join = match self.rule {
            Rule::Lookup => Join::lookup(),
            Rule::AsOf { within } => {
                within.map_or_else(Join::as_of, |within| Join::as_of_within(seconds(within)))
            }
            Rule::SameWindow { size } => Join::same_window(seconds(size)),
            Rule::Overlap { lengths } => {
                let [left, right] = lengths.map(|l| l.map_or("end".into(), |l| format!("{l}s")));
                Join::overlap(&left, &right)
            }
        };
        let join = if self.on == By::Series { join } else { join.on(self.on.columns()) };
        let join = if self.is_inner { join.inner() } else { join };
        let [left, right] = [0, 1].map(|side| {
            inputs[side].map(|row| {
                let end = span_of(&row, None).map(|span| span.end);
                Interval { area: row.area, key: row.key, time: row.time, value: row.value, end }
            })
        });
        // Where names clash, the second input's columns start with its own.
        left.join(&right.named("other"), join).named("join").typed()
    }

    /// What [`Self::join`] should give.
    pub fn pairs(self, left: &[Reading], right: &[Reading]) -> Vec<Pair> {
        let pair = |row: &Reading, other: Option<&Reading>| {
            let Reading { area, key, time, value } = row.clone();
            let (other_time, other_value) = (other.map(|o| o.time), other.and_then(|o| o.value));
            Pair { area, key, time, value, other_time, other_value }
        };
        self.meetings(left, right, pair)
    }

    fn meetings<T>(
        self,
        left: &[Reading],
        right: &[Reading],
        describe: impl Fn(&Reading, Option<&Reading>) -> T,
    ) -> Vec<T> {
        let (groups, mut meetings) = (self.on.groups(right), Vec::new());
        for row in left {
            let others = groups.get(&self.on.group_of(row)).map_or(&[][..], Vec::as_slice);
            let matches = self.rule.matches(row, others);
            if matches.is_empty() && !self.is_inner {
                meetings.push(describe(row, None));
            }
            meetings.extend(matches.into_iter().map(|other| describe(row, Some(other))));
        }
        meetings
    }

    /// A table may have only one row for each key, so a lookup does without the others.
    pub fn admissible(self, mut right: Vec<Reading>) -> Vec<Reading> {
        let mut seen = BTreeSet::new();
        right.retain(|row| self.rule != Rule::Lookup || seen.insert(self.on.group_of(row)));
        right
    }

    pub fn trial<'a>(self, left: &'a [Reading], right: &'a [Reading], seed: u64) -> Trial<'a> {
        Trial::of(left, seed).and(right, self.rule == Rule::Lookup)
    }

    pub fn assert_joins(self, left: &[Reading], right: Vec<Reading>, seed: u64) {
        let right = self.admissible(right);
        self.trial(left, &right, seed)
            .assert_gives(&|inputs| self.join(inputs), &self.pairs(left, &right));
    }
}

#[derive(Row)]
struct Overlap {
    time: Timestamp,
    overlap_start: Option<Timestamp>,
    overlap_end: Option<Timestamp>,
    share: Option<f64>,
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn a_row_meets_its_row_of_a_table(
        left in readings(), mut right in readings(), table_rows in 0..12_usize,
        matching in Matching::by(Just(Rule::Lookup)), seed: u64,
    ) {
        right.truncate(table_rows);
        matching.assert_joins(&left, right, seed);
    }

    #[test]
    fn a_row_meets_the_latest_at_or_before_its_time(
        left in readings(), right in readings(), matching in Matching::by(Rule::as_of()), seed: u64,
    ) {
        matching.assert_joins(&left, right, seed);
    }

    #[test]
    fn a_row_meets_all_in_its_window(
        left in readings(), right in readings(),
        matching in Matching::by(Rule::same_window()), seed: u64,
    ) {
        matching.assert_joins(&left, right, seed);
    }

    #[test]
    fn a_row_meets_all_that_it_overlaps(
        left in readings(), right in readings(),
        matching in Matching::by(Rule::overlap()), seed: u64,
    ) {
        matching.assert_joins(&left, right, seed);
    }

    #[test]
    fn an_overlap_has_its_edges_and_its_share_of_the_left_row(
        left in readings(), right in readings(),
        matching in Matching::by(Rule::overlap()), seed: u64,
    ) {
        let expected = matching.meetings(&left, &right, |row, other| {
            let (span, share) = other.and_then(|other| matching.rule.overlap_of(row, other)).unzip();
            let (overlap_start, overlap_end) = span.map(|span| (span.start, span.end)).unzip();
            Overlap { time: row.time, overlap_start, overlap_end, share }
        });
        let trial = matching.trial(&left, &right, seed);
        trial.assert_gives(&|inputs| matching.join(inputs).typed(), &expected);
    }
}
