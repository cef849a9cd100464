//! Checks a parsed expression against a schema and picks its kernels.

use std::sync::Arc;

use sqlparser::ast::{
    self, BinaryOperator, CaseWhen, CeilFloorKind, DateTimeField, Expr, InTarget, UnaryOperator,
};

use super::{
    Shift,
    functions::{self, Comparison, Kernel},
    node::{Node, Typed},
    syntax,
};
use crate::{Column, Field, Schema, Texts, Timestamp, Type, Value, unknown};

/// Chains such as `a + b + c` deepen the tree without nesting, so this is above the parser's limit.
const MAX_DEPTH: usize = 128;
const MAX_SHIFT_ROWS: f64 = 100_000.0;

type Compiled = Result<Typed, String>;

pub(super) struct Compiler<'a> {
    pub schema: &'a Schema,
    /// Absent where `lag` and `lead` are not available.
    pub shifts: Option<&'a mut Vec<Shift>>,
}

impl Compiler<'_> {
    pub fn expect(&mut self, expression: &Expr, wanted: Type) -> Compiled {
        let compiled = self.compile(expression, 0)?;
        self.coerce(compiled, expression, wanted)
    }

    pub fn compile(&mut self, expression: &Expr, depth: usize) -> Compiled {
        if depth > MAX_DEPTH {
            return Err(format!("an expression chains at most {MAX_DEPTH} operators"));
        }
        let depth = depth + 1;
        match expression {
            Expr::Nested(inner) => self.compile(inner, depth),
            Expr::Identifier(name) => {
                let column =
                    self.schema.find(&name.value).map_err(|cause| match name.quote_style {
                        Some(_) => format!("{cause}. If it is text, put it in single quotes"),
                        None => cause,
                    })?;
                let value_type = self.schema.fields[column].value_type;
                Ok(Typed { node: Node::Column(column), value_type })
            }
            // SQL's rules would make `status <> ''` drop every row without a word.
            Expr::Value(value) if value.value == ast::Value::SingleQuotedString(String::new()) => {
                Err("empty text is null here; test for it with IS NULL".to_owned())
            }
            Expr::Value(value) => literal(&value.value).ok_or_else(|| unsupported(expression)),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                self.logic(Kernel::Not, &[expr], depth)
            }
            Expr::UnaryOp { op, expr } => self.call(&op.to_string(), &[expr], depth),
            Expr::BinaryOp { left, op, right } => self.binary(op, &[left, right], depth),
            _ => self.keyword_form(expression, depth),
        }
    }

    fn binary(&mut self, operator: &BinaryOperator, sides: &[&Expr], depth: usize) -> Compiled {
        let (less, equal, greater) = match operator {
            BinaryOperator::And => return self.logic(Kernel::And, sides, depth),
            BinaryOperator::Or => return self.logic(Kernel::Or, sides, depth),
            BinaryOperator::Lt => (true, false, false),
            BinaryOperator::LtEq => (true, true, false),
            BinaryOperator::Eq => (false, true, false),
            BinaryOperator::NotEq => (true, false, true),
            BinaryOperator::GtEq => (false, true, true),
            BinaryOperator::Gt => (false, false, true),
            other => return self.call(&other.to_string(), sides, depth),
        };
        let kernel = Kernel::Compare(Comparison { less, equal, greater });
        Ok(apply(kernel, self.alike(sides, depth)?, Type::Boolean))
    }

    fn keyword_form(&mut self, expression: &Expr, depth: usize) -> Compiled {
        const WHOLE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        let (kernel, arguments, negated) = match expression {
            Expr::IsNull(inner) => (Kernel::IsNull, vec![self.compile(inner, depth)?], false),
            Expr::IsNotNull(inner) => (Kernel::IsNull, vec![self.compile(inner, depth)?], true),
            Expr::Between { expr, low, high, negated } => {
                (Kernel::Between, self.alike(&[expr, low, high], depth)?, *negated)
            }
            Expr::In { expr, target: InTarget::List(list), negated, .. } if !list.is_empty() => {
                let all: Vec<&Expr> = [&**expr].into_iter().chain(list).collect();
                let mut arguments = self.alike(&all, depth)?;
                (Kernel::In(Arc::new(sorted(&arguments.split_off(1))?)), arguments, *negated)
            }
            Expr::Like { expr, pattern, negated, any: false, escape_char: None } => {
                let mut arguments = self.all(&[expr, pattern], Type::Text, depth)?;
                let pattern = arguments.split_off(1);
                let pattern = constant(&pattern[0]).and_then(Value::text);
                let pattern = pattern.ok_or("LIKE takes a pattern in single quotes")?;
                (Kernel::Like(pattern.chars().collect()), arguments, *negated)
            }
            Expr::Case { operand: None, conditions, else_result, .. } => {
                return self.case(conditions, else_result.as_deref(), depth);
            }
            Expr::Ceil { expr, field } if *field == WHOLE => {
                return self.call("ceil", &[expr], depth);
            }
            Expr::Floor { expr, field } if *field == WHOLE => {
                return self.call("floor", &[expr], depth);
            }
            _ => {
                let call = syntax::as_call(expression).and_then(|(name, arguments)| {
                    Some((name, arguments.into_iter().collect::<Option<Vec<_>>>()?))
                });
                let (name, arguments) = call.ok_or_else(|| unsupported(expression))?;
                return self.call(&name, &arguments, depth);
            }
        };
        let test = apply(kernel, arguments, Type::Boolean);
        Ok(if negated { apply(Kernel::Not, vec![test], Type::Boolean) } else { test })
    }

    fn call(&mut self, name: &str, arguments: &[&Expr], depth: usize) -> Compiled {
        if let Some(kernel) = functions::numeric(name, arguments.len()) {
            let numbers = self.all(arguments, Type::Number, depth)?;
            return Ok(apply(kernel, numbers, Type::Number));
        }
        match (name, functions::clock(name), arguments.len()) {
            (_, Some(part), 1) => {
                let kernel = Kernel::Clock(part, self.schema.zone.clone());
                Ok(apply(kernel, self.all(arguments, Type::Time, depth)?, Type::Number))
            }
            ("epoch", _, 1) => {
                Ok(apply(Kernel::Epoch, self.all(arguments, Type::Time, depth)?, Type::Number))
            }
            ("lower" | "upper", _, 1) => {
                let change = if name == "lower" { str::to_lowercase } else { str::to_uppercase };
                Ok(apply(
                    Kernel::Recase(change),
                    self.all(arguments, Type::Text, depth)?,
                    Type::Text,
                ))
            }
            ("concat", _, 1..) => {
                let parts = arguments.iter().map(|argument| self.compile(argument, depth));
                Ok(apply(Kernel::Concat, parts.collect::<Result<_, _>>()?, Type::Text))
            }
            ("split_part", _, 3) => {
                let mut compiled = self.all(&arguments[..2], Type::Text, depth)?;
                compiled.extend(self.all(&arguments[2..], Type::Number, depth)?);
                Ok(apply(Kernel::SplitPart, compiled, Type::Text))
            }
            ("coalesce", _, 1..) => {
                let choices = self.alike(arguments, depth)?;
                let value_type = choices[0].value_type;
                Ok(apply(Kernel::Coalesce, choices, value_type))
            }
            ("lag" | "lead", _, _) if self.shifts.is_some() => self.shift(name, arguments, depth),
            ("lag", _, _) => Err("lag looks at other rows, so it needs a `lag` step".to_owned()),
            (_, _, count) if functions::NAMES.contains(&name) => {
                Err(format!("{name} does not take {count} arguments"))
            }
            _ if name.starts_with(char::is_alphabetic) => {
                Err(unknown("function", name, functions::NAMES))
            }
            _ => Err(format!("the operator {name} is not supported")),
        }
    }

    fn shift(&mut self, name: &str, arguments: &[&Expr], depth: usize) -> Compiled {
        let usage =
            format!("write {name}(COLUMN) or {name}(COLUMN, N), with N from 1 to {MAX_SHIFT_ROWS}");
        let (column, rows) = match arguments {
            [Expr::Identifier(column)] => (column, Some(1.0)),
            [Expr::Identifier(column), rows] => {
                (column, constant(&self.compile(rows, depth)?).and_then(Value::number))
            }
            _ => return Err(usage),
        };
        let rows = rows.filter(|rows| rows.fract() == 0.0 && (1.0..=MAX_SHIFT_ROWS).contains(rows));
        let rows = rows.ok_or(usage)? as i32;
        let column = self.schema.find(&column.value)?;
        let shift = Shift { column, rows: if name == "lag" { -rows } else { rows } };
        let shifts = self.shifts.as_mut().expect("the caller checked that shifts are available");
        let index = shifts.iter().position(|known| *known == shift).unwrap_or_else(|| {
            shifts.push(shift);
            shifts.len() - 1
        });
        let fields = &self.schema.fields;
        Ok(Typed {
            node: Node::Column(fields.len() + index),
            value_type: fields[column].value_type,
        })
    }

    fn case(&mut self, branches: &[CaseWhen], fallback: Option<&Expr>, depth: usize) -> Compiled {
        let null = Expr::value(ast::Value::Null);
        let conditions: Vec<_> = branches.iter().map(|branch| &branch.condition).collect();
        let results = branches.iter().map(|branch| &branch.result);
        let results: Vec<_> = results.chain([fallback.unwrap_or(&null)]).collect();
        let mut results = self.alike(&results, depth)?;
        let fallback = results.split_off(branches.len());
        let value_type = fallback[0].value_type;
        let pairs = self.all(&conditions, Type::Boolean, depth)?.into_iter().zip(results);
        let arguments = pairs.flat_map(<[_; 2]>::from).chain(fallback).collect();
        Ok(apply(Kernel::Case, arguments, value_type))
    }

    fn logic(&mut self, kernel: Kernel, arguments: &[&Expr], depth: usize) -> Compiled {
        Ok(apply(kernel, self.all(arguments, Type::Boolean, depth)?, Type::Boolean))
    }

    /// Compiles arguments that must each be of the type `wanted`.
    fn all(
        &mut self,
        arguments: &[&Expr],
        wanted: Type,
        depth: usize,
    ) -> Result<Vec<Typed>, String> {
        let compile = |argument: &&Expr| {
            let compiled = self.compile(argument, depth)?;
            self.coerce(compiled, argument, wanted)
        };
        arguments.iter().map(compile).collect()
    }

    /// Compiles arguments that must share a type. Literals adapt to the others.
    fn alike(&mut self, arguments: &[&Expr], depth: usize) -> Result<Vec<Typed>, String> {
        let compiled = arguments.iter().map(|argument| self.compile(argument, depth));
        let compiled = compiled.collect::<Result<Vec<_>, _>>()?;
        let adaptability = |typed: &&Typed| self.known(typed).map(|value| value == Value::Null);
        let wanted =
            compiled.iter().min_by_key(adaptability).map_or(Type::Number, |t| t.value_type);
        let coerce = |(typed, argument): (Typed, &&Expr)| self.coerce(typed, argument, wanted);
        compiled.into_iter().zip(arguments).map(coerce).collect()
    }

    /// The value that it has in every row, if that is known.
    fn known<'t>(&self, typed: &'t Typed) -> Option<Value<'t>> {
        let is_blank = |column| self.schema.fields.get(column).is_some_and(|f: &Field| f.is_blank);
        match typed.node {
            Node::Column(column) if is_blank(column) => Some(Value::Null),
            _ => constant(typed),
        }
    }

    fn coerce(&self, typed: Typed, source: &Expr, wanted: Type) -> Compiled {
        let value = match (self.known(&typed), wanted) {
            _ if typed.value_type == wanted => return Ok(typed),
            (Some(Value::Null), _) => Value::Null,
            (Some(Value::Text(text)), Type::Time) => {
                Value::Time(Timestamp::parse(text, &self.schema.zone)?)
            }
            _ => return Err(mismatch(source, typed.value_type, wanted)),
        };
        Ok(Typed::literal(Column::collect(wanted, [value].into_iter())))
    }
}

