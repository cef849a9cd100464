//! Structs that stand for one row.

use std::marker::PhantomData;

use crate::{BATCH_ROWS, Batch, Column, ColumnWriter, Error, Field, Schema};

/// A struct whose fields are a stream's columns, matched by name. Derive it.
pub trait Row: Sized + Send + 'static {
    /// Its columns.
    fn fields() -> Vec<Field>;

    /// Reads rows from its columns, given in order. It fails with the number of a field that cannot
    /// hold its cell.
    fn reader(columns: &[Column]) -> impl Fn(usize) -> Result<Self, usize>;

    /// Adds a cell to each of its columns.
    fn write(&self, columns: &mut [ColumnWriter]);
}

/// Reads structs from the batches of one stream.
pub struct RowReader<T> {
    columns: Vec<usize>,
    row: PhantomData<fn() -> T>,
}

impl<T: Row> RowReader<T> {
    /// Finds each field's column, and checks its type.
    pub fn new(schema: &Schema) -> Result<Self, String> {
        let find = |field: Field| {
            let column = schema.find(&field.name)?;
            match schema.fields[column].value_type {
                found if found == field.value_type => Ok(column),
                found => Err(format!(
                    "column {:?} is {found}, but its field is {}",
                    field.name, field.value_type
                )),
            }
        };
        let columns = T::fields().into_iter().map(find).collect::<Result<_, _>>();
        let columns = columns.map_err(|cause| format!("for {}: {cause}", name_of::<T>()))?;
        Ok(Self { columns, row: PhantomData })
    }

    /// The columns that it reads.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().copied()
    }

    /// Adds each row to `rows`.
    pub fn read_into(&self, batch: &Batch, rows: &mut Vec<T>) -> Result<(), Error> {
        rows.reserve(batch.len());
        self.each(batch, |_, row| {
            rows.push(row);
            Ok(())
        })
    }

    /// Visits each row in turn, with its number.
    #[inline]
    pub fn each(
        &self,
        batch: &Batch,
        mut visit: impl FnMut(usize, T) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let columns: Vec<_> = self.columns().map(|at| batch.columns()[at].clone()).collect();
        let read = T::reader(&columns);
        (0..batch.len()).try_for_each(|row| match read(row) {
            Ok(value) => visit(row, value),
            Err(field) => Err(misfit::<T>(field, &columns[field], row)),
        })
    }
}

/// Gathers structs into batches.
pub struct RowWriter<T> {
    columns: Vec<ColumnWriter>,
    rows: usize,
    row: PhantomData<fn(T)>,
}

impl<T: Row> Default for RowWriter<T> {
    fn default() -> Self {
        let columns = T::fields().iter().map(|f| ColumnWriter::new(f.value_type)).collect();
        Self { columns, rows: 0, row: PhantomData }
    }
}

impl<T: Row> RowWriter<T> {
    /// Adds a row.
    #[inline]
    pub fn push(&mut self, row: &T) {
        row.write(&mut self.columns);
        self.rows += 1;
    }

    /// Whether a batch's worth has gathered.
    pub fn is_full(&self) -> bool {
        self.rows >= BATCH_ROWS
    }

    /// The rows pushed since the last call.
    pub fn take(&mut self) -> Batch {
        self.rows = 0;
        Batch::new(self.columns.iter_mut().map(ColumnWriter::take).collect())
    }
}

fn name_of<T>() -> &'static str {
    let path = std::any::type_name::<T>();
    path.rsplit("::").next().unwrap_or(path)
}

#[cold]
fn misfit<T: Row>(field: usize, column: &Column, row: usize) -> Error {
    let (owner, name) = (name_of::<T>(), &T::fields()[field].name);
    Error::Input(match column.get(row).number() {
        Some(number) => format!("{owner}.{name} cannot hold {number}; make it an f64"),
        None => format!("{owner}.{name} cannot hold a missing value; make it an Option"),
    })
}
