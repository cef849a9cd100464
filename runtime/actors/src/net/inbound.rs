//! Hands frames to the actors and askers that they are for.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::{
    Link, Run,
    reader::{Batch, FrameReader},
};
use crate::{
    System,
    wire::frame::{BadFrame, Lane, Request, Response},
};

/// Posts requests to their actors until the stream ends. It never waits for an actor: the sender's
/// credits bound what each is sent.
pub(super) async fn deliver_requests(
    mut reader: FrameReader<'_>,
    lane: Lane,
    link: &Arc<Link>,
    system: &System,
) -> Result<(), BadFrame> {
    while let Some(batch) = reader.next_batch().await? {
        // A peer that does not read its replies must not be able to pile up more of them.
        link.outboxes(lane).replies.room().await;
        let runs = group_by_actor(&batch)?;
        link.take_in(batch.bytes.len()).await;
        for (actor, spans) in runs {
            let mut run = Run::new(link.clone(), lane, gather(&batch.bytes, &spans));
            match system.mailbox(actor) {
                Ok(mailbox) => mailbox.post_run(run),
                Err(failure) => run.refuse(failure),
            }
        }
    }
    Ok(())
}

/// Acts on responses until the stream ends. It waits for no actor, so two hosts that ask each other
/// cannot deadlock.
pub(super) async fn settle_responses(mut reader: FrameReader<'_>) -> Result<(), BadFrame> {
    let (link, connection) = (reader.link, reader.connection);
    while let Some(batch) = reader.next_batch().await? {
        for body in batch.bodies() {
            match Response::parse(body)? {
                Response::Answer { ask, outcome } => {
                    link.settle(ask, outcome.map(|payload| batch.bytes.slice_ref(payload)));
                }
                Response::Credit { lane, actor, bytes } => {
                    // No actor whose name is not text was ever sent anything.
                    let actor = str::from_utf8(actor).unwrap_or_default();
                    link.credits(lane).take_back(actor, bytes);
                }
                Response::Progress { direction, bytes } => {
                    link.pace(direction).advance(bytes, connection.min_rtt());
                }
            }
        }
    }
    Ok(())
}

/// Where each actor's frames lie in a batch, in the order sent. Neighbours share a span.
type Spans<'a> = IndexMap<&'a [u8], Vec<Range<usize>>, RandomState>;

fn group_by_actor(batch: &Batch) -> Result<Spans<'_>, BadFrame> {
    let (mut runs, mut start) = (Spans::default(), 0);
    for body in &batch.frames {
        let actor = Request::parse(&batch.bytes[body.clone()])?.actor;
        let spans = runs.entry(actor).or_default();
        match spans.last_mut() {
            Some(span) if span.end == start => span.end = body.end,
            _ => spans.push(start..body.end),
        }
        start = body.end;
    }
    Ok(runs)
}

/// A part of a batch is copied, or a slow actor's few frames would keep the whole of it in memory.
fn gather(batch: &Bytes, spans: &[Range<usize>]) -> Bytes {
    let length = spans.iter().map(Range::len).sum();
    if length == batch.len() {
        return batch.clone();
    }
    let mut frames = Vec::with_capacity(length);
    spans.iter().for_each(|span| frames.extend_from_slice(&batch[span.clone()]));
    frames.into()
}
