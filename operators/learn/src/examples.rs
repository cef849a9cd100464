//! Turns a stream's rows into features and labels.

use std::collections::VecDeque;

use jadeflow_flow::{Batch, Column, Expression, Schema, Shift, Timestamp, Type, Value};
use serde::{Deserialize, Serialize};

/// Compiled features and label. A row's *place* is its tick or, with no clock, its number in its
/// series. `lag` and `lead` count places, so a gap gives null.
pub(crate) struct Examples {
    features: Formulas,
    label: Option<Formulas>,
    /// Places from a row until its label is known.
    pub delay: i64,
    /// The columns that histories hold, and for how many places.
    remembered: Vec<usize>,
    pub memory: i64,
}

/// Expressions, and the cells of other rows that they read.
pub(crate) struct Formulas {
    expressions: Vec<Expression>,
    /// The width of the batch that they expect: the stream's columns, then one for each shift.
    width: usize,
    taps: Vec<Tap>,
}

/// A column of that batch which is filled from histories.
struct Tap {
    target: usize,
    source: usize,
    offset: i64,
    value_type: Type,
}

/// A series' latest rows, oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct History(VecDeque<(i64, Box<[Cell]>)>);

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Cell {
    Null,
    Number(f64),
    Boolean(bool),
    Time(Timestamp),
    Text(Box<str>),
}

/// What some rows give.
pub(crate) struct Observed {
    pub features: Vec<Column>,
    /// For each label, the row with which it became known, and the place of the row that it is of.
    pub labelled: Vec<(usize, i64)>,
    pub labels: Option<Column>,
}

impl Examples {
    pub fn new(mut features: Formulas, mut label: Option<Formulas>, least_delay: i64) -> Self {
        let leads = label.iter().flat_map(|label| &label.taps).map(|tap| tap.offset);
        let delay = leads.fold(least_delay, i64::max);
        // Cells of the row in hand need no history.
        for formulas in [&mut features].into_iter().chain(label.as_mut().filter(|_| delay == 0)) {
            formulas.taps.retain(|tap| tap.offset != 0);
        }
        let reach = |formulas: &Formulas| formulas.taps.iter().map(|t| -t.offset).fold(0, i64::max);
        let memory = reach(&features).max(delay + label.as_ref().map_or(0, reach));
        let taps = features.taps.iter().chain(label.iter().flat_map(|label| &label.taps));
        let mut remembered: Vec<_> = taps.map(|tap| tap.source).collect();
        remembered.sort_unstable();
        remembered.dedup();
        Self { features, label, delay, remembered, memory }
    }

    /// Whether labels come from the rows themselves.
    pub fn has_label(&self) -> bool {
        self.label.is_some()
    }

    /// `places` has each row's history and place, which is later than any in that history.
    pub fn observe(
        &self,
        rows: &Batch,
        places: &[(usize, i64)],
        histories: &mut [History],
    ) -> Observed {
        let mut features = vec![Vec::new(); self.features.taps.len()];
        let mut labels = vec![Vec::new(); self.label.as_ref().map_or(0, |label| label.taps.len())];
        let mut labelled = Vec::new();
        for (row, &(series, place)) in places.iter().enumerate() {
            let history = &mut histories[series];
            let settled = history.latest().map_or(i64::MIN, |then| then.saturating_sub(self.delay));
            let cells =
                self.remembered.iter().map(|column| rows.columns()[*column].get(row).into());
            history.0.push_back((place, cells.collect()));
            self.gather(&self.features, history, place, &mut features);
            if let Some(label) = &self.label {
                for due in history.places_within(settled, place.saturating_sub(self.delay)) {
                    self.gather(label, history, due, &mut labels);
                    labelled.push((row, due));
                }
            }
            let oldest = place.saturating_sub(self.memory);
            while history.0.pop_front_if(|(then, _)| *then < oldest).is_some() {}
        }
        let evaluate_label = |label: &Formulas| {
            let blank = || Batch::new(vec![vec![f64::NAN; labelled.len()].into()]);
            let rows = if self.delay == 0 { rows.clone() } else { blank() };
            label.evaluate(&rows, &labels).swap_remove(0)
        };
        let labels = self.label.as_ref().map(evaluate_label);
        Observed { features: self.features.evaluate(rows, &features), labelled, labels }
    }

