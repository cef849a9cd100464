//! One pass over a plan's sources.

use std::{thread, time::Duration};

use flume::{Receiver, Selector};
use jadeflow_flow::{Batch, Dataflow, Error, Timestamp};

use crate::{
    Control, Report,
    clock::Clock,
    feed::{Delivery, Feed},
    input::Input,
    outlet::{Outlet, finish_sinks},
    run::catching_panics,
};

/// What is done about the order of rows in sources that end. Live ones always obey their `lateness`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strategy {
    /// Nothing, since no step looks at time.
    Plain,
    /// Windows close as time passes, so memory stays flat. A late row ends the pass.
    Hopeful,
    /// Windows close when the source ends.
    Holding,
    /// They are sorted first.
    Sorted,
}

pub(crate) struct Pass {
    pub strategy: Strategy,
    pub dataflow: Dataflow,
    pub outlets: Vec<Outlet>,
    pub control: Control,
}

/// The receiving end of a feed.
struct Tap {
    deliveries: Receiver<Result<Delivery, Error>>,
    is_live: bool,
    time_column: Option<usize>,
    clock: Clock,
    watermark: Timestamp,
    progress: f64,
}

impl Pass {
    const BATCHES_AHEAD: usize = 8;
    /// Lets a few batches gather, since being woken for each costs a tenth of a fast run.
    const NAP: Duration = Duration::from_micros(200);
    /// How often idle sources and a request to stop are looked for.
    const TICK: Duration = Duration::from_millis(100);

    pub fn run(mut self, inputs: Vec<Input>) -> Result<Option<Report>, Error> {
        let report = thread::scope(|scope| {
            let mut taps = Vec::new();
            for (index, input) in inputs.into_iter().enumerate() {
                let (sender, deliveries) = flume::bounded(Self::BATCHES_AHEAD);
                let (is_live, time_column) = (input.is_live(), input.source.schema().time);
                let clock = Clock::new(input.timing, is_live, Timestamp::now());
                taps.push(Tap {
                    deliveries,
                    is_live,
                    time_column,
                    clock,
                    watermark: Timestamp::MIN,
                    progress: 0.0,
                });
                let feed = Feed {
                    input,
                    sorts: self.strategy == Strategy::Sorted && !is_live,
                    keeps_all_rejects: self.dataflow.wants_rejects(index),
                    deliveries: sender.clone(),
                };
                scope.spawn(move || {
                    catching_panics(|| feed.run()).or_else(|error| sender.send(Err(error)))
                });
            }
            self.drive(taps)
        })?;
        if report.is_some() {
            let sinks =
                self.outlets.into_iter().map(Outlet::drain).collect::<Result<Vec<_>, _>>()?;
            finish_sinks(sinks)?;
        }
        Ok(report)
    }

    fn drive(&mut self, mut taps: Vec<Tap>) -> Result<Option<Report>, Error> {
        let Self { strategy, dataflow, outlets, control } = self;
        let (mut report, mut written) = (Report::default(), 0);
        let mut sinks = |sink: usize, batch: Batch| {
            written += batch.len() as u64;
            control.check().and_then(|()| outlets[sink].write(&batch))
        };
        while taps.iter().any(Tap::is_open) {
            control.check()?;
            let (delivery, now) = (next_delivery(&taps), Timestamp::now());
            if let Some((index, delivery)) = delivery {
                let (tap, Delivery { rows, rejects, read, progress, is_last }) =
                    (&mut taps[index], delivery?);
                if rejects.keeps_all {
                    dataflow.reject(index, &rejects.first, &mut sinks)?;
                }
                report.rejected.absorb(rejects);
                (report.read, tap.progress) =
                    (report.read + read, progress.unwrap_or(tap.progress));
                if let Some(batch) = rows {
                    tap.time_column
                        .inspect(|time| tap.clock.observe(batch.columns()[*time].times(), now));
                    dataflow.push(index, batch, &mut sinks)?;
                }
                if is_last {
                    // Timers that are due by the last row fire as such, before the end fires the rest.
                    dataflow.advance(index, tap.clock.latest, &mut sinks)?;
                    dataflow.advance(index, Timestamp::MAX, &mut sinks)?;
                    tap.watermark = Timestamp::MAX;
                }
            }
            let live = taps.iter().filter(|tap| tap.is_live && tap.is_open());
            let leader = live.map(|tap| tap.watermark).max().unwrap_or(Timestamp::MIN);
            for (index, tap) in
                taps.iter_mut().enumerate().filter(|_| *strategy != Strategy::Holding)
            {
                let watermark = tap.clock.watermark(now, leader);
                if watermark > tap.watermark && tap.time_column.is_some() {
                    tap.watermark = watermark;
                    dataflow.advance(index, watermark, &mut sinks)?;
                }
            }
            if *strategy == Strategy::Hopeful && dataflow.late() > 0 {
                return Ok(None);
            }
            control.report(
                report.read,
                taps.iter().map(|tap| tap.progress).sum::<f64>() / taps.len() as f64,
            );
        }
        Ok(Some(Report { written, late: dataflow.late(), ..report }))
    }
}

impl Tap {
    fn is_open(&self) -> bool {
        self.watermark < Timestamp::MAX
    }
}

/// Waits for any live source, and for the other one that is furthest behind. Tables go first.
fn next_delivery(taps: &[Tap]) -> Option<(usize, Result<Delivery, Error>)> {
    let open = || taps.iter().enumerate().filter(|(_, tap)| tap.is_open());
    let behind = open()
        .filter(|(_, tap)| !tap.is_live)
        .min_by_key(|(_, tap)| (tap.watermark, tap.time_column.is_some()));
    if open().all(|(_, tap)| !tap.is_live)
        && behind.is_some_and(|(_, tap)| tap.deliveries.is_empty())
    {
        thread::sleep(Pass::NAP);
    }
    let awaited = open().filter(|(_, tap)| tap.is_live).chain(behind);
    let selector = awaited.fold(Selector::new(), |selector, (index, tap)| {
        let gone = |_| Err(Error::Failed("a source stopped without a word".to_owned()));
        selector.recv(&tap.deliveries, move |delivery| {
            // A selector may report that the feed is gone and miss what it sent just before.
            (index, delivery.or_else(|_| tap.deliveries.try_recv()).unwrap_or_else(gone))
        })
    });
    selector.wait_timeout(Pass::TICK).ok()
}
