//! The step `convert`: a column in another unit.

use crate::{
    Batch, Build, BuildOperator, Error, Needs, Operator, Output, Placement, Schema, Settings, Type,
    reading::Conversion,
};

pub(crate) struct Convert {
    column: usize,
    conversion: Conversion,
    schema: Schema,
}

impl BuildOperator for Convert {
    const NAME: &'static str = "convert";

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let name = settings.optional("column").unwrap_or_else(|| "value".to_owned());
        let column = settings.check("column", build.input.find_of_type(&name, Type::Number));
        let [from, to]: [Option<String>; 2] = ["from", "to"].map(|key| settings.required(key));
        let (from, to) = (from?, to?);
        let conversion =
            Conversion::between(&from, &to).ok_or(format!("{from} cannot be given in {to}"));
        let conversion = settings.check("to", conversion)?;
        Some(Self { column: column?, conversion, schema: build.input.clone() })
    }
}

impl Operator for Convert {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        output.emit(self.conversion.apply_to(batch, self.column))
    }

    fn needs(&self, _: usize, wanted: &Needs) -> Needs {
        wanted.clone().and([self.column])
    }

    fn placement(&self) -> Placement {
        Placement::Local
    }
}
