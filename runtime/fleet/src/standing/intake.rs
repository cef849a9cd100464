//! All that a part reads of its own node's sensors.

use std::{collections::BTreeMap, time::Duration};

use jadeflow_flow::{
    Error, Timestamp,
    standing::{Outlet, Part, Post},
};
use jadeflow_run::Timing;
use serde::{Deserialize, Serialize};

use super::{
    Blueprint, Fault,
    amender::{Amender, Stale},
    outlets::Outlets,
    tap::{self, SavedTap, Tap},
};

const FAR_AHEAD: Duration = Duration::from_hours(1);

pub(super) struct Intake {
    taps: Vec<Tap>,
    /// The selections that this node lacks, and how far it got with those that it once had.
    absent: Vec<usize>,
    dormant: BTreeMap<String, SavedTap>,
    amenders: Vec<Amender>,
    pub corrections: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct SavedIntake(BTreeMap<String, SavedTap>, BTreeMap<String, Stale>, u64);

impl Intake {
    pub fn open(
        blueprint @ Blueprint { site, graph, post, .. }: &Blueprint,
        part: &mut Part,
        timings: &[(Timing, Duration)],
        SavedIntake(mut dormant, stale, corrections): SavedIntake,
    ) -> Result<Self, Fault> {
        let (silence, mut taps, mut absent) = (part.go_live(graph.submitted), vec![], vec![]);
        for selection in part.own_selections().to_vec() {
            let (source, mut timing) = (part.source_id(selection).to_owned(), timings[selection].0);
            timing.noticed_silence = silence;
            let unit = graph.units.get(&source).and_then(Option::as_deref);
            let saved = dormant.get(&source).cloned();
            match Tap::open(site, (part, selection), unit, timing, saved).map_err(Fault::public)? {
                Some(tap) => taps.push(tap),
                None if *post == Post::Node => absent.push(selection),
                None => {
                    let sensor = &part.selections()[selection].sensor;
                    return Err(Fault::public(format!(
                        "a node no longer shares sensor {sensor:?}"
                    )));
                }
            }
        }
        let latest = part.own_selections().iter().map(|at| part.watermark_of(*at));
        if latest.filter(|it| *it < Timestamp::MAX).max() > Some(site.clock.now() + FAR_AHEAD) {
            return Err(Fault::Spoilt("a node's clock has been set back behind its watermark"));
        }
        dormant.retain(|source, _| absent.iter().any(|at| part.source_id(*at) == source));
        let amenders = match graph.revises && *post == Post::Node {
            true => Amender::all(blueprint, part, &taps, stale)?,
            false => Vec::new(),
        };
        Ok(Self { taps, absent, dormant, amenders, corrections })
    }

    pub fn save(&self) -> SavedIntake {
        let mut taps = self.dormant.clone();
        taps.extend(self.taps.iter().map(|tap| (tap.source.clone(), tap.save())));
        SavedIntake(taps, self.amenders.iter().map(Amender::save).collect(), self.corrections)
    }

    /// Says that what it saved last is durable.
    pub fn release(&self) {
        self.taps.iter().for_each(Tap::release);
    }

    /// Has every pane that `part` has handed over sent again. Returns whether that can be done.
    pub fn send_history_again(&mut self, part: &Part) -> bool {
        self.amenders.iter_mut().for_each(|amender| amender.send_history_again(part));
        self.amenders.len() == part.outlets().iter().filter_map(Outlet::link).count()
    }

    /// Has none of those panes ever sent again.
    pub fn disown_history(&mut self, part: &Part) {
        self.amenders.iter_mut().for_each(|amender| amender.disown_history(part));
    }

    /// Whether an outlet's watermark must wait for panes before it.
    pub fn is_resending(&self, outlet: usize) -> bool {
        self.amenders.iter().any(|it| it.outlet == outlet && it.stale.is_resending)
    }

    /// Gives a turn to the tap that is furthest behind and has readings. Returns whether any had.
    pub fn feed(&mut self, part: &mut Part, now: Timestamp) -> Result<bool, Error> {
        self.absent.iter().try_for_each(|absent| tap::advance_absent(part, *absent, now))?;
        self.taps.sort_by_key(Tap::latest);
        let fed =
            self.taps.iter_mut().find_map(|tap| tap.feed(part, now).transpose()).transpose()?;
        self.corrections += fed.as_ref().map_or(0, |missed| missed.corrections);
        for span in fed.iter().flat_map(|missed| missed.times.iter()).chain(part.take_gaps()) {
            self.amenders.iter_mut().for_each(|amender| amender.stale.touched.add(span.clone()));
        }
        Ok(fed.is_some())
    }

    /// Sends some panes again that have changed. Returns whether any had.
    pub fn amend(
        &mut self,
        blueprint: &Blueprint,
        part: &Part,
        outlets: &mut Outlets,
    ) -> Result<bool, Error> {
        let mut amenders = self.amenders.iter_mut();
        amenders
            .try_fold(false, |any, it| Ok(it.amend(blueprint, (part, &self.taps), outlets)? || any))
    }
}
