//! Polls one source on a thread of its own, a few batches ahead of the steps.

use std::time::Duration;

use flume::Sender;
use jadeflow_flow::{Batch, Error, Polled, Reject, Rejects, Timestamp};
use jadeflow_spill::DiskSort;

use crate::input::Input;

/// What a feed found in one poll.
#[derive(Default)]
pub(crate) struct Delivery {
    pub rows: Option<Batch>,
    pub rejects: Rejects,
    /// Rows newly read, which are not those delivered while a feed sorts.
    pub read: u64,
    pub progress: Option<f64>,
    pub is_last: bool,
}

pub(crate) struct Feed {
    pub input: Input,
    pub sorts: bool,
    pub keeps_all_rejects: bool,
    pub deliveries: Sender<Result<Delivery, Error>>,
}

impl Feed {
    /// How soon it notices that nobody listens any more.
    const LONGEST_SLEEP: Duration = Duration::from_millis(100);

    pub fn run(mut self) -> Result<(), Error> {
        let time_column = self.input.source.schema().time;
        let mut sort = time_column.filter(|_| self.sorts).map(DiskSort::new);
        let (mut read, mut from_the_future) = (0, 0);
        loop {
            let mut rejects = Rejects { keeps_all: self.keeps_all_rejects, ..Rejects::default() };
            let polled = self.input.source.poll(&mut rejects)?;
            let (progress, has_ended) =
                (self.input.source.progress(), matches!(polled, Polled::End));
            let mut delivery = Delivery { rejects, progress, ..Delivery::default() };
            match polled {
                Polled::Rows(batch) => {
                    let polled = batch.len() as u64;
                    let batch = self.without_future(batch, &mut delivery.rejects);
                    delivery.read = batch.len() as u64;
                    (read, from_the_future) =
                        (read + delivery.read, from_the_future + polled - delivery.read);
                    match &mut sort {
                        Some(sort) => sort.push(batch)?,
                        None => delivery.rows = Some(batch),
                    }
                }
                Polled::Idle(pause) => std::thread::sleep(pause.min(Self::LONGEST_SLEEP)),
                Polled::End => {}
            }
            self.send(delivery)?;
            if has_ended {
                break;
            }
        }
        if read == 0 && from_the_future > 0 {
            return Err(Error::Input(format!(
                "every row of source {:?} is {}",
                self.input.id,
                self.too_far()
            )));
        }
        if let Some(mut sorted) = sort.map(DiskSort::finish).transpose()? {
            while let Some((batch, _)) = sorted.next_batch()? {
                self.send(Delivery { rows: Some(batch), ..Delivery::default() })?;
            }
        }
        self.send(Delivery { is_last: true, progress: Some(1.0), ..Delivery::default() })
    }

    fn send(&self, delivery: Delivery) -> Result<(), Error> {
        self.deliveries
            .send(Ok(delivery))
            .map_err(|_| Error::Failed("the run has ended".to_owned()))
    }

    /// Rejects the rows whose stamps lie too far ahead, and those that have none.
    fn without_future(&self, batch: Batch, rejects: &mut Rejects) -> Batch {
        let Some(column) = self.input.source.schema().time else { return batch };
        let horizon =
            Timestamp::now().shifted(self.input.timing.ahead(self.input.is_live()).nanos());
        let is_sound = |time: &Timestamp| (*time != Timestamp::NULL) & (*time < horizon);
        let times = batch.columns()[column].times();
        let bounds = Timestamp::bounds(times);
        if is_sound(bounds.start()) && is_sound(bounds.end()) {
            return batch;
        }
        for (row, time) in times.iter().enumerate().filter(|(_, time)| !is_sound(time)) {
            rejects.add(|| Reject {
                place: format!("a row of {}", self.input.id),
                reason: match *time {
                    Timestamp::NULL => "it has no time".to_owned(),
                    time => format!("{time} is {}", self.too_far()),
                },
                text: Vec::from_iter(batch.columns().iter().map(|c| c.get(row).to_string()))
                    .join(","),
            });
        }
        batch.clone().filter(times.iter().map(is_sound))
    }

    fn too_far(&self) -> String {
        let ahead = self.input.timing.ahead(self.input.is_live());
        format!("more than {ahead} in the future; if that is right, raise the source's `ahead`")
    }
}
