//! The compiled form of an expression.

use super::functions::Kernel;
use crate::{Batch, Column, Type};

#[derive(Debug, Clone)]
pub(super) struct Typed {
    pub node: Node,
    pub value_type: Type,
}

#[derive(Debug, Clone)]
pub(super) enum Node {
    Column(usize),
    /// A column of one row.
    Literal(Column),
    Apply(Kernel, Vec<Node>),
}

impl Typed {
    pub fn literal(value: Column) -> Self {
        Self { value_type: value.value_type(), node: Node::Literal(value) }
    }
}

impl Node {
    pub fn evaluate(&self, batch: &Batch) -> Column {
        match self {
            Self::Column(index) => batch.columns()[*index].clone(),
            Self::Literal(Column::Number(number)) => vec![number[0]; batch.len()].into(),
            Self::Literal(value) => value.take(&vec![0; batch.len()]),
            Self::Apply(kernel, arguments) => {
                kernel.apply(&arguments.iter().map(|node| node.evaluate(batch)).collect::<Vec<_>>())
            }
        }
    }

    pub fn list_columns(&self, columns: &mut Vec<usize>) {
        match self {
            Self::Column(index) => columns.push(*index),
            Self::Literal(_) => {}
            Self::Apply(_, arguments) => arguments.iter().for_each(|a| a.list_columns(columns)),
        }
    }
}
