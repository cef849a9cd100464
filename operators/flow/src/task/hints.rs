//! What the author of a task says that a step costs.

use std::{collections::BTreeMap, time::Duration};

use crate::{Length, Mistakes, Plan};

/// A source's or a step's setting `hints`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Hints {
    /// Its time on a node of speed 1.
    pub time: Option<Duration>,
    /// The bytes that it holds meanwhile.
    pub memory: Option<u64>,
    /// The bytes of its rows.
    pub output: Option<u64>,
}

impl Hints {
    /// The setting that holds them.
    pub const KEY: &str = "hints";

    /// Takes that setting out of each source and step of `plan`. Gives them by id.
    pub fn take(plan: &mut Plan, mistakes: &mut Mistakes) -> BTreeMap<String, Self> {
        let mut all = BTreeMap::new();
        for (section, steps) in [("sources", &mut plan.sources), ("steps", &mut plan.steps)] {
            for step in steps.iter_mut().filter(|step| step.has(Self::KEY)) {
                let hints = step.take(&[Self::KEY]).read(section, mistakes, |settings| {
                    settings.table(Self::KEY, |settings| {
                        let time = settings.optional::<Length>("time").map(Duration::from);
                        Some(Self {
                            time,
                            memory: settings.size("memory"),
                            output: settings.size("output"),
                        })
                    })
                });
                all.extend(hints.map(|hints| (step.id.clone(), hints)));
            }
        }
        all
    }

    /// The time and memory of two steps that run together.
    pub(super) fn and(self, other: Self) -> Self {
        Self {
            time: self.time.into_iter().chain(other.time).reduce(Duration::saturating_add),
            memory: self.memory.into_iter().chain(other.memory).reduce(u64::saturating_add),
            output: None,
        }
    }
}
