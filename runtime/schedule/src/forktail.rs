//! ForkTail: a job's tail latency from the mean and variance of its tasks, and the reverse.
//!
//! A task's time is modelled as G(t) = (1 − e^(−t/β))^α, and a job ends with the last of its
//! independent tasks (Nguyen et al., ForkTail, as used by Rosenkrantz et al., JADE). Times are in
//! any one unit.

use serde::Serialize;

use crate::maths::{allowance, boundary, harmonic, harmonic_squares};

/// The mean and variance of a task's time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Moments {
    /// The mean.
    pub mean: f64,
    /// The variance.
    pub variance: f64,
}

/// The distribution G of a task's time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TaskTime {
    /// α. The largest of n exponential times has the shape n.
    pub shape: f64,
    /// β, a time.
    pub scale: f64,
}

/// Why the model has no answer.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Error {
    /// The probability is not between 0 and 1.
    #[error("the percentile must be above 0 and below 100")]
    Probability,
    /// The named quantity is zero, negative or not finite.
    #[error("the {0} must be a finite number above 0")]
    NotPositive(&'static str),
    /// No shape has this ratio of variance to squared mean.
    #[error("variance ÷ mean² is {0:.3e}, but the model covers only 0.0014 to 880,000")]
    Spread(f64),
    /// Work arrives at least as fast as it is served.
    #[error("a load of {0} is unstable: it must be below 1")]
    Unstable(f64),
}

/// The time within which all of `fanout` like tasks end with `probability`.
pub fn predict(task: Moments, fanout: usize, probability: f64) -> Result<f64, Error> {
    let TaskTime { shape, scale } = TaskTime::fit(task)?;
    positive("predicted latency", scale * tail_factor(probability, fanout, shape)?)
}

/// As [`predict`], for a job with so many tasks of each of several kinds.
pub fn predict_heterogeneous(tasks: &[(Moments, usize)], probability: f64) -> Result<f64, Error> {
    check(probability, tasks.iter().map(|(_, count)| *count).max().unwrap_or(0))?;
    let fit = |&(task, count)| Ok((TaskTime::fit(task)?, count as f64));
    let tasks = tasks.iter().map(fit).collect::<Result<Vec<_>, _>>()?;
    let is_enough = |latency| {
        let in_time = tasks.iter().map(|(task, count)| count * task.ln_share_within(latency));
        in_time.sum::<f64>() >= probability.ln()
    };
    boundary(f64::MAX, 0.0, is_enough).ok_or(Error::NotPositive("predicted latency"))
}

/// The moments of tasks of this `shape` with which a job of `fanout` tasks just meets its SLO.
pub fn budget(latency: f64, probability: f64, fanout: usize, shape: f64) -> Result<Moments, Error> {
    let scale = positive("latency", latency)? / tail_factor(probability, fanout, shape)?;
    let moments = TaskTime { shape, scale }.moments();
    positive("budget's variance", moments.variance).map(|_| moments)
}

/// The shape whose variance ÷ mean² is `cv2`.
pub fn shape(cv2: f64) -> Result<f64, Error> {
    const SHAPES: (f64, f64) = (1e-6, 1e15);
    // The ratio falls as the shape grows.
    let is_wide_enough = |shape| harmonic_squares(shape) / harmonic(shape).powi(2) >= cv2;
    let shape = boundary(SHAPES.0, SHAPES.1, is_wide_enough);
    shape.filter(|shape| *shape < SHAPES.1).ok_or(Error::Spread(cv2))
}

/// The moments of the slowest of `nodes` independent M/M/1 queues (JADE, section III-B).
pub fn max_moments(service_time: f64, rate: f64, nodes: usize) -> Result<Moments, Error> {
    let load = rate * positive("service time", service_time)?;
    if !(0.0..1.0).contains(&load) {
        return Err(Error::Unstable(load));
    }
    let shape = positive("fan-out", nodes as f64)?;
    Ok(TaskTime { shape, scale: service_time / (1.0 - load) }.moments())
}

impl Moments {
    /// JADE's test of a task against its budget: neither moment is larger.
    ///
    /// It is unsafe, since a smaller mean with the same variance has a longer tail. Decisions use
    /// [`predict`].
    pub fn is_within(&self, budget: &Self) -> bool {
        self.mean <= budget.mean && self.variance <= budget.variance
    }
}

impl TaskTime {
    /// The distribution that has these moments.
    pub fn fit(task: Moments) -> Result<Self, Error> {
        let mean = positive("mean", task.mean)?;
        let shape = shape(positive("variance", task.variance)? / mean / mean)?;
        Ok(Self { shape, scale: mean / harmonic(shape) })
    }

    /// The mean βH(α) and the variance β²H₂(α).
    pub fn moments(&self) -> Moments {
        Moments {
            mean: self.scale * harmonic(self.shape),
            variance: self.scale.powi(2) * harmonic_squares(self.shape),
        }
    }

    /// ln G(time).
    fn ln_share_within(&self, time: f64) -> f64 {
        self.shape * (-(-time / self.scale).exp()).ln_1p()
    }
}

/// A job's quantile in units of β: −ln(1 − p^(1/(Nα))).
fn tail_factor(probability: f64, fanout: usize, shape: f64) -> Result<f64, Error> {
    check(probability, fanout)?;
    let parts = fanout as f64 * positive("shape", shape)?;
    // Each form loses its digits where the other keeps them.
    Ok(match probability.powf(parts.recip()) {
        in_time if in_time < 0.5 => -(-in_time).ln_1p(),
        _ => -allowance(probability, parts).ln(),
    })
}

fn check(probability: f64, fanout: usize) -> Result<(), Error> {
    positive("fan-out", fanout as f64)?;
    (0.0 < probability && probability < 1.0).then_some(()).ok_or(Error::Probability)
}

fn positive(name: &'static str, number: f64) -> Result<f64, Error> {
    (number > 0.0 && number.is_finite()).then_some(number).ok_or(Error::NotPositive(name))
}
