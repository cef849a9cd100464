//! The live scaler, and the ones that it is compared with.

use std::{collections::VecDeque, str::FromStr, time::Duration};

use super::{Error, check};
use crate::{Census, Scaler};

/// How simulated nodes change their pods.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scaling {
    /// They do not.
    Fixed,
    /// They do not, but have this many in place of those that the load is measured against.
    Static(usize),
    /// By utilisation, as Kubernetes does.
    Hpa(Hpa),
    /// By the live [`Scaler`].
    Demand,
}

/// The settings of Kubernetes' Horizontal Pod Autoscaler.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Hpa {
    /// The utilisation to aim for.
    pub target: f64,
    /// Seconds between decisions.
    pub period: u64,
    /// For how many seconds pods are kept after they were last wanted.
    pub stabilisation: u64,
}

/// One node's scaler.
pub(super) enum Autoscaler {
    Fixed,
    Hpa { settings: Hpa, utilisation: f64, wishes: VecDeque<(u64, usize)> },
    Demand(Box<Scaler>),
}

impl Scaling {
    pub(super) fn check(&self) -> Result<(), Error> {
        let hpa = match self {
            Self::Fixed | Self::Demand => return Ok(()),
            Self::Static(pods) => return check("the static pods", *pods as f64, 1.0, 1000.0),
            Self::Hpa(hpa) => hpa,
        };
        check("the target", hpa.target, 0.01, 1.0)?;
        check("the period", hpa.period as f64, 1.0, 3600.0)?;
        check("the stabilisation", hpa.stabilisation as f64, 0.0, 3600.0)
    }
}

impl FromStr for Scaling {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || match text.split(':').collect::<Vec<_>>()[..] {
            ["fixed"] => Some(Self::Fixed),
            ["demand"] => Some(Self::Demand),
            ["static", pods] => pods.parse().ok().map(Self::Static),
            ["hpa", target, period, stabilisation] => Some(Self::Hpa(Hpa {
                target: target.parse().ok()?,
                period: period.parse().ok()?,
                stabilisation: stabilisation.parse().ok()?,
            })),
            _ => None,
        };
        parse().ok_or_else(|| "use fixed, demand, static:PODS or hpa:TARGET:PERIOD:HOLD".into())
    }
}

impl Autoscaler {
    pub fn new(scaling: Scaling) -> Self {
        match scaling {
            Scaling::Fixed | Scaling::Static(_) => Self::Fixed,
            Scaling::Hpa(settings) => {
                Self::Hpa { settings, utilisation: 0.0, wishes: VecDeque::new() }
            }
            Scaling::Demand => Self::Demand(Box::default()),
        }
    }

    /// The pods wanted, after a second in which the running ones had this utilisation.
    pub fn tick(&mut self, now: Duration, queued: usize, pods: Census, busy: f64) -> usize {
        let (present, second) = (pods.running + pods.starting, now.as_secs());
        match self {
            Self::Fixed => present,
            Self::Demand(scaler) => scaler.tick(now, queued, pods),
            Self::Hpa { settings, utilisation, wishes } => {
                *utilisation += busy / settings.period as f64;
                if !second.is_multiple_of(settings.period) {
                    return present;
                }
                let wish = settings.wish(std::mem::take(utilisation), pods);
                wishes
                    .retain(|(at, wished)| second - at < settings.stabilisation && *wished > wish);
                wishes.push_back((second, wish));
                wish.max(wishes[0].1.min(present))
            }
        }
    }
}

impl Hpa {
    /// Pods in proportion to utilisation, with Kubernetes' tolerance and its limit on growth.
    fn wish(&self, utilisation: f64, pods: Census) -> usize {
        const TOLERANCE: f64 = 0.1;
        let present = pods.running + pods.starting;
        let ratio = utilisation / self.target;
        let wish = (pods.running as f64 * ratio).ceil() as usize;
        match ratio - 1.0 {
            excess if excess > TOLERANCE => wish.clamp(present, (2 * present).max(present + 4)),
            excess if excess < -TOLERANCE => wish,
            _ => present,
        }
    }
}
