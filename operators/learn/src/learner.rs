//! One node's classifier, and its half of the staleness controller.

use serde::{Deserialize, Serialize};

use crate::{
    Push, Refused, Slot, Stamp, Upload,
    sync::{SHARED_HALF_LIVES, SLOW_TICKS, Slots, SlowGate},
};

const PRIVATE_HALF_LIVES: [f64; 2] = [16.0, 64.0];
const SHARED: usize = SHARED_HALF_LIVES.len();
const ALL_TIME: usize = SHARED - 1;
/// Each own slot, each shared one merged with the fleet's, the previous label, and a constant.
const INPUTS: usize = SHARED + PRIVATE_HALF_LIVES.len() + SHARED + 2;
/// The input from the own and the fleet's fast slots, merged.
const FLEET_FAST_INPUT: usize = SHARED + PRIVATE_HALF_LIVES.len();
/// A variance's floor, as a share of that feature's all-time local variance.
const VARIANCE_FLOOR: f64 = 1e-9;

/// An online binary classifier: Gaussian naive Bayes at several half-lives, with and without the
/// fleet's statistics, blended by a logistic regression.
///
/// The blend picks the half-life that suits the stream, and discounts shared statistics that are
/// stale or that do not apply here.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Learner {
    /// The shared slots, then the private ones.
    own: Vec<Slot>,
    fleet: Slots,
    /// The fleet's fast slot before the last push, to measure what that push was worth.
    fleet_fast_before: Slot,
    blend: Blend,
    uplink: Uplink,
}

/// A prediction, kept until its label is known.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Prediction {
    /// The probability that the label is true.
    pub probability: f64,
    probability_without_push: f64,
    features: Vec<f64>,
    inputs: [f64; INPUTS],
}

impl Prediction {
    /// The likelier label. A tie is false.
    pub fn label(&self) -> bool {
        self.probability > 0.5
    }
}

/// Logistic regression with a step size per input that shrinks with its recent gradients.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Blend {
    weights: [f64; INPUTS],
    squared_gradients: [f64; INPUTS],
}

/// What has happened since the last upload.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Uplink {
    stamp: Stamp,
    /// The tick of the last upload. Absent when the server holds nothing of this learner.
    uploaded_at: Option<i64>,
    has_new_rows: bool,
    mistakes: u32,
    patience: u32,
    gain: f64,
    slow_gate: SlowGate,
}

impl Learner {
    /// A learner that has seen nothing.
    pub fn new(features: usize) -> Self {
        let fleet = Slots::empty(features);
        let private = PRIVATE_HALF_LIVES.map(|half_life| Slot::new(half_life, 2, features));
        Self {
            own: fleet.0.iter().cloned().chain(private).collect(),
            fleet_fast_before: fleet.0[0].clone(),
            fleet,
            blend: Blend::default(),
            uplink: Uplink::default(),
        }
    }

    /// Predicts a row's label at `tick`. `previous` is the latest known label of the row's series.
    pub fn predict(
        &mut self,
        tick: i64,
        features: Vec<f64>,
        previous: Option<bool>,
    ) -> Result<Prediction, Refused> {
        self.own[0].check(&features)?;
        self.age_to(tick);
        let mut floors = self.own[ALL_TIME].variances();
        floors.iter_mut().for_each(|variance| *variance *= VARIANCE_FLOOR);
        let vote = |slot: &Slot| 2.0 * slot.probabilities(&features, &floors)[1] - 1.0;
        let joint_vote = |(own, fleet): (&Slot, &Slot)| {
            let mut joint = own.clone();
            joint.merge(fleet);
            vote(&joint)
        };
        let votes =
            self.own.iter().map(vote).chain(self.own.iter().zip(&self.fleet.0).map(joint_vote));
        let previous = previous.map_or(0.0, |label| if label { 1.0 } else { -1.0 });
        let mut inputs = [0.0; INPUTS];
        inputs.iter_mut().zip(votes.chain([previous, 1.0])).for_each(|(input, vote)| *input = vote);

        let mut without_push = inputs;
        without_push[FLEET_FAST_INPUT] = joint_vote((&self.own[0], &self.fleet_fast_before));
        Ok(Prediction {
            probability: self.blend.probability(&inputs),
            probability_without_push: self.blend.probability(&without_push),
            features,
            inputs,
        })
    }

