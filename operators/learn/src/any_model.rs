//! A model whose type is chosen at run time.

use std::any::Any;

use crate::{Label, Model, Prediction, Refused};

/// Holds any model. It merges only with others that came from the same one.
pub(crate) struct AnyModel(Box<dyn Erased>);

/// [`Model`], without the mentions of `Self` that keep it from being a trait object.
trait Erased: Any + Send + Sync {
    fn learn(&mut self, features: &[f64], label: &Label) -> Result<(), Refused>;
    fn predict(&self, beside: Option<&AnyModel>, features: &[f64]) -> Result<Prediction, Refused>;
    fn merge(&mut self, other: &AnyModel);
    fn fade(&mut self, share: f64);
    fn weight(&self) -> f64;
    fn save(&self) -> Vec<u8>;
    fn pack(&self) -> Vec<u8>;
    fn load(&self, bytes: &[u8]) -> Result<AnyModel, Refused>;
    fn copy(&self) -> AnyModel;
}

impl AnyModel {
    pub fn new(model: impl Model) -> Self {
        Self(Box::new(Held(model)))
    }

    fn as_a<M: Model>(&self) -> &M {
        let held: Option<&Held<M>> = (&*self.0 as &dyn Any).downcast_ref();
        &held.expect("models that meet are of one type").0
    }
}

impl Clone for AnyModel {
    fn clone(&self) -> Self {
        self.0.copy()
    }
}

impl Model for AnyModel {
    fn learn(&mut self, features: &[f64], label: &Label) -> Result<(), Refused> {
        self.0.learn(features, label)
    }

    fn predict(&self, features: &[f64]) -> Result<Prediction, Refused> {
        self.0.predict(None, features)
    }

    fn predict_beside(&self, other: &Self, features: &[f64]) -> Result<Prediction, Refused> {
        self.0.predict(Some(other), features)
    }

    fn merge(&mut self, other: &Self) {
        self.0.merge(other);
    }

    fn fade(&mut self, share: f64) {
        self.0.fade(share);
    }

    fn weight(&self) -> f64 {
        self.0.weight()
    }

    fn save(&self) -> Vec<u8> {
        self.0.save()
    }

    fn pack(&self) -> Vec<u8> {
        self.0.pack()
    }

    fn load(&self, bytes: &[u8]) -> Result<Self, Refused> {
        self.0.load(bytes)
    }
}

struct Held<M>(M);

impl<M: Model> Erased for Held<M> {
    fn learn(&mut self, features: &[f64], label: &Label) -> Result<(), Refused> {
        self.0.learn(features, label)
    }

    fn predict(&self, beside: Option<&AnyModel>, features: &[f64]) -> Result<Prediction, Refused> {
        match beside {
            Some(other) => self.0.predict_beside(other.as_a(), features),
            None => self.0.predict(features),
        }
    }

    fn merge(&mut self, other: &AnyModel) {
        self.0.merge(other.as_a());
    }

    fn fade(&mut self, share: f64) {
        self.0.fade(share);
    }

    fn weight(&self) -> f64 {
        self.0.weight()
    }

    fn save(&self) -> Vec<u8> {
        self.0.save()
    }

    fn pack(&self) -> Vec<u8> {
        self.0.pack()
    }

    fn load(&self, bytes: &[u8]) -> Result<AnyModel, Refused> {
        self.0.load(bytes).map(AnyModel::new)
    }

    fn copy(&self) -> AnyModel {
        AnyModel::new(self.0.clone())
    }
}
