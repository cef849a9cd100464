//! The aggregates of queries and windows. Each takes an SQL expression, and leaves its nulls out.

use serde_json::{Map, Value};

/// One column of a result: an aggregate of an expression.
#[derive(Debug, Clone)]
#[must_use]
pub struct Aggregation {
    pub(crate) name: String,
    pub(crate) call: String,
}

impl Aggregation {
    /// The aggregate registered as `function`, in a column of that name.
    pub fn new(function: &str, arguments: &str) -> Self {
        Self { name: function.to_owned(), call: format!("{function}({arguments})") }
    }

    /// Gives the column another name.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// A step's `aggregate` setting.
    pub(crate) fn table(all: impl IntoIterator<Item = Self>) -> Result<Value, String> {
        let mut table = Map::new();
        for Self { name, call } in all {
            if table.insert(name.clone(), call.into()).is_some() {
                return Err(format!("two aggregates are called {name:?}"));
            }
        }
        Ok(table.into())
    }
}

/// The number of rows.
pub fn count() -> Aggregation {
    count_of("*")
}

/// The number of rows in which `expression` is not null.
pub fn count_of(expression: &str) -> Aggregation {
    Aggregation::new("count", expression)
}

/// In a query, the kWh, with the shares of time that are `measured` and `estimated`.
pub fn energy() -> Aggregation {
    Aggregation::new("energy", "value")
}

/// In a query, the group's highest mean power over a quarter-hour, in kW, with its start as `peak_at`.
pub fn peak() -> Aggregation {
    Aggregation::new("peak", "value")
}

/// The value below which `share` of all lie. It is exact up to 2,048 distinct values, and else within 0.4%.
pub fn quantile(expression: &str, share: f64) -> Aggregation {
    Aggregation::new("quantile", &format!("{expression}, {share}"))
}

macro_rules! aggregates {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(expression: &str) -> Aggregation {
            Aggregation::new(stringify!($name), expression)
        }
    )*};
}

aggregates! {
    /// The sum.
    sum,
    /// The least value.
    min,
    /// The greatest value.
    max,
    /// The mean.
    avg,
    /// The sample variance.
    variance,
    /// The sample standard deviation.
    stddev,
    /// The earliest value.
    first,
    /// The latest value.
    last,
    /// When the least value was first reached.
    time_of_min,
    /// When the greatest value was first reached.
    time_of_max,
    /// The highest sum of the values that share a time.
    coincident_peak,
    /// When that was first reached.
    time_of_coincident_peak,
    /// The mean, with each value weighted by how long it held.
    time_weighted_avg,
}
