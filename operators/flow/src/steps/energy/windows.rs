//! The step `energy`: each series' kWh in each window.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    ledger::{Entry, Ledger},
    meter::{Meter, Rules},
};
use crate::{
    Build, Error, Length, Period, Settings, Timestamp, Type, Value, Zone,
    reading::{Margin, Meaning},
    steps::series::{Rows, Surroundings, Tracker},
};

pub(crate) struct Energy {
    rules: Rules,
    /// Absent if all time is one window.
    size: Option<Period>,
    widens: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Account {
    meter: Meter,
    ledger: Ledger,
}

impl Tracker for Energy {
    const NAME: &'static str = "energy";
    const COLUMNS: &[(&str, Type)] = &[
        ("start", Type::Time),
        ("end", Type::Time),
        ("energy", Type::Number),
        ("power", Type::Number),
        ("measured", Type::Number),
        ("estimated", Type::Number),
    ];
    const IS_REVISABLE: bool = true;
    type State = Account;

    fn read(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let (size, widens) = (settings.optional("size"), settings.optional("widen") == Some(true));
        Some(Self { rules: Rules::read(settings, build)?, size, widens })
    }

    #[inline]
    fn push(
        &self,
        account: &mut Account,
        reading: (Timestamp, f64),
        rows: &mut Rows,
    ) -> Result<(), Error> {
        account.meter.push(reading, &self.rules)?;
        self.settle(account, rows)
    }

    /// First it gives up on the next reading, and then on the rest of the window.
    fn due(&self, account: &Account, around: &Surroundings) -> Option<Timestamp> {
        let window_end = around.live_since.and(account.ledger.open.as_ref()).map(|e| e.window.end);
        account.meter.due(&self.rules, around).or(window_end)
    }

    fn give_up(&self, account: &mut Account, rows: &mut Rows) -> Result<(), Error> {
        if account.meter.due(&self.rules, rows.around).is_none() {
            return self.finish(account, rows);
        }
        account.meter.stop_waiting();
        self.settle(account, rows)
    }

    fn finish(&self, account: &mut Account, rows: &mut Rows) -> Result<(), Error> {
        account.meter.stop_waiting();
        self.settle(account, rows)?;
        let Ledger { open, extent: Some(extent) } = &mut account.ledger else { return Ok(()) };
        let Some(mut entry) = open.take() else { return Ok(()) };
        if self.size.is_none() {
            let Range { start, end } = rows.around.times;
            let or_own = |edge, none, own| if edge == none { own } else { edge };
            entry.window = or_own(start, Timestamp::MIN, extent.start)
                ..or_own(end, Timestamp::MAX, extent.end);
        }
        emit(entry, rows)
    }

    fn unsettled(&self, Account { meter, ledger }: &Account) -> Option<Timestamp> {
        let open = ledger.open.as_ref().map(|entry| entry.window.start);
        // The empty windows of a gap get their rows once it ends.
        let reached =
            ledger.extent.as_ref().map(|extent| extent.end).filter(|_| meter.is_waiting());
        open.into_iter().chain(reached).chain(meter.unsettled()).min()
    }

    fn stamp(&self, time: Timestamp, zone: &Zone) -> Timestamp {
        self.size.map_or(Timestamp::MIN, |size| size.window(time, zone).start)
    }

    fn suited_to(&self, meaning: &Meaning) -> Result<Option<Self>, String> {
        const WIDEST: Length = Length::seconds(3600);
        let is_wider =
            |wider: &Length| self.widens && self.size.is_some_and(|s| s.longest() < *wider);
        let wider = meaning.longest_interval.map(|longest| longest.min(WIDEST)).filter(is_wider);
        let size = wider.and_then(|wider| std::time::Duration::from(wider).try_into().ok());
        let (rules, size) = (self.rules.suited_to(meaning)?, size.or(self.size));
        Ok(Some(Self { rules, size, widens: self.widens }))
    }

    fn fills_gaps(&self) -> bool {
        self.rules.is_counter()
    }

    fn margin(&self) -> Margin {
        self.rules.margin()
    }
}

impl Energy {
    #[inline]
    fn settle(&self, account: &mut Account, rows: &mut Rows) -> Result<(), Error> {
        let around = rows.around;
        while let Some(span) = account.meter.next(&self.rules, around) {
            account
                .ledger
                .add(&span, (self.size, &around.times), around, |entry| emit(entry, rows))?;
        }
        Ok(())
    }
}

fn emit(entry: Entry, rows: &mut Rows) -> Result<(), Error> {
    let (Range { start, end }, power) = (entry.window.clone(), entry.power());
    let share = |nanos: i64| Value::Number(nanos as f64 / end.nanos_since(start) as f64);
    rows.emit([
        Value::Time(start),
        Value::Time(end),
        Value::Number(if power.is_nan() { power } else { entry.kwh }),
        Value::Number(power),
        share(entry.measured),
        share(entry.estimated),
    ])
}
