//! `jadeflow query --file`: a job with one node, whose readings are a file's.

use std::{path::Path, time::Instant};

use jadeflow_flow::{
    Job, Scope, Timestamp,
    reading::{Kind, Meaning},
};
use jadeflow_run::JobFeed;

use super::mapping::Mapping;
use crate::{Answer, Error, Registry, Slo, query::Shape};

pub(super) fn answer(
    (file, mapping): (&Path, &Mapping),
    (shape, scope): (&Shape, &Scope),
    registry: &Registry,
) -> Result<Answer, Error> {
    let (started, area) = (Instant::now(), "file".parse().map_err(Error::Invalid)?);
    let mut job = Job::new(&shape.plan("file", scope)?, registry).map_err(Error::from_query)?;
    let open = if shape.needs_meaning() { Mapping::open_meters } else { Mapping::open };
    let readings = open(mapping, file, &shape.zone)?;
    if shape.needs_meaning() {
        check_meaning(mapping, readings.settles_stamp())?;
    }
    let (kind, unit) = (mapping.kind.unwrap_or_default(), mapping.unit.clone());
    let meaning = Meaning { kind, unit, interval: readings.interval(), longest_interval: None };
    let mut feed = JobFeed::new(&mut job, &area);
    let mut intake =
        feed.begin(0, &shape.zone, meaning, Timestamp::MAX).map_err(Error::from_query)?;
    readings.stream(|batch, _| Ok(feed.push(&mut intake, batch)?))?;
    feed.finish(vec![intake], || Ok::<_, Error>(()))?;
    Ok(Answer {
        table: shape.table(job.finish()?)?,
        missing: Vec::new(),
        coverage: 1.0,
        expired_before: None,
        unit: mapping.unit.clone(),
        simulated: false,
        latency: started.elapsed(),
        slo: Slo::default(),
    })
}

fn check_meaning(mapping: &Mapping, is_stamp_settled: bool) -> Result<(), Error> {
    let covers_interval = mapping.kind.is_some_and(Kind::covers_interval);
    let lacking = [
        (
            mapping.kind.is_none(),
            "what a value stands for: --kind gauge, counter, interval-energy or mean-power",
        ),
        (mapping.unit.is_none(), "what it is in: --unit W, kW, Wh, kWh and so on"),
        (
            covers_interval && mapping.stamp.is_none() && !is_stamp_settled,
            "which end of its interval a time marks: --stamp start or end",
        ),
    ];
    let lacking = Vec::from_iter(lacking.iter().filter(|it| it.0).map(|it| it.1));
    match lacking.is_empty() {
        true => Ok(()),
        false => {
            Err(Error::Invalid(format!("energy and peak need to know {}", lacking.join("; and "))))
        }
    }
}
