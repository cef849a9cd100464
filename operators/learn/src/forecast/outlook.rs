//! The values that come after a series.

use std::iter::successors;

use super::{
    Forecast, Request, Series,
    forecaster::{Forecaster, is_lesson},
    replay::replay,
    row::Row,
};

/// Forecasts the slots from 0 to the horizon, of a series that ends before them, if it has any value.
///
/// A forecaster for every lead would cost too much. Each one here serves the leads from its own
/// down to half of that, and gives just what a backtest with its lead would.
pub(super) fn coming_values(series: &Series, request: Request) -> Option<Vec<Forecast>> {
    let (latest, count) = (series.latest_by(-1)?, series.grid.steps_over(request.horizon));
    let baseline = |target| Some(Forecast::baseline(Row::new(series, latest, target)?.baseline));
    let mut forecasts: Vec<Forecast> = (0..count).map(baseline).collect::<Option<_>>()?;

    let leads = successors(Some(count - 1 - latest), |lead| Some(lead / 2));
    for lead in leads.take_while(|lead| latest + lead >= 0) {
        let lessons = series.slots().filter(|slot| is_lesson(series, *slot));
        let targets = lessons.chain((latest + lead / 2 + 1).max(0)..=latest + lead);
        replay([(Forecaster::new(series, lead, request.level), targets)], |_, target, forecast| {
            // With no interval, the baseline from the very latest values is the better guess.
            if target >= 0 && forecast.bounds.is_some() {
                forecasts[target as usize] = forecast;
            }
        });
    }
    Some(forecasts)
}
