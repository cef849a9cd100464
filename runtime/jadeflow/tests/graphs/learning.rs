//! The step `learn`.

use jadeflow::{
    Graph, Harness, Key, Learning, Row, Rows, Timestamp,
    flow::Scalar,
    learn::{Blended, BuildModel, GaussianNb, Label, Model, ModelType, Prediction, Refused},
    learn::{check_features, contract, decode, encode},
};
use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::support::{SECOND, seeded};

#[derive(Row, Clone, Debug)]
struct Motor {
    motor: Key,
    time: Timestamp,
    heat: Option<f64>,
    state: Key,
}

#[derive(Row, Clone, Debug)]
struct Inspection {
    motor: Key,
    time: Timestamp,
    of: Timestamp,
    found: Key,
}

#[derive(Row, Clone, Debug, PartialEq)]
struct Predicted<T: Scalar + Send + 'static> {
    time: Timestamp,
    prediction: Option<T>,
}

/// One a second. A motor fails when it is hot.
fn motors(count: i64) -> Vec<Motor> {
    let mut random = Pcg64::seed_from_u64(1);
    let motor = |second| {
        let heat: f64 = random.random_range(0.0..100.0);
        let state = if heat > 70.0 { "failed" } else { "fine" }.into();
        Motor { motor: "m".into(), time: Timestamp(second * SECOND), heat: Some(heat), state }
    };
    (0..count).map(motor).collect()
}

fn predictions<T: Scalar + Send + 'static>(
    graph: &Graph,
    learning: Learning,
    rows: &[Motor],
) -> Vec<Option<T>>
where
    Predicted<T>: Row,
{
    let source = graph.source(Rows::<Motor>::of([]).time("time").key("motor"));
    let mut harness = Harness::new(&source.learn(learning).typed::<Predicted<T>>()).unwrap();
    let mut output = harness.push(&source, rows.to_vec()).unwrap();
    output.extend(harness.finish().unwrap());
    output.into_iter().map(|row| row.prediction).collect()
}

/// Labels each row `delay` seconds after it, in batches of `size`, with a restart after each.
fn inspected(rows: &[Motor], delay: i64, size: usize) -> (Vec<Option<Key>>, u64) {
    let graph = Graph::new();
    let motors = graph.source(Rows::<Motor>::of([]).time("time").key("motor"));
    let labels = graph.source(Rows::<Inspection>::of([]).time("time").key("motor"));
    let learning = Learning::of("found", ["heat"]).wait("20s");
    let output = motors.learn_from(&labels, "of", learning).typed::<Predicted<Key>>();
    let (mut harness, mut output) = (Harness::new(&output).unwrap(), Vec::new());
    for rows in rows.chunks(size) {
        let inspection = |Motor { motor, time, state, .. }: Motor| Inspection {
            motor,
            time: time.shifted(delay * SECOND),
            of: time,
            found: state,
        };
        harness.push(&labels, rows.iter().cloned().map(inspection)).unwrap();
        harness.push(&motors, rows.to_vec()).unwrap();
        output.extend(harness.advance(rows[rows.len() - 1].time).unwrap());
        harness.restart().unwrap();
    }
    output.extend(harness.finish().unwrap());
    (output.into_iter().map(|row| row.prediction).collect(), harness.late())
}

#[test]
fn each_row_gets_what_the_model_said_before_it_saw_the_label() {
    let (rows, mut model) = (motors(300), Blended::new(GaussianNb::new(1)));
    let by_hand = rows.iter().map(|row| {
        let (features, label) = ([row.heat.unwrap()], Label::from(&*row.state));
        let said = model.predict(&features).unwrap().label();
        model.learn(&features, &label).unwrap();
        said.map(|label| Key::from(label.to_string().as_str()))
    });
    let found = predictions::<Key>(&Graph::new(), Learning::of("state", ["heat"]), &rows);
    assert_eq!(found, Vec::from_iter(by_hand));
    let right = found.iter().zip(&rows).filter(|(said, row)| said.as_ref() == Some(&row.state));
    assert!(right.count() > 270);
}

