//! Forecasts of one series, a fixed number of steps ahead.

use std::{collections::VecDeque, sync::Arc};

use jadeflow_flow::Length;
use serde::{Deserialize, Serialize};

use super::{
    Series,
    blend::{Blend, MODELS},
    calibration::Calibration,
    grid::HOUR,
    row::{FEATURES, Row},
};
use crate::{Model, Prediction, Ridge};

/// Rows that are closer than this say much the same, so a faster series learns from only some.
const LESSON_SPACING: Length = Length::seconds(15 * 60);
/// The half-life of a model's rows.
const MODEL_MEMORY: Memory = Memory { hours: 4000.0, least_lessons: 1000.0 };
/// The half-life of the errors by which models are weighed.
const BLEND_MEMORY: Memory = Memory { hours: 500.0, least_lessons: 100.0 };
/// How far back the errors go that set prediction intervals.
const CALIBRATION_MEMORY: Memory = Memory { hours: 1000.0, least_lessons: 250.0 };
/// Errors within one lead of each other are alike, so intervals rest on at least so many leads.
const CALIBRATION_LEADS: f64 = 40.0;
/// Models are fitted again once this share of their rows is new.
const REFIT_SHARE: f64 = 0.02;
/// Rows that are off by more than so many usual errors weigh less, as with Huber's loss.
const HUBER_THRESHOLD: f64 = 1.5;
/// In scales, the furthest from the baseline that a model learns or estimates.
const MAX_OFFSET: f64 = 4.0;

/// One coming value.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    /// The estimate.
    pub value: f64,
    /// The lower and upper end of the prediction interval, once enough errors are known.
    pub bounds: Option<[f64; 2]>,
    /// The value at the same time on the latest known day.
    pub baseline: f64,
    /// Whether a model had a say. If not, the estimate is the baseline.
    pub is_modelled: bool,
}

pub(super) struct Forecaster<'a> {
    pub series: &'a Series,
    /// How many steps before its target each forecast is made.
    pub lead: i64,
    /// The statistics of this series' own lessons.
    pub statistics: Ridge,
    lessons_since_fit: f64,
    /// They stay as they are between fits.
    models: [Arc<Ridge>; MODELS],
    margins: Option<[f64; 2]>,
    waiting: VecDeque<Lesson>,
    blend: Blend,
    calibration: Calibration,
}

/// A forecast that waits for its outcome.
struct Lesson {
    target: i64,
    baseline: f64,
    scale: f64,
    features: [f64; FEATURES],
    /// Each model's offset from the baseline, in scales, and the offset that was forecast.
    estimates: [f64; MODELS],
    offset: f64,
}

/// A stretch of the past, which is longer for a series that is read seldom.
struct Memory {
    hours: f64,
    least_lessons: f64,
}

impl<'a> Forecaster<'a> {
    pub fn new(series: &'a Series, lead: i64, level: f64) -> Self {
        let lead_hours = lead as f64 * in_hours(series.step());
        let hours = CALIBRATION_MEMORY.hours.max(CALIBRATION_LEADS * lead_hours);
        let errors = Memory { hours, ..CALIBRATION_MEMORY }.lessons(series);
        Self {
            series,
            lead,
            statistics: Ridge::new(FEATURES),
            lessons_since_fit: 0.0,
            models: std::array::repeat(Arc::new(Ridge::new(FEATURES))),
            margins: None,
            waiting: VecDeque::new(),
            blend: Blend::new(BLEND_MEMORY.lessons(series)),
            calibration: Calibration::new(level, errors as usize),
        }
    }

