//! Maps an iterator on several threads, and keeps its order.
//!
//! The thread that takes the results works too while it waits, so `n` threads keep `n` cores busy.

use std::{
    collections::BTreeMap,
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    thread,
};

use crossbeam_channel::{Receiver, Sender, unbounded};
use parking_lot::Mutex;

/// The thread that takes the results cannot keep up with more.
const MAX_THREADS: usize = 8;
/// How many results each helper may have under way or waiting. It bounds the memory.
const LEAD: usize = 6;

/// The results, in the order of their items. Once it is dropped, its helpers stop.
pub struct Pool<T> {
    /// Takes the next item, and returns its number and its result.
    work: Arc<dyn Fn() -> Option<Numbered<T>> + Send + Sync>,
    /// Taking an item costs a permit, which comes back when its result has been handed on.
    permits: Receiver<()>,
    /// `None` once the items have run out, which ends helpers that wait for a permit.
    grants: Option<Sender<()>>,
    results: Receiver<Numbered<T>>,
    early: BTreeMap<u64, thread::Result<T>>,
    due: u64,
}

/// A panic travels with the results, since an item that vanished would leave a gap.
type Numbered<T> = (u64, thread::Result<T>);

impl<T: Send + 'static> Pool<T> {
    /// `threads` counts the caller's own.
    pub fn new<I: Iterator + Send + 'static>(
        items: I,
        threads: usize,
        map: impl Fn(I::Item) -> T + Send + Sync + 'static,
    ) -> Self {
        let items = Mutex::new((0..).zip(items));
        let work = Arc::new(move || {
            let (number, item) = items.lock().next()?;
            Some((number, panic::catch_unwind(AssertUnwindSafe(|| map(item)))))
        });
        let helpers = threads.clamp(1, MAX_THREADS) - 1;
        let ((grants, permits), (outbox, results)) = (unbounded(), unbounded());
        for _ in 0..=helpers * LEAD {
            grants.send(()).ok();
        }
        for _ in 0..helpers {
            let (work, permits, outbox) = (work.clone(), permits.clone(), outbox.clone());
            let help = move || permits.iter().try_for_each(|()| outbox.send(work()?).ok());
            // If the system has no thread to spare, the others do its share.
            thread::Builder::new().name("file-parser".into()).spawn(help).ok();
        }
        Self { work, permits, grants: Some(grants), results, early: BTreeMap::new(), due: 0 }
    }
}

impl<T> Pool<T> {
    fn work_ahead(&mut self) -> Option<Numbered<T>> {
        self.permits.try_recv().ok()?;
        let result = (self.work)();
        self.grants.take_if(|_| result.is_none());
        result
    }
}

impl<T> Iterator for Pool<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        loop {
            if let Some(result) = self.early.remove(&self.due) {
                self.due += 1;
                self.grants.as_ref().and_then(|grants| grants.send(()).ok());
                return Some(result.unwrap_or_else(|cause| panic::resume_unwind(cause)));
            }
            let (number, result) = (self.results.try_recv().ok())
                .or_else(|| self.work_ahead())
                .or_else(|| self.results.recv().ok())?;
            self.early.insert(number, result);
        }
    }
}
