//! What uploads and pushes hold.

use std::collections::BTreeMap;

use jadeflow_learn::{
    GaussianNb, Label, Learner, LearnerId, Model, Policy, Push, Refused, Server, Upload, decode,
    encode,
};
use proptest::{collection::vec, prelude::*, sample::Index};

use crate::support::{Clouds, assert_close, gaussian, seeded, teach};

/// So far apart that every row is uploaded, with the slow slots.
const ROW_TICKS: i64 = 1024;

/// A learner, a feature and a label.
type Row = (LearnerId, f64, bool);

fn learner(features: usize) -> Learner {
    Learner::new(&gaussian(features), Policy::Adaptive.into())
}

fn server(features: usize) -> Server {
    Server::new(&gaussian(features), Policy::Adaptive.into())
}

fn any_rows() -> impl Strategy<Value = Vec<Row>> {
    vec((0..4_u64, -100.0..100.0, any::<bool>()), 2..30)
}

fn uploads(rows: &[Row]) -> Vec<(LearnerId, Upload)> {
    let mut learners = vec![learner(1); 4];
    let upload = |(row, &(id, feature, label)): (i64, &Row)| {
        teach(&mut learners[id as usize], row * ROW_TICKS, &[feature], label);
        (id, learners[id as usize].poll_upload().unwrap())
    };
    (0..).zip(rows).map(upload).collect()
}

fn pushes_after(uploads: Vec<(LearnerId, Upload)>) -> BTreeMap<LearnerId, Push> {
    let mut server = server(1);
    uploads.iter().for_each(|(id, upload)| server.receive(0.0, *id, upload, 0.0).unwrap());
    server.poll(0.0).into_iter().collect()
}

/// The fast slot and the slow ones, as they travel.
fn slots(push: &Push) -> Vec<GaussianNb> {
    let (_tick, slots, _patience): (i64, Vec<Vec<u8>>, f32) = decode(&encode(push)).unwrap();
    slots.iter().map(|bytes| GaussianNb::new(1).load(bytes).unwrap()).collect()
}

fn first_upload(tick: i64, features: &[f64]) -> Upload {
    let mut learner = learner(features.len());
    teach(&mut learner, tick, features, true);
    learner.poll_upload().unwrap()
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_push_holds_every_row_but_its_recipients(rows in any_rows()) {
        let pushes = pushes_after(uploads(&rows));
        for recipient in rows.iter().map(|row| row.0) {
            let mut others = GaussianNb::new(1);
            for (_, feature, label) in rows.iter().filter(|row| row.0 != recipient) {
                others.learn(&[*feature], &Label::from(*label)).unwrap();
            }
            let pushed = pushes.get(&recipient).map_or(GaussianNb::new(1), |p| slots(p).remove(2));
            prop_assert_eq!(pushed.weight(), others.weight());
            for label in [false, true].map(Label::from) {
                let moments = |model: &GaussianNb| model.class(&label).map_or((0.0, 0.0), |c| c.1[0]);
                let ((mean, variance), wanted) = (moments(&pushed), moments(&others));
                // It was rounded twice on the way.
                let tolerance = wanted.1.sqrt() / 100.0 + 1e-4;
                assert_close(mean, wanted.0, tolerance);
                assert_close(variance.sqrt(), wanted.1.sqrt(), tolerance);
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
        absence in 400..900_i64,
    ) {
        let mut learner = learner(1);
        teach(&mut learner, 0, &features[..1], true);
        teach(&mut learner, absence, &features[1..], false);
        prop_assert_eq!(server(1).receive(0.0, 0, &learner.poll_upload().unwrap(), 0.0), Ok(()));
    }
}

#[test]
fn a_restarted_learner_replaces_its_former_self() {
    let mut before = learner(1);
    teach(&mut before, 0, &[1.0], true);
    let (former, mut after) = (before.poll_upload().unwrap(), learner(1));
    after.restore(&before.save()).unwrap();
    after.reincarnate(7);
    teach(&mut after, 1, &[2.0], true);
    let current = after.poll_upload().unwrap();
    let arrivals =
        vec![(0, former.clone()), (0, current), (0, former), (1, first_upload(0, &[5.0]))];
    let pushed = slots(&pushes_after(arrivals)[&1]).remove(2);
    assert_eq!(pushed.class(&true.into()), Some((2.0, vec![(1.5, 0.25)])));
}

#[test]
fn a_new_node_predicts_from_the_global_model_before_it_has_a_row_of_its_own() {
    let (rows, mut veteran) = (Clouds::new(2, 1).rows(1200, 0.0), learner(6));
    (0..).zip(&rows[..1000]).for_each(|(tick, (x, y))| _ = teach(&mut veteran, tick, x, y.clone()));
    let mut before_restart = server(6);
    before_restart.receive(0.0, 0, &veteran.poll_upload().unwrap(), 0.0).unwrap();

    let (mut server, mut newcomer) = (server(6), learner(6));
    server.restore(&before_restart.save()).unwrap();
    server.receive(0.0, 1, &newcomer.poll_upload().unwrap(), 0.0).unwrap();
    let [(1, push)] = &server.poll(0.0)[..] else { panic!("only the newcomer has news") };
    newcomer.receive(push).unwrap();
    let credit = |(x, y): &(Vec<f64>, Label)| {
        newcomer.predict(1000, x, None).unwrap().prediction().credit(y)
    };
    assert!(rows[1000..].iter().map(credit).sum::<f64>() > 0.83 * 200.0);
}

#[test]
fn a_learner_whose_clock_is_far_ahead_ages_nobody_else() {
    let uploads =
        [(0, 100), (1, 92), (2, 1_000_000)].map(|(id, tick)| (id, first_upload(tick, &[1.0])));
    let pushes = pushes_after(uploads.into());
    assert_eq!(slots(&pushes[&0])[0].weight(), 1.5);
    assert_eq!(slots(&pushes[&2]).iter().map(Model::weight).collect::<Vec<_>>(), [0.0, 0.0, 2.0]);
}

#[test]
fn statistics_of_another_shape_are_refused() {
    let mut server = server(1);
    assert_eq!(server.receive(0.0, 0, &first_upload(0, &[1.0, 2.0]), 0.0), Err(Refused::Shape));
    assert_eq!(server.holds(0), None);
    let pushes = pushes_after(uploads(&[(0, 1.0, true), (1, 2.0, true)]));
    assert_eq!(learner(2).receive(&pushes[&0]), Err(Refused::Shape));
}
