//! What can go wrong in a plan, and how to say so.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a plan could not be built or run.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The plan or its settings are wrong. No data has been processed.
    #[error(transparent)]
    Invalid(#[from] Mistakes),
    /// The data cannot be read as asked. Trying again will not help.
    #[error("{0}")]
    Input(String),
    /// The work outgrew a stated limit.
    #[error("{0}")]
    Limit(String),
    /// A disk, a device or a step failed. Trying again may help.
    #[error("{0}")]
    Failed(String),
    /// A step of a standing graph panicked, and its state is spoilt.
    #[error("{0}")]
    Panic(String),
}

impl Error {
    /// One mistake, in the setting at `path`.
    pub fn at(path: &[&str], message: impl fmt::Display) -> Self {
        let mut mistakes = Mistakes::default();
        mistakes.add(path, message);
        Self::Invalid(mistakes)
    }

    /// Places mistakes that were reported relative to a table under that table's `path`.
    pub fn under(mut self, path: &[&str]) -> Self {
        if let Self::Invalid(mistakes) = &mut self {
            for mistake in &mut mistakes.0 {
                mistake.path.splice(..0, path.iter().map(ToString::to_string));
            }
        }
        self
    }

    /// Names the step in which it arose, unless one is named already.
    pub(crate) fn in_step(self, id: &str) -> Self {
        let place = |cause: String| match cause.starts_with("step \"") {
            true => cause,
            false => format!("step {id:?}: {cause}"),
        };
        match self {
            Self::Input(cause) => Self::Input(place(cause)),
            Self::Limit(cause) => Self::Limit(place(cause)),
            other => other,
        }
    }
}

/// One wrong setting.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mistake {
    /// The keys that lead to the setting, outermost first.
    pub path: Vec<String>,
    /// What is wrong, with a likely fix where there is one.
    pub message: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path.join("."))?;
        }
        f.write_str(&self.message)
    }
}

/// Every wrong setting found, so that all can be fixed in one go.
#[derive(Debug, Clone, Default, Serialize, Deserialize, thiserror::Error)]
#[error("{}", .0.iter().map(Mistake::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Mistakes(pub Vec<Mistake>);

impl Mistakes {
    /// Records a mistake in the setting at `path`.
    pub fn add(&mut self, path: &[impl ToString], message: impl fmt::Display) {
        let path = path.iter().map(ToString::to_string).collect();
        self.0.push(Mistake { path, message: message.to_string() });
    }

    /// Records an error met while acting on the table at `path`.
    pub fn absorb(&mut self, path: &[&str], error: Error) {
        match error.under(path) {
            Error::Invalid(mistakes) => self.0.extend(mistakes.0),
            other => self.add(path, other),
        }
    }

    /// Passes `value` on only if nothing was wrong.
    pub fn or_ok<T>(self, value: Option<T>) -> Result<T, Self> {
        value.filter(|_| self.0.is_empty()).ok_or(self)
    }
}

/// Says that there is no `what` called `name`, and names the nearest and those that exist.
pub fn unknown(what: &str, name: &str, known: impl IntoIterator<Item: AsRef<str>>) -> String {
    const LISTED: usize = 40;
    let known: Vec<_> = known.into_iter().collect();
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let hint = nearest(name, &known).map(|near| format!(" (did you mean {near:?}?)"));
    let listing = match known.len() {
        0 => "there are none".to_owned(),
        1..=LISTED => format!("known: {}", known.join(", ")),
        count => format!("known: {} and {} more", known[..LISTED].join(", "), count - LISTED),
    };
    format!("unknown {what} {name:?}{}; {listing}", hint.unwrap_or_default())
}

/// The known name that `name` is most likely a slip for.
pub(crate) fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.to_lowercase();
    let tolerated_edits = name.len().div_ceil(3).min(8);
    known
        .iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= tolerated_edits)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), *candidate))
        .filter(|(edits, _)| *edits <= tolerated_edits)
        .min()
        .map(|(_, candidate)| candidate)
}
