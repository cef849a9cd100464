//! Turns readings into features and labels.

use std::collections::VecDeque;

use jadeflow_flow::{
    Batch, Column, Expression, Length, Schema, Settings, Shift, Timestamp, Type, Zone, reading,
};
use serde::{Deserialize, Serialize};

const MAX_FEATURES: usize = 256;

/// How a model makes examples from a sensor's readings.
///
/// `lag` and `lead` count ticks, not rows, so a gap in the readings gives null and no example.
#[derive(Debug, Clone)]
pub struct Recipe {
    features: Vec<String>,
    label: String,
    tick: Length,
}

impl Recipe {
    /// Reads and checks `features`, `label` and `tick`.
    pub fn read(settings: &mut Settings<'_>) -> Option<Self> {
        let schema = reading::schema();
        let tick =
            settings.required("tick").and_then(|t| settings.check("tick", Length::positive(t)));
        let features: Option<Vec<String>> = settings.required("features");
        let features =
            features.filter(|f| settings.check("features", compile_features(f, &schema)).is_some());
        let label: Option<String> = settings.required("label");
        let label = label.filter(|l| settings.check("label", compile_label(l, &schema)).is_some());
        Some(Self { features: features?, label: label?, tick: tick? })
    }

    /// The number of features.
    pub fn feature_count(&self) -> usize {
        self.features.len()
    }

    /// The stream's sampling interval.
    pub fn tick(&self) -> Length {
        self.tick
    }

    /// Equal for two recipes only if their statistics can be merged.
    pub fn definition(&self) -> String {
        format!("{} from {} every {}", self.label, self.features.join("; "), self.tick)
    }

    pub(crate) fn compile(&self, zone: Zone) -> Result<Examples, String> {
        let schema = Schema { zone, ..reading::schema() };
        let features = compile_features(&self.features, &schema)?;
        let label = compile_label(&self.label, &schema)?;
        let delay = label.offsets.iter().copied().fold(0, i64::max);
        let reach = |formulas: &Formulas| -formulas.offsets.iter().copied().fold(0, i64::min);
        let memory = reach(&features).max(delay + reach(&label));
        Ok(Examples { features, label, tick: self.tick, delay, memory })
    }
}

/// A recipe, compiled for one site's clock.
pub(crate) struct Examples {
    features: Formulas,
    label: Formulas,
    tick: Length,
    /// Ticks from a row until its label is known.
    pub delay: i64,
    /// Ticks of history that the formulas reach back.
    memory: i64,
}

/// Expressions, and the tick offsets of the values that they read beside the row's own.
struct Formulas {
    expressions: Vec<Expression>,
    offsets: Vec<i64>,
}

/// A series' latest readings, at most one per tick, oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct History(VecDeque<(i64, Timestamp, f64)>);

/// The inputs of one set of formulas, gathered by column.
#[derive(Default)]
struct Inputs {
    times: Vec<Timestamp>,
    /// The row's own value, then one per offset.
    values: Vec<Vec<f64>>,
}

/// What each of some readings adds: its own features, and the label of the row `delay` ticks before.
pub(crate) struct Observations {
    /// Each reading's row in its batch, and its tick.
    pub rows: Vec<(u32, i64)>,
    pub features: Vec<Column>,
    pub labels: Column,
}

impl Examples {
    /// Evaluates the readings that move their series on to a new tick. `series` numbers each row's
    /// history.
    pub fn observe(
        &self,
        readings: &Batch,
        series: &[usize],
        histories: &mut [History],
    ) -> Observations {
        let (_, times, values) = reading::columns(readings);
        let (mut rows, mut features, mut labels) =
            (Vec::new(), Inputs::default(), Inputs::default());
        for (row, ((series, time), value)) in (0..).zip(series.iter().zip(times).zip(values)) {
            let history = &mut histories[*series];
            // Rounded, so that a stamp a moment early still belongs to its tick.
            let tick = time.shifted(self.tick.nanos() / 2).0.div_euclid(self.tick.nanos());
            if history.0.back().is_some_and(|(latest, ..)| tick <= *latest) {
                continue;
            }
            history.0.push_back((tick, *time, *value));
            while history
                .0
                .front()
                .is_some_and(|(oldest, ..)| *oldest < tick.saturating_sub(self.memory))
            {
                history.0.pop_front();
            }
            features.gather(&self.features, history, tick);
            labels.gather(&self.label, history, tick.saturating_sub(self.delay));
            rows.push((row, tick));
        }
        let kept: Vec<u32> = rows.iter().map(|(row, _)| *row).collect();
        let keys = readings.columns()[reading::KEY].take(&kept);
        let labels = labels.evaluate(&self.label, &keys).swap_remove(0);
        Observations { rows, features: features.evaluate(&self.features, &keys), labels }
    }
}

impl History {
    fn at(&self, tick: i64) -> (Timestamp, f64) {
        let found = self.0.binary_search_by_key(&tick, |(tick, ..)| *tick);
        found.map_or((Timestamp::NULL, f64::NAN), |index| (self.0[index].1, self.0[index].2))
    }
}

impl Inputs {
    fn gather(&mut self, formulas: &Formulas, history: &History, tick: i64) {
        self.times.push(history.at(tick).0);
        self.values.resize(1 + formulas.offsets.len(), Vec::new());
        for (column, offset) in
            self.values.iter_mut().zip([&0].into_iter().chain(&formulas.offsets))
        {
            column.push(history.at(tick.saturating_add(*offset)).1);
        }
    }

    fn evaluate(mut self, formulas: &Formulas, keys: &Column) -> Vec<Column> {
        self.values.resize(1 + formulas.offsets.len(), Vec::new());
        let leading = [keys.clone(), self.times.into()];
        let batch = Batch::new(
            leading.into_iter().chain(self.values.into_iter().map(Column::from)).collect(),
        );
        formulas.expressions.iter().map(|expression| expression.evaluate(&batch)).collect()
    }
}

fn compile_features(features: &[String], schema: &Schema) -> Result<Formulas, String> {
    if !(1..=MAX_FEATURES).contains(&features.len()) {
        return Err(format!("a model has 1 to {MAX_FEATURES} features"));
    }
    let formulas = compile(features, schema, Type::Number)?;
    if formulas.offsets.iter().any(|offset| *offset > 0) {
        return Err("a feature cannot use lead, which is not known when predicting".to_owned());
    }
    Ok(formulas)
}

fn compile_label(label: &str, schema: &Schema) -> Result<Formulas, String> {
    compile(&[label.to_owned()], schema, Type::Boolean)
}

fn compile(texts: &[String], schema: &Schema, wanted: Type) -> Result<Formulas, String> {
    let mut shifts: Vec<Shift> = Vec::new();
    let compile = |text: &String| Expression::compile_shifted(text, schema, wanted, &mut shifts);
    let expressions = texts.iter().map(compile).collect::<Result<_, _>>()?;
    if shifts.iter().any(|shift| shift.column != reading::VALUE) {
        return Err("lag and lead apply to value only".to_owned());
    }
    Ok(Formulas { expressions, offsets: shifts.iter().map(|shift| shift.rows.into()).collect() })
}
