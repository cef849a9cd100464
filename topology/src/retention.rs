//! When a host deletes readings.

use jadeflow_flow::{Length, Settings};

/// With neither limit, nothing is ever deleted.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RetentionConfig {
    /// The age at which readings go, unless their sensor has its own.
    pub age: Option<Length>,
    /// The most bytes that all readings may take.
    pub size: Option<u64>,
}

impl RetentionConfig {
    /// Anything less is likelier to be a slip than a wish to keep next to nothing.
    const MIN_SIZE: u64 = 1_000_000;

    pub(crate) fn read(settings: &mut Settings<'_>) -> Option<Self> {
        let size = settings.size("size");
        if size.is_some_and(|size| size < Self::MIN_SIZE) {
            settings.refuse("size", "must be 1MB or more, such as 500MB or 8GiB");
        }
        Some(Self { age: Self::read_age(settings), size })
    }

    pub(crate) fn read_age(settings: &mut Settings<'_>) -> Option<Length> {
        let age = settings.optional("age").map(Length::positive)?;
        settings.check("age", age)
    }
}
