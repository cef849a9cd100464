//! Rows, stored by column.

use std::{fmt, ops::Range, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{Schema, Texts, Timestamp, Type};

/// Rows in a full batch: enough to hide a dynamic call, few enough to stay in the CPU's cache.
pub const BATCH_ROWS: usize = 4096;

/// Columns of equal length. Cloning shares them.
#[derive(Debug, Clone, Serialize)]
pub struct Batch {
    columns: Vec<Column>,
}

impl Batch {
    /// Joins columns into a batch.
    ///
    /// # Panics
    /// If their lengths differ.
    pub fn new(columns: Vec<Column>) -> Self {
        Self::checked(columns).expect("a batch's columns have equal lengths")
    }

    /// About how many bytes it takes, in memory or on its way.
    pub fn bytes(&self) -> usize {
        let width = |column: &Column| match column {
            Column::Number(_) | Column::Time(_) => 8 * column.len(),
            Column::Boolean(_) => column.len(),
            Column::Text(texts) => 4 * column.len() + texts.text_bytes(),
        };
        self.columns.iter().map(width).sum()
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.columns.first().map_or(0, Column::len)
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The columns, in the order of their schema.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Whether it has the columns of `schema`.
    pub fn fits(&self, schema: &Schema) -> bool {
        self.columns.iter().map(Column::value_type).eq(schema.types())
    }

    /// One row's cells, parted by commas, for people to read.
    pub fn describe(&self, row: usize) -> String {
        Vec::from_iter(self.columns.iter().map(|column| column.get(row).to_string())).join(",")
    }

    /// The given rows, in the given order.
    pub fn take(&self, rows: &[u32]) -> Self {
        Self { columns: self.columns.iter().map(|column| column.take(rows)).collect() }
    }

    /// A run of rows.
    pub fn slice(self, rows: Range<usize>) -> Self {
        if rows.len() == self.len() {
            return self;
        }
        let slice = |column: &Column| match column {
            Column::Number(values) => values[rows.clone()].to_vec().into(),
            Column::Boolean(values) => values[rows.clone()].to_vec().into(),
            Column::Time(values) => values[rows.clone()].to_vec().into(),
            Column::Text(values) => values.with_ids(values.ids()[rows.clone()].to_vec()).into(),
        };
        Self { columns: self.columns.iter().map(slice).collect() }
    }

    /// The given columns, in the given order.
    pub fn select(&self, columns: &[usize]) -> Vec<Column> {
        columns.iter().map(|column| self.columns[*column].clone()).collect()
    }

    /// The rows for which `keep` yields true.
    pub fn filter(self, keep: impl IntoIterator<Item = bool>) -> Self {
        // Always write and only then advance: a branch here would be unpredictable.
        let mut rows = vec![0; self.len()];
        let mut kept = 0;
        for (row, keep) in (0..self.len() as u32).zip(keep) {
            rows[kept] = row;
            kept += usize::from(keep);
        }
        if kept == self.len() { self } else { self.take(&rows[..kept]) }
    }

    /// The rows whose time, in `column`, lies in `times`.
    pub fn within(self, column: usize, times: &Range<Timestamp>) -> Self {
        let stamps = self.columns[column].clone();
        let bounds = Timestamp::bounds(stamps.times());
        if times.contains(bounds.start()) && times.contains(bounds.end()) {
            return self;
        }
        self.filter(stamps.times().iter().map(|time| times.contains(time)))
    }

    fn checked(columns: Vec<Column>) -> Option<Self> {
        columns.windows(2).all(|pair| pair[0].len() == pair[1].len()).then_some(Self { columns })
    }
}

impl<'de> Deserialize<'de> for Batch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::checked(Vec::deserialize(deserializer)?)
            .ok_or_else(|| de::Error::custom("a batch's columns differ in length"))
    }
}

/// Values of one type. Each type has a null of its own, so no mask goes beside it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Column {
    /// Finite numbers. NaN is null.
    Number(Arc<Vec<f64>>),
    /// Truth values.
    Boolean(Arc<Vec<Option<bool>>>),
    /// Instants. [`Timestamp::NULL`] is null.
    Time(Arc<Vec<Timestamp>>),
    /// Text. Empty text is null.
    Text(Arc<Texts>),
}

