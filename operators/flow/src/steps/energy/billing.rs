//! What `tariff` and `price` share: rows of energy, which get a price and a cost.

use std::ops::Range;

use crate::{
    Batch, Error, Field, Length, Needs, Schema, Settings, Timestamp, Type, reading::Conversion,
};

pub(super) struct Billing {
    /// The columns `start`, `end` and `energy`.
    columns: [usize; 3],
    /// From kWh to the unit that prices are for.
    conversion: Conversion,
    pub schema: Schema,
}

impl Billing {
    /// Energy is taken to be even within a row, which would bill a longer one wrongly.
    const LONGEST_ROW: Length = Length::seconds(3600);

    pub fn read(settings: &mut Settings<'_>, input: &Schema) -> Option<Self> {
        let per = settings.optional("per").unwrap_or_else(|| "kWh".to_owned());
        let conversion = Conversion::between("kWh", &per).ok_or("expected Wh, kWh or MWh");
        let conversion = settings.check("per", conversion);
        let find = || {
            let (end, energy) = (
                input.find_of_type("end", Type::Time)?,
                input.find_of_type("energy", Type::Number)?,
            );
            Ok([input.timed()?, end, energy])
        };
        let advice = |cause: String| format!("this reads the rows of an `energy` step: {cause}");
        let (columns, mut schema) =
            (settings.check("input", find().map_err(advice))?, input.clone());
        for name in ["price", "cost"] {
            settings.check("input", schema.add(Field::new(name, Type::Number)))?;
        }
        Some(Self { columns, conversion: conversion?, schema })
    }

    /// The starts and the ends of some rows.
    pub fn times<'a>(&self, rows: &'a Batch) -> [&'a [Timestamp]; 2] {
        [0, 1].map(|at| rows.columns()[self.columns[at]].times())
    }

    /// Adds the columns, with `mean_price` called once for rows of one interval.
    pub fn bill(
        &self,
        rows: &Batch,
        mean_price: impl Fn(Range<Timestamp>) -> f64,
    ) -> Result<Batch, Error> {
        let ([starts, ends], mut known) = (self.times(rows), None);
        let price_of = |(start, end): (&Timestamp, &Timestamp)| match known {
            Some((times, price)) if times == (*start, *end) => Ok(price),
            _ if !(1..=Self::LONGEST_ROW.nanos()).contains(&end.nanos_since(*start)) => {
                let advice =
                    "a priced row lasts at most an hour; give the `energy` step a `size` of 15m";
                Err(Error::Input(advice.to_owned()))
            }
            _ => Ok(known.insert(((*start, *end), mean_price(*start..*end))).1),
        };
        let prices: Vec<f64> = starts.iter().zip(ends).map(price_of).collect::<Result<_, _>>()?;
        let energies = rows.columns()[self.columns[2]].numbers().iter();
        let costs = energies.zip(&prices).map(|(kwh, price)| self.conversion.apply(*kwh) * price);
        let costs =
            Vec::from_iter(costs.map(|cost| if cost.is_finite() { cost } else { f64::NAN }));
        Ok(Batch::new([rows.columns(), &[prices.into(), costs.into()]].concat()))
    }

    pub fn needs(&self, wanted: &Needs) -> Needs {
        let own = (0..self.schema.fields.len() - 2).filter(|column| wanted.includes(*column));
        Needs::NONE.and(own).and(self.columns)
    }
}
