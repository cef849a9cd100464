//! How far one source's event time has come. It is told the time of day, and never asks.

use std::time::Duration;

use jadeflow_flow::{Length, Settings, Timestamp, usual_ahead};

/// A source's settings for event time.
#[derive(Clone, Copy)]
pub struct Timing {
    lateness: Option<Length>,
    ahead: Option<Length>,
    idle: Option<Length>,
    /// Unless `idle` is set, it is at most this.
    pub noticed_silence: Option<Length>,
}

impl Timing {
    /// Reads `lateness`, `ahead` and `idle`.
    pub fn read(settings: &mut Settings<'_>) -> Self {
        let [lateness, ahead, idle] =
            ["lateness", "ahead", "idle"].map(|key| settings.optional(key));
        Self { lateness, ahead, idle, noticed_silence: None }
    }

    /// How far into the future a stamp may lie.
    pub fn ahead(self, is_live: bool) -> Length {
        self.ahead.unwrap_or(usual_ahead(is_live))
    }
}

/// One source's event time.
pub struct Clock {
    timing: Timing,
    is_live: bool,
    /// The latest stamp, and the latest one that is believed.
    pub latest: Timestamp,
    believed: Timestamp,
    /// The previous row's stamp, if it leapt too far to be believed alone.
    leap: Option<Timestamp>,
    /// The time of day at which rows last came, the longest wait for them that recurs, and when a wait
    /// last came near that.
    heard_at: Timestamp,
    longest_pause: Duration,
    paused_at: Timestamp,
}

impl Clock {
    const LIVE_LATENESS: Length = Length::seconds(30);
    const LONGEST_STEP: Duration = Duration::from_hours(24);
    const SHORTEST_IDLE: Duration = Duration::from_mins(15);

    /// A clock that has seen no rows. A source that is not live is taken at its word.
    pub fn new(timing: Timing, is_live: bool, now: Timestamp) -> Self {
        let (latest, believed) = (Timestamp::MIN, Timestamp::MIN);
        Self {
            timing,
            is_live,
            latest,
            believed,
            leap: None,
            heard_at: now,
            longest_pause: Duration::ZERO,
            paused_at: now,
        }
    }

    /// What it has learned, for [`Self::resume`]: its latest stamp, the latest that it believes, and
    /// its longest pause.
    pub fn save(&self) -> (Timestamp, Timestamp, Duration) {
        (self.latest, self.believed, self.longest_pause)
    }

    /// Goes on from what another clock had learned.
    pub fn resume(&mut self, saved: (Timestamp, Timestamp, Duration)) {
        (self.latest, self.believed, self.longest_pause) = saved;
    }

    /// Takes the stamps of some rows.
    pub fn observe(&mut self, times: &[Timestamp], now: Timestamp) {
        self.latest = self.latest.max(*Timestamp::bounds(times).end());
        if !self.is_live {
            self.believed = self.latest;
            return;
        }
        let pause = self.silence(now);
        if 2 * pause >= self.longest_pause {
            (self.longest_pause, self.paused_at) = (self.longest_pause.max(pause), now);
        } else if now > self.paused_at + self.longest_pause {
            // That was an outage, and not the source's rhythm.
            (self.longest_pause, self.paused_at) = (pause, now);
        }
        self.heard_at = now;
        for &time in times {
            let is_leap = |from: Timestamp| time > from + Self::LONGEST_STEP;
            if let Some(leap) = self.leap.filter(|_| is_leap(self.believed)) {
                self.believed = leap.min(time);
            }
            self.leap = is_leap(self.believed).then_some(time);
            self.believed =
                self.believed.max(if self.leap.is_some() { Timestamp::MIN } else { time });
        }
    }

    /// Rows before this are late. An idle source keeps up with the time of day, and with `others`.
    pub fn watermark(&self, now: Timestamp, others: Timestamp) -> Timestamp {
        let usual = if self.is_live { Self::LIVE_LATENESS } else { Length::default() };
        let lateness = Duration::from(self.timing.lateness.unwrap_or(usual));
        let noticed = self.timing.noticed_silence.map_or(Duration::MAX, Duration::from);
        let usual_idle = Self::SHORTEST_IDLE.max(3 * self.longest_pause).min(noticed);
        let idle = self.timing.idle.map_or(usual_idle, Duration::from);
        match self.silence(now) {
            _ if !self.is_live => self.believed - lateness,
            silence if silence <= idle => self.believed.min(now) - lateness,
            silence => ((self.believed + silence).min(now) - lateness).max(others),
        }
    }

    fn silence(&self, now: Timestamp) -> Duration {
        Duration::from_nanos(now.0.saturating_sub(self.heard_at.0).max(0) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(minutes: u64) -> Timestamp {
        Timestamp(0) + Duration::from_mins(minutes)
    }

    fn live(now: Timestamp) -> Clock {
        Clock::new(
            Timing {
                lateness: Some(Length::seconds(60)),
                ahead: None,
                idle: None,
                noticed_silence: None,
            },
            true,
            now,
        )
    }

    #[test]
    fn a_lone_leap_makes_no_row_late_and_a_second_row_confirms_it() {
        let now = minute(100_000);
        let mut clock = live(now);
        clock.observe(&[9_000, 10, 11, 5_000, 12].map(minute), now);
        assert_eq!(clock.watermark(now, Timestamp::MIN), minute(11));
        clock.observe(&[5_000, 5_002].map(minute), now);
        assert_eq!(clock.watermark(now, Timestamp::MIN), minute(5_001));
    }

    #[test]
    fn a_clock_that_runs_fast_does_not_move_the_watermark_past_the_time_of_day() {
        let mut clock = live(minute(100));
        clock.observe(&[100, 100, 110].map(minute), minute(100));
        assert_eq!(clock.watermark(minute(100), Timestamp::MIN), minute(99));
    }

    #[test]
    fn a_pause_that_does_not_recur_is_forgotten() {
        let mut clock = live(minute(0));
        for now in [0].into_iter().chain(600..=1201).map(minute) {
            clock.observe(&[now, now], now);
        }
        assert_eq!(clock.watermark(minute(1220), Timestamp::MIN), minute(1219));
    }

    #[test]
    fn a_silent_source_is_waited_for_three_times_its_longest_pause() {
        let mut clock = live(minute(0));
        clock.observe(&[0, 0].map(minute), minute(0));
        assert_eq!(clock.watermark(minute(15), minute(14)), minute(0) - Duration::from_mins(1));
        assert_eq!(clock.watermark(minute(16), Timestamp::MIN), minute(15));
        clock.observe(&[minute(60)], minute(60));
        assert_eq!(clock.watermark(minute(240), minute(239)), minute(59));
        assert_eq!(clock.watermark(minute(241), minute(500)), minute(500));
    }
}