macro_rules! typed_access {
    ($($variant:ident($owned:ty), $name:ident -> $borrowed:ty;)*) => {$(
        impl From<$owned> for Column {
            fn from(values: $owned) -> Self {
                Self::$variant(Arc::new(values))
            }
        }

        impl Column {
            /// The values.
            ///
            /// # Panics
            /// If the column has another type. Steps check types when they are built.
            pub fn $name(&self) -> &$borrowed {
                match self {
                    Self::$variant(values) => values,
                    other => panic!("expected {}, found {}", Type::$variant, other.value_type()),
                }
            }
        }
    )*};
}

typed_access! {
    Number(Vec<f64>), numbers -> [f64];
    Boolean(Vec<Option<bool>>), booleans -> [Option<bool>];
    Time(Vec<Timestamp>), times -> [Timestamp];
    Text(Texts), texts -> Texts;
}

impl Column {
    /// A column of `value_type`. Values of any other type become null.
    pub fn collect<'a>(value_type: Type, values: impl Iterator<Item = Value<'a>>) -> Self {
        match value_type {
            Type::Number => Vec::from_iter(values.map(|v| v.number().unwrap_or(f64::NAN))).into(),
            Type::Boolean => Vec::from_iter(values.map(Value::boolean)).into(),
            Type::Time => {
                Vec::from_iter(values.map(|v| v.time().unwrap_or(Timestamp::NULL))).into()
            }
            Type::Text => Texts::from_iter(values.map(|v| v.text().unwrap_or_default())).into(),
        }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        match self {
            Self::Number(values) => values.len(),
            Self::Boolean(values) => values.len(),
            Self::Time(values) => values.len(),
            Self::Text(values) => values.ids().len(),
        }
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The type of the values.
    pub fn value_type(&self) -> Type {
        match self {
            Self::Number(_) => Type::Number,
            Self::Boolean(_) => Type::Boolean,
            Self::Time(_) => Type::Time,
            Self::Text(_) => Type::Text,
        }
    }

    /// The value in `row`.
    pub fn get(&self, row: usize) -> Value<'_> {
        let value = match self {
            Self::Number(values) => Some(values[row]).filter(|v| !v.is_nan()).map(Value::Number),
            Self::Boolean(values) => values[row].map(Value::Boolean),
            Self::Time(times) => {
                Some(times[row]).filter(|t| *t != Timestamp::NULL).map(Value::Time)
            }
            Self::Text(texts) => Some(texts.get(row)).filter(|t| !t.is_empty()).map(Value::Text),
        };
        value.unwrap_or(Value::Null)
    }

    /// Each row's value.
    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The given rows, in the given order.
    pub fn take(&self, rows: &[u32]) -> Self {
        fn gather<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
            rows.iter().map(|row| values[*row as usize]).collect()
        }
        match self {
            Self::Number(values) => gather(values, rows).into(),
            Self::Boolean(values) => gather(values, rows).into(),
            Self::Time(values) => gather(values, rows).into(),
            Self::Text(values) => values.with_ids(gather(values.ids(), rows)).into(),
        }
    }
}

/// One cell of a batch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    /// Missing or unknown.
    Null,
    /// A finite number.
    Number(f64),
    /// True or false.
    Boolean(bool),
    /// An instant.
    Time(Timestamp),
    /// Text that is not empty.
    Text(&'a str),
}

impl<'a> Value<'a> {
    /// The number, if this is one.
    pub fn number(self) -> Option<f64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    /// The truth value, if this is one.
    pub fn boolean(self) -> Option<bool> {
        if let Self::Boolean(truth) = self { Some(truth) } else { None }
    }

    /// The instant, if this is one.
    pub fn time(self) -> Option<Timestamp> {
        if let Self::Time(time) = self { Some(time) } else { None }
    }

    /// The text, if this is some.
    pub fn text(self) -> Option<&'a str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Number(number) => number.fmt(f),
            Self::Boolean(truth) => truth.fmt(f),
            Self::Time(time) => time.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}
