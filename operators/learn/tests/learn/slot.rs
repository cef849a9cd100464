//! Statistics that age and merge.

use jadeflow_learn::{Refused, Slot};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::support::{assert_close, assert_same_statistics, seeded};

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_split_merged_in_any_order_equals_one_slot(
        rows in vec((0..4_i64, [-100.0..100.0, 0.0..1.0], 0..2_usize, 0..5_usize), 0..100),
        order in Just([0, 1, 2, 3, 4]).prop_shuffle(),
        half_life in select(&[8.0, 512.0, f64::INFINITY][..]),
    ) {
        let empty = Slot::new(half_life, 2, 2);
        let (mut whole, mut parts, mut tick) = (empty.clone(), vec![empty.clone(); 5], 0);
        for (pause, features, class, part) in rows {
            tick += pause;
            for slot in [&mut whole, &mut parts[part]] {
                slot.age_to(tick);
                slot.learn(&features, class).unwrap();
            }
        }
        let mut merged = empty;
        merged.age_to(tick);
        order.into_iter().for_each(|part: usize| merged.merge(&parts[part]));
        assert_same_statistics(&merged, &whole);
    }
}

#[test]
fn weight_halves_every_half_life_and_never_grows_back() {
    let mut slot = Slot::new(8.0, 2, 1);
    slot.age_to(0);
    slot.learn(&[3.0], 1).unwrap();
    for (tick, weight) in [(8, 0.5), (0, 0.5), (24, 0.125), (1000, 0.0)] {
        slot.age_to(tick);
        assert_close(slot.weight(), weight, weight * 1e-12);
    }
}

#[test]
fn an_empty_slot_is_uniform_and_an_empty_class_impossible() {
    let mut slot = Slot::new(8.0, 2, 1);
    assert_eq!(slot.probabilities(&[1.0], &[1e-9]), [0.5, 0.5]);
    slot.learn(&[3.0], 1).unwrap();
    assert_eq!(slot.probabilities(&[1e9], &[1e-9]), [0.0, 1.0]);
}

#[test]
fn a_refused_row_changes_nothing() {
    let mut slot = Slot::new(8.0, 2, 2);
    for bad in [f64::NAN, f64::INFINITY, -1e100] {
        assert_eq!(slot.learn(&[1.0, bad], 0), Err(Refused::Feature(1)));
    }
    assert_eq!(slot.learn(&[1.0], 0), Err(Refused::Shape));
    assert_eq!(slot.learn(&[1.0, 2.0], 2), Err(Refused::Shape));
    assert_eq!(slot, Slot::new(8.0, 2, 2));
}
