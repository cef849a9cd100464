//! Decides where each step of a job runs.

use crate::{Dataflow, Error, Placement, Plan, Schema};

/// Where a job's rows stop, and what its nodes do with their keys before that.
#[derive(Default)]
pub(crate) struct Cut {
    /// By stream.
    pub sides: Vec<Side>,
    /// The stages whose snapshots travel up: the first aggregate on each way from a sensor.
    pub stages: Vec<usize>,
    /// Whether a join matches series keys with those of a sensor.
    pub matches_sensors: bool,
    /// Whether one matches them with a table, which may hold guesses.
    pub matches_table: bool,
}

/// Where a stream's rows are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    /// On the nodes, with all rows of a key on one.
    Series,
    /// On the nodes, with keys that may span them.
    Mixed,
    /// Whole on every tier, as a table that came with the plan is.
    Everywhere,
    /// On the top tier.
    Top,
}

impl Cut {
    pub fn find(plan: &Plan, dataflow: &Dataflow) -> Result<Self, Error> {
        use Side::{Everywhere, Mixed, Series, Top};
        let mut sides = vec![Everywhere; dataflow.streams.len()];
        for (source, stream) in plan.sources.iter().zip(&dataflow.sources) {
            if !plan.tables.contains_key(&source.id) {
                (sides[*stream], sides[*stream + 1]) = (Series, Mixed);
            }
        }
        let mut cut = Self::default();
        for (index, stage) in dataflow.stages.iter().enumerate() {
            let inputs = Vec::from_iter(stage.inputs.iter().map(|input| sides[*input]));
            let all = |allowed: &[Side]| inputs.iter().all(|side| allowed.contains(side));
            let schema = |stream: usize| &dataflow.streams[stream].schema;
            let keeps_keys = key_names(schema(stage.inputs[0])).eq(key_names(schema(stage.output)));
            let on_nodes = if keeps_keys && !inputs.contains(&Mixed) { Series } else { Mixed };
            let placement = stage.operator.placement();
            if placement == (Placement::Join { per_key: true }) {
                cut.matches_sensors |= inputs == [Series, Series];
                cut.matches_table |= inputs == [Series, Everywhere];
            }
            sides[stage.output] = match (placement, &inputs[..]) {
                _ if all(&[Everywhere]) => Everywhere,
                _ if all(&[Everywhere, Top]) => Top,
                (Placement::Local, _) if all(&[Series, Mixed]) => on_nodes,
                (Placement::PerKey | Placement::Join { per_key: true }, _) if all(&[Series]) => {
                    on_nodes
                }
                (Placement::Join { .. }, [Series | Mixed, Everywhere]) => on_nodes,
                (Placement::Merged, _)
                    if all(&[Series]) || all(&[Series, Mixed]) && !stage.operator.needs_order() =>
                {
                    cut.stages.push(index);
                    Top
                }
                _ => {
                    let message = "this step needs rows of other nodes, which never leave them; \
                        put it after an aggregate, or keep the keys of the sensor";
                    return Err(Error::at(&["steps", &stage.id], message));
                }
            };
            stage.late_streams.iter().zip(inputs).for_each(|(late, side)| sides[*late] = side);
        }
        Ok(Self { sides, ..cut })
    }

    /// Refuses an answer that would hold the nodes' rows.
    pub fn check_sinks(&self, plan: &Plan, dataflow: &Dataflow) -> Result<(), Error> {
        let is_on_nodes =
            |stream: &&usize| matches!(self.sides[**stream], Side::Series | Side::Mixed);
        match dataflow.sinks.iter().find(is_on_nodes) {
            Some(stream) => Err(stays_on_nodes(plan, &dataflow.streams[*stream].name)),
            None => Ok(()),
        }
    }
}

fn key_names(schema: &Schema) -> impl Iterator<Item = &str> {
    schema.keys.iter().map(|key| schema.fields[*key].name.as_str())
}

fn stays_on_nodes(plan: &Plan, stream: &str) -> Error {
    let id = stream.split_once('.').map_or(stream, |(id, _)| id);
    let is_source = plan.sources.iter().any(|source| source.id == id);
    let message = format!(
        "readings stay on their node, so {stream:?} needs a `window` or an `aggregate` after it"
    );
    Error::at(&[if is_source { "sources" } else { "steps" }, id], message)
}
