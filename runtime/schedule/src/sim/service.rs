//! Random service times.

use std::f64::consts::SQRT_2;

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};
use rand_pcg::Pcg64Mcg;

use super::{Error, check};
use crate::maths::boundary;

/// The distribution of the time that a pod spends on a subtask.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ServiceTime {
    /// The mean.
    pub mean: f64,
    /// σ of a lognormal time, or none for an exponential one.
    pub sigma: Option<f64>,
}

impl ServiceTime {
    /// The time within which service ends with `probability`.
    pub fn quantile(&self, probability: f64) -> f64 {
        let is_enough = |time| self.exceeds(time) <= 1.0 - probability;
        boundary(f64::MAX, 0.0, is_enough).unwrap_or(f64::MAX)
    }

    pub(super) fn sample(&self, random: &mut Pcg64Mcg) -> f64 {
        let Some(sigma) = self.sigma else { return self.mean * exponential(random) };
        let normal: f64 = random.sample(StandardNormal);
        self.mean * (sigma * (normal - sigma / 2.0)).exp()
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        check("the service time", self.mean, 1e-6, 100.0)?;
        check("sigma", self.sigma.unwrap_or(0.0), 0.0, 3.0)
    }

    /// The probability that service takes longer than `time`.
    fn exceeds(&self, time: f64) -> f64 {
        match self.sigma {
            None => (-time / self.mean).exp(),
            Some(sigma) => {
                libm::erfc(((time / self.mean).ln() / sigma + sigma / 2.0) / SQRT_2) / 2.0
            }
        }
    }
}

/// An exponential time of mean 1.
pub(super) fn exponential(random: &mut Pcg64Mcg) -> f64 {
    random.sample(Exp1)
}
