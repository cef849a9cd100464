//! Uploads and pushes.

use std::collections::BTreeMap;

use jadeflow_flow::codec;
use jadeflow_learn::{Learner, Push, Refused, Server, Slot, Upload};
use proptest::{collection::vec, prelude::*, sample::Index};

use crate::support::{assert_same_statistics, seeded, teach};

const LEARNERS: usize = 3;
/// So far apart that every row is uploaded, with the slow slots.
const ROW_TICKS: i64 = 1024;

/// A learner, a feature and a label.
type Row = (usize, f64, bool);

fn any_rows() -> impl Strategy<Value = Vec<Row>> {
    vec((0..LEARNERS, -100.0..100.0, any::<bool>()), 2..30)
}

fn uploads(rows: &[Row]) -> Vec<(usize, Upload)> {
    let mut learners = vec![Learner::new(1); LEARNERS];
    let upload = |(row, &(id, feature, label)): (i64, &Row)| {
        teach(&mut learners[id], row * ROW_TICKS, &[feature], None, label);
        (id, learners[id].poll_upload().unwrap())
    };
    (0..).zip(rows).map(upload).collect()
}

fn pushes_after(uploads: Vec<(usize, Upload)>) -> BTreeMap<usize, Push> {
    let mut server = Server::new(1);
    for (id, upload) in uploads {
        server.receive(0.0, id, upload, 0.0).unwrap();
    }
    server.broadcast(0.0).into_iter().collect()
}

/// The fast slot and the slow ones, as they travel.
fn slots(push: &Push) -> Vec<Slot> {
    codec::decode::<(Vec<Slot>, u32)>(&codec::encode(push).unwrap()).unwrap().0
}

fn first_upload(features: &[f64]) -> Upload {
    let mut learner = Learner::new(features.len());
    teach(&mut learner, 0, features, None, true);
    learner.poll_upload().unwrap()
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_push_holds_every_row_but_its_recipients(rows in any_rows()) {
        let pushes = pushes_after(uploads(&rows));
        for recipient in rows.iter().map(|row| row.0) {
            let mut others = Slot::new(f64::INFINITY, 2, 1);
            for (_, feature, label) in rows.iter().filter(|row| row.0 != recipient) {
                others.learn(&[*feature], usize::from(*label)).unwrap();
            }
            match pushes.get(&recipient) {
                Some(push) => assert_same_statistics(&slots(push)[2], &others),
                None => prop_assert_eq!(others.weight(), 0.0),
            }
        }
    }

    #[test]
    fn repeated_and_reordered_uploads_count_once(
        rows in any_rows(),
        picks in vec(any::<Index>(), 0..60),
    ) {
        let sent = uploads(&rows);
        let picked = picks.iter().map(|pick| pick.get(&sent));
        let jumbled = picked.chain(sent.iter().rev()).cloned().collect();
        let outcome = |uploads| -> Vec<_> {
            pushes_after(uploads).iter().map(|(id, push)| (*id, slots(push))).collect()
        };
        prop_assert_eq!(outcome(jumbled), outcome(sent));
    }

    /// The class's old rows then weigh less than a rounding error of the new one.
    #[test]
    fn an_upload_is_taken_after_a_class_was_long_absent(
        features in [-100.0..100.0, -1.0..1.0],
        absence in 400..800_i64,
    ) {
        let mut learner = Learner::new(1);
        teach(&mut learner, 0, &features[..1], None, true);
        teach(&mut learner, absence, &features[1..], None, true);
        prop_assert_eq!(Server::new(1).receive(0.0, 0, learner.poll_upload().unwrap(), 0.0), Ok(true));
    }
}

#[test]
fn a_restarted_learner_replaces_its_former_self() {
    let mut learner = Learner::new(1);
    teach(&mut learner, 0, &[1.0], None, true);
    let former = learner.poll_upload().unwrap();
    learner.reincarnate(7);
    teach(&mut learner, 1, &[2.0], None, true);
    let current = learner.poll_upload().unwrap();
    let arrivals = vec![(0, former.clone()), (0, current), (0, former), (1, first_upload(&[5.0]))];
    assert_eq!(slots(&pushes_after(arrivals)[&1])[2].class(1), (2.0, vec![(1.5, 0.25)]));
}

#[test]
fn a_stale_upload_is_kept_but_starts_no_broadcast() {
    let mut server = Server::new(1);
    assert_eq!(server.receive(0.0, "slow", first_upload(&[1.0]), 4.5), Ok(false));
    assert_eq!(server.receive(0.0, "fast", first_upload(&[2.0]), 4.0), Ok(true));
    let mut recipient = Learner::new(1);
    recipient.receive(server.broadcast(0.0).remove(0).1).unwrap();
    assert_eq!(recipient.fleet_weight(), 1.0);
    assert!(server.broadcast(0.0).is_empty());
}

#[test]
fn statistics_of_another_shape_are_refused() {
    let mut server = Server::new(1);
    assert_eq!(server.receive(0.0, 0, first_upload(&[1.0, 2.0]), 0.0), Err(Refused::Shape));
    assert_eq!(server.holds(&0), None);
    let mut pushes = pushes_after(uploads(&[(0, 1.0, true), (1, 2.0, true)]));
    assert_eq!(Learner::new(2).receive(pushes.remove(&0).unwrap()), Err(Refused::Shape));
}
