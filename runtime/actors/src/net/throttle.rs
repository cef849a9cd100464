//! Limits how many connections a host takes, and how fast.

use std::{net::IpAddr, time::Duration};

use foldhash::HashMap;
use tokio::time::Instant;

/// How much a system lets others connect.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The connections that others have dialled and that are open at once.
    pub links: usize,
    /// Those of them that show one key.
    pub links_per_key: usize,
    /// The handshakes that are under way at once. One address gets a quarter of them.
    pub handshakes: usize,
    /// The handshakes that one address may begin each second, and five times as many at once.
    pub handshake_rate: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { links: 16_384, links_per_key: 512, handshakes: 1024, handshake_rate: 100 }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Accept,
    /// The dialler must first show that the address is its own, which costs the listener no memory.
    Challenge,
    Refuse,
}

pub(super) struct Throttle {
    limits: Limits,
    /// By address. All whose address is not proven share one entry, so that no forgery can use up another's.
    sources: HashMap<Option<IpAddr>, Source>,
    handshakes: usize,
}

struct Source {
    /// When it will have its whole burst again.
    rested: Instant,
    handshakes: usize,
}

const BURST: Duration = Duration::from_secs(5);

impl Throttle {
    pub fn new(limits: Limits) -> Self {
        Self { limits, sources: HashMap::default(), handshakes: 0 }
    }

    /// If it accepts, call [`Self::finish`] after the handshake.
    pub fn judge(&mut self, proven: Option<IpAddr>, now: Instant) -> Verdict {
        if self.sources.len() == self.sources.capacity() {
            self.sources.retain(|_, source| source.handshakes > 0 || source.rested > now);
        }
        let Limits { handshakes, handshake_rate, .. } = self.limits;
        let source = self.sources.entry(proven).or_insert(Source { rested: now, handshakes: 0 });
        let rested = source.rested.max(now) + Duration::from_secs(1) / handshake_rate.max(1);
        if rested > now + BURST
            || source.handshakes >= handshakes.div_ceil(4)
            || self.handshakes >= handshakes
        {
            return proven.map_or(Verdict::Challenge, |_| Verdict::Refuse);
        }
        (source.rested, source.handshakes, self.handshakes) =
            (rested, source.handshakes + 1, self.handshakes + 1);
        Verdict::Accept
    }

    pub fn finish(&mut self, proven: Option<IpAddr>) {
        self.handshakes -= 1;
        self.sources.entry(proven).and_modify(|source| source.handshakes -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gets_its_burst_and_then_its_rate_and_takes_nothing_from_another() {
        let limits = Limits { handshakes: 8, handshake_rate: 2, ..Limits::default() };
        let (mut throttle, start) = (Throttle::new(limits), Instant::now());
        let [eager, other] = [1, 2].map(|last| Some(IpAddr::from([127, 0, 0, last])));
        let mut accepted = |from, seconds| {
            let now = start + Duration::from_secs(seconds);
            let is_accepted = |_: &u8| {
                (throttle.judge(from, now) == Verdict::Accept)
                    .then(|| throttle.finish(from))
                    .is_some()
            };
            (0..100).filter(is_accepted).count()
        };
        assert_eq!(
            [accepted(eager, 0), accepted(None, 0), accepted(other, 0), accepted(eager, 3)],
            [10, 10, 10, 6]
        );

        let later = start + Duration::from_mins(1);
        let verdicts =
            [eager, eager, eager, None, None, None].map(|from| throttle.judge(from, later));
        use Verdict::*;
        assert_eq!(verdicts, [Accept, Accept, Refuse, Accept, Accept, Challenge]);
    }
}
