//! Keeps the rows for which a condition is true.

use crate::{
    Batch, Build, BuildOperator, Error, Expression, Needs, Operator, Output, Placement, Schema,
    Settings, Type,
};

pub(crate) struct Filter {
    condition: Expression,
    schema: Schema,
}

impl BuildOperator for Filter {
    const NAME: &'static str = "filter";

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let text: String = settings.required("where")?;
        let condition = Expression::compile(&text, build.input, Type::Boolean);
        Some(Self { condition: settings.check("where", condition)?, schema: build.input.clone() })
    }
}

impl Operator for Filter {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        output.emit(self.condition.filter(batch))
    }

    fn needs(&self, _: usize, wanted: &Needs) -> Needs {
        wanted.clone().and(self.condition.columns())
    }

    fn placement(&self) -> Placement {
        Placement::Local
    }
}
