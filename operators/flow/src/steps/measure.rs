//! One aggregate column, such as `total = "sum(kwh)"`.

use crate::{
    Aggregate, Batch, Build, Expression, Timestamp, Type,
    aggregate::{Count, States},
};

pub(super) struct Measure {
    pub argument: Expression,
    pub states: Box<dyn States>,
}

impl Measure {
    pub fn parse(call: &str, build: &Build<'_>) -> Result<Self, String> {
        let (function, argument) = Expression::compile_aggregate(call, build.input)?;
        let states = build.registry.aggregates.find(&function)?();
        let argument = match (argument, function == Count::NAME) {
            (Some(argument), _) if argument.value_type() == Type::Number => argument,
            (Some(argument), true) => argument.presence(),
            (None, true) => Expression::one(),
            (Some(argument), false) => {
                return Err(format!("{function} needs a number, not {}", argument.value_type()));
            }
            (None, false) => return Err(format!("{function} needs a column, not *")),
        };
        Ok(Self { argument, states })
    }

    /// Adds each row of `batch` to its group.
    pub fn add(&mut self, batch: &Batch, groups: &[u32], times: &[Timestamp]) {
        self.states.add(groups, times, self.argument.evaluate(batch).numbers());
    }
}
