//! Linear regression from statistics that merge.

use std::sync::OnceLock;

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use crate::{
    BuildModel, Label, Model, Prediction, Refused, check_features, decode, encode,
    model::{MAX_MAGNITUDE, NEGLIGIBLE_WEIGHT},
};

/// A fit takes time in proportion to the cube of this.
const MAX_FEATURES: usize = 256;
/// More rows than any stream has. It keeps the sums of loaded statistics finite.
const MAX_WEIGHT: f64 = 1e30;
/// A feature that varies by less than this share of its mean varies only by rounding.
const ROUNDING: f64 = 1e-14;

/// Ridge regression on standardised features, with an intercept that is not penalised.
///
/// It predicts as scikit-learn's `StandardScaler` followed by `Ridge(alpha=1)` does, so a feature's
/// unit and offset do not matter. The penalty weighs as much as one row.
#[derive(Debug, Clone)]
pub struct Ridge {
    moments: Moments,
    /// Fitted at the first prediction after a change.
    slopes: OnceLock<Vec<f64>>,
}

/// The first two moments of the columns: the features, and then the label.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Moments {
    weight: f64,
    means: Vec<f64>,
    /// Sums of products of deviations from the means, as a lower triangle, row by row. Raw sums
    /// of products would lose a feature with a large offset to cancellation.
    products: Vec<f64>,
}

impl Ridge {
    /// A model of so many features that has seen no rows.
    pub fn new(features: usize) -> Self {
        let (means, products) = (vec![0.0; features + 1], vec![0.0; triangle(features + 1)]);
        Moments { weight: 0.0, means, products }.into()
    }

    /// Learns a row that is known to be sound, as if it were `weight` rows.
    pub(crate) fn learn_weighted(&mut self, features: &[f64], label: f64, weight: f64) {
        if weight > NEGLIGIBLE_WEIGHT {
            self.change().pool(weight, features.iter().chain([&label]));
        }
    }

    fn features(&self) -> usize {
        self.moments.means.len() - 1
    }

    /// The moments, for a change that makes the fit stale.
    fn change(&mut self) -> &mut Moments {
        self.slopes.take();
        &mut self.moments
    }
}

impl Model for Ridge {
    fn learn(&mut self, features: &[f64], label: &Label) -> Result<(), Refused> {
        check_features(features, self.features())?;
        label.check()?;
        self.learn_weighted(features, label.number().ok_or(Refused::Label)?, 1.0);
        Ok(())
    }

    fn predict(&self, features: &[f64]) -> Result<Prediction, Refused> {
        check_features(features, self.features())?;
        let Moments { weight, means, .. } = &self.moments;
        let slopes = self.slopes.get_or_init(|| self.moments.slopes());
        let terms = features.iter().zip(means).zip(slopes);
        let shift: f64 = terms.map(|((feature, mean), slope)| (feature - mean) * slope).sum();
        let estimate = means[self.features()] + shift;
        let is_known = *weight > 0.0 && estimate.abs() < MAX_MAGNITUDE;
        Ok(if is_known { Prediction::Number(estimate) } else { Prediction::Unknown })
    }

    fn merge(&mut self, other: &Self) {
        let Moments { weight, means, products } = &other.moments;
        if *weight > 0.0 {
            let own = self.change();
            own.pool(*weight, means);
            own.products.iter_mut().zip(products).for_each(|(own, other)| *own += other);
        }
    }

    fn fade(&mut self, share: f64) {
        if self.weight() * share < NEGLIGIBLE_WEIGHT {
            *self = Self::new(self.features());
            return;
        }
        let moments = self.change();
        moments.weight *= share;
        moments.products.iter_mut().for_each(|product| *product *= share);
    }

    fn weight(&self) -> f64 {
        self.moments.weight
    }

    fn save(&self) -> Vec<u8> {
        encode(&self.moments)
    }

    fn load(&self, bytes: &[u8]) -> Result<Self, Refused> {
        let moments: Moments = decode(bytes)?;
        moments.is_sound(self.features() + 1).then(|| moments.into()).ok_or(Refused::Shape)
    }
}

impl BuildModel for Ridge {
    const NAME: &'static str = "ridge";
    const IS_REGRESSION: bool = true;

    fn build(features: usize) -> Result<Self, String> {
        if features > MAX_FEATURES {
            return Err(format!("ridge takes at most {MAX_FEATURES} features, not {features}"));
        }
        Ok(Self::new(features))
    }
}

impl From<Moments> for Ridge {
    fn from(moments: Moments) -> Self {
        Self { moments, slopes: OnceLock::new() }
    }
}

impl Moments {
    fn product(&self, one: usize, other: usize) -> f64 {
        self.products[triangle(one.max(other)) + one.min(other)]
    }

    /// Adds `weight` rows that all lie at `point`, by the pairwise update of Chan, Golub and LeVeque.
    fn pool<'a>(&mut self, weight: f64, point: impl IntoIterator<Item = &'a f64>) {
        let gaps = Vec::from_iter(point.into_iter().zip(&self.means).map(|(x, mean)| x - mean));
        let share = weight / (self.weight + weight);
        for (row, gap) in gaps.iter().enumerate() {
            let factor = gap * share * self.weight;
            let products = &mut self.products[triangle(row)..triangle(row + 1)];
            products.iter_mut().zip(&gaps).for_each(|(product, gap)| *product += factor * gap);
            self.means[row] += gap * share;
        }
        self.weight += weight;
    }

    /// Each feature's slope. Those that do not vary get none.
    fn slopes(&self) -> Vec<f64> {
        let label = self.means.len() - 1;
        let deviations = (0..label).map(|at| (at, (self.product(at, at) / self.weight).sqrt()));
        let varying = Vec::from_iter(
            deviations.filter(|(at, deviation)| *deviation > ROUNDING * self.means[*at].abs()),
        );
        // With very many rows, a penalty of one would be lost to rounding.
        let penalty = (self.weight * 1e-12).max(1.0);
        let normal = DMatrix::from_fn(varying.len(), varying.len(), |row, column| {
            let ((one, one_deviation), (other, other_deviation)) = (varying[row], varying[column]);
            let standardised = self.product(one, other) / one_deviation / other_deviation;
            if row == column { standardised + penalty } else { standardised }
        });
        let right = varying.iter().map(|(at, deviation)| self.product(*at, label) / deviation);
        let right = DVector::from_iterator(varying.len(), right);

        let mut slopes = vec![0.0; label];
        // Only loaded statistics that no rows could have given fail here. They predict the mean.
        if let Some(factors) = normal.cholesky() {
            for ((at, deviation), slope) in varying.iter().zip(&factors.solve(&right)) {
                slopes[*at] = slope / deviation;
            }
        }
        slopes
    }

    fn is_sound(&self, columns: usize) -> bool {
        let most = self.weight * 4.0 * MAX_MAGNITUDE * MAX_MAGNITUDE;
        (0.0..MAX_WEIGHT).contains(&self.weight)
            && check_features(&self.means, columns).is_ok()
            && (self.weight > 0.0 || self.means.iter().all(|mean| *mean == 0.0))
            && self.products.len() == triangle(columns)
            && self.products.iter().all(|product| product.abs() <= most)
            && (0..columns).all(|at| self.product(at, at) >= 0.0)
    }
}

/// How many cells the first `rows` of a lower triangle have.
const fn triangle(rows: usize) -> usize {
    rows * (rows + 1) / 2
}
