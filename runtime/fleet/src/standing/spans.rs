//! A set of times, kept as few spans.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use jadeflow_flow::Timestamp;
use serde::{Deserialize, Serialize};

/// Spans that lie closer together than this become one.
const SLACK: Duration = Duration::from_mins(10);

/// Each span's end, by its start.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Spans(BTreeMap<Timestamp, Timestamp>);

impl Spans {
    pub fn add(&mut self, Range { mut start, mut end }: Range<Timestamp>) {
        if start >= end {
            return;
        }
        while let Some((&from, &to)) = self.0.range(..=end + SLACK).next_back()
            && to + SLACK >= start
        {
            self.0.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.0.insert(start, end);
    }

    /// Takes out the earliest times that lie before `bound`, up to `width` nanoseconds of them.
    pub fn take_first(&mut self, bound: Timestamp, width: Option<i64>) -> Option<Range<Timestamp>> {
        let (start, end) =
            self.0.first_entry().filter(|first| *first.key() < bound)?.remove_entry();
        let cut = end.min(bound).min(width.map_or(end, |width| start.shifted(width.max(1))));
        self.0.extend((cut < end).then_some((cut, end)));
        Some(start..cut)
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<Timestamp>> {
        self.0.iter().map(|(start, end)| *start..*end)
    }
}