#[test]
fn a_row_with_a_missing_feature_has_no_prediction_and_teaches_nothing() {
    let (mut rows, learning) = (motors(50), Learning::of("state", ["heat"]).plain());
    rows[20].heat = None;
    let mut found = predictions::<Key>(&Graph::new(), learning.clone(), &rows);
    assert_eq!((found.remove(20), rows.remove(20).heat), (None, None));
    assert_eq!(found, predictions::<Key>(&Graph::new(), learning, &rows));
}

#[test]
fn a_second_row_in_one_tick_is_late() {
    let graph = Graph::new();
    let source = graph.source(Rows::<Motor>::of([]).time("time").key("motor"));
    let mut harness =
        Harness::new(&source.learn(Learning::of("state", ["heat"]).tick("2s"))).unwrap();
    harness.push(&source, motors(9)).unwrap();
    assert_eq!((harness.finish().unwrap().len(), harness.late()), (5, 4));
}

#[test]
fn ridge_estimates_a_number() {
    let (rows, learning) = (motors(500), Learning::of("2 * heat + 1", ["heat"]).model("ridge"));
    let estimate = predictions::<f64>(&Graph::new(), learning, &rows)[499].unwrap();
    assert!((estimate - 2.0 * rows[499].heat.unwrap() - 1.0).abs() < 0.5, "{estimate}");
}

#[test]
fn a_label_that_comes_after_the_wait_is_late() {
    assert_eq!(inspected(&motors(40), 21, 7), (vec![None; 40], 40));
}

proptest! {
    #![proptest_config(seeded(20))]

    /// A label from a stream is known only after the rows of its own time.
    #[test]
    fn labels_from_a_stream_act_as_delayed_ones_do(delay in 0..=20_u32, size in 1..50_usize) {
        let (rows, learning) = (motors(120), Learning::of("state", ["heat"]).delay(delay + 1));
        let delayed = predictions::<Key>(&Graph::new(), learning, &rows);
        prop_assert!(delayed[..=delay as usize].iter().all(Option::is_none));
        prop_assert_eq!(inspected(&rows, delay.into(), size), (delayed, 0));
    }
}

/// A model of a user's own: the mean of the labels.
#[derive(Clone)]
struct Mean {
    features: usize,
    total: f64,
    weight: f64,
}

impl Model for Mean {
    fn learn(&mut self, features: &[f64], label: &Label) -> Result<(), Refused> {
        check_features(features, self.features).and(label.check())?;
        self.merge(&Self { total: label.number().ok_or(Refused::Label)?, weight: 1.0, ..*self });
        Ok(())
    }

    fn predict(&self, features: &[f64]) -> Result<Prediction, Refused> {
        check_features(features, self.features)?;
        let mean = (self.weight > 0.0).then(|| self.total / self.weight);
        Ok(mean.map_or(Prediction::Unknown, Prediction::Number))
    }

    fn merge(&mut self, other: &Self) {
        (self.total, self.weight) = (self.total + other.total, self.weight + other.weight);
    }

    fn fade(&mut self, share: f64) {
        (self.total, self.weight) = (self.total * share, self.weight * share);
    }

    fn weight(&self) -> f64 {
        self.weight
    }

    fn save(&self) -> Vec<u8> {
        encode(&(self.total, self.weight))
    }

    fn load(&self, bytes: &[u8]) -> Result<Self, Refused> {
        decode(bytes).map(|(total, weight)| Self { total, weight, ..*self })
    }
}

impl BuildModel for Mean {
    const NAME: &'static str = "mean";
    const IS_REGRESSION: bool = true;

    fn build(features: usize) -> Result<Self, String> {
        Ok(Self { features, total: 0.0, weight: 0.0 })
    }
}

#[test]
fn a_model_of_ones_own_keeps_the_contract_and_runs_in_a_graph() {
    let rows = motors(30);
    let heats = Vec::from_iter(rows.iter().filter_map(|row| row.heat));
    let examples = Vec::from_iter(heats.iter().map(|heat| (vec![0.0], Label::Number(*heat))));
    contract::check(&Mean::build(1).unwrap(), &examples);

    let graph = Graph::new().with(ModelType::of::<Mean>().add_to(jadeflow::registry()));
    let found =
        predictions::<f64>(&graph, Learning::of("heat", ["0"]).model("mean").plain(), &rows);
    assert_eq!(found[..3], [None, Some(heats[0]), Some((heats[0] + heats[1]) / 2.0)]);
}