    fn gather(&self, formulas: &Formulas, history: &History, place: i64, tapped: &mut [Vec<Cell>]) {
        for (tap, cells) in formulas.taps.iter().zip(tapped) {
            let column = self.remembered.partition_point(|column| *column < tap.source);
            let row = history.at(place.saturating_add(tap.offset));
            cells.push(row.and_then(|row| row.get(column)).cloned().unwrap_or(Cell::Null));
        }
    }
}

impl Formulas {
    pub fn features(texts: &[String], schema: &Schema) -> Result<Self, String> {
        let formulas = Self::compile(texts, schema)?;
        if formulas.taps.iter().any(|tap| tap.offset > 0) {
            return Err("a feature cannot use lead, which is not known when predicting".to_owned());
        }
        Ok(formulas)
    }

    pub fn label(text: &str, schema: &Schema) -> Result<Self, String> {
        Self::compile(&[text.to_owned()], schema)
    }

    pub fn types(&self) -> Vec<Type> {
        self.expressions.iter().map(Expression::value_type).collect()
    }

    fn compile(texts: &[String], schema: &Schema) -> Result<Self, String> {
        let mut shifts: Vec<Shift> = Vec::new();
        let compile =
            |text: &String| untimed(text, Expression::infer(text, schema, Some(&mut shifts))?);
        let expressions: Vec<_> = texts.iter().map(compile).collect::<Result<_, _>>()?;
        let mut read: Vec<_> = expressions.iter().flat_map(Expression::columns).collect();
        read.sort_unstable();
        read.dedup();
        let tap = |target: usize| {
            let shift = target.checked_sub(schema.fields.len()).map(|index| shifts[index]);
            let Shift { column, rows } = shift.unwrap_or(Shift { column: target, rows: 0 });
            let value_type = schema.fields[column].value_type;
            Tap { target, source: column, offset: rows.into(), value_type }
        };
        let taps = read.into_iter().map(tap).collect();
        Ok(Self { expressions, width: schema.fields.len() + shifts.len(), taps })
    }

    fn evaluate(&self, rows: &Batch, tapped: &[Vec<Cell>]) -> Vec<Column> {
        let mut columns = rows.columns().to_vec();
        columns.resize(self.width, columns[0].clone());
        for (tap, cells) in self.taps.iter().zip(tapped) {
            columns[tap.target] = Column::collect(tap.value_type, cells.iter().map(Cell::value));
        }
        let batch = Batch::new(columns);
        self.expressions.iter().map(|expression| expression.evaluate(&batch)).collect()
    }
}

/// Refuses an expression that gives times, which are neither classes nor quantities.
pub(crate) fn untimed(text: &str, expression: Expression) -> Result<Expression, String> {
    match expression.value_type() {
        Type::Time => Err(format!("{text:?} is a time; take a part of it, as in hour({text})")),
        _ => Ok(expression),
    }
}

impl History {
    pub fn latest(&self) -> Option<i64> {
        self.0.back().map(|(place, _)| *place)
    }

    fn at(&self, place: i64) -> Option<&[Cell]> {
        Some(&self.0[self.0.binary_search_by_key(&place, |(place, _)| *place).ok()?].1)
    }

    fn places_within(&self, after: i64, last: i64) -> impl Iterator<Item = i64> {
        let later = self.0.range(self.0.partition_point(|(place, _)| *place <= after)..);
        later.map(|(place, _)| *place).take_while(move |place| *place <= last)
    }
}

impl From<Value<'_>> for Cell {
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Number(number) => Self::Number(number),
            Value::Boolean(truth) => Self::Boolean(truth),
            Value::Time(time) => Self::Time(time),
            Value::Text(text) => Self::Text(text.into()),
        }
    }
}

impl Cell {
    fn value(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Number(number) => Value::Number(*number),
            Self::Boolean(truth) => Value::Boolean(*truth),
            Self::Time(time) => Value::Time(*time),
            Self::Text(text) => Value::Text(text),
        }
    }
}
