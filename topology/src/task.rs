//! `[tasks.*]` tables, and the `[task]` table of a graph file.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use jadeflow_flow::{Length, Settings};
use jadeflow_schedule::{Budget, placement::Class};
use serde::{Deserialize, Serialize};

/// A task graph that a topology names.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TaskConfig {
    /// Its graph file.
    pub graph: PathBuf,
    /// Its terms, unless they stand in that file.
    pub terms: Option<TaskTerms>,
}

/// When a task runs, and how long it may take.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskTerms {
    /// How much time matters to it.
    pub class: Class,
    /// How long a run may take. Batch work has none.
    pub deadline: Option<Length>,
    /// The period at which it runs.
    pub every: Option<Length>,
    /// The sensor source at whose new readings it runs.
    pub on: Option<String>,
    /// Which of those readings count.
    pub when: Option<String>,
    /// How far back a run reads.
    pub last: Option<Length>,
    /// For how long after its end a period waits for readings.
    pub lateness: Option<Length>,
    /// When a run is given up.
    pub timeout: Option<Length>,
    /// The cluster that runs it, if its graph does not tell.
    pub cluster: Option<String>,
}

impl TaskConfig {
    pub(crate) fn read(settings: &mut Settings<'_>, folder: &Path) -> Option<Self> {
        let graph = settings.required::<PathBuf>("graph").map(|graph| folder.join(graph));
        let has_terms = TaskTerms::KEYS.iter().any(|key| settings.has(key));
        let terms = if has_terms { Some(TaskTerms::read(settings)?) } else { None };
        Some(Self { graph: graph?, terms })
    }
}

impl TaskTerms {
    const KEYS: [&str; 9] =
        ["class", "deadline", "every", "on", "when", "last", "lateness", "timeout", "cluster"];

    /// Those of a task that runs once.
    pub fn of(class: Class, deadline: Option<Length>) -> Self {
        let (every, on, when, last, lateness, timeout, cluster) = Default::default();
        Self { class, deadline, every, on, when, last, lateness, timeout, cluster }
    }

    pub(crate) fn read(settings: &mut Settings<'_>) -> Option<Self> {
        let class = settings.required("class");
        let terms = Self {
            class: class.unwrap_or(Class::Batch),
            deadline: settings.optional("deadline"),
            every: settings.optional("every"),
            on: settings.optional("on"),
            when: settings.optional("when"),
            last: settings.optional("last"),
            lateness: settings.optional("lateness"),
            timeout: settings.optional("timeout"),
            cluster: settings.optional("cluster"),
        };
        // A setting that could not be read would look absent.
        class.filter(|_| settings.has("deadline") == terms.deadline.is_some())?;
        terms.faults().for_each(|(key, fault)| settings.refuse(key, fault));
        Some(terms)
    }

    /// Whether it runs again and again.
    pub fn recurs(&self) -> bool {
        self.every.is_some() || self.on.is_some()
    }

    /// If each run is to read one period, their length and their lateness.
    pub fn periods(&self) -> Option<(Duration, Duration)> {
        let every = Duration::from(self.every.filter(|_| self.last.is_none())?);
        Some((
            every,
            self.lateness.map_or((every / 2).min(Duration::from_secs(30)), Duration::from),
        ))
    }

    /// How long a run may take.
    pub fn deadline(&self) -> Option<Duration> {
        self.deadline.map(Duration::from)
    }

    /// When a run is given up. A control output that is long overdue may do harm, while other work has
    /// time to be placed again.
    pub fn timeout(&self) -> Duration {
        let least = Duration::from_secs(if self.class == Class::Control { 1 } else { 30 });
        let usual = self.deadline().map_or(Duration::MAX, |it| it.saturating_mul(10).max(least));
        self.timeout.map_or(usual, Duration::from).min(Budget::MAX_TIMEOUT)
    }

    /// Each key that is wrong, with the reason.
    pub fn faults(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let is_batch = self.class == Class::Batch;
        let within = |length: Option<Length>, least, most| {
            length.is_none_or(|length| (least..=most).contains(&Duration::from(length)))
        };
        let (instant, hour) = (Duration::from_nanos(1), Budget::MAX_TIMEOUT);
        let checks = [
            (is_batch || self.deadline.is_some(), "class", "this class needs a `deadline`"),
            (
                !is_batch || self.deadline.is_none(),
                "deadline",
                "batch work has none; give a `timeout`, or another class",
            ),
            (
                within(self.deadline, instant, hour),
                "deadline",
                "must be longer than zero, and at most an hour",
            ),
            (
                within(self.every, Duration::from_millis(1), Duration::MAX),
                "every",
                "must be 1ms or longer",
            ),
            (self.every.is_none() || self.on.is_none(), "on", "give either `every` or `on`"),
            (
                self.when.is_none() || self.on.is_some(),
                "when",
                "needs `on`, to name the source that it is about",
            ),
            (
                self.lateness.is_none() || self.periods().is_some(),
                "lateness",
                "is for a task with `every` and no `last`",
            ),
            (within(self.last, instant, Duration::MAX), "last", "must be longer than zero"),
            (
                within(self.timeout, self.deadline().unwrap_or(instant), hour),
                "timeout",
                "must be no shorter than the deadline, and at most an hour",
            ),
        ];
        checks.into_iter().filter_map(|(holds, key, fault)| (!holds).then_some((key, fault)))
    }
}
