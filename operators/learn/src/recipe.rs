//! The settings that say what a model learns.

use std::fmt;

use jadeflow_flow::{Error, Length, Registry, Schema, Settings, Type};

use crate::{
    BuildModel, Design, GaussianNb, ModelType,
    examples::{Examples, Formulas},
};

/// A model's features and label as expressions, and the learner that takes them.
#[derive(Debug, Clone)]
pub struct Recipe {
    features: Vec<String>,
    /// Absent where labels come in a stream of their own.
    label: Option<String>,
    /// The least number of ticks from a row until its label is known.
    delay: u32,
    /// If absent, each row is a tick.
    pub(crate) tick: Option<Length>,
    model: String,
    plain_half_life: Option<f64>,
    text_feature: Option<String>,
}

impl Recipe {
    const MAX_DELAY: u32 = 100_000;

    /// Reads the settings, and checks the expressions against `schema`.
    pub fn read(settings: &mut Settings<'_>, schema: &Schema) -> Option<Self> {
        let label: Option<String> = settings.required("label");
        let label = label.filter(|l| settings.check("label", Formulas::label(l, schema)).is_some());
        let delay = settings.optional("delay").unwrap_or_default();
        if delay > Self::MAX_DELAY {
            settings.refuse("delay", format!("it is at most {} ticks", Self::MAX_DELAY));
        }
        let unlabelled = Self::read_unlabelled(settings, schema);
        Some(Self { label: Some(label?), delay, ..unlabelled? })
    }

    /// Reads all but the label.
    pub(crate) fn read_unlabelled(settings: &mut Settings<'_>, schema: &Schema) -> Option<Self> {
        let tick =
            settings.optional("tick").and_then(|t| settings.check("tick", Length::positive(t)));
        if tick.is_some() {
            settings.check("tick", schema.timed());
        }
        let model = settings.optional("model").unwrap_or_else(|| GaussianNb::NAME.to_owned());
        let half_life: Option<f64> = settings.optional("half_life");
        if half_life.is_some_and(|ticks| ticks <= 0.0) {
            settings.refuse("half_life", "it is a positive number of ticks");
        }
        let is_plain = settings.optional("plain").unwrap_or(half_life.is_some());
        if half_life.is_some() && !is_plain {
            settings.refuse("half_life", "only a plain learner has one half-life");
        }
        settings.require("features");
        let features = settings.list("features")?;
        settings.check("features", Design::check_width(features.len()))?;
        let types = settings.check("features", Formulas::features(&features, schema))?.types();
        let text_feature = features.iter().zip(types).find(|(_, found)| *found == Type::Text);
        Some(Self {
            text_feature: text_feature.map(|(feature, _)| feature.clone()),
            features,
            label: None,
            delay: 0,
            tick,
            model,
            plain_half_life: is_plain.then(|| half_life.unwrap_or(f64::INFINITY)),
        })
    }

    /// The stream's sampling interval, if it is stated.
    pub fn tick(&self) -> Option<Length> {
        self.tick
    }

    /// The learner, with its model from `registry`. A mistake has the path of its setting.
    pub fn design(&self, registry: &Registry) -> Result<Design, Error> {
        let model = ModelType::find(&self.model, registry).map_err(|e| Error::at(&["model"], e))?;
        if let Some(feature) = self.text_feature.as_ref().filter(|_| !model.takes_categories) {
            let advice = format!("{feature:?} is text, which needs model = \"categorical\"");
            return Err(Error::at(&["features"], advice));
        }
        let design = Design::new(model, self.features.len());
        let design = design.map_err(|cause| Error::at(&["features"], cause))?;
        Ok(self.plain_half_life.into_iter().fold(design, Design::plain))
    }

    /// The type of its labels.
    pub fn label_type(&self, schema: &Schema) -> Option<Type> {
        Formulas::label(self.label.as_ref()?, schema).ok()?.types().pop()
    }

    pub(crate) fn compile(&self, schema: &Schema) -> Result<Examples, String> {
        let label = self.label.as_ref().map(|label| Formulas::label(label, schema)).transpose()?;
        Ok(Examples::new(Formulas::features(&self.features, schema)?, label, self.delay.into()))
    }
}

/// Equal for two recipes only if they make the same examples.
impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = self.label.as_deref().unwrap_or_default();
        write!(f, "{label} after {} from {}", self.delay, self.features.join("; "))?;
        self.tick.map_or(Ok(()), |tick| write!(f, " every {tick}"))
    }
}
