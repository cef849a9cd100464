//! Times as RFC 3339, with the calendar consulted once a day and not once a row.

use std::{io::Write, ops::Range};

use jadeflow_flow::{Timestamp, Zone};

use crate::day::{DAY, SECOND, ZoneDay};

const HOURS: usize = "2024-01-13T".len();
const FRACTION: usize = "2024-01-13T00:00:00".len();

/// Writes one column's times.
pub struct TimeWriter {
    zone: Zone,
    /// The latest time and its text. Neighbouring rows mostly share them.
    latest: Timestamp,
    text: Vec<u8>,
    /// The day on the zone's clock whose date and offset `text` has. Empty near a change of clocks.
    day: Range<i64>,
    offset_length: usize,
}

impl TimeWriter {
    pub fn new(zone: &Zone) -> Self {
        let (text, day, offset_length) = Default::default();
        Self { zone: zone.clone(), latest: Timestamp::NULL, text, day, offset_length }
    }

    #[inline]
    pub fn push(&mut self, output: &mut Vec<u8>, time: Timestamp) {
        if time != self.latest {
            if self.day.contains(&time.0) {
                self.set_clock(time)
            } else {
                self.set_all(time)
            }
            self.latest = time;
        }
        output.extend_from_slice(&self.text);
    }

    fn set_all(&mut self, time: Timestamp) {
        self.text.clear();
        write!(self.text, "{}", time.in_zone(&self.zone)).expect("a vector takes any text");
        self.offset_length = if self.text.ends_with(b"Z") { 1 } else { "+01:00".len() };
        self.day = 0..0;
        // Where each row has a day of its own, finding its edges would be wasted.
        if time.0.abs_diff(self.latest.0) < DAY as u64
            && let Some(offset) = ZoneDay::default().steady_offset(&self.zone, time)
            && let Some(local) = time.0.checked_add(i64::from(offset.seconds()) * SECOND)
            && let Some(midnight) = time.0.checked_sub(local.rem_euclid(DAY))
        {
            self.day = midnight..midnight.saturating_add(DAY);
        }
    }

    fn set_clock(&mut self, time: Timestamp) {
        let nanos = time.0 - self.day.start;
        let (seconds, billionths) = ((nanos / SECOND) as u32, (nanos % SECOND) as u32);
        let clock = self.text[HOURS..FRACTION].chunks_mut("00:".len());
        for (digits, value) in clock.zip([seconds / 3600, seconds / 60 % 60, seconds % 60]) {
            (digits[0], digits[1]) = (b'0' + (value / 10) as u8, b'0' + (value % 10) as u8);
        }
        let written = FRACTION..self.text.len() - self.offset_length;
        if billionths > 0 || !written.is_empty() {
            let (mut fraction, mut rest) = (*b".000000000", billionths);
            for digit in fraction[1..].iter_mut().rev() {
                (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
            }
            let length = fraction.iter().rposition(|digit| *digit > b'0').map_or(0, |at| at + 1);
            self.text.splice(written, fraction[..length].iter().copied());
        }
    }
}
