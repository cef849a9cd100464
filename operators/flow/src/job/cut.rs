//! Decides where each step of a job runs.

use crate::{Dataflow, Error, Placement, Plan, Schema};

/// Where a stream's rows are.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    /// On the nodes, with all rows of a key on one.
    Series,
    /// On the nodes, with keys that may span them.
    Mixed,
    /// Whole on every tier, as a table that came with the plan is.
    Everywhere,
    /// On the top tier.
    Top,
}

/// The stages whose snapshots travel up: the first aggregate on each way from a sensor.
pub(super) fn find_cuts(plan: &Plan, dataflow: &Dataflow) -> Result<Vec<usize>, Error> {
    use Side::{Everywhere, Mixed, Series, Top};
    let mut sides = vec![Everywhere; dataflow.streams.len()];
    for (source, stream) in plan.sources.iter().zip(&dataflow.sources) {
        if !plan.tables.contains_key(&source.id) {
            (sides[*stream], sides[*stream + 1]) = (Series, Mixed);
        }
    }
    let mut cuts = Vec::new();
    for (index, stage) in dataflow.stages.iter().enumerate() {
        let inputs = Vec::from_iter(stage.inputs.iter().map(|input| sides[*input]));
        let all = |allowed: &[Side]| inputs.iter().all(|side| allowed.contains(side));
        let schema = |stream: usize| &dataflow.streams[stream].schema;
        let keeps_keys = key_names(schema(stage.inputs[0])).eq(key_names(schema(stage.output)));
        let on_nodes = if keeps_keys && !inputs.contains(&Mixed) { Series } else { Mixed };
        sides[stage.output] = match (stage.operator.placement(), &inputs[..]) {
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
                cuts.push(index);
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
    match dataflow
        .sinks
        .iter()
        .map(|stream| (sides[*stream], stream))
        .find(|(side, _)| matches!(side, Series | Mixed))
    {
        Some((_, stream)) => {
            let name = &dataflow.streams[*stream].name;
            Err(Error::at(
                &[],
                format!("readings stay on their node, so {name:?} needs an aggregate after it"),
            ))
        }
        None => Ok(cuts),
    }
}

fn key_names(schema: &Schema) -> impl Iterator<Item = &str> {
    schema.keys.iter().map(|key| schema.fields[*key].name.as_str())
}
