//! The sink `store`, which makes rows the readings of one of its node's sensors.

use std::{ops::Range, sync::Arc};

use jadeflow_flow::{
    Appender, Batch, Courier, Error, OpenSink, Position, Registry, Schema, Settings, Sink, Step,
    Texts, Timestamp, Type, reading,
};

use crate::display;

type Put = dyn Fn(&str, Batch) -> Result<(), Error> + Send + Sync;

/// Where a node's derived readings go.
#[derive(Clone)]
pub struct Deposit {
    /// Durably adds readings to the sensor of a name.
    pub put: Arc<Put>,
    /// Only rows that begin in this range are kept.
    pub times: Range<Timestamp>,
    /// A window that ends after this is unfinished, and is left out too.
    pub horizon: Timestamp,
}

/// The settings of a sink with `type = "store"`.
#[derive(Clone)]
pub struct StoreSink {
    sensor: String,
    value: String,
    key: Option<Vec<String>>,
    deposit: Option<Deposit>,
}

struct Depositor {
    sensor: String,
    deposit: Option<Deposit>,
    keys: Vec<usize>,
    time: usize,
    value: usize,
    schema: Schema,
}

impl StoreSink {
    const NAME: &str = "store";

    /// The sensor that a sink writes, if it is one of these.
    pub fn sensor_of(sink: &Step) -> Option<String> {
        sink.text("sensor").filter(|_| sink.operator == Self::NAME)
    }

    /// Lets a registry's graphs name it. With nowhere to `deposit`, it can only be checked.
    pub fn add(registry: Registry, deposit: Option<Deposit>) -> Registry {
        registry.sink(Self::NAME, move |settings: &mut Settings<'_>, _| {
            let value = settings.optional("value").unwrap_or_else(|| "value".to_owned());
            let (key, deposit) = (settings.list("key"), deposit.clone());
            Some(Box::new(Self { sensor: settings.required("sensor")?, value, key, deposit }))
        })
    }
}

impl OpenSink for StoreSink {
    fn open(&self, schema: &Schema) -> Result<Box<dyn Sink>, Error> {
        self.deposit.as_ref().ok_or_else(nowhere)?;
        self.open_appender(schema, None).map(Courier::boxed)
    }

    fn open_appender(
        &self,
        schema: &Schema,
        _: Option<&Position>,
    ) -> Result<Box<dyn Appender>, Error> {
        // A node has one area, so that tells none of its series apart.
        let usual = schema.keys.iter().copied().filter(|at| schema.fields[*at].name != "area");
        let keys = self.key.as_ref().map_or(Ok(usual.collect()), |names| schema.find_all(names));
        let value = schema.find_of_type(&self.value, Type::Number);
        Ok(Box::new(Depositor {
            sensor: self.sensor.clone(),
            deposit: self.deposit.clone(),
            keys: keys.map_err(|cause| Error::at(&["key"], cause))?,
            time: schema.timed().map_err(|cause| Error::at(&["input"], cause))?,
            value: value.map_err(|cause| Error::at(&["value"], cause))?,
            schema: schema.clone(),
        }))
    }
}

impl Appender for Depositor {
    fn append(&mut self, batches: &[Batch]) -> Result<Position, Error> {
        let (mut keys, mut times, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let Deposit { put, times: range, horizon } = self.deposit.as_ref().ok_or_else(nowhere)?;
        let end = self.schema.find_of_type("end", Type::Time).unwrap_or(self.time);
        for batch in batches {
            let has_ended = batch.columns()[end].times().iter().map(|end| end <= horizon);
            let batch = batch.clone().filter(has_ended).within(self.time, range);
            let columns = batch.columns();
            let key = |row| {
                let part =
                    |at: &usize| display(columns[*at].get(row), &self.schema.zone).to_string();
                Vec::from_iter(self.keys.iter().map(part)).join("/")
            };
            keys.extend((0..columns[self.time].len()).map(key));
            times.extend(columns[self.time].times());
            let finite = |value: &f64| if value.is_finite() { *value } else { f64::NAN };
            values.extend(columns[self.value].numbers().iter().map(finite));
        }
        if !keys.is_empty() {
            let readings = reading::batch(Texts::from_iter(&keys), times, values);
            put(&self.sensor, readings)?;
        }
        Ok(Position::default())
    }

    fn rows_at_once(&self) -> usize {
        1 << 17
    }
}

fn nowhere() -> Error {
    Error::at(&["type"], "a store sink runs on a node: in a graph of its topology, or in `replay`")
}
