//! Watches a host's clock, saves its mark, and releases the readings that waited for it.

use std::time::{Duration, Instant};

use jadeflow_actors::{Accepted, Actor, Context};
use jadeflow_flow::Error;
use jadeflow_store::Sensor;

use super::{RECORD, held};
use crate::{Role, Trouble, home::Home, off_thread, registration::HEARTBEAT};

/// Seldom, to spare flash.
const SAVE_GAP: Duration = Duration::from_mins(10);

#[derive(Clone)]
pub(crate) struct Timekeeper {
    pub home: Home,
    /// All that are open.
    pub sensors: Vec<Sensor>,
}

impl Timekeeper {
    async fn run(self) {
        let (_busy, mut trouble) = (self.home.followers.busy(), Trouble::default());
        let (mut save_at, mut is_last) = (Instant::now(), false);
        loop {
            let (keeper, saves) = (self.clone(), is_last || Instant::now() >= save_at);
            match off_thread(move || keeper.tend(saves)).await {
                Ok(()) if saves => save_at = Instant::now() + SAVE_GAP,
                Ok(()) => {}
                Err(error) => trouble.report(format!("the clock's records must wait: {error}")),
            }
            if is_last {
                return;
            }
            is_last = self.home.followers.after(HEARTBEAT).await.is_none();
        }
    }

    fn tend(&self, saves: bool) -> Result<(), Error> {
        let Home { store, clock, .. } = &self.home;
        let judge = clock.observe().judge.clone();
        if saves {
            store.save(RECORD, &judge)?;
        }
        while held::release(store, &self.sensors, clock)? {}
        Ok(())
    }
}

impl Role for Timekeeper {
    const KIND: &'static str = "clock";
}

impl Actor for Timekeeper {
    fn messages(_: &mut Accepted<Self>) {}

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(self.clone().run());
    }
}
