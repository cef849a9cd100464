//! A Keeper's graphs in the store.

use std::time::Duration;

use jadeflow_flow::{Error, Timestamp};
use jadeflow_store::Changes;

use super::{Held, Seat, Site};

/// A cluster that is new to a node, or has lost its disk, may not have heard of a graph yet. So a node
/// keeps the state of one that has ended for so long, in case it comes back.
const AFTERLIFE: Duration = Duration::from_hours(7 * 24);

/// The name of a strand's state.
pub(super) fn state(site: &Site, id: &str) -> String {
    format!("graph-state/1/{}/{id}", site.seat)
}

pub(super) fn load(site: &Site) -> Result<Vec<(String, Held)>, Error> {
    save(site, &[])?;
    Ok(site.store.load_all(&definition(site, ""))?)
}

/// Saves or removes some strands together, and clears away those that ended long ago.
pub(super) fn save(site: &Site, strands: &[(String, Option<Held>)]) -> Result<(), Error> {
    let (mut changes, now) = (Changes::default(), site.clock.now());
    for (id, then) in site.store.load_all::<Timestamp>(&ending(site, ""))? {
        if then + AFTERLIFE < now {
            [ending(site, &id), state(site, &id)].iter().for_each(|name| changes.remove(name));
        }
    }
    for (id, held) in strands {
        [definition(site, id), ending(site, id)].iter().for_each(|name| changes.remove(name));
        match (held, &site.seat) {
            (Some(held), _) => changes.save(&definition(site, id), held)?,
            (None, Seat::Node(_)) => changes.save(&ending(site, id), &now)?,
            (None, _) => changes.remove(&state(site, id)),
        }
    }
    if changes.is_empty() { Ok(()) } else { Ok(site.store.apply(&changes)?) }
}

fn definition(site: &Site, id: &str) -> String {
    format!("graph/1/{}/{id}", site.seat)
}

fn ending(site: &Site, id: &str) -> String {
    format!("graph-ended/1/{}/{id}", site.seat)
}
