//! Moves forecasters through time together, so that they can share what they have learned.

use std::sync::Arc;

use jadeflow_flow::Timestamp;

use super::{
    Forecast,
    forecaster::Forecaster,
    grid::{DAY, Grid},
    row::FEATURES,
};
use crate::{Model, Ridge};

/// Has each forecaster forecast its targets, which ascend, and hands `visit` its place in `fleet`,
/// the target and the forecast.
///
/// Statistics are pooled at each midnight, UTC, from the slots that began before it. They serve only
/// forecasts made from then on, so no series sees the future of another.
pub(super) fn replay<'a>(
    fleet: impl IntoIterator<Item = (Forecaster<'a>, impl Iterator<Item = i64>)>,
    mut visit: impl FnMut(usize, i64, Forecast),
) {
    let days = Grid::new(DAY, Timestamp(0));
    let day_made = |member: &Forecaster, target: i64| {
        days.slot(member.series.grid.start(target - member.lead))
    };
    let mut fleet =
        Vec::from_iter(fleet.into_iter().map(|(member, targets)| (member, targets.peekable())));
    while let Some(day) = fleet
        .iter_mut()
        .filter_map(|(member, targets)| Some(day_made(member, *targets.peek()?)))
        .min()
    {
        let (eve, mut pool) = (days.start(day).shifted(-1), Ridge::new(FEATURES));
        for (member, _) in &mut fleet {
            member.learn_until(member.series.grid.slot(eve));
            pool.merge(&member.statistics);
        }
        let pool = (fleet.len() > 1).then(|| Arc::new(pool));
        for (place, (member, targets)) in fleet.iter_mut().enumerate() {
            if targets.peek().is_some_and(|target| day_made(member, *target) == day) {
                member.refit(pool.as_ref());
            }
            while let Some(target) = targets.next_if(|target| day_made(member, *target) == day) {
                if let Some(forecast) = member.forecast(target) {
                    visit(place, target, forecast);
                }
            }
        }
    }
}
