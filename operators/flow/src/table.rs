//! A finished result.

use serde::{Deserialize, Serialize};

use crate::{Batch, Column, Error, Row, RowReader, Schema, Timestamp, Type, Value};

/// Batches together with their schema.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Table {
    /// The columns.
    pub schema: Schema,
    /// The rows.
    pub batches: Vec<Batch>,
}

impl Table {
    /// Each row's values, in the order of the schema.
    pub fn rows(&self) -> impl Iterator<Item = Vec<Value<'_>>> {
        self.batches.iter().flat_map(|batch| {
            (0..batch.len()).map(|row| batch.columns().iter().map(|c| c.get(row)).collect())
        })
    }

    /// The rows as structs.
    pub fn rows_as<T: Row>(&self) -> Result<Vec<T>, Error> {
        let (reader, mut rows) = (RowReader::new(&self.schema).map_err(Error::Input)?, Vec::new());
        self.batches.iter().try_for_each(|batch| reader.read_into(batch, &mut rows))?;
        Ok(rows)
    }

    /// Whether the rows are as the schema says, which one from another host need not be.
    pub(crate) fn is_sound(&self) -> bool {
        let Schema { fields, time, keys, .. } = &self.schema;
        let is_time =
            |column: usize| fields.get(column).is_some_and(|f| f.value_type == Type::Time);
        let fits = |batch: &Batch| {
            batch.columns().iter().map(Column::value_type).eq(self.schema.types())
                && time.is_none_or(|time| !batch.columns()[time].times().contains(&Timestamp::NULL))
        };
        time.is_none_or(is_time)
            && keys.iter().all(|key| *key < fields.len())
            && self.batches.iter().all(fits)
    }

    /// One column's values, or a message that names the columns there are.
    pub fn column(&self, name: &str) -> Result<Vec<Value<'_>>, String> {
        let index = self.schema.find(name)?;
        let columns = self.batches.iter().filter_map(|batch| batch.columns().get(index));
        Ok(columns.flat_map(|column| column.values()).collect())
    }
}
