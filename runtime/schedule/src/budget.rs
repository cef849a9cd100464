//! A job's SLO, and each tier's share of it.

use std::{fmt, str::FromStr, time::Duration};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

/// A tail-latency objective: this share of jobs ends within this time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Slo {
    percentile: f64,
    latency: Duration,
}

impl Slo {
    /// `percentile` jobs in 100 end within `latency`.
    pub fn new(percentile: f64, latency: Duration) -> Result<Self, String> {
        if !(0.0 < percentile && percentile < 100.0) {
            return Err(format!("a percentile must be above 0 and below 100, not {percentile}"));
        }
        if !SignedDuration::try_from(latency).is_ok_and(|latency| latency.is_positive()) {
            return Err(format!("an SLO cannot have a latency of {latency:?}"));
        }
        Ok(Self { percentile, latency })
    }

    /// 99 jobs in 100 end within `latency`.
    pub fn p99(latency: Duration) -> Self {
        Self { percentile: 99.0, latency }
    }

    /// The percentile, above 0 and below 100.
    pub fn percentile(&self) -> f64 {
        self.percentile
    }

    /// The percentile as a share of 1.
    pub fn probability(&self) -> f64 {
        self.percentile / 100.0
    }

    /// The time within which that share of jobs ends.
    pub fn latency(&self) -> Duration {
        self.latency
    }
}

impl Default for Slo {
    fn default() -> Self {
        Self::p99(Duration::from_millis(200))
    }
}

impl FromStr for Slo {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = || {
            let (percentile, latency) = text.strip_prefix(['p', 'P'])?.split_once('=')?;
            let latency = SignedDuration::from_str(latency.trim()).ok()?.try_into().ok()?;
            Some((percentile.trim().parse().ok()?, latency))
        };
        let malformed = || format!("{text:?} is not an SLO, such as p99=200ms or p99.9=1s");
        let (percentile, latency) = parts().ok_or_else(malformed)?;
        Self::new(percentile, latency)
    }
}

impl TryFrom<String> for Slo {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Slo> for String {
    fn from(slo: Slo) -> Self {
        slo.to_string()
    }
}

impl fmt::Display for Slo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "p{}={:?}", self.percentile, self.latency)
    }
}

/// What a tier may spend on its part of a job.
///
/// It holds durations from the moment of receipt, never clock times, so hosts need not agree on those.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// The SLO's whole latency.
    objective: Duration,
    /// What is left of it.
    latency: Duration,
    /// The probability with which this part must end within `latency`.
    probability: f64,
    /// How many such parts the whole job has, if every tier forks alike.
    fanout: usize,
    /// How far ahead of its deadline to queue this part, as a share of `objective`.
    boost: f64,
    timeout: Duration,
}

impl Budget {
    /// The longest that a job may take.
    pub const MAX_TIMEOUT: Duration = Duration::from_hours(1);
    pub(crate) const MIN_BOOST: f64 = -0.5;
    pub(crate) const MAX_BOOST: f64 = 1.0;

    /// The budget of a whole job.
    pub fn new(slo: Slo, timeout: Duration) -> Self {
        let (latency, probability) = (slo.latency, slo.probability());
        Self { objective: latency, latency, probability, fanout: 1, boost: 0.0, timeout }
    }

    /// The whole latency of the job's SLO.
    pub fn objective(&self) -> Duration {
        self.objective.min(Self::MAX_TIMEOUT)
    }

    /// What is left of the SLO's latency.
    pub fn latency(&self) -> Duration {
        self.latency.min(self.objective())
    }

    /// The probability with which this part must end in time, above 0 and below 1.
    pub fn probability(&self) -> f64 {
        within(self.probability, f64::EPSILON, 1.0 - f64::EPSILON)
    }

    /// When to stop waiting, and answer with what there is.
    pub fn timeout(&self) -> Duration {
        self.timeout.min(Self::MAX_TIMEOUT)
    }

    /// The same, with a timeout of at most `longest`.
    pub fn within(self, longest: Duration) -> Self {
        Self { timeout: self.timeout.min(longest), ..self }
    }

    /// The budget of each of `fanout` parts that start after `elapsed`.
    ///
    /// A job ends with its slowest part. If `fanout` independent parts are each in time with
    /// probability p^(1/fanout), all are with probability p (Rosenkrantz et al., JADE).
    ///
    /// Parts time out a tenth sooner, so that a partial answer still has time to come up.
    pub fn split(&self, fanout: usize, elapsed: Duration) -> Self {
        Self {
            latency: self.latency().saturating_sub(elapsed),
            probability: self.probability().powf((fanout.max(1) as f64).recip()),
            fanout: self.fanout.saturating_mul(fanout.max(1)),
            timeout: self.timeout().saturating_sub(elapsed) / 10 * 9,
            ..*self
        }
    }

    /// The probability with which this part may be late.
    pub(crate) fn allowance(&self) -> f64 {
        1.0 - self.probability()
    }

    pub(crate) fn fanout(&self) -> f64 {
        self.fanout.max(1) as f64
    }

    pub(crate) fn boost(&self) -> f64 {
        within(self.boost, Self::MIN_BOOST, Self::MAX_BOOST)
    }

    pub(crate) fn with_latency(self, latency: Duration) -> Self {
        Self { latency, ..self }
    }

    pub(crate) fn with_boost(self, boost: f64) -> Self {
        Self { boost, ..self }
    }
}

/// Clamps a number that another host sent, which may be NaN.
fn within(number: f64, low: f64, high: f64) -> f64 {
    number.max(low).min(high)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn slos_read_as_they_print_and_nonsense_is_refused() {
        assert_eq!("p99.9=1.5s".parse::<Slo>().unwrap().to_string(), "p99.9=1.5s");
        assert_eq!("p99=200ms".parse(), Ok(Slo::default()));
        for text in ["p100=1s", "p0=1s", "p99=0s", "p99=-1s", "99=1s", "p99", "pNaN=1s"] {
            assert!(text.parse::<Slo>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_slo_travels_as_its_text() {
        for latency in [Duration::from_nanos(1), Duration::from_nanos(50_001), MS * 86_400_001] {
            let slo = Slo::new(99.95, latency).unwrap();
            assert_eq!(serde_json::to_value(slo).unwrap(), slo.to_string());
            assert_eq!(serde_json::from_value::<Slo>(slo.to_string().into()).unwrap(), slo);
        }
    }

    #[test]
    fn numbers_that_are_not_numbers_are_read_as_ones_in_range() {
        let job = Budget::new(Slo::default(), MS);
        let budget = Budget { probability: f64::NAN, boost: f64::NAN, ..job };
        assert!(budget.probability() > 0.0 && budget.boost().is_finite());
    }

    #[test]
    fn two_tiers_of_parts_together_keep_the_jobs_probability() {
        let job = Budget::new(Slo::p99(200 * MS), 1000 * MS);
        let subtask = job.split(3, 10 * MS).split(20, 5 * MS);
        assert!((subtask.probability.powi(60) - 0.99).abs() < 1e-12);
        assert_eq!(subtask.latency, 185 * MS);
        assert!(subtask.timeout() < job.split(3, 10 * MS).timeout() - 5 * MS);
    }
}
