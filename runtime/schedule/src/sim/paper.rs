//! JADE's experiment (section V): every job goes to every node's FIFO queue.

use std::f32::consts::LN_2;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::{Error, check, check_load, service::exponential};
use crate::forktail::Moments;

/// Poisson jobs, each forked to every node of every cluster. Service is exponential, of mean 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Experiment {
    /// N, the number of clusters.
    pub clusters: usize,
    /// n, the nodes in each.
    pub nodes: usize,
    /// The share of time that a node is busy.
    pub load: f64,
    /// How many jobs to count.
    pub jobs: usize,
}

/// What an [`Experiment`] measured.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Findings {
    /// The moments of a task, which ends with its cluster's slowest node.
    pub task: Moments,
    /// The mean latency of a job.
    pub job_mean: f64,
    /// Its 99th percentile.
    pub job_p99: f64,
}

/// Jobs that fill the queues before any is counted.
const WARM_UP: usize = 5000;
/// Nodes are stepped this many at a time, in loops that compile to vector instructions.
const LANES: usize = 64;

impl Experiment {
    /// Runs it.
    pub fn run(&self, seed: u64) -> Result<Findings, Error> {
        self.check()?;
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let gap = |_| (exponential(&mut random) / self.load) as f32;
        let gaps: Vec<_> = (0..WARM_UP + self.jobs).map(gap).collect();
        let mut service = Exponentials::new(&mut random);
        let mut jobs = vec![0.0_f64; self.jobs];
        let (mut sum, mut squares) = (0.0, 0.0);
        for _ in 0..self.clusters {
            let mut responses = vec![0.0; self.nodes];
            let tasks = gaps.iter().map(|gap| next_task(&mut responses, *gap, &mut service));
            for (task, job) in tasks.map(f64::from).skip(WARM_UP).zip(&mut jobs) {
                (sum, squares, *job) = (sum + task, squares + task * task, job.max(task));
            }
        }
        let tasks = (self.clusters * self.jobs) as f64;
        jobs.sort_by(f64::total_cmp);
        Ok(Findings {
            task: Moments { mean: sum / tasks, variance: squares / tasks - (sum / tasks).powi(2) },
            job_mean: jobs.iter().sum::<f64>() / self.jobs as f64,
            job_p99: jobs[self.jobs * 99 / 100],
        })
    }

    fn check(&self) -> Result<(), Error> {
        let (clusters, nodes, jobs) = (self.clusters as f64, self.nodes as f64, self.jobs as f64);
        check_load(self.load, 1.0)?;
        check("the number of clusters", clusters, 1.0, 1000.0)?;
        check("the number of nodes", nodes, 1.0, 10_000.0)?;
        check("the number of jobs", jobs, 100.0, 2e6)?;
        check("clusters × nodes × jobs", clusters * nodes * jobs, 0.0, 1e11)
    }
}

/// Moves each node's response time on by one job (Lindley's recursion), and returns the longest.
fn next_task(responses: &mut [f32], gap: f32, service: &mut Exponentials) -> f32 {
    // Unlike `f32::max`, this is one instruction.
    let max = |a: f32, b: f32| if a > b { a } else { b };
    let mut longest = [0.0; LANES];
    for responses in responses.chunks_mut(LANES) {
        let times = service.next();
        for ((response, time), longest) in responses.iter_mut().zip(times).zip(&mut longest) {
            *response = max(*response - gap, 0.0) + time;
            *longest = max(*longest, *response);
        }
    }
    longest.into_iter().fold(0.0, max)
}

/// Exponential times in bulk: the full experiment draws ten billion.
struct Exponentials {
    /// A xoshiro128+ generator (Blackman and Vigna) in each lane.
    state: [[u32; LANES]; 4],
    times: [f32; LANES],
}

impl Exponentials {
    fn new(random: &mut Pcg64Mcg) -> Self {
        Self { state: random.random(), times: [0.0; LANES] }
    }

    fn next(&mut self) -> &[f32; LANES] {
        let [a, b, c, d] = &mut self.state;
        for lane in 0..LANES {
            let bits = a[lane].wrapping_add(d[lane]);
            let (ca, db) = (c[lane] ^ a[lane], d[lane] ^ b[lane]);
            (a[lane], b[lane], c[lane], d[lane]) =
                (a[lane] ^ db, b[lane] ^ ca, ca ^ (b[lane] << 9), db.rotate_left(11));
            self.times[lane] = 31.0 * LN_2 - ln((bits >> 1 | 1).cast_signed() as f32);
        }
        &self.times
    }
}

/// The logarithm to within 2e-5: the float's exponent, and 2·atanh((m − 1)/(m + 1)) for its mantissa.
fn ln(number: f32) -> f32 {
    let exponent = (number.to_bits() >> 23).cast_signed() - 127;
    let mantissa = f32::from_bits(number.to_bits() & 0x7f_ffff | 1.0_f32.to_bits());
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let w = z * z;
    exponent as f32 * LN_2 + z * (2.0 + w * (2.0 / 3.0 + w * (2.0 / 5.0 + w * (2.0 / 7.0))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_logarithm_is_close_at_every_scale() {
        for number in (0..2100).map(|step| 1.01_f32.powi(step)) {
            assert!((ln(number) - number.ln()).abs() < 2e-5, "{number}");
        }
    }
}
