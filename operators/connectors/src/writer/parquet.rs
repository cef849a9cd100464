//! Rows as Parquet.

use std::{
    io::{self, Write},
    sync::Arc,
};

use jadeflow_flow::{Batch, Column, Field, Schema, Type, Value};
use parquet::{
    basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical},
    data_type::{BoolType, ByteArrayType, DataType, DoubleType, Int64Type},
    errors::Result,
    file::{
        properties::WriterProperties,
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
    schema::types,
};

/// A row group waits in memory, since it is written a column at a time.
const GROUP_CELLS: usize = 1 << 20;

/// Every column may hold nulls. Times are nanoseconds in UTC.
pub struct ParquetWriter<W: Write + Send> {
    file: SerializedFileWriter<W>,
    group: Vec<Batch>,
    cells: usize,
}

impl<W: Write + Send> ParquetWriter<W> {
    pub fn new(writer: W, schema: &Schema) -> io::Result<Self> {
        let fields = schema.fields.iter().map(describe).collect::<Result<_>>()?;
        let root = types::Type::group_type_builder("schema").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let file = SerializedFileWriter::new(writer, root.into(), properties.into())?;
        Ok(Self { file, group: Vec::new(), cells: 0 })
    }

    pub fn write(&mut self, batch: &Batch) -> io::Result<()> {
        self.cells += batch.len() * batch.columns().len();
        self.group.push(batch.clone());
        if self.cells >= GROUP_CELLS { Ok(self.write_group()?) } else { Ok(()) }
    }

    pub fn finish(mut self) -> io::Result<W> {
        if self.cells > 0 {
            self.write_group()?;
        }
        Ok(self.file.into_inner()?)
    }

    fn write_group(&mut self) -> Result<()> {
        let (mut group, mut index) = (self.file.next_row_group()?, 0);
        while let Some(mut writer) = group.next_column()? {
            for batch in &self.group {
                write_column(&mut writer, &batch.columns()[index])?;
            }
            writer.close()?;
            index += 1;
        }
        group.close()?;
        (self.group, self.cells) = (Vec::new(), 0);
        Ok(())
    }
}

fn describe(field: &Field) -> Result<Arc<types::Type>> {
    let (physical, logical) = match field.value_type {
        Type::Number => (Physical::DOUBLE, None),
        Type::Boolean => (Physical::BOOLEAN, None),
        Type::Time => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::NANOS))),
        Type::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
    };
    let column = types::Type::primitive_type_builder(&field.name, physical);
    column.with_logical_type(logical).with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
}

fn write_column(writer: &mut SerializedColumnWriter<'_>, column: &Column) -> Result<()> {
    match column.value_type() {
        Type::Number => write_as::<DoubleType>(writer, column, |value| value.number()),
        Type::Boolean => write_as::<BoolType>(writer, column, |value| value.boolean()),
        Type::Time => write_as::<Int64Type>(writer, column, |value| Some(value.time()?.0)),
        Type::Text => write_as::<ByteArrayType>(writer, column, |value| Some(value.text()?.into())),
    }
}

fn write_as<T: DataType>(
    writer: &mut SerializedColumnWriter<'_>,
    column: &Column,
    convert: impl Fn(Value<'_>) -> Option<T::T>,
) -> Result<()> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    for value in column.values().map(convert) {
        levels.push(i16::from(value.is_some()));
        values.extend(value);
    }
    writer.typed::<T>().write_batch(&values, Some(&levels), None).map(drop)
}
