//! SQL expressions, compiled to run a column at a time.

mod compile;
mod functions;
mod node;
mod syntax;

use compile::Compiler;
use node::{Node, Typed};

use crate::{Batch, Column, Schema, Type, Value};

/// A checked expression, with SQL's rules for nulls. Evaluating it cannot fail: whatever has no
/// finite result, such as a division by zero, is null.
#[derive(Debug, Clone)]
pub struct Expression(Typed);

/// A column as it stands some rows away, which an expression asks for with `lag` or `lead`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shift {
    /// The column.
    pub column: usize,
    /// Negative for `lag`, positive for `lead`.
    pub rows: i32,
}

/// An aggregate, as a step calls it.
pub(crate) struct Call {
    pub function: String,
    /// Absent for `*`.
    pub argument: Option<Expression>,
    pub parameters: Vec<f64>,
}

impl Expression {
    /// Compiles `text` for rows of `schema`, and checks that it gives `wanted`.
    pub fn compile(text: &str, schema: &Schema, wanted: Type) -> Result<Self, String> {
        Compiler { schema, shifts: None }.expect(&*syntax::parse(text)?, wanted).map(Self)
    }

    /// Compiles `text`, whatever its type. With `shifts`, it may use `lag` and `lead`.
    ///
    /// Each new shift is added to `shifts`. The caller supplies them, in that order, as further
    /// columns after those of `schema`.
    pub fn infer(
        text: &str,
        schema: &Schema,
        shifts: Option<&mut Vec<Shift>>,
    ) -> Result<Self, String> {
        Compiler { schema, shifts }.compile(&*syntax::parse(text)?, 0).map(Self)
    }

    /// The type of its result.
    pub fn value_type(&self) -> Type {
        self.0.value_type
    }

    /// The columns that it reads.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns = Vec::new();
        self.0.node.list_columns(&mut columns);
        columns
    }

    /// Its value for each row.
    pub fn evaluate(&self, batch: &Batch) -> Column {
        self.0.node.evaluate(batch)
    }

    /// The rows for which this condition is true.
    pub fn filter(&self, batch: Batch) -> Batch {
        let truths = self.evaluate(&batch);
        batch.filter(truths.booleans().iter().map(|truth| *truth == Some(true)))
    }

    /// Takes apart a call such as `sum(kwh)` or `quantile(kwh, 0.9)`.
    pub(crate) fn compile_aggregate(text: &str, schema: &Schema) -> Result<Call, String> {
        let parsed = syntax::parse(text)?;
        let not_a_call = || {
            format!(
                "expected one aggregate, such as sum(kwh), not {text:?}; a `map` step can compute with results"
            )
        };
        let (function, arguments) = syntax::as_call(&parsed).ok_or_else(not_a_call)?;
        let (argument, parameters) = arguments.split_first().ok_or_else(not_a_call)?;
        let mut compiler = Compiler { schema, shifts: None };
        let argument =
            argument.map(|argument| compiler.compile(argument, 0)).transpose()?.map(Self);
        let constant = |parameter: &Option<_>| {
            let compiled = compiler.compile(parameter.ok_or_else(not_a_call)?, 0)?;
            let number = compile::constant(&compiled).and_then(Value::number);
            number.ok_or_else(|| {
                format!("after its first argument, {function} takes only plain numbers")
            })
        };
        let parameters = parameters.iter().map(constant).collect::<Result<_, _>>()?;
        Ok(Call { function, argument, parameters })
    }

    pub(crate) fn of(column: usize, schema: &Schema) -> Self {
        Self(Typed { node: Node::Column(column), value_type: schema.fields[column].value_type })
    }

    /// The column that it copies, if that is all it does.
    pub(crate) fn as_column(&self) -> Option<usize> {
        if let Node::Column(column) = self.0.node { Some(column) } else { None }
    }

    pub(crate) fn one() -> Self {
        Self(Typed::literal(vec![1.0].into()))
    }

    /// One where this expression has a value, and null elsewhere.
    pub(crate) fn presence(self) -> Self {
        let node = Node::Apply(functions::Kernel::Presence, vec![self.0.node]);
        Self(Typed { node, value_type: Type::Number })
    }
}
