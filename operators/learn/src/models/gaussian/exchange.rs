//! To and from `linfa_bayes::GaussianNb`, whose fields can be reached only through serde.

use std::collections::HashMap;

use ndarray::Array1;
use serde::{Deserialize, Serialize};

use super::{Class, GaussianNb, Moments, Smoothing};
use crate::{Model, Refused, Target, decode, encode};

/// A class as linfa-bayes keeps it, field for field.
#[derive(Serialize, Deserialize)]
struct LinfaClass {
    rows: usize,
    prior: f64,
    means: Array1<f64>,
    smoothed_variances: Array1<f64>,
}

impl GaussianNb {
    /// Takes on a model that linfa fitted with its default smoothing, to go on learning and merge.
    pub fn from_linfa<L>(model: &linfa_bayes::GaussianNb<f64, L>) -> Result<Self, Refused>
    where
        L: Target + linfa::Label + Serialize + for<'a> Deserialize<'a>,
    {
        let fitted: Vec<(L, LinfaClass)> = decode(&encode(model))?;
        let width = fitted.first().map_or(0, |(_, class)| class.means.len());
        let rows: usize = fitted.iter().map(|(_, class)| class.rows).sum();
        let mut imported = Self::new(width).with_smoothing(Smoothing::Largest);
        for (label, LinfaClass { prior, means, smoothed_variances, .. }) in fitted {
            let features = means.into_iter().zip(smoothed_variances);
            let features = features.map(|(mean, variance)| Moments { mean, variance }).collect();
            *imported.entry(&label.to_label()) = Class { weight: prior * rows as f64, features };
        }
        let mut classes = imported.classes.clone();
        let floors = Vec::from_iter(imported.pooled(classes.clone()).floors());
        for (moments, floor) in
            classes.iter_mut().flat_map(|c| c.1.features.iter_mut().zip(&floors))
        {
            moments.variance = (moments.variance - floor).max(0.0);
        }
        imported.pooled(classes).checked(width)
    }

    /// A linfa model that predicts as this one does. Its counts of rows are rounded up.
    pub fn to_linfa<L>(&self) -> Result<linfa_bayes::GaussianNb<f64, L>, Refused>
    where
        L: Target + linfa::Label + Serialize + for<'a> Deserialize<'a>,
    {
        if self.classes.is_empty() {
            return Err(Refused::Row("linfa cannot hold a model that has seen no rows"));
        }
        // A feature that is skipped here gets the same spread in every class, which cancels out.
        let floors = Vec::from_iter(self.floors());
        let smoothed = |(moments, floor): (&Moments, &f64)| match *floor < Smoothing::SMALLEST {
            true => 1.0,
            false => moments.variance + floor,
        };
        let mut exported = HashMap::new();
        for (label, Class { weight, features }) in &self.classes {
            let class = LinfaClass {
                rows: weight.ceil() as usize,
                prior: weight / self.weight(),
                means: features.iter().map(|moments| moments.mean).collect(),
                smoothed_variances: features.iter().zip(&floors).map(smoothed).collect(),
            };
            exported.insert(L::from_label(label).ok_or(Refused::Label)?, class);
        }
        decode(&encode(&exported))
    }
}
