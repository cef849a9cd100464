//! Watches and stops a run from another thread.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use jadeflow_flow::Error;

/// A handle on a run. Clones share it.
#[derive(Clone, Default)]
pub struct Control(Arc<Shared>);

#[derive(Default)]
struct Shared {
    is_cancelled: AtomicBool,
    read: AtomicU64,
    share_bits: AtomicU64,
}

impl Control {
    /// Makes the run fail soon, with no output written.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    /// How many rows have been read. It starts again if a file turns out not to be in order.
    pub fn read(&self) -> u64 {
        self.0.read.load(Relaxed)
    }

    /// The share of the input that has been read, or zero if the sources cannot tell.
    pub fn share(&self) -> f64 {
        f64::from_bits(self.0.share_bits.load(Relaxed))
    }

    pub(crate) fn report(&self, read: u64, share: f64) {
        self.0.read.store(read, Relaxed);
        self.0.share_bits.store(share.to_bits(), Relaxed);
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        match self.0.is_cancelled.load(Relaxed) {
            true => Err(Error::Failed("the run was stopped before its end".to_owned())),
            false => Ok(()),
        }
    }
}
