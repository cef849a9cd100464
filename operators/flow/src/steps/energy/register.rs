//! Tells a counter's growth from its glitches, resets and replacements.

use serde::{Deserialize, Serialize};

use super::{hours, meter::Span};
use crate::{Length, Timestamp, steps::series::Cadence};

/// A fall is a reset if it is by this share, and holds for so many readings.
const RESET_FALL: f64 = 0.1;
const RESET_READINGS: usize = 3;
/// A leap is a spike if it is undone within so many readings.
const SPIKE_READINGS: usize = 3;
/// Growth after a reset is plausible up to so many times the highest power so far.
const PLAUSIBLE_FACTOR: f64 = 3.0;
/// Other growth is believed unless it is past this factor, and large.
const ABSURD_FACTOR: f64 = 100.0;
const LARGE_KW: f64 = 500.0;
const LARGE_KWH: f64 = 500.0;
/// A counter that stood still may be catching up, but not on more than this.
const CATCH_UP_HOURS: f64 = 24.0;

/// What is believed of a counter, in kWh and kW.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Register {
    /// The time of the last reading that was believed, and when the counter last grew.
    times: Option<(Timestamp, Timestamp)>,
    highest: f64,
    last_power: f64,
    highest_power: f64,
    /// Its highest value before a reset, until it grows again.
    before_reset: Option<f64>,
}

enum Verdict {
    Glitch,
    /// Counting goes on from here, and what came before is unknown.
    Baseline,
    Grew(f64),
    Reset(Option<f64>),
}

impl Register {
    pub fn counted_until(&self) -> Option<Timestamp> {
        self.times.map(|(until, _)| until)
    }

    /// Takes the head of `cadence`, and gives the span that it ends, if any. None while it needs more
    /// readings.
    pub fn judge(&mut self, cadence: &Cadence, max_gap: Option<Length>) -> Option<Option<Span>> {
        let (time, value) = cadence.head()?;
        let Some((start, grew_at)) = self.times else {
            (self.times, self.highest) = (Some((time, time)), value);
            return Some(None);
        };
        let gap = time.nanos_since(start);
        let is_estimated = gap > cadence.max_gap_before(gap, max_gap)?;
        let elapsed = hours(time.nanos_since(grew_at));
        let kwh = match self.verdict(cadence, hours(gap), elapsed)? {
            Verdict::Glitch => return Some(None),
            Verdict::Grew(0.0) => {
                self.times = Some((time, grew_at));
                Some(0.0)
            }
            Verdict::Grew(kwh) => {
                self.last_power = kwh / elapsed;
                self.highest_power = self.highest_power.max(self.last_power);
                self.begin_at((time, value), None);
                Some(kwh)
            }
            Verdict::Baseline => {
                self.begin_at((time, value), None);
                None
            }
            Verdict::Reset(kwh) => {
                self.begin_at((time, value), Some(self.highest));
                kwh
            }
        };
        let span =
            |kwh| Span { times: start..time, kwh, is_estimated, power_after: kwh / hours(gap) };
        Some(kwh.map(span))
    }

    fn begin_at(&mut self, (time, value): (Timestamp, f64), before_reset: Option<f64>) {
        (self.times, self.highest, self.before_reset) = (Some((time, time)), value, before_reset);
    }

    /// The head came `step` hours after the last reading that was believed, and `elapsed` hours after
    /// the counter last grew.
    fn verdict(&self, cadence: &Cadence, step: f64, elapsed: f64) -> Option<Verdict> {
        let (time, value) = cadence.head()?;
        let (growth, floor) =
            (value - self.highest, self.highest - RESET_FALL * self.highest.abs());
        if value >= floor && growth / step <= 2.0 * self.last_power {
            return Some(Verdict::Grew(growth.max(0.0)));
        }
        let ahead = cadence.ahead(SPIKE_READINGS.max(RESET_READINGS - 1))?;
        let power_to = |next: &(Timestamp, f64)| (next.1 - value) / hours(next.0.nanos_since(time));
        let power_ahead = ahead.iter().map(power_to).find(|power| *power > 0.0);
        let usual = self.highest_power.max(power_ahead.unwrap_or(0.0));

        if value < floor {
            let holding = 1 + ahead.iter().take_while(|next| next.1 < floor).count();
            let plausible = 0.0..=PLAUSIBLE_FACTOR * usual * elapsed;
            return Some(match holding >= RESET_READINGS {
                true => Verdict::Reset(plausible.contains(&value).then_some(value)),
                false => Verdict::Glitch,
            });
        }
        let power = growth / elapsed.min(CATCH_UP_HOURS.max(step));
        // With no power to compare it to, a first month's growth would look large.
        let is_large = power > LARGE_KW || growth > LARGE_KWH && usual > 0.0;
        let is_near = |level: f64, other: f64| (level - other).abs() < growth / 2.0;
        // A fall to zero, or to below where it was, is a reset and undoes no leap.
        let is_reset = |next: f64| next < floor || next == 0.0 && !is_large;
        let mut unreset = ahead.iter().map(|next| next.1).take_while(|next| !is_reset(*next));
        // A counter that climbs on from a modest leap has made no spike.
        let is_wild = is_large && power > ABSURD_FACTOR * self.highest_power;
        let is_back = |next: &f64| is_near(*next, self.highest);
        let end = unreset.find(|next| is_back(next) || !is_wild && !is_near(*next, value));
        Some(match self.before_reset {
            _ if end.as_ref().is_some_and(is_back) => Verdict::Glitch,
            // It is back where it was, so it had only dropped out.
            Some(old) if is_near(value, old) && growth / step > PLAUSIBLE_FACTOR * usual => {
                if value > old { Verdict::Grew(value - old) } else { Verdict::Baseline }
            }
            _ if is_large && power > ABSURD_FACTOR * usual => Verdict::Baseline,
            _ => Verdict::Grew(growth),
        })
    }
}
