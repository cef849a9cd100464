//! Which model learners use, and how they keep it.

use std::fmt;

use jadeflow_flow::Registry;

use crate::{
    Availability, BuildModel, CategoricalNb, GaussianNb, Ridge, any_model::AnyModel,
    experts::Experts, forecast, step::Learn,
};

/// Adds the built-in models, the graph step `learn`, and the steps of a forecast.
pub fn register(registry: Registry) -> Registry {
    let types = [
        ModelType::of::<GaussianNb>(),
        ModelType::of::<CategoricalNb>(),
        ModelType::of::<Availability>(),
        ModelType::of::<Ridge>(),
    ];
    let registry = forecast::register(registry.operator::<Learn>());
    types.into_iter().fold(registry, |registry, model| model.add_to(registry))
}

/// A [`BuildModel`], as a value that a registry can hold.
#[derive(Debug, Clone, Copy)]
pub struct ModelType {
    name: &'static str,
    version: u32,
    pub(crate) is_regression: bool,
    pub(crate) takes_categories: bool,
    build: fn(usize) -> Result<AnyModel, String>,
}

/// All that learners must agree on to merge their statistics.
#[derive(Clone)]
pub struct Design {
    pub(crate) model: ModelType,
    pub(crate) empty: AnyModel,
    plain_half_life: Option<f64>,
}

impl ModelType {
    /// The type of `M`.
    pub fn of<M: BuildModel>() -> Self {
        Self {
            name: M::NAME,
            version: M::VERSION,
            is_regression: M::IS_REGRESSION,
            takes_categories: M::TAKES_CATEGORIES,
            build: |features| M::build(features).map(AnyModel::new),
        }
    }

    /// Lets the setting `model` name it.
    pub fn add_to(self, registry: Registry) -> Registry {
        registry.extension(self.name, self)
    }

    /// The type that `registry` knows by `name`.
    pub fn find(name: &str, registry: &Registry) -> Result<Self, String> {
        registry.find_extension("model", name).copied()
    }
}

impl Design {
    const MAX_FEATURES: usize = 1024;

    /// The default learner: the model at five half-lives, blended.
    pub fn new(model: ModelType, features: usize) -> Result<Self, String> {
        Self::check_width(features)?;
        let empty = (model.build)(features).map_err(|cause| format!("{}: {cause}", model.name))?;
        Ok(Self { model, empty, plain_half_life: None })
    }

    /// A plain learner instead: the model at one half-life, in ticks, which may be infinite.
    #[must_use]
    pub fn plain(self, half_life: f64) -> Self {
        Self { plain_half_life: Some(half_life), ..self }
    }

    /// Whether it estimates numbers, and not classes.
    pub fn is_regression(&self) -> bool {
        self.model.is_regression
    }

    pub(crate) fn check_width(features: usize) -> Result<(), String> {
        let limits = || format!("a model has 1 to {} features", Self::MAX_FEATURES);
        (1..=Self::MAX_FEATURES).contains(&features).then_some(()).ok_or_else(limits)
    }

    pub(crate) fn experts(&self) -> Experts {
        Experts::new(&self.empty, self.plain_half_life)
    }
}

impl fmt::Display for Design {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.model.name, self.model.version)?;
        self.plain_half_life.map_or(Ok(()), |ticks| write!(f, " at a half-life of {ticks}"))
    }
}
