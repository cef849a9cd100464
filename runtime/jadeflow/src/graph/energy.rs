//! The energy steps, in Rust.

use super::{Size, Stream, Untyped, specs::Spec};
use crate::{Kind, Row};

/// How a stream's values are to be read as energy. A sensor's are known, and need nothing said.
#[derive(Clone)]
#[must_use]
pub struct Metering(Spec);

/// When an alert fires and clears.
#[derive(Clone)]
#[must_use]
pub struct Alert(Spec);

impl Metering {
    /// As the sensor's owner states.
    pub fn of_sensor() -> Self {
        Self(Spec::of("energy"))
    }

    /// `value` is an SQL expression, such as a column's name.
    pub fn of(value: &str, kind: Kind, unit: &str) -> Self {
        Self(Spec::of("energy").set("value", value).set("kind", kind.to_string()).set("unit", unit))
    }

    /// The time that a value covers, instead of the usual step.
    pub fn interval(self, length: impl Size) -> Self {
        Self(self.0.set("interval", length.to_setting()))
    }

    /// The longest silence that is no outage.
    pub fn max_gap(self, length: impl Size) -> Self {
        Self(self.0.set("max_gap", length.to_setting()))
    }

    /// Follows this zone's calendar, instead of the stream's.
    pub fn tz(self, zone: &str) -> Self {
        Self(self.0.set("tz", zone))
    }
}

impl Alert {
    /// Fires when `value` passes `level`, and clears once it is down to `clear`.
    pub fn above(value: &str, level: f64, clear: f64) -> Self {
        Self(Spec::of("threshold").set("value", value).set("above", level).set("clear", clear))
    }

    /// Fires when `value` falls under `level`, and clears once it is up to `clear`.
    pub fn below(value: &str, level: f64, clear: f64) -> Self {
        Self(Spec::of("threshold").set("value", value).set("below", level).set("clear", clear))
    }

    /// Fires when a series has had no `value` for so long, and clears with its next.
    pub fn silence(value: &str, after: impl Size) -> Self {
        Self(Spec::of("silence").set("value", value).set("after", after.to_setting()))
    }

    /// Has a level fire only once it has been passed for so long.
    pub fn lasting(self, length: impl Size) -> Self {
        Self(self.0.set("for", length.to_setting()))
    }
}

impl<T: Row> Stream<T> {
    /// Gives each series' `energy`, `power`, `measured` and `estimated` in each window.
    pub fn energy(&self, size: impl Size, metering: Metering) -> Stream {
        self.then(metering.0.set("size", size.to_setting()))
    }

    /// Gives each series' `projected` power for the open quarter-hour, and its month's `peak`.
    pub fn demand(&self, metering: Metering) -> Stream {
        self.then(Spec { operator: "demand".to_owned(), ..metering.0 })
    }

    /// Adds `price` and `cost` to rows of energy. `price` is an expression of `prices`, for one `per`,
    /// such as `"MWh"`.
    pub fn price<U: Row>(&self, prices: &Stream<U>, price: &str, per: &str) -> Stream {
        let spec = Spec::of("price").set("price", price).set("per", per);
        self.add(spec, Some(&prices.typed::<Untyped>()))
    }

    /// Gives a row whenever a series' alert fires or clears.
    pub fn alert(&self, alert: Alert) -> Stream {
        self.then(alert.0)
    }
}
