//! Windows and joins, as values that describe a step.

use std::time::Duration;

use jadeflow_flow::Length;
use serde_json::{Map, Value};

/// A length of time: a [`Duration`], or text such as `"15m"`. As a window's size, `"1d"`, `"1w"` and
/// `"1mo"` follow the calendar.
pub trait Size {
    /// As a graph file would write it.
    fn to_setting(&self) -> String;
}

impl Size for Duration {
    fn to_setting(&self) -> String {
        Length::from(*self).to_string()
    }
}

impl Size for &str {
    fn to_setting(&self) -> String {
        (*self).to_owned()
    }
}

/// A step's `type` and settings.
#[derive(Clone)]
pub(super) struct Spec {
    pub operator: String,
    pub settings: Map<String, Value>,
}

impl Spec {
    pub fn of(operator: &str) -> Self {
        Self { operator: operator.to_owned(), settings: Map::new() }
    }

    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.settings.insert(key.to_owned(), value.into());
        self
    }

    pub fn set_list<'a>(self, key: &str, items: impl IntoIterator<Item = &'a str>) -> Self {
        self.set(key, Value::from_iter(items))
    }

    pub fn set_table<'a>(
        self,
        key: &str,
        pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        self.set(key, Value::from_iter(pairs))
    }
}

/// How a stream is cut into windows.
#[derive(Clone)]
#[must_use]
pub struct Window(pub(super) Spec);

impl Window {
    /// Groups by these columns, instead of the stream's keys.
    pub fn by<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self(self.0.set_list("by", columns))
    }

    /// Follows this zone's calendar, instead of the stream's.
    pub fn tz(self, zone: &str) -> Self {
        Self(self.0.set("tz", zone))
    }

    /// For how long at most a value holds, in a time-weighted aggregate.
    pub fn max_gap(self, length: impl Size) -> Self {
        Self(self.0.set("max_gap", length.to_setting()))
    }
}

/// Windows that follow one another.
pub enum Tumbling {}

impl Tumbling {
    /// Windows of one size.
    pub fn of(size: impl Size) -> Window {
        Window(Spec::of("window").set("size", size.to_setting()))
    }
}

/// Windows that overlap.
pub enum Sliding {}

impl Sliding {
    /// Windows of one size, of which a new one starts `every` so often.
    pub fn of(size: impl Size, every: impl Size) -> Window {
        Window(Tumbling::of(size).0.set("every", every.to_setting()))
    }
}

/// Windows around bursts of rows.
pub enum Session {}

impl Session {
    /// Windows that end once their key has been silent for `gap`.
    pub fn with_gap(gap: impl Size) -> Window {
        Window(Spec::of("session-window").set("gap", gap.to_setting()))
    }
}

/// Windows that hold a number of rows.
pub enum Count {}

impl Count {
    /// Windows of so many rows of a key.
    pub fn of(rows: u64) -> Window {
        Window(Spec::of("count-window").set("rows", rows))
    }
}

/// Which rows of a second stream a row meets. They must agree on that stream's keys.
#[derive(Clone)]
#[must_use]
pub struct Join(pub(super) Spec);

impl Join {
    /// The row of a table.
    pub fn lookup() -> Self {
        Self(Spec::of("lookup-join"))
    }

    /// The latest row at or before its time.
    pub fn as_of() -> Self {
        Self(Spec::of("asof-join"))
    }

    /// Likewise, unless that row is older than `age`.
    pub fn as_of_within(age: impl Size) -> Self {
        Self(Self::as_of().0.set("within", age.to_setting()))
    }

    /// Every row in the same window.
    pub fn same_window(size: impl Size) -> Self {
        Self(Spec::of("window-join").set("size", size.to_setting()))
    }

    /// Every row whose interval overlaps its own. Each end is a column, or a length such as `"15m"`.
    pub fn overlap(left_end: &str, right_end: &str) -> Self {
        Self(Spec::of("overlap-join").set_list("until", [left_end, right_end]))
    }

    /// Matches on these columns instead.
    pub fn on<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self(self.0.set_list("on", columns))
    }

    /// What the second stream calls those columns.
    pub fn right_on<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self(self.0.set_list("right_on", columns))
    }

    /// Drops a row that meets none, instead of giving it nulls.
    pub fn inner(self) -> Self {
        Self(self.0.set("how", "inner"))
    }
}
