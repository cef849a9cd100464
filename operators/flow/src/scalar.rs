//! Rust values that stand for one cell.

use std::mem;

use crate::{Column, Key, Timestamp, Type, Value, key::KeyInterner};

/// A type that a field of a [`Row`](crate::Row), or an aggregate's result, may have.
///
/// Null is `None` in an `Option`, NaN in an `f64` and empty in text. The other types cannot hold it.
pub trait Scalar: Sized {
    /// The type of its column.
    const TYPE: Type;

    /// Reads cells by their row. It gives `None` for one that this type cannot hold.
    fn reader(column: &Column) -> impl Fn(usize) -> Option<Self>;

    /// Adds a cell to a column of type [`Self::TYPE`].
    fn write(&self, column: &mut ColumnWriter);
}

/// Gathers cells into one column after another. Only the list for its type is used.
pub struct ColumnWriter {
    value_type: Type,
    numbers: Vec<f64>,
    booleans: Vec<Option<bool>>,
    times: Vec<Timestamp>,
    ids: Vec<u32>,
    keys: KeyInterner,
}

impl ColumnWriter {
    /// Past this, endless new texts get a fresh dictionary.
    const MAX_INTERNER_BYTES: usize = 64 << 20;

    /// An empty column.
    pub fn new(value_type: Type) -> Self {
        let (numbers, booleans, times, ids, keys) = Default::default();
        Self { value_type, numbers, booleans, times, ids, keys }
    }

    /// Adds a cell of its type, or a null.
    #[inline]
    pub(crate) fn push(&mut self, cell: Value<'_>) {
        match cell {
            Value::Null => self.push_null(),
            Value::Number(number) => self.numbers.push(number),
            Value::Boolean(truth) => self.booleans.push(Some(truth)),
            Value::Time(time) => self.times.push(time),
            Value::Text(text) => self.ids.push(self.keys.interner.intern(text)),
        }
    }

    #[inline]
    fn push_null(&mut self) {
        match self.value_type {
            Type::Number => self.numbers.push(f64::NAN),
            Type::Boolean => self.booleans.push(None),
            Type::Time => self.times.push(Timestamp::NULL),
            Type::Text => self.ids.push(0),
        }
    }

    /// The cells written since the last call.
    pub fn take(&mut self) -> Column {
        fn take<T>(cells: &mut Vec<T>) -> Vec<T> {
            mem::replace(cells, Vec::with_capacity(cells.len()))
        }
        let column = match self.value_type {
            Type::Number => {
                self.numbers
                    .iter_mut()
                    .for_each(|x| *x = if x.is_finite() { *x } else { f64::NAN });
                take(&mut self.numbers).into()
            }
            Type::Boolean => take(&mut self.booleans).into(),
            Type::Time => take(&mut self.times).into(),
            Type::Text => self.keys.interner.column(take(&mut self.ids)).into(),
        };
        if self.keys.interner.memory() > Self::MAX_INTERNER_BYTES {
            self.keys = KeyInterner::default();
        }
        column
    }
}

impl Scalar for f64 {
    const TYPE: Type = Type::Number;

    #[inline]
    fn reader(column: &Column) -> impl Fn(usize) -> Option<Self> {
        let numbers = column.numbers();
        move |row| Some(numbers[row])
    }

    #[inline]
    fn write(&self, column: &mut ColumnWriter) {
        column.numbers.push(*self);
    }
}

macro_rules! whole_numbers {
    ($($integer:ty),*) => {$(
        impl Scalar for $integer {
            const TYPE: Type = Type::Number;

            #[inline]
            fn reader(column: &Column) -> impl Fn(usize) -> Option<Self> {
                let numbers = column.numbers();
                move |row| Some(numbers[row] as Self).filter(|whole| *whole as f64 == numbers[row])
            }

            #[inline]
            fn write(&self, column: &mut ColumnWriter) {
                column.numbers.push(*self as f64);
            }
        }
    )*};
}

whole_numbers!(i32, i64, u32, u64);

impl Scalar for bool {
    const TYPE: Type = Type::Boolean;

    #[inline]
    fn reader(column: &Column) -> impl Fn(usize) -> Option<Self> {
        let booleans = column.booleans();
        move |row| booleans[row]
    }

    #[inline]
    fn write(&self, column: &mut ColumnWriter) {
        column.booleans.push(Some(*self));
    }
}

impl Scalar for Timestamp {
    const TYPE: Type = Type::Time;

    #[inline]
    fn reader(column: &Column) -> impl Fn(usize) -> Option<Self> {
        let times = column.times();
        move |row| Some(times[row]).filter(|time| *time != Self::NULL)
    }

    #[inline]
    fn write(&self, column: &mut ColumnWriter) {
        column.times.push(*self);
    }
}

impl Scalar for Key {
    const TYPE: Type = Type::Text;

    #[inline]
    fn reader(column: &Column) -> impl Fn(usize) -> Option<Self> {
        let (ids, read) = (column.texts().ids(), Self::by_id(column.texts().dictionary()));
        move |row| Some(read(ids[row]))
    }

    #[inline]
    fn write(&self, column: &mut ColumnWriter) {
        column.ids.push(column.keys.intern(self));
    }
}

impl Scalar for String {
    const TYPE: Type = Type::Text;

    #[inline]
    fn reader(column: &Column) -> impl Fn(usize) -> Option<Self> {
        let texts = column.texts();
        move |row| Some(texts.get(row).to_owned())
    }

    #[inline]
    fn write(&self, column: &mut ColumnWriter) {
        column.ids.push(column.keys.interner.intern(self));
    }
}

impl<T: Scalar> Scalar for Option<T> {
    const TYPE: Type = T::TYPE;

    #[inline]
    fn reader(column: &Column) -> impl Fn(usize) -> Option<Self> {
        let read = T::reader(column);
        move |row| if column.get(row) == Value::Null { Some(None) } else { read(row).map(Some) }
    }

    #[inline]
    fn write(&self, column: &mut ColumnWriter) {
        match self {
            Some(value) => value.write(column),
            None => column.push_null(),
        }
    }
}

const SIGN: u64 = 1 << 63;

/// A number's bits, rearranged to sort as numbers do. Both zeros are the same.
pub(crate) fn ordinal(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

pub(crate) fn from_ordinal(ordinal: u64) -> f64 {
    f64::from_bits(if ordinal & SIGN == 0 { !ordinal } else { ordinal & !SIGN })
}
