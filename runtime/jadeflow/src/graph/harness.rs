//! Drives a graph by hand, for tests.

use jadeflow_flow::{
    self as flow, Batch, Dataflow, Deliver, Mistakes, RowReader, RowWriter, Schema, Settings,
    StateLimit, Step, codec,
};
use serde_json::json;

use super::{Draft, Graph, Stream, rows::read_schema};
use crate::{Error, Row, Timestamp, job, standing};

/// Runs the steps of a graph with no files, no threads and no clock, and shows one stream's rows.
///
/// Each source has the columns of its row type. Each call returns the rows that it caused.
pub struct Harness<Out> {
    draft: Draft,
    schemas: Vec<Schema>,
    dataflow: Dataflow,
    reader: RowReader<Out>,
    latest: Timestamp,
}

impl<Out: Row> Harness<Out> {
    /// Checks the graph to which `output` belongs. Its sources are not opened, nor are its sinks.
    pub fn new(output: &Stream<Out>) -> Result<Self, Error> {
        let (mut draft, mut mistakes) = (output.graph.draft(), Mistakes::default());
        draft.plan.sinks = vec![Step::new("output", "harness", &json!({})).after(&output.name)];
        let schema = |source: &Step| {
            source.read("sources", &mut mistakes, |settings: &mut Settings<'_>| {
                let fields = draft.fields.get(&source.id).ok_or("give it a row type, with `typed`");
                let schema =
                    settings.check("type", fields).and_then(|f| read_schema(f.clone(), settings));
                settings.rest();
                schema
            })
        };
        let schemas = Vec::from_iter(draft.plan.sources.iter().map(schema));
        let dataflow = Dataflow::build(
            &draft.plan,
            schemas.clone(),
            &draft.registry(),
            StateLimit::DEFAULT,
            &mut mistakes,
        );
        let dataflow = draft.judge(mistakes.or_ok(dataflow))?;
        let reader = RowReader::new(dataflow.sink_schema(0)).map_err(Error::Invalid)?;
        let schemas = schemas.into_iter().flatten().collect();
        Ok(Self { draft, schemas, dataflow, reader, latest: Timestamp::MIN })
    }

    /// One tier's share of a graph that reads sensors, with `output` as its answer. With one for each
    /// node and one to merge them, a test plays a whole fleet.
    pub fn job(output: &Stream<Out>) -> Result<flow::Job, Error> {
        let graph = Graph::new();
        *graph.0.lock() = output.graph.draft();
        graph.0.lock().plan.sinks.clear();
        graph.stream(&output.name).typed::<Out>().for_each(drop);
        let (plan, _) = job::prepare(&graph.draft(), &Default::default())?;
        Ok(flow::Job::new(&plan, &graph.registry())?)
    }

    /// The plan of a standing graph that reads sensors, with `output` as its only sink. With a
    /// [`Part`](flow::standing::Part) for each place, a test plays a whole fleet.
    pub fn standing(output: &Stream<Out>) -> Result<flow::Plan, Error> {
        let mut draft = output.graph.draft();
        draft.plan.sinks = vec![jadeflow_flow::Step::answer(&output.name)];
        standing::prepare(&draft)
    }

    /// Feeds rows to a source, as one batch. Time stands still.
    pub fn push<T: Row>(
        &mut self,
        source: &Stream<T>,
        rows: impl IntoIterator<Item = T>,
    ) -> Result<Vec<Out>, Error> {
        let number = self.number_of(source)?;
        let mut writer = RowWriter::default();
        rows.into_iter().for_each(|row| writer.push(&row));
        let batch = writer.take();
        let times = self.schemas[number].time.map_or(&[][..], |time| batch.columns()[time].times());
        self.latest = times.iter().copied().fold(self.latest, Timestamp::max);
        self.drive(|dataflow, sinks| dataflow.push(number, batch, sinks))
    }

    /// Moves every source's watermark to `time`, so that earlier rows are late. This ends tables.
    pub fn advance(&mut self, time: Timestamp) -> Result<Vec<Out>, Error> {
        let watermarks =
            Vec::from_iter(self.schemas.iter().map(|s| s.time.map_or(Timestamp::MAX, |_| time)));
        self.drive(|dataflow, sinks| {
            watermarks
                .into_iter()
                .enumerate()
                .try_for_each(|(n, time)| dataflow.advance(n, time, sinks))
        })
    }

    /// Has the steps act as in a standing graph that was submitted at `since`, until a restart.
    pub fn go_live(&mut self, since: Timestamp) {
        self.dataflow.go_live(since);
    }

    /// Saves all state, and goes on with new operators that are restored from it.
    pub fn restart(&mut self) -> Result<(), Error> {
        let saved = codec::encode(&self.dataflow.snapshot()?)?;
        self.dataflow = self.draft.judge(Dataflow::new(
            &self.draft.plan,
            &self.schemas,
            &self.draft.registry(),
        ))?;
        Ok(self.dataflow.restore(&codec::decode(&saved)?)?)
    }

    /// How many rows have come too late.
    pub fn late(&self) -> u64 {
        self.dataflow.late()
    }

    /// Moves time to the latest row, and then ends every source.
    pub fn finish(&mut self) -> Result<Vec<Out>, Error> {
        let mut rows = self.advance(self.latest)?;
        rows.extend(self.advance(Timestamp::MAX)?);
        Ok(rows)
    }

    fn number_of<T: Row>(&self, source: &Stream<T>) -> Result<usize, Error> {
        let mut sources = self.draft.plan.sources.iter().zip(&self.schemas);
        let number = sources
            .position(|(step, schema)| step.id == source.name && schema.fields == T::fields());
        number.ok_or_else(|| {
            Error::Invalid(format!("{:?} is not a source of such rows", source.name))
        })
    }

    fn drive(
        &mut self,
        work: impl FnOnce(&mut Dataflow, &mut Deliver) -> Result<(), flow::Error>,
    ) -> Result<Vec<Out>, Error> {
        let mut rows = Vec::new();
        work(&mut self.dataflow, &mut |_, batch: Batch| self.reader.read_into(&batch, &mut rows))?;
        Ok(rows)
    }
}
