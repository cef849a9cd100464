//! The links of a replay. Only uploads are delayed: a push arrives by the next tick.

use rand::RngExt;
use rand_distr::{Distribution, Pareto, StandardNormal};
use rand_pcg::Pcg64;

/// How long uploads take.
#[derive(Debug, Clone)]
pub struct Network {
    /// Each link's median in ticks, repeated for as many learners as there are.
    pub medians: Vec<f64>,
    /// Whether every upload takes just the median. Otherwise times are log-normal, one in twenty is
    /// at least five times slower, and links jam at times, which slows them tenfold.
    pub is_steady: bool,
}

impl Default for Network {
    fn default() -> Self {
        Self { medians: vec![1.0, 2.0, 3.0, 6.0, 12.0], is_steady: false }
    }
}

pub(super) struct Link {
    median: f64,
    is_steady: bool,
    is_jammed: bool,
}

impl Network {
    pub(super) fn links(&self) -> impl Iterator<Item = Link> {
        let link =
            |median: &f64| Link { median: *median, is_steady: self.is_steady, is_jammed: false };
        self.medians.iter().cycle().map(link)
    }
}

impl Link {
    const LONGEST_TICKS: f64 = 2000.0;

    pub fn pass_tick(&mut self, random: &mut Pcg64) {
        let mean_ticks_until_change = if self.is_jammed { 200 } else { 2000 };
        self.is_jammed ^= random.random_ratio(1, mean_ticks_until_change);
    }

    pub fn transit_ticks(&self, random: &mut Pcg64) -> i64 {
        let spread = (0.5 * random.sample::<f64, _>(StandardNormal)).exp();
        let tail = Pareto::new(5.0, 1.5).expect("its parameters are positive").sample(random);
        let tail = if random.random_ratio(1, 20) { tail } else { 1.0 };
        let jam = if self.is_jammed { 10.0 } else { 1.0 };
        let ticks = if self.is_steady { self.median } else { self.median * spread * tail * jam };
        ticks.ceil().clamp(1.0, Self::LONGEST_TICKS.max(10.0 * self.median)) as i64
    }
}
