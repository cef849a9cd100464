//! Steps after steps, where each one's watermark has to be right for the next.

use proptest::{collection::vec, prelude::*};

use crate::{
    aggregates::{summaries, summarise},
    driver::Trial,
    joins::{Matching, Pair, Rule},
    steps::Step,
    support::{By, Reading, as_readings, in_order, readings, seeded},
    windows::Cut,
};

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_step_can_follow_any_other(
        rows in readings(), steps in vec(Step::any(), 1..5),
        cut in Cut::fixed_or_session(), by in By::any(), seed: u64,
    ) {
        let expected = steps.iter().fold(rows.clone(), |rows, step| step.expected(&rows));
        Trial::of(&rows, seed).over_a_fleet_too(true).assert_gives(
            &|inputs| {
                let last = steps.iter().fold(inputs[0].clone(), |stream, step| step.after(&stream));
                summarise(&last, cut, by)
            },
            &summaries(&expected, cut, by),
        );
    }

    #[test]
    fn a_window_can_follow_a_count_window(
        rows in readings(), size in 1..5_usize, cut in Cut::fixed_or_session(), seed: u64,
    ) {
        let step = Step::Sum(Cut::Count { rows: size });
        Trial::of(&rows, seed).assert_gives(
            &|inputs| summarise(&step.after(&inputs[0]), cut, By::Key),
            &summaries(&step.expected(&rows), cut, By::Key),
        );
    }

    #[test]
    fn a_window_can_follow_a_join(
        left in readings(), right in readings(),
        matching in Matching::by(prop_oneof![3 => Rule::timed(), 1 => Just(Rule::Lookup)]),
        cut in Cut::fixed_or_session(), by in By::any(), seed: u64,
    ) {
        let right = matching.admissible(right);
        let product = |Pair { area, key, time, value, other_value, .. }| {
            Reading { area, key, time, value: value.zip(other_value).map(|(a, b)| a * b) }
        };
        let products = Vec::from_iter(matching.pairs(&left, &right).into_iter().map(product));
        // Readings never leave their node, so they cannot meet those of another.
        let is_local = matching.on == By::Series || matching.rule == Rule::Lookup;
        matching.trial(&left, &right, seed).over_a_fleet_too(is_local).assert_gives(
            &|inputs| {
                let products = as_readings(&matching.join(inputs), "time", "value * other_value");
                summarise(&products, cut, by)
            },
            &summaries(&products, cut, by),
        );
    }

    #[test]
    fn a_stream_can_fork_and_meet_itself_in_a_join(
        rows in readings(), branches in [Step::any(), Step::any()], rule in Rule::timed(), seed: u64,
    ) {
        let matching = Matching { rule, on: By::Series, is_inner: false };
        let [left, right] = branches.map(|step| step.expected(&rows));
        Trial::of(&rows, seed).assert_gives(
            &|inputs| matching.join(&branches.map(|step| step.after(&inputs[0]))),
            &matching.pairs(&left, &right),
        );
    }

    #[test]
    fn a_union_waits_for_its_slowest_input(
        left in readings(), right in readings(), branches in [Step::any(), Step::any()],
        cut in Cut::fixed_or_session(), seed: u64,
    ) {
        let expected = [branches[0].expected(&left), branches[1].expected(&right)].concat();
        // In a job, rows that have gone up to the top cannot meet those that are still on a node.
        let [left_goes_up, right_goes_up] = branches.map(|step| matches!(step, Step::Sum(_)));
        Trial::of(&left, seed).and(&right, false).over_a_fleet_too(left_goes_up == right_goes_up).assert_gives(
            &|inputs| {
                let both = branches[0].after(&inputs[0]).union(&branches[1].after(&inputs[1]));
                summarise(&both, cut, By::Key)
            },
            &summaries(&in_order(expected), cut, By::Key),
        );
    }
}
