//! A plan's sinks.

use std::path::Path;

use jadeflow_flow::{Batch, Error, Mistakes, OpenSink, Plan, Registry, Schema, Sink};
use jadeflow_spill::{Place, Spool};

/// Checks each sink's settings, and that none would replace another's file, or one of `inputs`.
pub fn configure_sinks(
    plan: &Plan,
    registry: &Registry,
    folder: &Path,
    inputs: &[&Path],
    mistakes: &mut Mistakes,
) -> Option<Vec<Box<dyn OpenSink>>> {
    let sinks = Vec::from_iter(
        plan.sinks.iter().map(|step| registry.configure_sink(step, folder, mistakes)),
    );
    let mut files = inputs.to_vec();
    for (step, sink) in plan.sinks.iter().zip(&sinks) {
        let Some(file) = sink.as_ref().and_then(|sink| sink.file()) else { continue };
        if files.contains(&file) {
            let message = "this graph already reads or writes that file, which would be lost";
            mistakes.add(&["sinks", &step.id, "path"], message);
        }
        files.push(file);
    }
    sinks.into_iter().collect()
}

/// Ends sinks that have had all their rows. If one cannot keep them, no file is replaced.
pub fn finish_sinks(mut sinks: Vec<Box<dyn Sink>>) -> Result<(), Error> {
    sinks.iter_mut().try_for_each(|sink| sink.flush())?;
    sinks.into_iter().try_for_each(Sink::finish)
}

/// An open sink. Rows wait on disk if it could not take them back when the run starts again.
pub(crate) struct Outlet {
    sink: Box<dyn Sink>,
    waiting: Option<(Spool, Vec<Place>)>,
}

impl Outlet {
    /// A run with a live source never starts again.
    pub fn endless(sink: &dyn OpenSink, schema: &Schema) -> Result<Self, Error> {
        Ok(Self { sink: sink.open_endless(schema)?, waiting: None })
    }

    pub fn open(
        origin: &dyn OpenSink,
        schema: &Schema,
        may_start_again: bool,
    ) -> Result<Self, Error> {
        let spool = (may_start_again && !origin.takes_back()).then(Spool::new).transpose()?;
        Ok(Self { sink: origin.open(schema)?, waiting: spool.map(|spool| (spool, Vec::new())) })
    }

    pub fn write(&mut self, batch: &Batch) -> Result<(), Error> {
        match &mut self.waiting {
            Some((spool, places)) => spool.write(batch).map(|place| places.push(place)),
            None => self.sink.write(batch),
        }
    }

    /// Gives back the sink, which has then had all rows.
    pub fn drain(mut self) -> Result<Box<dyn Sink>, Error> {
        if let Some((mut spool, places)) = self.waiting {
            places.into_iter().try_for_each(|place| self.sink.write(&spool.read(place)?))?;
        }
        Ok(self.sink)
    }
}
