//! What a query asks, whether of a fleet or of a file: its groups, windows and aggregates.
//!
//! Plain aggregates, energy and peak each take their own way through the plan, and come together in
//! one table.

use std::{collections::BTreeMap, time::Duration};

use jadeflow_flow::{Batch, Column, Field, Plan, Schema, Scope, Selection, Step, Table, Value};
use serde_json::{Value as Json, json};

use crate::{Aggregation, Error, Period, Zone, avg, count_of, energy, max, min, peak, sum};

#[derive(Clone)]
pub(crate) struct Shape {
    pub area_depth: Option<usize>,
    pub by_area: bool,
    pub by_key: bool,
    pub every: Option<Period>,
    pub zone: Zone,
    pub aggregations: Vec<Aggregation>,
}

#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Plain,
    Energy,
    Peak,
}

impl Default for Shape {
    fn default() -> Self {
        let aggregations =
            [count_of, sum, min, max, avg].map(|aggregate| aggregate("value")).into();
        let (area_depth, by_area, by_key, every, zone) = Default::default();
        Self { area_depth, by_area, by_key, every, zone, aggregations }
    }
}

impl Branch {
    fn of(aggregation: &Aggregation) -> Self {
        match &aggregation.call {
            call if *call == energy().call => Self::Energy,
            call if *call == peak().call => Self::Peak,
            _ => Self::Plain,
        }
    }
}

impl Shape {
    const BLOCK: Duration = Duration::from_mins(15);

    /// Whether it has to know what the values stand for.
    pub fn needs_meaning(&self) -> bool {
        self.branches() != [Branch::Plain]
    }

    pub fn plan(&self, sensor: &str, scope: &Scope) -> Result<Plan, Error> {
        let source = json!({ "sensor": sensor, "area_depth": self.area_depth, "tz": self.zone });
        let mut plan = Plan::default();
        plan.sources.push(Step::new("readings", Selection::OPERATOR, &source));
        // Checks that no two columns have one name.
        Aggregation::table(self.aggregations.clone()).map_err(Error::Invalid)?;
        for branch in self.branches() {
            let (id, metering, aggregate) = self.steps_of(branch)?;
            let input =
                if metering.is_some() { format!("{id}-by-series") } else { "readings".into() };
            plan.steps
                .extend(metering.map(|it| Step::new(&input, "energy", &it).after("readings")));
            let mut settings = json!({ "by": self.by(), "aggregate": aggregate });
            self.every.inspect(|size| settings["size"] = json!(size));
            let operator = if self.every.is_some() { "window" } else { "aggregate" };
            plan.steps.push(Step::new(id, operator, &settings).after(&input));
            plan.sinks.push(Step::new(format!("{id}-rows"), "answer", &json!({})).after(id));
        }
        scope.apply(&mut plan);
        Ok(plan)
    }

