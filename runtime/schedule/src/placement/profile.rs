//! What a subtask is expected to cost: first from hints, and then from its past runs.

use std::collections::VecDeque;

/// What one run of a subtask takes and gives.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cost {
    /// Its time at speed 1.
    pub work: f64,
    /// The memory that it holds.
    pub memory: f64,
    /// The size of each of its results.
    pub outputs: Vec<f64>,
}

/// A subtask's latest runs.
#[derive(Debug, Clone, Default)]
pub struct Profile(VecDeque<Cost>);

/// Enough that a cold cache or a hiccup leaves the median alone, and few enough to follow change.
const RUNS: usize = 9;

impl Profile {
    /// Learns from a run.
    pub fn record(&mut self, cost: Cost) {
        self.0.push_front(cost);
        self.0.truncate(RUNS);
    }

    /// How many runs it remembers.
    pub fn runs(&self) -> usize {
        self.0.len()
    }

    /// The median of the runs. Memory is the most that any needed, and never less than `hinted`.
    pub fn expected(&self, hinted: &Cost) -> Cost {
        self.summary(hinted, |runs| (runs - 1) / 2)
    }

    /// Likewise, with the least time and sizes that it has had.
    pub fn at_best(&self, hinted: &Cost) -> Cost {
        self.summary(hinted, |_| 0)
    }

    fn summary(&self, hinted: &Cost, rank: fn(usize) -> usize) -> Cost {
        let ranked = |figure: &dyn Fn(&Cost) -> Option<f64>, hint: f64| {
            let mut figures = Vec::from_iter(self.0.iter().filter_map(figure));
            figures.sort_by(f64::total_cmp);
            if figures.is_empty() { hint } else { figures[rank(figures.len())] }
        };
        let output = |(at, hint): (usize, &f64)| ranked(&|run| run.outputs.get(at).copied(), *hint);
        Cost {
            work: ranked(&|run| Some(run.work), hinted.work),
            memory: self.0.iter().map(|run| run.memory).fold(hinted.memory, f64::max),
            outputs: hinted.outputs.iter().enumerate().map(output).collect(),
        }
    }
}
