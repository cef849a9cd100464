//! Steps that leave every value as it is.

use std::{collections::BTreeSet, ops::RangeInclusive};

use crate::{
    Batch, Build, BuildOperator, Error, Needs, Operator, Output, Placement, Schema, Settings,
};

/// Names the columns that tell series apart from here on.
pub(crate) struct KeyBy(Schema);

impl BuildOperator for KeyBy {
    const NAME: &'static str = "key-by";

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        settings.require("key");
        let names = settings.list("key")?;
        let keys = settings.check("key", build.input.find_all(&names))?;
        Some(Self(Schema { keys, ..build.input.clone() }))
    }
}

impl Operator for KeyBy {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        output.emit(batch)
    }

    fn needs(&self, _: usize, wanted: &Needs) -> Needs {
        wanted.clone().and(self.0.keys.iter().copied())
    }

    fn placement(&self) -> Placement {
        Placement::Local
    }
}

/// Passes on the rows of several streams that have the same columns.
pub(crate) struct Union {
    /// For each input, where it has the first one's columns.
    columns: Vec<Vec<usize>>,
    schema: Schema,
}

impl BuildOperator for Union {
    const NAME: &'static str = "union";
    const INPUTS: RangeInclusive<usize> = 2..=256;

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let (first_name, first) = build.inputs[0];
        let align = |(name, other): &(&str, &Schema)| {
            align(first, other)
                .map_err(|cause| format!("{name:?} differs from {first_name:?}: {cause}"))
        };
        let columns = settings.check("input", build.inputs.iter().map(align).collect())?;
        Some(Self { columns, schema: first.clone() })
    }
}

fn align(first: &Schema, other: &Schema) -> Result<Vec<usize>, String> {
    let names = |schema: &Schema| Vec::from_iter(schema.fields.iter().map(|f| f.name.clone()));
    let columns = first.find_all(&names(other)).and_then(|_| other.find_all(&names(first)));
    let columns =
        columns.map_err(|cause| format!("{cause}. A `select` step can make them alike"))?;
    let aligned = other.select(&columns);
    let mut fields = first.fields.iter().zip(&aligned.fields);
    if let Some((ours, theirs)) = fields.find(|(a, b)| a.value_type != b.value_type) {
        return Err(format!("{:?} is {}, not {}", theirs.name, theirs.value_type, ours.value_type));
    }
    if aligned.time != first.time {
        return Err("its event time is another column".to_owned());
    }
    if BTreeSet::from_iter(&aligned.keys) != BTreeSet::from_iter(&first.keys) {
        return Err("it has other keys. A `key-by` step can make them alike".to_owned());
    }
    Ok(columns)
}

impl Operator for Union {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn process(&mut self, input: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        output.emit(Batch::new(batch.select(&self.columns[input])))
    }

    fn placement(&self) -> Placement {
        Placement::Local
    }
}