    /// Forecasts a slot, if anything was known a lead before it. Targets must ascend.
    pub fn forecast(&mut self, target: i64) -> Option<Forecast> {
        let origin = target - self.lead;
        self.learn_until(origin);
        let Row { baseline, scale, features } = Row::new(self.series, origin, target)?;
        let Some(features) = features else { return Some(Forecast::baseline(baseline)) };

        let estimates = self.models.each_ref().map(|model| estimate(model, &features));
        let blended = self.blend.combine(estimates);
        let offset = blended.unwrap_or(0.0);
        if scale > 0.0 && is_lesson(self.series, target) {
            self.waiting.push_back(Lesson { target, baseline, scale, features, estimates, offset });
        }
        let has_been_negative = self.series.first_negative.is_some_and(|slot| slot <= origin);
        let floor = if has_been_negative { f64::MIN } else { 0.0 };
        let value_at = |offset: f64| (baseline + offset * scale).max(floor);
        Some(Forecast {
            value: value_at(offset),
            bounds: self.margins.map(|margins| margins.map(|margin| value_at(offset + margin))),
            baseline,
            is_modelled: blended.is_some(),
        })
    }

    /// Learns from the forecasts whose targets are known by slot `now`.
    pub fn learn_until(&mut self, now: i64) {
        while let Some(lesson) = self.waiting.pop_front_if(|lesson| lesson.target <= now) {
            let outcome = (self.series.get(lesson.target) - lesson.baseline) / lesson.scale;
            let error = outcome - lesson.offset;
            if !error.is_finite() {
                continue;
            }
            self.calibration.record(error);
            let outcome = outcome.clamp(-MAX_OFFSET, MAX_OFFSET);
            // `min` passes over the NaN that there is before any error.
            let weight = (HUBER_THRESHOLD * self.blend.usual_error() / error.abs()).min(1.0);
            self.blend.record(lesson.estimates, outcome);
            self.statistics.learn_weighted(&lesson.features, outcome, weight);
            self.lessons_since_fit += 1.0;
        }
    }

    /// Brings intervals and, if enough is new, models up to date. `fleet` includes this series.
    pub fn refit(&mut self, fleet: Option<&Arc<Ridge>>) {
        self.margins = self.calibration.margins();
        if self.lessons_since_fit < REFIT_SHARE * self.statistics.weight() {
            return;
        }
        let half_lives = self.lessons_since_fit / MODEL_MEMORY.lessons(self.series);
        self.statistics.fade(0.5_f64.powf(half_lives));
        self.lessons_since_fit = 0.0;

        let own = Arc::new(self.statistics.clone());
        self.models = match fleet.filter(|fleet| fleet.weight() > own.weight()) {
            None => std::array::repeat(own),
            Some(fleet) => {
                let mut halfway = Ridge::clone(fleet);
                halfway.fade(own.weight() / fleet.weight());
                halfway.merge(&own);
                [own, Arc::new(halfway), fleet.clone()]
            }
        };
    }
}

impl Forecast {
    pub(super) fn baseline(baseline: f64) -> Self {
        Self { value: baseline, bounds: None, baseline, is_modelled: false }
    }
}

/// Whether a forecaster learns from this slot.
pub(super) fn is_lesson(series: &Series, slot: i64) -> bool {
    // Steps of the golden ratio spread evenly, and fall in with no cycle of the load.
    let phase = (slot as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) as f64 / u64::MAX as f64;
    phase <= series.step().nanos() as f64 / LESSON_SPACING.nanos() as f64
}

/// A model's offset from the baseline. It is drawn towards zero while it has few rows a feature.
fn estimate(model: &Ridge, features: &[f64]) -> f64 {
    let Ok(Prediction::Number(offset)) = model.predict(features) else { return 0.0 };
    offset.clamp(-MAX_OFFSET, MAX_OFFSET) * model.weight() / (model.weight() + FEATURES as f64)
}

impl Memory {
    fn lessons(&self, series: &Series) -> f64 {
        (self.hours / in_hours(series.step().max(LESSON_SPACING))).max(self.least_lessons)
    }
}

fn in_hours(length: Length) -> f64 {
    length.nanos() as f64 / HOUR.nanos() as f64
}