    /// Learns the label of a predicted row, which became known at `tick`.
    pub fn learn(
        &mut self,
        tick: i64,
        prediction: &Prediction,
        label: bool,
    ) -> Result<(), Refused> {
        self.age_to(tick);
        self.own.iter_mut().try_for_each(|slot| slot.learn(&prediction.features, label.into()))?;
        let error = |probability| f64::from(label) - probability;
        self.blend.learn(&prediction.inputs, error(prediction.probability));
        self.uplink.has_new_rows = true;
        self.uplink.mistakes += u32::from(prediction.label() != label);
        self.uplink.gain += error(prediction.probability_without_push).powi(2)
            - error(prediction.probability).powi(2);
        Ok(())
    }

    /// An upload, if the controller wants one: after enough mistakes, or a long silence.
    ///
    /// Keep at most one in flight.
    pub fn poll_upload(&mut self) -> Option<Upload> {
        let (tick, weight) = (self.own[ALL_TIME].tick(), self.own[ALL_TIME].weight());
        let uplink = &mut self.uplink;
        let is_due = uplink.uploaded_at.map_or(weight > 0.0, |then| {
            uplink.mistakes >= uplink.patience.max(1)
                || uplink.has_new_rows && tick.saturating_sub(then) >= SLOW_TICKS
        });
        if !is_due {
            return None;
        }
        (uplink.uploaded_at, uplink.has_new_rows, uplink.mistakes) = (Some(tick), false, 0);
        uplink.stamp.sequence += 1;
        let slots = Slots(self.own[..uplink.slow_gate.slot_count(tick, weight)].to_vec());
        Some(Upload { stamp: uplink.stamp, slots, gain: std::mem::take(&mut uplink.gain) })
    }

    /// Makes the next upload due and whole. Call it on starting, and when the server has lost track.
    pub fn reincarnate(&mut self, incarnation: u64) {
        let stamp = Stamp { incarnation, sequence: 0 };
        self.uplink = Uplink { stamp, patience: self.uplink.patience, ..Uplink::default() };
    }

    /// The stamp of the last upload, which the server should hold.
    pub fn last_upload(&self) -> Option<Stamp> {
        self.uplink.uploaded_at.map(|_| self.uplink.stamp)
    }

    /// Takes on the fleet's statistics.
    pub fn receive(&mut self, push: Push) -> Result<(), Refused> {
        self.fleet.check_like(&push.slots)?;
        self.fleet_fast_before = self.fleet.0[0].clone();
        self.fleet.0.splice(..push.slots.0.len(), push.slots.0);
        (self.uplink.patience, self.uplink.mistakes) = (push.patience, 0);
        Ok(())
    }

    /// The weight of all rows that this learner knows of from others.
    pub fn fleet_weight(&self) -> f64 {
        self.fleet.0[ALL_TIME].weight()
    }

    fn age_to(&mut self, tick: i64) {
        self.own.iter_mut().for_each(|slot| slot.age_to(tick));
    }
}

impl Blend {
    const RATE: f64 = 0.3;
    const GRADIENT_MEMORY: f64 = 0.999;
    const DAMPING: f64 = 0.001;

    fn probability(&self, inputs: &[f64; INPUTS]) -> f64 {
        let logit: f64 =
            self.weights.iter().zip(inputs).map(|(weight, input)| weight * input).sum();
        1.0 / (1.0 + (-logit).exp())
    }

    fn learn(&mut self, inputs: &[f64; INPUTS], error: f64) {
        let state = self.weights.iter_mut().zip(&mut self.squared_gradients);
        for ((weight, squared), input) in state.zip(inputs) {
            let gradient = error * input;
            *squared = Self::GRADIENT_MEMORY * *squared + gradient * gradient;
            *weight += Self::RATE * gradient / (*squared + Self::DAMPING).sqrt();
        }
    }
}
