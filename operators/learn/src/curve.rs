//! How accuracy falls as a model ages.

use std::ops::Range;

use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
use nalgebra::{DVector, Dyn, OMatrix, Owned, RowVector4, U4, Vector4};
use statrs::statistics::Statistics;

/// The paper's characteristic function, equation 3: a + (b − a) / (1 + (age / c)^d).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Curve {
    /// a: the accuracy that an old model tends to.
    pub stale: f64,
    /// b: the accuracy at age 0.
    pub fresh: f64,
    /// c: the age at which half the fall is done. The paper calls it TOI.
    pub midpoint: f64,
    /// d: how sudden the fall is. The paper calls it SCF.
    pub steepness: f64,
}

/// An age, which is positive, and an accuracy.
type Point = (f64, f64);

impl Curve {
    /// A model that never goes stale.
    pub const FLAT: Self = Self { stale: 1.0, fresh: 1.0, midpoint: 1.0, steepness: 1.0 };

    /// The least-squares curve whose accuracies lie from 0 to 1. It takes at least four points.
    pub fn fit(points: &[Point]) -> Option<Self> {
        Self::fit_within(points, true)
    }

    /// The least-squares curve, with no bounds on its accuracies.
    pub fn fit_unbounded(points: &[Point]) -> Option<Self> {
        Self::fit_within(points, false)
    }

    /// The accuracy at an age.
    pub fn at(&self, age: f64) -> f64 {
        self.stale + (self.fresh - self.stale) * self.left(age)
    }

    /// The age at which accuracy falls fastest. It is not the midpoint, and with a steepness of 1
    /// or less there is none: the fall only slows.
    pub fn inflection(&self) -> Option<f64> {
        let d = self.steepness;
        (d > 1.0).then(|| self.midpoint * ((d - 1.0) / (d + 1.0)).powf(d.recip()))
    }

    /// The change of accuracy per tick at the midpoint.
    pub fn slope_at_midpoint(&self) -> f64 {
        (self.stale - self.fresh) * self.steepness / (4.0 * self.midpoint)
    }

    /// The sum of its squared errors.
    pub fn squared_error(&self, points: &[Point]) -> f64 {
        points.iter().map(|(age, accuracy)| (self.at(*age) - accuracy).powi(2)).sum()
    }

    /// R²: the share of the accuracies' variance that it accounts for.
    pub fn explained_variance(&self, points: &[Point]) -> f64 {
        let total = points.iter().map(|point| point.1).population_variance() * points.len() as f64;
        if total > 0.0 { 1.0 - self.squared_error(points) / total } else { 0.0 }
    }

    /// Its integral, by Simpson's rule.
    pub(crate) fn area(&self, ages: Range<f64>) -> f64 {
        const PANELS: u32 = 32;
        let width = (ages.end - ages.start) / f64::from(PANELS);
        let at = |panel: f64| self.at(ages.start + panel * width);
        let inner = (0..PANELS).map(f64::from).map(|panel| 2.0 * at(panel) + 4.0 * at(panel + 0.5));
        (inner.sum::<f64>() - at(0.0) + at(PANELS.into())) * width / 6.0
    }

    /// The share of the fall that is still to come.
    fn left(&self, age: f64) -> f64 {
        (1.0 + (age / self.midpoint).powf(self.steepness)).recip()
    }

    /// The error has flat valleys and several minima, so the search starts from several curves.
    fn fit_within(points: &[Point], is_bounded: bool) -> Option<Self> {
        let [(_, fresh), _, .., _, (_, stale)] = *points else { return None };
        let level = |accuracy: f64| match is_bounded {
            true => (2.0 * accuracy - 1.0).clamp(-0.99, 0.99).asin(),
            false => accuracy,
        };
        let midpoints = [1, 2, 3].map(|quarter| points[points.len() * quarter / 4].0);
        let starts = midpoints.into_iter().flat_map(|c| [0.5, 2.0, 8.0].map(|d: f64| (c, d)));
        let fits = starts.map(|(midpoint, steepness)| {
            let parameters =
                Vector4::new(level(stale), level(fresh), midpoint.ln(), steepness.ln());
            LevenbergMarquardt::new().minimize(Fitting { points, parameters, is_bounded }).0.curve()
        });
        let fits = fits.map(|curve| (curve, curve.squared_error(points)));
        let sound =
            fits.filter(|(c, error)| error.is_finite() && (c.midpoint * c.steepness).is_normal());
        sound.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(curve, _)| curve)
    }
}

/// The parameters are free: c and d by their logarithms, and bounded accuracies as angles.
struct Fitting<'a> {
    points: &'a [Point],
    parameters: Vector4<f64>,
    is_bounded: bool,
}

impl Fitting<'_> {
    /// An accuracy, and its derivative by its parameter.
    fn level(&self, index: usize) -> (f64, f64) {
        let free = self.parameters[index];
        if self.is_bounded { ((1.0 + free.sin()) / 2.0, free.cos() / 2.0) } else { (free, 1.0) }
    }

    fn curve(&self) -> Curve {
        let (midpoint, steepness) = (self.parameters[2].exp(), self.parameters[3].exp());
        Curve { stale: self.level(0).0, fresh: self.level(1).0, midpoint, steepness }
    }
}

impl LeastSquaresProblem<f64, Dyn, U4> for Fitting<'_> {
    type ResidualStorage = Owned<f64, Dyn>;
    type JacobianStorage = Owned<f64, Dyn, U4>;
    type ParameterStorage = Owned<f64, U4>;

    fn set_params(&mut self, parameters: &Vector4<f64>) {
        self.parameters = *parameters;
    }

    fn params(&self) -> Vector4<f64> {
        self.parameters
    }

    fn residuals(&self) -> Option<DVector<f64>> {
        let curve = self.curve();
        Some(Vec::from_iter(self.points.iter().map(|(age, y)| curve.at(*age) - y)).into())
    }

    fn jacobian(&self) -> Option<OMatrix<f64, Dyn, U4>> {
        let curve = self.curve();
        let row = |(age, _): &Point| {
            let left = curve.left(*age);
            let pace = (curve.fresh - curve.stale) * left * (1.0 - left) * curve.steepness;
            let levels = [(1.0 - left) * self.level(0).1, left * self.level(1).1];
            RowVector4::new(levels[0], levels[1], pace, -pace * (age / curve.midpoint).ln())
        };
        Some(OMatrix::<f64, Dyn, U4>::from_rows(&Vec::from_iter(self.points.iter().map(row))))
    }
}
