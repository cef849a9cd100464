//! Keeps a bulk stream's data in flight near the bandwidth-delay product.
//!
//! Stream priorities decide what leaves a host first, but congestion control would still fill every
//! queue on the path with bulk, and control traffic would wait in those.

use std::{ops::RangeInclusive, time::Duration};

use tokio::time::Instant;

/// The least takes 65 ms at 2 Mbit/s. The most is what QUIC allows a stream.
const LIMIT_BYTES: RangeInclusive<usize> = 16 << 10..=super::endpoint::STREAM_WINDOW_BYTES as usize;

/// Round trips' worth of data to keep in flight. The second finds spare bandwidth, and keeps the
/// path busy when word of progress is held up by bulk that goes the other way.
const GAIN: f64 = 2.0;

/// For the two hosts' own work, which on a fast path takes longer than the round trip.
const HANDLING_TIME: Duration = Duration::from_micros(200);

/// One slow round is as likely a lost packet or a busy host as a slower path.
const GREATEST_SHRINKAGE: f64 = 0.875;

pub(super) struct BulkWindow {
    limit_bytes: usize,
    in_flight_bytes: usize,
    round: Option<Round>,
}

/// Measures the path: from when the window is full until all that it held has been read.
struct Round {
    began: Instant,
    window_bytes: usize,
    read_bytes: usize,
}

impl Default for BulkWindow {
    fn default() -> Self {
        Self { limit_bytes: *LIMIT_BYTES.start(), in_flight_bytes: 0, round: None }
    }
}

impl BulkWindow {
    pub(super) fn has_room(&self) -> bool {
        self.in_flight_bytes < self.limit_bytes
    }

    /// How many of `wanted_bytes` may be sent now. They count as sent.
    pub(super) fn admit(&mut self, wanted_bytes: usize, now: Instant) -> usize {
        let bytes = wanted_bytes.min(self.limit_bytes.saturating_sub(self.in_flight_bytes));
        self.in_flight_bytes += bytes;
        if !self.has_room() && self.round.is_none() {
            let window_bytes = self.in_flight_bytes;
            self.round = Some(Round { began: now, window_bytes, read_bytes: 0 });
        }
        bytes
    }

    /// Takes note that the peer has read `bytes` more.
    pub(super) fn advance(&mut self, bytes: usize, now: Instant, least_round_trip: Duration) {
        self.in_flight_bytes = self.in_flight_bytes.saturating_sub(bytes);
        let Some(round) = &mut self.round else { return };
        round.read_bytes += bytes;
        if round.read_bytes < round.window_bytes {
            return;
        }
        let aim = least_round_trip.mul_f64(GAIN) + HANDLING_TIME;
        let factor = aim.div_duration_f64(now - round.began).clamp(GREATEST_SHRINKAGE, 2.0);
        let limit_bytes = (self.limit_bytes as f64 * factor) as usize;
        self.limit_bytes = limit_bytes.clamp(*LIMIT_BYTES.start(), *LIMIT_BYTES.end());
        self.round = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_settles_near_the_bandwidth_delay_product_as_the_path_changes() {
        let round_trip = Duration::from_millis(100);
        let (mut window, mut now) = (BulkWindow::default(), Instant::now());
        for bytes_per_second in [250e3, 10e6, 250e3] {
            for _ in 0..50 {
                let sent = window.admit(usize::MAX, now);
                now += round_trip.max(Duration::from_secs_f64(sent as f64 / bytes_per_second));
                window.advance(sent, now, round_trip);
            }
            let products = window.limit_bytes as f64 / (bytes_per_second * 0.1);
            assert!((1.0..2.1).contains(&products), "{products} at {bytes_per_second} B/s");
        }
    }
}
