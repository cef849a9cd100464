//! A finished result.

use serde::{Deserialize, Serialize};

use crate::{Batch, Schema, Value};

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

    /// One column's values, or a message that names the columns there are.
    pub fn column(&self, name: &str) -> Result<Vec<Value<'_>>, String> {
        let index = self.schema.find(name)?;
        let columns = self.batches.iter().filter_map(|batch| batch.columns().get(index));
        Ok(columns.flat_map(|column| column.values()).collect())
    }
}
