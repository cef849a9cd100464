//! Live sources of readings. One feed is one connection, and may serve several sensors.

mod inbox;
mod message;
mod path;
mod periodic;
mod pick;
mod rhythm;

use std::{path::Path, sync::Arc, time::Duration};

pub use inbox::{Clock, Delivered, Inbox, Moment, Treatment};
use jadeflow_flow::{Error, Registry, Settings, Zone};
pub use message::{MAX_MESSAGE_BYTES, Message};
pub(crate) use periodic::{Fetch, Periodic};
pub use pick::{Layout, Pick};
pub use rhythm::{Backoff, Metronome};

/// A feed's checked settings, from which it can be opened any number of times.
pub trait OpenFeed: Send + Sync {
    /// Reads what one more sensor takes from the feed. Its inbox will follow those of the others.
    fn add_sensor(&mut self, settings: &mut Settings<'_>) -> Option<Shape>;

    /// Connects. After an error, here or in the feed, it is called again with a back-off.
    fn open(&self) -> Result<Box<dyn Feed>, Error>;

    /// Names something that no other feed on its host may use, such as a serial port.
    fn claim(&self) -> Option<String> {
        None
    }
}

/// An open feed. It has a thread to itself, and may block it for a few seconds.
pub trait Feed {
    /// Gives each sensor what has come for it. Returns how long to wait before the next poll.
    fn poll(&mut self, inboxes: &mut [Inbox]) -> Result<Duration, Error>;

    /// Whether a sender waits for [`Self::acknowledge`], so that the commit must not be put off.
    fn awaits_commit(&self) -> bool {
        false
    }

    /// Says that all that has been polled is on the disk.
    fn acknowledge(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// What a sensor's readings are like.
#[derive(Debug, Clone, Copy, Default)]
pub struct Shape {
    /// Whether they may form several series.
    pub is_keyed: bool,
    /// Whether they carry times of their own, so that one which comes twice is stored once.
    pub is_stamped: bool,
}

/// Where a feed runs.
pub struct FeedSite<'a> {
    /// The same at each start, and unlike that of any other feed in the fleet.
    pub id: String,
    /// Where relative paths start.
    pub folder: &'a Path,
    /// The site's clock.
    pub zone: &'a Zone,
}

type Read = dyn Fn(&mut Settings<'_>, &FeedSite<'_>) -> Option<Box<dyn OpenFeed>> + Send + Sync;

/// A type of feed, as a registry holds it.
#[derive(Clone)]
pub struct FeedType(Arc<Read>);

impl FeedType {
    /// Adds a type of feed to a registry. `read` checks a feed's settings, and opens nothing.
    pub fn add<F: OpenFeed + 'static>(
        registry: Registry,
        name: &str,
        read: impl Fn(&mut Settings<'_>, &FeedSite<'_>) -> Option<F> + Send + Sync + 'static,
    ) -> Registry {
        let boxed: Arc<Read> =
            Arc::new(move |settings, site| Some(Box::new(read(settings, site)?)));
        registry.extension(name, Self(boxed))
    }

    /// Checks a feed's settings, without its `type`.
    pub fn read(
        &self,
        settings: &mut Settings<'_>,
        site: &FeedSite<'_>,
    ) -> Option<Box<dyn OpenFeed>> {
        self.0(settings, site)
    }
}
