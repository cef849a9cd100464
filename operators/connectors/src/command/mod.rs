//! The feed `command`: what a program prints, either as it runs or each time that it is run.

mod process;

use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError;
use jadeflow_flow::{BATCH_ROWS, Error, Settings};

use self::process::{Process, Program};
use crate::{
    feed::{
        Feed, FeedSite, Fetch, Inbox, Layout, MAX_MESSAGE_BYTES, Message, Metronome, OpenFeed,
        Periodic, Pick, Shape,
    },
    net::{self, GLANCE},
};

#[derive(Clone)]
pub(crate) struct CommandFeed {
    program: Program,
    /// With none, the program keeps running.
    metronome: Option<Metronome>,
    /// For one run or, if it keeps running, between lines.
    timeout: Duration,
    layout: Layout,
    picks: Vec<Pick>,
}

struct Repeated {
    program: Program,
    timeout: Duration,
    /// With when it began, and what it has printed.
    running: Option<(Process, Instant, Vec<u8>)>,
}

struct Continuous {
    feed: CommandFeed,
    process: Process,
    heard: Instant,
}

impl CommandFeed {
    pub fn read(settings: &mut Settings<'_>, site: &FeedSite<'_>) -> Option<Self> {
        let metronome = Metronome::read_optional(settings);
        let usual = Duration::from_secs(if metronome.is_some() { 5 } else { 3600 });
        let (timeout, layout) = (net::timeout(settings, usual), Layout::read(settings, site.zone));
        let program = Program::read(settings, site.folder)?;
        Some(Self { program, metronome, timeout, layout, picks: Vec::new() })
    }
}

impl OpenFeed for CommandFeed {
    fn add_sensor(&mut self, settings: &mut Settings<'_>) -> Option<Shape> {
        Some(self.picks.push_mut(self.layout.pick(settings, &[])).shape())
    }

    fn open(&self) -> Result<Box<dyn Feed>, Error> {
        if let Some(metronome) = &self.metronome {
            let repeated =
                Repeated { program: self.program.clone(), timeout: self.timeout, running: None };
            return Ok(Periodic::boxed(repeated, metronome, &self.picks));
        }
        let process = self.program.start().map_err(Error::Failed)?;
        Ok(Box::new(Continuous { feed: self.clone(), process, heard: Instant::now() }))
    }
}

impl Fetch for Repeated {
    fn place(&self) -> &str {
        &self.program.name
    }

    fn fetch(&mut self) -> Result<Option<Vec<u8>>, String> {
        let start = || Ok::<_, String>((self.program.start()?, Instant::now(), Vec::new()));
        let (mut process, started, mut output) = self.running.take().map_or_else(start, Ok)?;
        let until = Instant::now() + GLANCE;
        let status = loop {
            match process.output.recv_deadline(until) {
                _ if output.len() > MAX_MESSAGE_BYTES => return Ok(Some(output)),
                Ok(lines) => output.extend(lines),
                Err(RecvTimeoutError::Timeout) => break None,
                Err(RecvTimeoutError::Disconnected) => break process.wait_until(until),
            }
        };
        match status {
            Some(status) if status.success() => Ok(Some(output)),
            Some(status) => Err(format!("{} has ended with {status}", self.place())),
            None if started.elapsed() > self.timeout => {
                Err(format!("{} has not ended within {:?}", self.place(), self.timeout))
            }
            None => {
                self.running = Some((process, started, output));
                Ok(None)
            }
        }
    }
}

impl Feed for Continuous {
    fn poll(&mut self, inboxes: &mut [Inbox]) -> Result<Duration, Error> {
        let CommandFeed { program: Program { name, .. }, timeout, picks, .. } = &mut self.feed;
        let mut next = match self.process.output.recv_timeout(GLANCE) {
            Ok(lines) => Some(lines),
            Err(RecvTimeoutError::Timeout) if self.heard.elapsed() < *timeout => None,
            Err(RecvTimeoutError::Timeout) => {
                return Err(Error::Failed(format!("{name} has printed nothing for {timeout:?}")));
            }
            Err(RecvTimeoutError::Disconnected) => {
                let status = self.process.wait_until(Instant::now() + GLANCE);
                let how = status.map_or(String::new(), |status| format!(" with {status}"));
                let advice = "if it is to be run again and again, set `every`";
                return Err(Error::Failed(format!("{name} has ended{how}; {advice}")));
            }
        };
        let mut count = 0;
        while let Some(lines) = next {
            self.heard = Instant::now();
            for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                let message = Message::new(name, line, Some(inboxes[0].now()));
                for (pick, inbox) in picks.iter_mut().zip(&mut *inboxes) {
                    pick.read(&message, &[], inbox);
                }
                count += 1;
            }
            count += 1;
            next = (count < BATCH_ROWS).then(|| self.process.output.try_recv().ok()).flatten();
        }
        Ok(Duration::ZERO)
    }
}
