//! Rows that a step remembers.

use std::ops::Range;

use crate::{
    BATCH_ROWS, Batch, Column, Error, StateLimit, Texts, Timestamp, Type, text::Translator,
};

/// Rows gathered from many batches, and numbered in that order.
pub(crate) struct Arena {
    columns: Vec<Cells>,
    len: usize,
    /// How many rows were kept last time.
    kept: usize,
    pub limit: StateLimit,
}

enum Cells {
    Number(Vec<f64>),
    Boolean(Vec<Option<bool>>),
    Time(Vec<Timestamp>),
    Text(TextCells),
}

/// Texts keep their ids for as long as they all come from one dictionary.
struct TextCells {
    ids: Vec<u32>,
    /// No rows, only the dictionary.
    known: Texts,
    translator: Option<Translator>,
}

impl Arena {
    /// In place of a row's number, stands for a row of nulls.
    pub const NO_ROW: u32 = u32::MAX;

    pub fn new(types: impl IntoIterator<Item = Type>) -> Self {
        let cells = |value_type| match value_type {
            Type::Number => Cells::Number(Vec::new()),
            Type::Boolean => Cells::Boolean(Vec::new()),
            Type::Time => Cells::Time(Vec::new()),
            Type::Text => {
                let known = Texts::repeat("", 0);
                Cells::Text(TextCells { ids: Vec::new(), known, translator: None })
            }
        };
        Self {
            columns: types.into_iter().map(cells).collect(),
            len: 0,
            kept: 0,
            limit: StateLimit::DEFAULT,
        }
    }

    pub fn within(self, limit: StateLimit) -> Self {
        Self { limit, ..self }
    }

    /// Adds `rows` of `columns`, and returns the number that the first of them gets.
    pub fn append(&mut self, columns: &[Column], rows: Range<usize>) -> u32 {
        for (cells, column) in self.columns.iter_mut().zip(columns) {
            let rows = rows.clone();
            match cells {
                Cells::Number(cells) => cells.extend(&column.numbers()[rows]),
                Cells::Boolean(cells) => cells.extend(&column.booleans()[rows]),
                Cells::Time(cells) => cells.extend(&column.times()[rows]),
                Cells::Text(cells) => cells.append(column.texts(), rows),
            }
        }
        self.len += rows.len();
        (self.len - rows.len()) as u32
    }

    pub fn column(&self, column: usize, rows: &[u32]) -> Column {
        fn gather<T: Copy>(cells: &[T], rows: &[u32], null: T) -> Vec<T> {
            rows.iter().map(|row| cells.get(*row as usize).copied().unwrap_or(null)).collect()
        }
        match &self.columns[column] {
            Cells::Number(cells) => gather(cells, rows, f64::NAN).into(),
            Cells::Boolean(cells) => gather(cells, rows, None).into(),
            Cells::Time(cells) => gather(cells, rows, Timestamp::NULL).into(),
            Cells::Text(cells) => cells.known.with_ids(gather(&cells.ids, rows, 0)).into(),
        }
    }

    pub fn take(&self, rows: &[u32]) -> Vec<Column> {
        (0..self.columns.len()).map(|column| self.column(column, rows)).collect()
    }

    pub fn all(&self) -> Batch {
        Batch::new(self.take(&Vec::from_iter(0..self.len as u32)))
    }

    /// Takes on what [`Self::all`] gave.
    pub fn restore(&mut self, rows: &Batch) -> Result<(), Error> {
        *self = Self::new(rows.columns().iter().map(Column::value_type)).within(self.limit);
        self.append(rows.columns(), 0..rows.len());
        self.kept = self.len;
        self.limit.check(self.kept, "rows")
    }

    /// Whether enough rows have come to pay for a call to [`Self::keep`].
    pub fn is_due(&self) -> bool {
        self.len > 2 * self.kept + 4 * BATCH_ROWS
    }

    /// Keeps only the rows that are referred to, and gives the references their new numbers.
    pub fn keep<'a>(&mut self, references: impl Iterator<Item = &'a mut u32>) -> Result<(), Error> {
        let renumber = |(row, new): (&mut u32, u32)| std::mem::replace(row, new);
        let kept: Vec<u32> = references.zip(0..).map(renumber).collect();
        self.restore(&Batch::new(self.take(&kept)))?;
        // Rows with no columns are still numbered.
        (self.len, self.kept) = (kept.len(), kept.len());
        Ok(())
    }
}

impl TextCells {
    fn append(&mut self, texts: &Texts, rows: Range<usize>) {
        let (ours, theirs) = (self.known.dictionary(), texts.dictionary());
        if self.translator.is_none() && (self.ids.is_empty() || ours.lineage() == theirs.lineage())
        {
            if self.ids.is_empty() || theirs.size() > ours.size() {
                self.known = texts.with_ids(Vec::new());
            }
            return self.ids.extend(&texts.ids()[rows]);
        }
        let translator = self.translator.get_or_insert_with(|| {
            let mut translator = Translator::default();
            self.ids = translator.translate(ours, &self.ids);
            translator
        });
        self.ids.extend(translator.translate(theirs, &texts.ids()[rows]));
        self.known = translator.interner.column(Vec::new());
    }
}
