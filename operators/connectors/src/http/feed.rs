//! The feed `http`, which asks a URL for JSON at each tick.

use jadeflow_flow::{Error, Settings};

use crate::{
    feed::{Feed, FeedSite, Fetch, Layout, Metronome, OpenFeed, Periodic, Pick, Shape},
    net::Web,
};

pub(crate) struct HttpFeed {
    web: Web,
    metronome: Metronome,
    layout: Layout,
    picks: Vec<Pick>,
}

impl HttpFeed {
    pub fn read(settings: &mut Settings<'_>, site: &FeedSite<'_>) -> Option<Self> {
        let (layout, metronome) = (Layout::read(settings, site.zone), Metronome::read(settings));
        let web = Web::read(settings, site.folder, "Bearer")?;
        Some(Self { web, metronome: metronome?, layout, picks: Vec::new() })
    }
}

impl OpenFeed for HttpFeed {
    fn add_sensor(&mut self, settings: &mut Settings<'_>) -> Option<Shape> {
        Some(self.picks.push_mut(self.layout.pick(settings, &[])).shape())
    }

    fn open(&self) -> Result<Box<dyn Feed>, Error> {
        Ok(Periodic::boxed(self.web.clone(), &self.metronome, &self.picks))
    }
}

impl Fetch for Web {
    fn place(&self) -> &str {
        &self.origin
    }

    fn fetch(&mut self) -> Result<Option<Vec<u8>>, String> {
        let reply = self.send(&self.url.clone(), &self.headers.clone(), None)?;
        if reply.status.is_success() { Ok(Some(reply.body)) } else { Err(self.describe(&reply)) }
    }

    fn excerpt(&self, message: &[u8]) -> Option<String> {
        Some(self.hide(&String::from_utf8_lossy(&message[..message.len().min(16 << 10)])))
    }
}
