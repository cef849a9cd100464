//! A stream of frames from another host, whose payloads are tried as what hosts send.

#![no_main]

use jadeflow_actors::fuzzing::{decode, read_frames};
use jadeflow_flow::{Batch, Partial, Plan, Position, Rejects, Selection, Snapshot, Table};
use jadeflow_fuzz::rows;
use jadeflow_learn::Label;
use jadeflow_schedule::Slo;

libfuzzer_sys::fuzz_target!(|stream: &[u8]| read_frames(stream, try_payload));

fn try_payload(payload: &[u8]) {
    decode::<Batch>(payload).iter().flat_map(rows).for_each(drop);
    decode::<Table>(payload).iter().flat_map(Table::rows).for_each(drop);
    decode::<Plan>(payload).inspect(|plan| _ = plan.leading_to(|_| true));
    decode::<Selection>(payload);
    decode::<Partial>(payload);
    decode::<Snapshot>(payload);
    decode::<(Position, Rejects)>(payload);
    decode::<Label>(payload);
    decode::<Slo>(payload);
}
