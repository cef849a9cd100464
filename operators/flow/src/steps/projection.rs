//! Steps that compute columns from the same row's other columns.

use indexmap::IndexMap;

use crate::{
    BATCH_ROWS, Batch, Build, BuildOperator, Column, Error, Expression, Field, Needs, Operator,
    Output, Placement, Schema, Settings, Shift, arena::Arena,
};

/// An expression for each output column.
pub(super) struct Projection {
    pub schema: Schema,
    expressions: Vec<Expression>,
    /// Whether the input's other columns pass through.
    keeps_the_rest: bool,
    input_width: usize,
    /// The columns that the step's settings name.
    named: Vec<usize>,
}

type Computed = Vec<(String, Expression)>;

impl Projection {
    /// The input's columns, and those under the key `set`.
    pub fn read_set(
        settings: &mut Settings<'_>,
        input: &Schema,
        mut shifts: Option<&mut Vec<Shift>>,
    ) -> Option<Self> {
        settings.require("set");
        let set = settings.named("set", |name, text: String| {
            Ok((name.to_owned(), Expression::infer(&text, input, shifts.as_deref_mut())?))
        })?;
        settings.check("set", Self::setting(set, input))
    }

    pub fn apply(&self, batch: &Batch) -> Vec<Column> {
        self.expressions.iter().map(|expression| expression.evaluate(batch)).collect()
    }

    pub fn needs(&self, wanted: &Needs) -> Needs {
        let passed = (0..self.input_width).filter(|c| self.keeps_the_rest && wanted.includes(*c));
        Needs::NONE.and(passed).and(self.named.iter().copied().filter(|c| *c < self.input_width))
    }

    fn setting(set: Computed, input: &Schema) -> Result<Self, String> {
        let named = set.iter().flat_map(|(_, expression)| expression.columns()).collect();
        let mut schema = input.clone();
        let mut expressions =
            Vec::from_iter((0..input.fields.len()).map(|c| Expression::of(c, input)));
        for (name, expression) in set {
            let field = Field::new(&name, expression.value_type());
            match input.fields.iter().position(|field| field.name == name) {
                Some(column) if input.time == Some(column) || input.keys.contains(&column) => {
                    return Err(format!(
                        "{name:?} is the event time or a key, so it cannot be replaced; \
                         set a column with another name"
                    ));
                }
                Some(column) => (schema.fields[column], expressions[column]) = (field, expression),
                None => {
                    schema.fields.push(field);
                    expressions.push(expression);
                }
            }
        }
        Ok(Self {
            schema,
            expressions,
            keeps_the_rest: true,
            input_width: input.fields.len(),
            named,
        })
    }

    /// The time and the keys keep their roles where they are copied as they are.
    fn selecting(columns: Computed, input: &Schema) -> Self {
        let moved = |old: &usize| columns.iter().position(|(_, e)| e.as_column() == Some(*old));
        let schema = Schema {
            fields: columns.iter().map(|(name, e)| Field::new(name, e.value_type())).collect(),
            time: input.time.as_ref().and_then(moved),
            keys: input.keys.iter().filter_map(moved).collect(),
            zone: input.zone.clone(),
        };
        let expressions: Vec<_> = columns.into_iter().map(|(_, expression)| expression).collect();
        let named = expressions.iter().flat_map(Expression::columns).collect();
        Self { schema, expressions, keeps_the_rest: false, input_width: input.fields.len(), named }
    }
}

pub(crate) type Map = Projected<false>;
pub(crate) type Select = Projected<true>;

pub(crate) struct Projected<const SELECTS: bool>(Projection);

impl<const SELECTS: bool> BuildOperator for Projected<SELECTS> {
    const NAME: &'static str = if SELECTS { "select" } else { "map" };

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let input = build.input;
        if !SELECTS {
            return Projection::read_set(settings, input, None).map(Self);
        }
        settings.require("columns");
        let columns: Computed = if settings.has_table("columns") {
            settings.named("columns", |name, text: String| {
                Ok((name.to_owned(), Expression::infer(&text, input, None)?))
            })?
        } else {
            let names = settings.list("columns")?;
            let copy =
                |column: usize| (input.fields[column].name.clone(), Expression::of(column, input));
            settings.check("columns", input.find_all(&names))?.into_iter().map(copy).collect()
        };
        if columns.is_empty() {
            settings.refuse("columns", "name at least one");
        }
        Some(Self(Projection::selecting(columns, input)))
    }
}

impl<const SELECTS: bool> Operator for Projected<SELECTS> {
    fn schema(&self) -> &Schema {
        &self.0.schema
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        output.emit(Batch::new(self.0.apply(&batch)))
    }

    fn needs(&self, _: usize, wanted: &Needs) -> Needs {
        self.0.needs(wanted)
    }

    fn placement(&self) -> Placement {
        Placement::Local
    }
}

/// Turns each row into several, each with other values in the same new columns.
pub(crate) struct FlatMap(Vec<Projection>);

impl FlatMap {
    const MAX_ROWS: usize = 1024;

    fn compile(rows: &[IndexMap<String, String>], input: &Schema) -> Result<Self, String> {
        let first = rows.first().filter(|_| rows.len() <= Self::MAX_ROWS);
        let first = first.ok_or(format!("list from 1 to {} rows", Self::MAX_ROWS))?;
        let mut types = IndexMap::new();
        let mut compile = |row: &IndexMap<String, String>| {
            if row.len() != first.len() || !first.keys().all(|name| row.contains_key(name)) {
                return Err("each row sets the same columns as the first".to_owned());
            }
            let column = |name: &String| {
                let expression = match types.get(name) {
                    Some(wanted) => Expression::compile(&row[name], input, *wanted),
                    None => Expression::infer(&row[name], input, None),
                };
                let expression = expression.map_err(|cause| format!("{name}: {cause}"))?;
                types.insert(name.clone(), expression.value_type());
                Ok((name.clone(), expression))
            };
            Projection::setting(first.keys().map(column).collect::<Result<_, String>>()?, input)
        };
        let numbered =
            |(row, number)| compile(row).map_err(|cause| format!("row {number}: {cause}"));
        rows.iter().zip(1..).map(numbered).collect::<Result<_, _>>().map(Self)
    }
}

impl BuildOperator for FlatMap {
    const NAME: &'static str = "flat-map";

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let rows: Vec<_> = settings.required("rows")?;
        settings.check("rows", Self::compile(&rows, build.input))
    }
}

impl Operator for FlatMap {
    fn schema(&self) -> &Schema {
        &self.0[0].schema
    }

    fn growth(&self) -> usize {
        self.0.len()
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        let share = BATCH_ROWS / self.0.len();
        for start in (0..batch.len()).step_by(share) {
            let part = batch.clone().slice(start..batch.len().min(start + share));
            let mut rows = Arena::new(self.schema().types());
            let append = |variant: &Projection| rows.append(&variant.apply(&part), 0..part.len());
            let firsts: Vec<u32> = self.0.iter().map(append).collect();
            let order =
                (0..part.len() as u32).flat_map(|row| firsts.iter().map(move |first| first + row));
            output.emit(Batch::new(rows.take(&Vec::from_iter(order))))?;
        }
        Ok(())
    }

    fn needs(&self, _: usize, wanted: &Needs) -> Needs {
        self.0.iter().fold(Needs::NONE, |needs, variant| needs.union(variant.needs(wanted)))
    }

    fn placement(&self) -> Placement {
        Placement::Local
    }
}
