//! Steps that call a Rust closure for each row.

use std::sync::Arc;

use crate::{
    Batch, Error, Needs, Operator, Output, Placement, Row, RowReader, RowWriter, Schema, Timestamp,
};

/// Keeps the rows for which a closure is true.
pub struct FilterWith<T, F> {
    reader: RowReader<T>,
    keeps: Arc<F>,
    schema: Schema,
}

impl<T: Row, F> FilterWith<T, F> {
    /// Checks that `input` has the columns of `T`.
    pub fn new(input: &Schema, keeps: Arc<F>) -> Result<Self, String> {
        Ok(Self { reader: RowReader::new(input)?, keeps, schema: input.clone() })
    }
}

impl<T: Row, F: Fn(&T) -> bool + Send + Sync> Operator for FilterWith<T, F> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        let mut kept = vec![false; batch.len()];
        self.reader.each(&batch, |number, row| {
            kept[number] = (self.keeps)(&row);
            Ok(())
        })?;
        output.emit(batch.filter(kept))
    }

    fn needs(&self, _: usize, wanted: &Needs) -> Needs {
        wanted.clone().and(self.reader.columns())
    }

    fn placement(&self) -> Placement {
        Placement::Local
    }
}

/// Turns each row into any number of others. A field that has the name and type of the input's time,
/// or of a key, keeps that role.
pub struct MapWith<T, U, F> {
    reader: RowReader<T>,
    writer: RowWriter<U>,
    map: Arc<F>,
    schema: Schema,
}

impl<T: Row, U: Row, F> MapWith<T, U, F> {
    /// Checks that `input` has the columns of `T`.
    pub fn new(input: &Schema, map: Arc<F>) -> Result<Self, String> {
        let (reader, schema) = (RowReader::new(input)?, input.carried_to(U::fields()));
        Ok(Self { reader, writer: RowWriter::default(), map, schema })
    }
}

impl<T: Row, I, F> Operator for MapWith<T, I::Item, F>
where
    I: IntoIterator<Item: Row>,
    F: Fn(T) -> I + Send + Sync,
{
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        let mut emit = |rows: Batch| match self.schema.time {
            Some(time) if rows.columns()[time].times().contains(&Timestamp::NULL) => {
                Err(Error::Input(format!(
                    "the event time {:?} is missing",
                    self.schema.fields[time].name
                )))
            }
            _ => output.emit(rows),
        };
        self.reader.each(&batch, |_, row| {
            (self.map)(row).into_iter().try_for_each(|mapped| {
                self.writer.push(&mapped);
                if self.writer.is_full() { emit(self.writer.take()) } else { Ok(()) }
            })
        })?;
        emit(self.writer.take())
    }

    /// The closure may move a row to any time.
    fn reach(&self, _: Timestamp) -> Option<Timestamp> {
        None
    }

    fn needs(&self, _: usize, _: &Needs) -> Needs {
        Needs::NONE.and(self.reader.columns())
    }

    fn placement(&self) -> Placement {
        Placement::Local
    }
}
