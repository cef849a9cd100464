//! The metrics for non-stationarity of Aral and Brandic, section 4.

use std::{f64::consts::GOLDEN_RATIO, num::NonZeroUsize, ops::Range};

use crate::{Curve, Design, Label, Model, label::smape_accuracy, svr::Svr};

/// How a stream's drift is measured. One start is too noisy, so scores are averaged over many.
#[derive(Debug, Clone, Copy)]
pub struct Study {
    /// The rows that a model is trained on before it is frozen.
    pub window: NonZeroUsize,
    /// The greatest age, in rows, at which it is scored.
    pub oldest: NonZeroUsize,
}

/// How fast models of a stream go stale. Accuracies are from 0 to 1.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Drift {
    /// A frozen model's mean accuracy at each age.
    pub points: Vec<(f64, f64)>,
    /// The curve through them. Its steepness is the paper's SCF, and its midpoint the TOI.
    pub curve: Curve,
    /// COU: the relative gain in accuracy from an update, for each row since the last.
    pub contribution_of_updates: f64,
    /// DSD: the accuracy lost with each window of older rows that is added to the training.
    pub depreciation_by_stale_data: f64,
    /// How many starts were averaged.
    pub starts: usize,
}

/// A frozen model's accuracy on the row with an index.
type Scorer<'a> = Box<dyn Fn(usize) -> f64 + 'a>;

impl Study {
    /// DSD compares training on one window with training on so many.
    const WINDOWS: usize = 4;
    /// And scores both on so many rows.
    const SCORED_ROWS: usize = 8;
    const LAGS: usize = 5;

    /// The drift of the design's model, on rows that it takes.
    pub fn of_model<F: AsRef<[f64]>>(
        &self,
        design: &Design,
        rows: &[(F, Label)],
    ) -> Result<Drift, String> {
        self.measure(rows.len(), 4000, |training| {
            let mut model = design.empty.clone();
            for (features, label) in &rows[training] {
                model.learn(features.as_ref(), label).map_err(|refused| refused.to_string())?;
            }
            Ok(Box::new(move |row| {
                let (features, label) = &rows[row];
                model.predict(features.as_ref()).map_or(0.0, |prediction| prediction.credit(label))
            }))
        })
    }

    /// The drift of the paper's forecast: SVR on five lags, which foresees `points` values from its
    /// own output. Accuracy is one minus their SMAPE.
    pub fn of_forecast(&self, series: &[f64], points: NonZeroUsize) -> Result<Drift, String> {
        if self.window.get() <= Self::LAGS {
            return Err(format!("the window needs more than {} rows", Self::LAGS));
        }
        self.measure(series.len().saturating_sub(points.get() - 1), 200, |training| {
            let svr = Svr::fit(&series[training], Self::LAGS).ok_or("SVR found no solution")?;
            Ok(Box::new(move |first| {
                let mut known = series[first - Self::LAGS..first].to_vec();
                let mut foresee = |actual: &f64| {
                    known.push(svr.next(&known));
                    smape_accuracy(known[known.len() - 1], *actual)
                };
                series[first..][..points.get()].iter().map(&mut foresee).sum::<f64>()
                    / points.get() as f64
            }))
        })
    }

    fn measure<'a>(
        &self,
        rows: usize,
        most_starts: usize,
        train: impl Fn(Range<usize>) -> Result<Scorer<'a>, String>,
    ) -> Result<Drift, String> {
        let (window, ages) = (self.window.get(), self.ages());
        let (before, after) =
            (window.saturating_mul(Self::WINDOWS), self.oldest.get().max(Self::SCORED_ROWS));
        let needed = before.saturating_add(after);
        let room = (rows + 1).checked_sub(needed).filter(|room| *room > 0).ok_or_else(|| {
            format!("it has {rows} usable rows, and this window and age need {needed}")
        })?;
        let starts = room.min(most_starts);
        let (mut accuracies, mut loss) = (vec![0.0; ages.len()], 0.0);
        for index in 0..starts {
            // Evenly spaced starts could all fall on one hour of the day.
            let spread = (index as f64 + (index as f64 * GOLDEN_RATIO).fract()) / starts as f64;
            let start = before + (spread * room as f64) as usize;
            let (recent, long) = (train(start - window..start)?, train(start - before..start)?);
            for (sum, age) in accuracies.iter_mut().zip(&ages) {
                *sum += recent(start + age - 1) / starts as f64;
            }
            loss +=
                (start..start + Self::SCORED_ROWS).map(|row| recent(row) - long(row)).sum::<f64>();
        }
        let points: Vec<_> = ages.iter().map(|age| *age as f64).zip(accuracies).collect();
        let curve = Curve::fit(&points).ok_or("a curve needs ages up to at least 4")?;
        // An update brings back the accuracy of the youngest model.
        let gain =
            |(age, stale): &(f64, f64)| (points[0].1 - stale) / stale.max(0.01) / (age - 1.0);
        Ok(Drift {
            contribution_of_updates: points[1..].iter().map(gain).sum::<f64>()
                / (points.len() - 1) as f64,
            depreciation_by_stale_data: loss
                / (starts * Self::SCORED_ROWS * (Self::WINDOWS - 1)) as f64,
            points,
            curve,
            starts,
        })
    }

    /// Each about a fifth more than the last.
    fn ages(&self) -> Vec<usize> {
        let oldest = self.oldest.get();
        let next =
            |age: &usize| (*age < oldest).then(|| oldest.min(age.saturating_add(age.div_ceil(5))));
        std::iter::successors(Some(1), next).collect()
    }
}
