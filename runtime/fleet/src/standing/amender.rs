//! Works a node's panes out again from its store, where late readings or corrections have changed them.

use std::{
    collections::BTreeMap,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    time::{Duration, Instant},
};

use jadeflow_flow::{
    Error, Job, Piece, Plan, Step, Timestamp,
    standing::{Item, Link, Part, Post},
};
use jadeflow_run::JobFeed;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Blueprint, outlets::Outlets, spans::Spans, tap::Tap};

/// The span of time that one working-out covers at first. It adapts to the size of the result.
const FIRST_WIDTH: i64 = Duration::from_hours(24).as_nanos() as i64;
const NAP: Duration = Duration::from_millis(10);
const USUAL_BYTES: usize = 1 << 20;

/// Looks after one window of a graph.
pub(super) struct Amender {
    pub outlet: usize,
    link: Link,
    /// The window and what feeds it.
    plan: Plan,
    model: Part,
    pub stale: Stale,
    width: i64,
    resting_until: Instant,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Stale {
    /// The times of the readings themselves.
    pub touched: Spans,
    /// The times on which they bear.
    due: Spans,
    /// Panes before this went to another cluster.
    floor: Option<Timestamp>,
    pub is_resending: bool,
}

impl Amender {
    /// One for each window that can be worked out again.
    pub fn all(
        blueprint: &Blueprint,
        part: &Part,
        taps: &[Tap],
        mut saved: BTreeMap<String, Stale>,
    ) -> Result<Vec<Self>, Error> {
        let mut amenders = Vec::new();
        for (outlet, link) in
            part.outlets().iter().enumerate().filter_map(|(n, o)| Some((n, o.link()?)))
        {
            let sinks = vec![Step::new("panes", "answer", &json!({})).after(&link.stream)];
            let plan = Plan { sinks, ..(*blueprint.graph.plan).clone() }.leading_to(|_| true);
            let mut model = Part::new(&plan, &blueprint.site.registry, &Post::Node, None)?;
            for (selection, tap) in taps_of(&model, taps) {
                tap.introduce(&mut model, selection)?;
            }
            if model.reach().is_ok() {
                let (link, stale) = (link.clone(), saved.remove(&link.stream).unwrap_or_default());
                let (width, resting_until) = (FIRST_WIDTH, Instant::now());
                amenders.push(Self { outlet, link, plan, model, stale, width, resting_until });
            }
        }
        Ok(amenders)
    }

    pub fn save(&self) -> (String, Stale) {
        (self.link.stream.clone(), self.stale.clone())
    }

    pub fn send_history_again(&mut self, part: &Part) {
        self.stale.due.add(self.stale.floor.unwrap_or(Timestamp::MIN)..part.sent(&self.link));
        self.stale.is_resending = true;
    }

    pub fn disown_history(&mut self, part: &Part) {
        self.stale.floor = Some(part.sent(&self.link));
    }

    /// Sends new panes for some stale time that `part` has handed over. Returns whether there was any.
    pub fn amend(
        &mut self,
        blueprint: &Blueprint,
        (part, taps): (&Part, &[Tap]),
        outlets: &mut Outlets,
    ) -> Result<bool, Error> {
        let (started, sent) = (Instant::now(), part.sent(&self.link));
        if started < self.resting_until {
            // A rest is short, and nothing else would wake the part before its next heartbeat.
            std::thread::sleep((self.resting_until - started).min(NAP));
            return Ok(true);
        }
        let (reach, taps) = (self.model.reach().map_err(Error::Input)?, taps_of(&self.model, taps));
        while let Some(mut span) = self.stale.touched.take_first(Timestamp::MAX, None) {
            let touched = span.clone();
            for (_, tap) in taps.iter().filter(|_| reach.has_margin()) {
                let wider = tap.neighbourhood(&touched)?;
                span = span.start.min(wider.start)..span.end.max(wider.end);
            }
            self.stale.due.add(span);
        }
        // A pane that has lost readings to retention would come out smaller than it was.
        let expired = taps.iter().map(|(_, tap)| tap.expired_before()).max();
        let intact = reach.after(reach.after(expired.unwrap_or(Timestamp::MIN)));
        let floor = self.stale.floor.unwrap_or(Timestamp::MIN);
        for (bound, cause) in
            [(floor, "the node was in another cluster"), (intact, "retention has deleted readings")]
        {
            while let Some(lost) = self.stale.due.take_first(bound, None) {
                self.give_up(blueprint, &lost, cause);
            }
        }
        let Some(span) = self.stale.due.take_first(sent, Some(self.width)) else {
            self.width = FIRST_WIDTH;
            let is_done = std::mem::take(&mut self.stale.is_resending);
            return if is_done {
                outlets.push(self.outlet, &Item::Watermark(sent)).map(|()| true)
            } else {
                Ok(false)
            };
        };
        let changed = reach.around(&span);
        let (read, changed) =
            (reach.around(&changed), changed.start.max(floor)..changed.end.min(sent));
        let outcome = catch_unwind(AssertUnwindSafe(|| self.work_out(blueprint, &taps, &read)));
        match outcome.unwrap_or_else(|_| Err(Error::Input("a step panicked".to_owned()))) {
            Ok(mut pieces) => {
                pieces.retain(|(start, _)| changed.contains(start));
                if pieces.iter().map(|(_, piece)| piece.len()).sum::<usize>() < USUAL_BYTES {
                    self.width = self.width.saturating_mul(2);
                }
                let states = Item::states(changed, pieces);
                states.iter().try_for_each(|state| outlets.push(self.outlet, state))?;
            }
            Err(Error::Limit(_))
                if reach.around(&(span.start..span.start.shifted(1))).end < span.end =>
            {
                self.width = span.end.nanos_since(span.start) / 2;
                self.stale.due.add(span);
            }
            Err(Error::Limit(cause) | Error::Input(cause)) => {
                self.give_up(blueprint, &span, &cause)
            }
            Err(other) => return Err(other),
        }
        // However late its readings keep coming, a node spends at most half its time on them.
        self.resting_until = Instant::now() + started.elapsed();
        Ok(true)
    }

    fn work_out(
        &self,
        blueprint: &Blueprint,
        taps: &[(usize, &Tap)],
        times: &Range<Timestamp>,
    ) -> Result<Vec<Piece>, Error> {
        let Some((_, first)) = taps.first() else { return Ok(Vec::new()) };
        let mut job = Job::new(&self.plan, &blueprint.site.registry)?;
        job.narrow(times);
        let mut feed = JobFeed::new(&mut job, first.area());
        let intakes = taps.iter().map(|(selection, tap)| {
            tap.feed_job(&mut feed, *selection, blueprint.site.clock.now())
        });
        let intakes = intakes.collect::<Result<_, _>>()?;
        feed.finish(intakes, || Ok::<_, Error>(()))?;
        Ok(job.into_pieces()?.into_iter().flatten().collect())
    }

    fn give_up(&self, blueprint: &Blueprint, Range { start, end }: &Range<Timestamp>, cause: &str) {
        let (graph, step) = (&blueprint.graph.name, &self.link.stream);
        tracing::warn!("graph {graph} cannot revise {step} from {start} to {end}: {cause}");
    }
}

/// The taps that a part of the graph reads, each with the number of its selection there.
fn taps_of<'a>(part: &Part, taps: &'a [Tap]) -> Vec<(usize, &'a Tap)> {
    let tap_of = |selection| taps.iter().find(|tap| tap.source == part.source_id(selection));
    (0..part.selections().len()).filter_map(|at| Some((at, tap_of(at)?))).collect()
}
