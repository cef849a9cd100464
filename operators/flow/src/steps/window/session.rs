//! Aggregates each burst of a key's rows.

use std::{collections::VecDeque, ops::Range};

use super::{
    finished::{self, Finished},
    measures::Measures,
};
use crate::{
    Batch, Build, BuildOperator, Error, Handover, Length, Needs, Operator, Output, Placement,
    Schema, Settings, Texts, Timestamp, codec,
    steps::{alarms::Alarms, keyed::Keyed, keys::Keys, unsound_snapshot},
};

type Span = Range<Timestamp>;

/// A row stands for the span from its time until `gap` later. Spans that overlap are one session.
pub(crate) struct SessionWindow {
    gap: Length,
    time_column: usize,
    /// Each key's open sessions with their groups, earliest first.
    sessions: Keyed<VecDeque<(Span, u32)>>,
    alarms: Alarms,
    measures: Measures,
    watermark: Timestamp,
    schema: Schema,
}

impl BuildOperator for SessionWindow {
    const NAME: &'static str = "session-window";

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let time_column = settings.check("input", build.input.timed());
        let gap =
            settings.required("gap").and_then(|gap: Length| settings.check("gap", gap.positive()));
        let keys = Keys::read(settings, build.input);
        let (measures, schema) = Measures::read(settings, build, keys.as_ref(), &["start", "end"])?;
        measures.refuse_holds(settings);
        Some(Self {
            gap: gap?,
            time_column: time_column?,
            sessions: Keyed::new(keys?, build.input, build.limit),
            alarms: Alarms::default(),
            measures,
            watermark: Timestamp::MIN,
            schema: Schema { time: Some(schema.keys.len() + 1), ..schema },
        })
    }
}

impl Operator for SessionWindow {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        let batch = output.without_late(batch, self.time_column, self.watermark)?;
        let (times, gap) = (batch.columns()[self.time_column].times(), self.gap.nanos());
        let slots = self.sessions.slots(&batch)?;
        self.gather(slots, times.iter().map(|time| *time..time.shifted(gap)), |measures, groups| {
            measures.add(&batch, groups, times);
            Ok(())
        })
    }

    fn advance(&mut self, watermark: Timestamp, output: &mut Output) -> Result<Timestamp, Error> {
        self.watermark = watermark;
        let mut ended = Vec::new();
        while let Some((time, slots)) = self.alarms.ring(watermark, &mut self.sessions.keys) {
            for slot in slots {
                let sessions = &mut self.sessions[slot];
                let due = sessions.pop_front_if(|(span, _)| span.end == time);
                ended.extend(due.map(|(span, group)| Finished { slot, span, group }));
                self.alarms.set(slot, sessions.front().map(|(span, _)| span.end));
            }
        }
        finished::emit(&ended, &self.sessions.keys, &mut self.measures, output)?;
        if self.sessions.is_due() {
            self.sessions.sweep(|sessions| !sessions.is_empty());
            let ends = self.sessions.states.iter().map(|sessions| Some(sessions.front()?.0.end));
            self.alarms = Alarms::of(ends);
        }
        Ok(watermark)
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        let (mut slots, mut spans, mut groups) = (Vec::new(), Vec::new(), Vec::new());
        for (sessions, slot) in self.sessions.states.iter().zip(0..) {
            slots.resize(slots.len() + sessions.len(), slot);
            spans.extend(sessions.iter().map(|(span, _)| span));
            groups.extend(sessions.iter().map(|(_, group)| *group));
        }
        let (keys, measures) = (self.sessions.keys.save(slots), self.measures.encode(&groups)?);
        codec::encode(&(self.watermark, keys, spans, measures))
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        let (watermark, _) = self.absorb(snapshot, Timestamp::MIN)?;
        self.watermark = self.watermark.max(watermark);
        Ok(())
    }

    /// Open sessions go too, since they may join those of other nodes.
    fn hand_over(&mut self, watermark: Timestamp) -> Result<Option<Handover>, Error> {
        self.watermark = watermark;
        let state = self.snapshot()?;
        let sessions = self.sessions.states.iter_mut().flat_map(|sessions| sessions.drain(..));
        self.measures.close(sessions.map(|(_, group)| group).collect());
        self.sessions.sweep(|_| false);
        self.alarms = Alarms::default();
        Ok(Some((watermark, vec![(Timestamp::MIN, state.into())])))
    }

    fn hands_over_all(&self) -> bool {
        true
    }

    fn take_over(&mut self, state: &[u8], since: Timestamp) -> Result<u64, Error> {
        Ok(self.absorb(state, since)?.1)
    }

    fn needs(&self, _: usize, _: &Needs) -> Needs {
        self.measures.needs(&self.sessions.keys)
    }

    fn placement(&self) -> Placement {
        Placement::Merged
    }
}

impl SessionWindow {
    /// Adds a snapshot's sessions that start from `since` on. Returns its watermark, and how many
    /// sessions started earlier.
    fn absorb(&mut self, snapshot: &[u8], since: Timestamp) -> Result<(Timestamp, u64), Error> {
        let saved: (Timestamp, Texts, Vec<Span>, Vec<&[u8]>) = codec::decode(snapshot)?;
        let (watermark, keys, spans, encoded) = saved;
        if keys.ids().len() != spans.len() {
            return Err(unsound_snapshot());
        }
        let kept = Vec::from_iter(spans.iter().map(|span| span.start >= since));
        let sessions = self.sessions.load_keys(&keys)?.into_iter().zip(spans);
        let (slots, spans): (Vec<_>, Vec<_>) = sessions.filter(|s| s.1.start >= since).unzip();
        let earlier = (kept.len() - spans.len()) as u64;
        self.gather(slots, spans.into_iter(), |measures, groups| {
            measures.absorb_some(&kept, groups, &encoded)
        })?;
        Ok((watermark, earlier))
    }

    /// Finds a session for each span, lets `fill` add to their groups, and joins what they bridge.
    fn gather(
        &mut self,
        mut slots: Vec<u32>,
        spans: impl Iterator<Item = Span>,
        fill: impl FnOnce(&mut Measures, &[u32]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut bridged = Vec::new();
        for (slot, span) in slots.iter_mut().zip(spans) {
            let sessions = &mut self.sessions[*slot];
            let at = sessions.partition_point(|(theirs, _)| theirs.end <= span.start);
            if sessions.get(at).is_none_or(|(theirs, _)| theirs.start >= span.end) {
                self.alarms.set(*slot, Some(span.end));
                sessions.insert(at, (span.clone(), self.measures.open()));
            }
            let (ours, group) = sessions[at].clone();
            let mut end = ours.end.max(span.end);
            while let Some((next, other)) =
                sessions.get(at + 1).filter(|(next, _)| next.start < end)
            {
                end = end.max(next.end);
                bridged.push((group, *other));
                sessions.remove(at + 1);
            }
            sessions[at].0 = ours.start.min(span.start)..end;
            *slot = group;
        }
        self.measures.make_room()?;
        fill(&mut self.measures, &slots)?;
        self.measures.merge(&bridged);
        self.measures.close(bridged.into_iter().map(|(_, absorbed)| absorbed).collect());
        Ok(())
    }
}
