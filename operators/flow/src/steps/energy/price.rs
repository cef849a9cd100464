//! The step `price`: prices from a second stream, matched by how their intervals overlap.

use std::{
    collections::VecDeque,
    ops::{Range, RangeInclusive},
};

use serde::{Deserialize, Serialize};

use super::{
    billing::Billing,
    meter::{Meter, Rules},
};
use crate::{
    Batch, Build, BuildOperator, Error, Expression, Haste, Length, Needs, Operator, Output,
    Placement, Schema, Settings, StateLimit, Timestamp, Type, codec, steps::series::Surroundings,
};

pub(crate) struct Price {
    billing: Billing,
    price: Expression,
    time_column: usize,
    rules: Rules,
    around: Surroundings,
    limit: StateLimit,
    state: State,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// Works out how long each price holds.
    meter: Meter,
    last: Option<(Timestamp, f64)>,
    prices: VecDeque<(Range<Timestamp>, f64)>,
    /// Rows whose prices are not all known yet, in order of time.
    waiting: VecDeque<Batch>,
    waiting_rows: usize,
}

impl BuildOperator for Price {
    const NAME: &'static str = "price";
    const INPUTS: RangeInclusive<usize> = 2..=2;

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        settings.require("per");
        let (billing, prices) = (Billing::read(settings, build.input), build.inputs[1].1);
        let text = settings.optional("price").unwrap_or_else(|| "price".to_owned());
        let price = settings.check("price", Expression::compile(&text, prices, Type::Number));
        let interval = settings.optional("interval").map(Length::positive);
        Some(Self {
            rules: Rules::of_levels(interval.and_then(|it| settings.check("interval", it))),
            time_column: settings.check("input", prices.timed())?,
            billing: billing?,
            price: price?,
            around: Surroundings::in_zone(prices.zone.clone()),
            limit: build.limit,
            state: State::default(),
        })
    }
}

impl Operator for Price {
    fn schema(&self) -> &Schema {
        &self.billing.schema
    }

    fn process(&mut self, input: usize, batch: Batch, _: &mut Output) -> Result<(), Error> {
        if input == 1 {
            return self.add_prices(&batch);
        }
        self.state.waiting_rows += batch.len();
        self.state.waiting.push_back(batch);
        self.limit.check(self.state.waiting_rows, "rows that wait for their prices")
    }

    fn advance(&mut self, watermark: Timestamp, output: &mut Output) -> Result<Timestamp, Error> {
        let due = self.state.meter.due(&self.rules, &self.around);
        if watermark == Timestamp::MAX || due.is_some_and(|due| due < watermark) {
            self.state.meter.stop_waiting();
            self.settle_prices();
        }
        let known = self.state.meter.unsettled().unwrap_or(watermark).min(watermark);
        let mut promise = watermark;
        while let Some(rows) = self.state.waiting.pop_front() {
            let [starts, ends] = self.billing.times(&rows);
            let ready = ends.iter().take_while(|end| **end <= known).count();
            let priced = rows.clone().slice(0..ready);
            output.emit(self.billing.bill(&priced, |times| self.mean_price(times))?)?;
            self.state.waiting_rows -= ready;
            if let Some(start) = starts.get(ready) {
                promise = *start;
                self.state.waiting.push_front(rows.clone().slice(ready..rows.len()));
                break;
            }
        }
        while self.state.prices.pop_front_if(|(times, _)| times.end <= promise).is_some() {}
        Ok(promise)
    }

    fn needs_order(&self) -> bool {
        true
    }

    fn go_live(&mut self, since: Timestamp) -> Haste {
        self.around.live_since = Some(since);
        Haste::None
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        codec::encode(&self.state)
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        codec::decode(snapshot).map(|state| self.state = state)
    }

    fn needs(&self, input: usize, wanted: &Needs) -> Needs {
        if input == 0 { self.billing.needs(wanted) } else { Needs::NONE.and(self.price.columns()) }
    }

    fn placement(&self) -> Placement {
        Placement::Join { per_key: false }
    }
}

impl Price {
    fn add_prices(&mut self, batch: &Batch) -> Result<(), Error> {
        let (times, prices) =
            (batch.columns()[self.time_column].times(), self.price.evaluate(batch));
        for price in times.iter().copied().zip(prices.numbers().iter().copied()) {
            match self.state.last.replace(price).filter(|last| last.0 == price.0) {
                None => self.state.meter.push(price, &self.rules)?,
                Some(last) if last.1.total_cmp(&price.1).is_eq() => {}
                Some(_) => {
                    let time = price.0.in_zone(&self.around.zone);
                    return Err(Error::Input(format!(
                        "there are two prices for {time}; filter them"
                    )));
                }
            }
            self.settle_prices();
        }
        self.limit.check(self.state.prices.len(), "prices")
    }

    fn settle_prices(&mut self) {
        while let Some(span) = self.state.meter.next(&self.rules, &self.around) {
            self.state.prices.push_back((span.times, span.power_after));
        }
    }

    /// NaN unless all of that time has a price.
    fn mean_price(&self, times: Range<Timestamp>) -> f64 {
        let first = self.state.prices.partition_point(|(held, _)| held.end <= times.start);
        let (mut at, mut mean) = (times.start, 0.0);
        for (held, price) in self.state.prices.range(first..) {
            if held.start > at || at == times.end {
                break;
            }
            let end = held.end.min(times.end);
            mean +=
                price * (end.nanos_since(at) as f64 / times.end.nanos_since(times.start) as f64);
            at = end;
        }
        if at == times.end { mean } else { f64::NAN }
    }
}
