//! A row that comes too late is counted and set aside, and changes no result.

use jadeflow::{Graph, Row, Stream, Timestamp};
use proptest::{collection::vec, prelude::*};

use crate::{
    driver::{Event, hand_fed, play},
    joins::{Matching, Rule},
    steps::Step,
    support::{ROUNDING, Reading, SECOND, assert_same, in_order, reading, seeded},
    windows::Cut,
};

/// Time moves on by a second with each event, and rows and watermarks stray to either side of it.
fn events(inputs: usize) -> impl Strategy<Value = Vec<Event>> {
    let offset = || (-8..8_i64).prop_map(|seconds| Timestamp(seconds * SECOND));
    let event = prop_oneof![
        4 => (0..inputs, vec(reading(offset()), 0..6))
            .prop_map(|(input, rows)| Event::Push { input, rows }),
        2 => offset().prop_map(Event::Advance),
        1 => Just(Event::Restart),
    ];
    vec(event, 0..40).prop_map(|mut events| {
        for (event, now) in events.iter_mut().zip((-15..).map(|second| second * SECOND)) {
            match event {
                Event::Push { rows, .. } => rows.iter_mut().for_each(|row| row.time.0 += now),
                Event::Advance(time) => time.0 += now,
                Event::Restart => {}
            }
        }
        events
    })
}

/// One input's rows that are in time and those that are not, given each one's time and watermark.
fn split(
    events: &[Event],
    wanted: usize,
    is_late: impl Fn(Timestamp, Timestamp) -> bool,
) -> [Vec<Reading>; 2] {
    let (mut parts, mut watermark) = ([Vec::new(), Vec::new()], Timestamp::MIN);
    for event in events {
        match event {
            Event::Push { input, rows } if *input == wanted => rows
                .iter()
                .for_each(|row| parts[usize::from(is_late(row.time, watermark))].push(row.clone())),
            Event::Advance(time) => watermark = watermark.max(*time),
            _ => {}
        }
    }
    parts.map(in_order)
}

#[track_caller]
fn assert_plays<T: Row>(
    (sources, events): (&[Stream<Reading>], &[Event]),
    output: &Stream<T>,
    expected: &[T],
    late_rows: usize,
) {
    let (found, late) = play(sources, output, events);
    assert_same(&found, expected, ROUNDING, "with late rows");
    assert_eq!(late, late_rows as u64);
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn steps_set_late_rows_aside(events in events(1), step in Step::stateful()) {
        let [in_time, late] = split(&events, 0, |time, watermark| match step {
            // A window takes rows from behind the watermark, until one that they belong in has ended.
            Step::Sum(cut @ (Cut::Tumbling { .. } | Cut::Sliding { .. })) => {
                cut.spans_around(time).iter().any(|span| span.end <= watermark)
            }
            _ => time < watermark,
        });
        let sources = hand_fed::<1>(&Graph::new());
        let (output, side_stream) = step.with_late_rows(&sources[0]);
        assert_plays((&sources, &events), &output, &step.expected(&in_time), late.len());
        assert_plays((&sources, &events), &side_stream, &late, late.len());
    }

    #[test]
    fn joins_set_each_input_s_late_rows_aside(
        events in events(2), matching in Matching::by(Rule::timed()),
    ) {
        let [[left, late_left], [right, late_right]] =
            [0, 1].map(|input| split(&events, input, |time, watermark| time < watermark));
        let (graph, late) = (Graph::new(), late_left.len() + late_right.len());
        let sources = hand_fed::<2>(&graph);
        let (script, output) = ((&sources[..], &events[..]), matching.join(&sources));
        assert_plays(script, &output, &matching.pairs(&left, &right), late);
        assert_plays(script, &output.late().typed(), &late_left, late);
        assert_plays(script, &graph.stream("join.late2").typed(), &late_right, late);
    }
}
