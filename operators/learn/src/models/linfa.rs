//! linfa's traits, for every built-in model.
//!
//! A model stands for its own parameters: `fit` goes on from a copy of it.

use linfa::{
    DatasetBase,
    dataset::AsSingleTargets,
    traits::{Fit, FitWith, PredictInplace},
};
use ndarray::{Array1, ArrayBase, Data, Ix2};

use crate::{Availability, Blended, CategoricalNb, GaussianNb, Label, Model, Refused, Ridge};

/// Why a linfa dataset could not be fitted.
#[derive(Debug, thiserror::Error)]
pub enum LinfaError {
    /// The row with this index was refused.
    #[error("row {0}: {1}")]
    Row(usize, Refused),
    /// The dataset is unsound.
    #[error(transparent)]
    Dataset(#[from] linfa::Error),
}

/// A type in which linfa datasets hold labels.
pub trait Target: Clone + Default {
    /// It, as a label.
    fn to_label(&self) -> Label;

    /// The label, if this type can hold it.
    fn from_label(label: &Label) -> Option<Self>;
}

impl Target for bool {
    fn to_label(&self) -> Label {
        Label::Boolean(*self)
    }

    fn from_label(label: &Label) -> Option<Self> {
        label.value().boolean()
    }
}

impl Target for f64 {
    fn to_label(&self) -> Label {
        Label::Number(*self)
    }

    fn from_label(label: &Label) -> Option<Self> {
        label.number()
    }
}

impl Target for usize {
    fn to_label(&self) -> Label {
        Label::Number(*self as f64)
    }

    fn from_label(label: &Label) -> Option<Self> {
        label.number().filter(|number| *number == *number as usize as f64).map(|n| n as usize)
    }
}

impl Target for String {
    fn to_label(&self) -> Label {
        self.as_str().into()
    }

    fn from_label(label: &Label) -> Option<Self> {
        Some(label.to_string())
    }
}

type Records<D> = ArrayBase<D, Ix2>;

fn fit<M: Model, D: Data<Elem = f64>, T: AsSingleTargets<Elem: Target>>(
    mut model: M,
    dataset: &DatasetBase<Records<D>, T>,
) -> Result<M, LinfaError> {
    let (records, targets) = (dataset.records(), dataset.as_single_targets());
    if records.nrows() != targets.len() {
        return Err(linfa::Error::MismatchedShapes(records.nrows(), targets.len()).into());
    }
    for (index, (row, target)) in records.rows().into_iter().zip(targets).enumerate() {
        let learned = model.learn(&row.to_vec(), &target.to_label());
        learned.map_err(|refused| LinfaError::Row(index, refused))?;
    }
    Ok(model)
}

/// linfa has no way to refuse a row, so one with no prediction keeps the target that it had.
fn predict<D: Data<Elem = f64>, L: Target>(model: &impl Model, x: &Records<D>, y: &mut Array1<L>) {
    for (row, target) in x.rows().into_iter().zip(y) {
        let label = model.predict(&row.to_vec()).ok().and_then(|prediction| prediction.label());
        if let Some(predicted) = label.as_ref().and_then(L::from_label) {
            *target = predicted;
        }
    }
}

macro_rules! linfa_traits {
    ($($model:ty),*) => {$(
        impl<D: Data<Elem = f64>, T: AsSingleTargets<Elem: Target>> Fit<Records<D>, T, LinfaError>
            for $model
        {
            type Object = Self;

            fn fit(&self, dataset: &DatasetBase<Records<D>, T>) -> Result<Self, LinfaError> {
                fit(self.clone(), dataset)
            }
        }

        impl<'a, D: Data<Elem = f64>, T: AsSingleTargets<Elem: Target>>
            FitWith<'a, Records<D>, T, LinfaError> for $model
        {
            type ObjectIn = Option<Self>;
            type ObjectOut = Self;

            fn fit_with(
                &self,
                model: Option<Self>,
                dataset: &'a DatasetBase<Records<D>, T>,
            ) -> Result<Self, LinfaError> {
                fit(model.unwrap_or_else(|| self.clone()), dataset)
            }
        }

        impl<D: Data<Elem = f64>, L: Target> PredictInplace<Records<D>, Array1<L>> for $model {
            fn predict_inplace(&self, x: &Records<D>, y: &mut Array1<L>) {
                predict(self, x, y);
            }

            fn default_target(&self, x: &Records<D>) -> Array1<L> {
                Array1::default(x.nrows())
            }
        }
    )*};
}

linfa_traits!(Availability, Blended, CategoricalNb, GaussianNb, Ridge);
