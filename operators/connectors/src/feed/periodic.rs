//! A feed that fetches one message at each tick.

use std::time::Duration;

use jadeflow_flow::Error;

use super::{Backoff, Feed, Inbox, Message, Metronome, Moment, Pick};

pub(crate) trait Fetch {
    /// What rejects call it.
    fn place(&self) -> &str;

    /// If the message is still on its way, it is called again.
    fn fetch(&mut self) -> Result<Option<Vec<u8>>, String>;

    /// The start of a message, without the secrets that it repeats.
    fn excerpt(&self, _message: &[u8]) -> Option<String> {
        None
    }
}

pub(crate) struct Periodic<F> {
    source: F,
    metronome: Metronome,
    backoff: Backoff,
    picks: Vec<Pick>,
    /// That of a message which is on its way.
    tick: Option<Moment>,
}

impl<F: Fetch + 'static> Periodic<F> {
    pub fn boxed(source: F, metronome: &Metronome, picks: &[Pick]) -> Box<dyn Feed> {
        let (metronome, backoff) = (metronome.clone(), Backoff::default());
        Box::new(Self { source, metronome, backoff, picks: picks.to_vec(), tick: None })
    }
}

impl<F: Fetch> Feed for Periodic<F> {
    fn poll(&mut self, inboxes: &mut [Inbox]) -> Result<Duration, Error> {
        let tick = match self.tick.take().map_or_else(|| self.metronome.tick(inboxes[0].now()), Ok)
        {
            Ok(_) if self.backoff.is_resting() => return Ok(Duration::ZERO),
            Ok(tick) => tick,
            Err(wait) => return Ok(wait),
        };
        match self.source.fetch() {
            Ok(None) => self.tick = Some(tick),
            Ok(Some(text)) => {
                self.backoff.reset();
                let (excerpt, place) = (self.source.excerpt(&text), self.source.place());
                let mut message = Message::new(place, &text, Some(tick));
                message.text = excerpt.as_ref().map_or(&text, String::as_bytes);
                for (pick, inbox) in self.picks.iter().zip(inboxes) {
                    let outcome = pick.try_read(&message, &[], inbox);
                    inbox.report(
                        outcome.map_err(|why| format!("what {place} gives has no reading: {why}")),
                    );
                }
            }
            Err(cause) => {
                self.backoff.fail();
                inboxes.iter_mut().for_each(|inbox| inbox.report(Err(cause.clone())));
            }
        }
        Ok(Duration::ZERO)
    }
}