/// Applies a kernel, at once if its arguments are constants.
fn apply(kernel: Kernel, arguments: Vec<Typed>, value_type: Type) -> Typed {
    let nodes: Vec<Node> = arguments.into_iter().map(|argument| argument.node).collect();
    let literal =
        |node: &Node| if let Node::Literal(value) = node { Some(value.clone()) } else { None };
    match nodes.iter().map(literal).collect::<Option<Vec<_>>>() {
        Some(constants) => Typed::literal(kernel.apply(&constants)),
        None => Typed { node: Node::Apply(kernel, nodes), value_type },
    }
}

pub(super) fn constant(typed: &Typed) -> Option<Value<'_>> {
    if let Node::Literal(value) = &typed.node { Some(value.get(0)) } else { None }
}

fn literal(value: &ast::Value) -> Option<Typed> {
    Some(Typed::literal(match value {
        ast::Value::Number(digits, _) => {
            vec![digits.parse().ok().filter(|n| f64::is_finite(*n))?].into()
        }
        ast::Value::SingleQuotedString(text) => Texts::repeat(text, 1).into(),
        ast::Value::Boolean(truth) => vec![Some(*truth)].into(),
        ast::Value::Null => vec![f64::NAN].into(),
        _ => return None,
    }))
}

/// An `IN` list's values in ascending order, with nulls last.
fn sorted(list: &[Typed]) -> Result<Column, String> {
    let values: Option<Vec<_>> = list.iter().map(constant).collect();
    let mut values = values.ok_or("an IN list holds only constants")?;
    let nulls_last = |a: &Value<'_>, b: &Value<'_>| (*a == Value::Null).cmp(&(*b == Value::Null));
    values.sort_by(|a, b| functions::order(*a, *b).unwrap_or_else(|| nulls_last(a, b)));
    Ok(Column::collect(list[0].value_type, values.into_iter()))
}

fn mismatch(source: &Expr, found: Type, wanted: Type) -> String {
    let fix = match (source, found, wanted) {
        (_, _, Type::Boolean) => "; compare it with something",
        (_, Type::Time, Type::Number) => "; `epoch` turns a time into seconds",
        (Expr::Value(_), _, Type::Text | Type::Time) => "; put it in single quotes",
        (Expr::Value(_), Type::Text, Type::Number) => "; a number has no quotes",
        (Expr::Identifier(_), _, _) => "; a source's `types` can change a column's type",
        _ => "",
    };
    format!("expected {wanted}, but `{source}` is {found}{fix}")
}

fn unsupported(expression: &Expr) -> String {
    format!("`{expression}` is not supported in an expression")
}