    /// Joins the plan's tables. A group that one of them lacks has nulls there, and counts of zero.
    pub fn table(&self, mut tables: Vec<Table>) -> Result<Table, Error> {
        let branches = self.branches();
        if tables.len() != branches.len() {
            return Err(Error::Failed("the answer is to another question".to_owned()));
        } else if !self.needs_meaning() {
            return Ok(tables.remove(0));
        }
        let (keys, edges) = (self.by().len(), if self.every.is_some() { 2 } else { 0 });
        let mut rows = BTreeMap::<_, (Vec<Value>, [Vec<Value>; 3])>::new();
        let mut most_series = BTreeMap::<Vec<&str>, f64>::new();
        for (branch, table) in branches.iter().zip(&tables) {
            for mut row in table.rows() {
                let (cells, start) =
                    (row.split_off(keys + edges), row.get(keys).and_then(|it| it.time()));
                let group =
                    Vec::from_iter(row[..keys].iter().map(|key| key.text().unwrap_or_default()));
                if *branch == Branch::Energy {
                    let most = most_series.entry(group.clone()).or_default();
                    *most = most.max(number(cells[3]));
                }
                rows.entry((start, group)).or_insert((row, Default::default())).1
                    [*branch as usize] = cells;
            }
        }

        let mut schema = Schema { fields: Vec::new(), ..tables[0].schema.clone() };
        schema.fields.extend_from_slice(&tables[0].schema.fields[..keys + edges]);
        let mut columns = Vec::from_iter(schema.types().enumerate().map(|(at, value_type)| {
            Column::collect(value_type, rows.values().map(|(labels, _)| labels[at]))
        }));
        let mut plain = 0..;
        for Aggregation { name, call } in &self.aggregations {
            let branch = Branch::of(&Aggregation { name: String::new(), call: call.clone() });
            let parts = match branch {
                Branch::Plain => Vec::from_iter(plain.next().map(|at| (name.clone(), at))),
                Branch::Energy => {
                    vec![(name.clone(), 0), ("measured".into(), 1), ("estimated".into(), 2)]
                }
                Branch::Peak => vec![(name.clone(), 0), (format!("{name}_at"), 1)],
            };
            let table = &tables[branches.iter().take_while(|other| **other != branch).count()];
            for (name, at) in parts {
                let cell = |((_, group), (_, cells)): (&(_, _), &(_, [Vec<_>; 3]))| match (
                    branch,
                    at,
                    &cells[branch as usize][..],
                ) {
                    (Branch::Energy, 1.., []) => Value::Number(0.0),
                    (Branch::Energy, 1.., cells) => share(cells, at, most_series[group]),
                    (_, _, []) if call.starts_with("count(") => Value::Number(0.0),
                    (_, _, cells) => cells.get(at).copied().unwrap_or(Value::Null),
                };
                let value_type = table.schema.fields[keys + edges + at].value_type;
                schema.add(Field::new(name, value_type)).map_err(Error::Invalid)?;
                columns.push(Column::collect(value_type, rows.iter().map(cell)));
            }
        }
        Ok(Table { schema, batches: vec![Batch::new(columns)] })
    }

    fn by(&self) -> Vec<&'static str> {
        let by = [("area", self.by_area), ("key", self.by_key)];
        by.into_iter().filter_map(|(column, wanted)| wanted.then_some(column)).collect()
    }

    fn branches(&self) -> Vec<Branch> {
        let asked = Vec::from_iter(self.aggregations.iter().map(Branch::of));
        let all = [Branch::Plain, Branch::Energy, Branch::Peak].into_iter();
        all.filter(|it| asked.contains(it) || asked.is_empty() && *it == Branch::Plain).collect()
    }

    /// A branch's name, the settings of its `energy` step, and its aggregates.
    fn steps_of(&self, branch: Branch) -> Result<(&'static str, Option<Json>, Json), Error> {
        const SECONDS: &str = "(epoch(\"end\") - epoch(\"start\"))";
        Ok(match branch {
            Branch::Plain => {
                let plain = self.aggregations.iter().filter(|it| Branch::of(it) == branch).cloned();
                ("answer", None, Aggregation::table(plain).map_err(Error::Invalid)?)
            }
            Branch::Energy => {
                let aggregate = json!({
                    "energy": "sum(energy)",
                    "measured": format!("sum(measured * {SECONDS})"),
                    "estimated": format!("sum(estimated * {SECONDS})"),
                    "series": "count(*)",
                    "from": "min(epoch(\"start\"))",
                    "to": "max(epoch(\"end\"))",
                });
                ("energy", Some(json!({ "size": self.every })), aggregate)
            }
            Branch::Peak => {
                let longest = self.every.map_or(Duration::MAX, |every| every.longest().into());
                let size = crate::Length::from(Self::BLOCK.min(longest));
                let power = format!("energy * (3600 / {SECONDS})");
                let aggregate = json!({
                    "peak": format!("coincident_peak({power})"),
                    "at": format!("time_of_coincident_peak({power})"),
                });
                let widen = longest >= Duration::from_hours(1);
                ("peak", Some(json!({ "size": size, "widen": widen })), aggregate)
            }
        })
    }
}

/// Some seconds of the energy branch, as a share of the time of all the group's series.
fn share(cells: &[Value], at: usize, series: f64) -> Value<'static> {
    let share = number(cells[at]) / (series * (number(cells[5]) - number(cells[4])));
    // Sums of seconds are rounded, and a whole window should show as just that.
    Value::Number(if share.is_finite() { (share * 1e9).round() / 1e9 } else { 0.0 })
}

fn number(cell: Value) -> f64 {
    cell.number().unwrap_or(f64::NAN)
}
