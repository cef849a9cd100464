//! A Gaussian model as bytes: exact for the disk, and at a third of the size for the network.

use serde::{Deserialize, Serialize};

use super::{Class, GaussianNb, Moments, Smoothing};
use crate::{Label, Refused, decode, encode};

#[derive(Serialize, Deserialize)]
enum Saved {
    Exact {
        overall: Class,
        classes: Vec<(Label, Class)>,
    },
    Rounded {
        /// The features that do not vary, with their values. Rounded, they would seem to
        /// vary between nodes.
        constants: Vec<(usize, f64)>,
        /// Each class's weight, and its moments of the other features.
        classes: Vec<(Label, f32, Vec<Rounded>)>,
    },
}

/// Moments to within 1/256 of the standard deviation, whatever their scale. Most take four bytes.
#[derive(Serialize, Deserialize)]
struct Rounded {
    /// The others count steps of two to this power.
    exponent: i16,
    deviation: u8,
    /// The low byte stands apart, so that the rest is usually small enough for one more.
    mean: (i64, u8),
}

pub(super) fn save(model: &GaussianNb) -> Vec<u8> {
    encode(&Saved::Exact { overall: model.overall.clone(), classes: model.classes.clone() })
}

pub(super) fn pack(model: &GaussianNb) -> Vec<u8> {
    let overall = &model.overall.features;
    let is_constant = |overall: &Moments| overall.variance * Smoothing::SHARE < Smoothing::SMALLEST;
    let constants = overall.iter().enumerate().filter(|(_, moments)| is_constant(moments));
    let class = |(label, class): &(Label, Class)| {
        let varied = class.features.iter().zip(overall).filter(|(_, all)| !is_constant(all));
        let rounded =
            varied.map(|(ours, all)| Rounded::new(*ours, all.variance * Smoothing::SHARE));
        (label.clone(), class.weight as f32, rounded.collect())
    };
    encode(&Saved::Rounded {
        constants: constants.map(|(feature, moments)| (feature, moments.mean)).collect(),
        classes: model.classes.iter().map(class).collect(),
    })
}

pub(super) fn load(like: &GaussianNb, bytes: &[u8]) -> Result<GaussianNb, Refused> {
    let model = match decode(bytes)? {
        Saved::Exact { overall, classes } => {
            GaussianNb { smoothing: like.smoothing, overall, classes }
        }
        Saved::Rounded { constants, classes } => {
            let class = |(label, weight, rounded): (Label, f32, Vec<Rounded>)| {
                let features = unround(&constants, &rounded, like.width()).ok_or(Refused::Shape)?;
                Ok((label, Class { weight: weight.into(), features }))
            };
            like.pooled(classes.into_iter().map(class).collect::<Result<_, _>>()?)
        }
    };
    model.checked(like.width())
}

impl GaussianNb {
    pub(super) fn checked(self, width: usize) -> Result<Self, Refused> {
        let is_sound = self.overall.is_sound(width)
            && self.classes.is_sorted_by(|a, b| a.0 < b.0)
            && self.classes.iter().all(|(_, class)| class.weight > 0.0 && class.is_sound(width));
        is_sound.then_some(self).ok_or(Refused::Shape)
    }
}

fn unround(constants: &[(usize, f64)], varied: &[Rounded], width: usize) -> Option<Vec<Moments>> {
    (constants.len() + varied.len() == width).then_some(())?;
    let (mut constants, mut varied) = (constants.iter().peekable(), varied.iter());
    let moments = |feature| match constants.next_if(|constant| constant.0 == feature) {
        Some((_, mean)) => Some(Moments { mean: *mean, variance: 0.0 }),
        None => varied.next().map(Rounded::moments),
    };
    (0..width).map(moments).collect()
}

impl Rounded {
    fn new(Moments { mean, variance }: Moments, floor: f64) -> Self {
        // No step is finer than a float's own last digit.
        let step = ((variance + floor).sqrt() / 255.0).max(mean.abs() * f64::EPSILON);
        let exponent = step.log2().ceil() as i16;
        let steps = |number: f64| (number / f64::from(exponent).exp2()).round();
        let (mean, deviation) = (steps(mean) as i64, steps(variance.sqrt()) as u8);
        Self { exponent, deviation, mean: (mean >> 8, mean as u8) }
    }

    fn moments(&self) -> Moments {
        let step = f64::from(self.exponent).exp2();
        let mean = (self.mean.0 as f64 * 256.0 + f64::from(self.mean.1)) * step;
        Moments { mean, variance: (f64::from(self.deviation) * step).powi(2) }
    }
}
