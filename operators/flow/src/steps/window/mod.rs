//! Steps that aggregate groups of rows.

mod count;
mod finished;
mod holds;
mod lanes;
mod measures;
mod panes;
mod session;
mod time;

pub(crate) use count::CountWindow;
pub(crate) use session::SessionWindow;
pub(crate) use time::{TimeWindow, Total};
