//! A table's columns, as features and a label.

use jadeflow_flow::{Batch, Column, Schema, Type, Value};

use crate::{Label, ModelType, Refused, model::Features};

/// Which column of a table is the label, and which are features.
#[derive(Debug, Clone)]
pub struct Labelled {
    label: usize,
    features: Vec<usize>,
    schema: Schema,
}

impl Labelled {
    /// Every column is a feature, but for the label, those to ignore, and times.
    pub fn new(
        schema: &Schema,
        label: &str,
        ignored: &[String],
        model: ModelType,
    ) -> Result<Self, String> {
        let (label, ignored) = (schema.find(label)?, schema.find_all(ignored)?);
        if schema.fields.iter().all(|field| field.is_blank) {
            return Err("it has no rows".to_owned());
        }
        let field = |column: usize| &schema.fields[column];
        match field(label).value_type {
            Type::Time => return Err(format!("the label {:?} is a time", field(label).name)),
            Type::Text if model.is_regression => {
                return Err(format!("the label {:?} is text, not a number", field(label).name));
            }
            _ => {}
        }
        let is_feature =
            |c: &usize| *c != label && !ignored.contains(c) && field(*c).value_type != Type::Time;
        let features: Vec<_> = (0..schema.fields.len()).filter(is_feature).collect();
        for field in features.iter().map(|column| field(*column)) {
            let name = &field.name;
            if field.is_blank {
                return Err(format!("column {name:?} is empty; leave it out with --ignore"));
            }
            if field.value_type == Type::Text && !model.takes_categories {
                let advice = "leave it out with --ignore, or use --model categorical";
                return Err(format!("column {name:?} holds text; {advice}"));
            }
        }
        Ok(Self { label, features, schema: schema.clone() })
    }

    /// The names of the features.
    pub fn features(&self) -> Vec<&str> {
        self.features.iter().map(|column| self.schema.fields[*column].name.as_str()).collect()
    }

    /// Each row's features and label. A null feature is NaN, which models refuse.
    pub fn rows<'a>(
        &self,
        batch: &'a Batch,
    ) -> impl Iterator<Item = (impl AsRef<[f64]> + use<>, Option<Label>)> + use<'a> {
        let (features, labels) = (batch.select(&self.features), &batch.columns()[self.label]);
        (0..batch.len()).map(move |row| (features_of(&features, row), Label::of(labels.get(row))))
    }

    /// Says why a row was refused, naming its column.
    pub fn explain(&self, refused: Refused) -> String {
        match refused {
            Refused::Feature(index) => {
                let name = &self.schema.fields[self.features[index]].name;
                format!("{name:?} is missing, or not a number below 1e100")
            }
            other => other.to_string(),
        }
    }
}

/// One row of some columns, as numbers.
pub(crate) fn features_of(columns: &[Column], row: usize) -> Features {
    let number = |column: &Column| match column.get(row) {
        Value::Number(number) => number,
        Value::Boolean(truth) => truth.into(),
        // As many bits as a float holds exactly.
        Value::Text(text) => (stable_hash(text) >> 11) as f64,
        Value::Null | Value::Time(_) => f64::NAN,
    };
    columns.iter().map(number).collect()
}

/// FNV-1a, which unlike the standard library's hash is the same in every build.
pub fn stable_hash(text: &str) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3);
    text.bytes().fold(0xCBF2_9CE4_8422_2325, step)
}
