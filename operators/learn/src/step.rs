//! The graph step `learn`.

use std::ops::RangeInclusive;

use jadeflow_flow::{
    Batch, Build, BuildOperator, Column, Error, Expression, Field, Length, Operator, Output,
    Schema, Settings, Sorter, Timestamp, Type, Value, codec,
};
use serde_bytes::ByteBuf;

use crate::{Label, Policy, Prediction, Recipe, Trainer, examples::untimed, trainer::write_key};

/// Adds a prediction to each row, and learns from labels as they become known.
pub(crate) struct Learn {
    predictor: Predictor,
    labels: Option<LabelStream>,
}

struct Predictor {
    trainer: Trainer,
    schema: Schema,
    prediction_type: Type,
    is_regression: bool,
}

/// A second input, whose rows label earlier rows of the first.
struct LabelStream {
    label: Expression,
    row_time: Expression,
    wait: Length,
    schema: Schema,
    /// Each input's rows, until it is known which come first.
    held: [Sorter; 2],
}

impl BuildOperator for Learn {
    const NAME: &'static str = "learn";
    const INPUTS: RangeInclusive<usize> = 1..=2;

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let (input, name) =
            (build.input, settings.optional("as").unwrap_or("prediction".to_owned()));
        let (recipe, labels) = match build.inputs.get(1) {
            Some((_, labels)) => {
                let labels = LabelStream::read(settings, input, labels);
                (Recipe::read_unlabelled(settings, input)?, Some(labels?))
            }
            None => (Recipe::read(settings, input)?, None),
        };
        let design = settings.absorb(recipe.design(build.registry))?;
        let label_type =
            recipe.label_type(input).or(labels.as_ref().map(|l| l.label.value_type()))?;
        let is_regression = design.is_regression();
        if is_regression && label_type == Type::Text {
            settings.refuse("label", "it is text, and this model estimates numbers");
        }
        let prediction_type = if is_regression { Type::Number } else { label_type };
        let probability = Field::new(format!("{name}_probability"), Type::Number);
        let mut schema = input.clone();
        for field in [Field::new(name, prediction_type)]
            .into_iter()
            .chain((!is_regression).then_some(probability))
        {
            settings.check("as", schema.add(field))?;
        }
        let trainer = Trainer::new(&recipe, &design, Policy::None.into(), input.clone());
        let trainer = settings.absorb(trainer)?;
        Some(Self {
            predictor: Predictor { trainer, schema, prediction_type, is_regression },
            labels,
        })
    }
}

impl Operator for Learn {
    fn schema(&self) -> &Schema {
        &self.predictor.schema
    }

    fn process(&mut self, input: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        let Some(labels) = &mut self.labels else { return self.predictor.predict(batch, output) };
        labels.held[input].push(batch);
        Ok(())
    }

    fn advance(&mut self, watermark: Timestamp, output: &mut Output) -> Result<Timestamp, Error> {
        if let Some(labels) = &mut self.labels {
            labels.interleave(watermark, &mut self.predictor, output)?;
        }
        Ok(watermark)
    }

    fn needs_order(&self) -> bool {
        self.predictor.schema.time.is_some()
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        let held = self.labels.as_ref().map(|labels| &labels.held);
        codec::encode(&(ByteBuf::from(self.predictor.trainer.snapshot()?), held))
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        let (trainer, held): (ByteBuf, Option<[Sorter; 2]>) = codec::decode(snapshot)?;
        if let Some((labels, held)) = self.labels.as_mut().zip(held) {
            labels.held = held;
        }
        let other = || Error::Input("the snapshot is of another version of its model".to_owned());
        self.predictor.trainer.restore(&trainer)?.then_some(()).ok_or_else(other)
    }
}

impl Predictor {
    fn predict(&mut self, batch: Batch, output: &mut Output) -> Result<(), Error> {
        let predictions = self.trainer.observe(&batch);
        self.check()?;
        output.set_aside(0, batch.clone().filter(predictions.iter().map(Option::is_none)))?;
        let batch = batch.filter(predictions.iter().map(Option::is_some));
        let predictions: Vec<_> = predictions.into_iter().flatten().collect();
        let labels: Vec<_> = predictions.iter().map(Prediction::label).collect();
        let values = labels.iter().map(|label| label.as_ref().map_or(Value::Null, Label::value));
        let mut columns = batch.columns().to_vec();
        columns.push(Column::collect(self.prediction_type, values));
        if !self.is_regression {
            let probability = |(prediction, label): (&Prediction, &Option<Label>)| {
                label.as_ref().map_or(f64::NAN, |label| prediction.probability(label))
            };
            columns.push(Vec::from_iter(predictions.iter().zip(&labels).map(probability)).into());
        }
        output.emit(Batch::new(columns))
    }

    fn check(&mut self) -> Result<(), Error> {
        self.trainer.check_limits()?;
        self.trainer.take_refusal().map_or(Ok(()), |refused| Err(Error::Input(refused.to_string())))
    }
}

impl LabelStream {
    const USUAL_WAIT: Length = Length::seconds(7 * 24 * 3600);

    fn read(settings: &mut Settings<'_>, rows: &Schema, schema: &Schema) -> Option<Self> {
        let label = settings.required("label").and_then(|text: String| {
            let label = Expression::infer(&text, schema, None).and_then(|e| untimed(&text, e));
            settings.check("label", label)
        });
        let row_time = settings.required("row_time").and_then(|text: String| {
            settings.check("row_time", Expression::compile(&text, schema, Type::Time))
        });
        let wait = settings.optional("wait").unwrap_or(Self::USUAL_WAIT);
        let key_types = |schema: &Schema| Vec::from_iter(schema.select(&schema.keys).types());
        if key_types(rows) != key_types(schema) {
            settings.refuse("input", "rows and labels need keys of the same number and types");
        }
        let [first, second] = [rows, schema].map(|schema| settings.check("input", schema.timed()));
        let held = [first?, second?].map(Sorter::new);
        Some(Self { label: label?, row_time: row_time?, wait, schema: schema.clone(), held })
    }

    /// Rows go before labels of the same time. More rows may yet come at the watermark itself.
    fn interleave(
        &mut self,
        watermark: Timestamp,
        predictor: &mut Predictor,
        output: &mut Output,
    ) -> Result<(), Error> {
        let Self { held: [rows, labels], schema, wait, .. } = self;
        let mut key = String::new();
        labels.release(watermark.shifted(-1), |batch| {
            let (labels, row_times) = (self.label.evaluate(&batch), self.row_time.evaluate(&batch));
            let times = schema.time.iter().flat_map(|column| batch.columns()[*column].times());
            let mut are_late = Vec::new();
            for (row, (now, row_time)) in times.zip(row_times.times()).enumerate() {
                rows.release(*now, |rows| predictor.predict(rows, output))?;
                write_key(&mut key, &batch, &schema.keys, row);
                let is_taken = *row_time >= now.shifted(-wait.nanos())
                    && predictor.trainer.label(&key, *row_time, *now, Label::of(labels.get(row)));
                are_late.push(!is_taken);
            }
            output.set_aside(1, batch.filter(are_late))
        })?;
        rows.release(watermark, |rows| predictor.predict(rows, output))?;
        predictor.trainer.expire(watermark.shifted(-wait.nanos()));
        predictor.check()
    }
}
