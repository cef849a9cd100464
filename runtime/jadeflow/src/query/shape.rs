//! What a query asks, whether of a fleet or of a file: its groups, windows and aggregates.
//!
//! Plain aggregates, energy and peak each take their own way through the plan, and come together in
//! one table.

use std::time::Duration;

use jadeflow_flow::{Batch, Field, Plan, Scope, Selection, Step, Table, Value};
use serde_json::{Value as Json, json};

use super::joined::Joined;
use crate::{Aggregation, Error, Length, Period, Zone, avg, count_of, energy, max, min, peak, sum};

#[derive(Clone)]
pub(crate) struct Shape {
    pub area_depth: Option<usize>,
    pub by_area: bool,
    pub by_key: bool,
    pub every: Option<Period>,
    pub zone: Zone,
    pub max_gap: Option<Length>,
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
        let (area_depth, by_area, by_key, every, zone, max_gap) = Default::default();
        Self { area_depth, by_area, by_key, every, zone, max_gap, aggregations }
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
        let joined = Joined::new(&tables, self.by().len(), self.every.is_some());
        let ((mut schema, mut columns), mut plain_so_far) = (joined.labels(), 0);
        for aggregation in &self.aggregations {
            let (name, branch) = (aggregation.name.clone(), Branch::of(aggregation));
            let table = branches.iter().take_while(|other| **other != branch).count();
            let column = |at| joined.column(table, at, Value::Null);
            let added = match branch {
                Branch::Plain => {
                    let is_count = aggregation.call.starts_with("count(");
                    let absent = if is_count { Value::Number(0.0) } else { Value::Null };
                    plain_so_far += 1;
                    vec![(name, joined.column(table, plain_so_far - 1, absent))]
                }
                Branch::Energy => vec![
                    (name, column(0)),
                    ("measured".to_owned(), joined.shares(table, [1, 3, 4, 5])),
                    ("estimated".to_owned(), joined.shares(table, [2, 3, 4, 5])),
                ],
                Branch::Peak => vec![(name.clone(), column(0)), (name + "_at", column(1))],
            };
            for (name, column) in added {
                schema.add(Field::new(name, column.value_type())).map_err(Error::Invalid)?;
                columns.push(column);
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
                    "from": "min(epoch(\"start\"))",
                    "to": "max(epoch(\"end\"))",
                    "series": "count(*)",
                });
                ("energy", Some(json!({ "size": self.every, "max_gap": self.max_gap })), aggregate)
            }
            Branch::Peak => {
                let longest = self.every.map_or(Duration::MAX, |every| every.longest().into());
                let size = Length::from(Self::BLOCK.min(longest));
                let power = format!("energy * (3600 / {SECONDS})");
                let aggregate = json!({
                    "peak": format!("coincident_peak({power})"),
                    "at": format!("time_of_coincident_peak({power})"),
                });
                let widen = longest >= Duration::from_hours(1);
                (
                    "peak",
                    Some(json!({ "size": size, "widen": widen, "max_gap": self.max_gap })),
                    aggregate,
                )
            }
        })
    }
}
