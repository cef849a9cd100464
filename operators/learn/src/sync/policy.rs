//! The sync policies, and their settings.

use std::{fmt, num::NonZeroU32, str::FromStr};

use jadeflow_flow::{Settings, unknown};
use serde::{Deserialize, Serialize};

/// A rule for when learners upload and the server pushes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Policy {
    /// Learners upload after mistakes, and after more of them while pushes do not help.
    #[default]
    Adaptive,
    /// Aral and Brandic's controller: each round waits for the stragglers that are worth it.
    Fittest,
    /// Each learner keeps to itself.
    None,
    /// One sync after 1,000 ticks. The statistics are then frozen.
    Static,
    /// Each round waits for every learner.
    All,
    /// Each round waits for a quorum.
    Quorum,
    /// Each round waits until a deadline.
    Deadline,
    /// As `Async`, but no learner gets more than two uploads ahead of the slowest.
    Bounded,
    /// The server answers each upload with a push to its sender.
    Async,
}

/// A policy with its settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Syncing {
    /// The rule.
    pub policy: Policy,
    /// The ticks between two rounds.
    pub period: NonZeroU32,
    /// The uploads that end a round under [`Policy::Quorum`]. If absent, those of a majority.
    pub quorum: Option<NonZeroU32>,
    /// The ticks that a round lasts under [`Policy::Deadline`].
    pub deadline: NonZeroU32,
}

/// Why the server pushed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs, reason = "`Display` describes each")]
pub enum Reason {
    Joined,
    Mistakes,
    Silence,
    Frozen,
    Everyone,
    Quorum,
    Deadline,
    Timeout,
    NotWorthWaiting,
    Reply,
}

impl Policy {
    /// Every policy, by name.
    pub const ALL: [(&str, Self); 9] = [
        ("adaptive", Self::Adaptive),
        ("fittest", Self::Fittest),
        ("none", Self::None),
        ("static", Self::Static),
        ("all", Self::All),
        ("quorum", Self::Quorum),
        ("deadline", Self::Deadline),
        ("bounded", Self::Bounded),
        ("async", Self::Async),
    ];

    /// Whether learners upload once a period.
    fn is_timed(self) -> bool {
        !matches!(self, Self::Adaptive | Self::None | Self::Static)
    }
}

impl FromStr for Policy {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|(known, _)| *known == name);
        found
            .map(|(_, policy)| policy)
            .ok_or_else(|| unknown("policy", name, Self::ALL.map(|p| p.0)))
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = Self::ALL.into_iter().filter(|(_, policy)| policy == self);
        names.try_for_each(|(name, _)| f.write_str(name))
    }
}

impl Syncing {
    /// How many periods anyone waits for a peer that may be dead.
    const TIMEOUT_PERIODS: u32 = 8;

    /// A policy with the settings that are given, or else the one that it has no use for and why.
    pub fn new(
        policy: Policy,
        period: Option<NonZeroU32>,
        quorum: Option<NonZeroU32>,
        deadline: Option<NonZeroU32>,
    ) -> Result<Self, (&'static str, String)> {
        let settings = [
            ("period", period, policy.is_timed()),
            ("quorum", quorum, policy == Policy::Quorum),
            ("deadline", deadline, policy == Policy::Deadline),
        ];
        if let Some((key, ..)) =
            settings.iter().find(|(_, value, is_used)| value.is_some() && !is_used)
        {
            return Err((key, format!("the policy {policy} has no {key}")));
        }
        let usual = Self::from(policy);
        let (period, deadline) =
            (period.unwrap_or(usual.period), deadline.unwrap_or(usual.deadline));
        Ok(Self { policy, period, quorum, deadline })
    }

    /// Reads `sync`, `period`, `quorum` and `deadline`.
    pub fn read(settings: &mut Settings<'_>) -> Option<Self> {
        let [period, quorum, deadline] =
            ["period", "quorum", "deadline"].map(|k| settings.optional(k));
        let name = settings.optional::<String>("sync");
        let policy = name.map_or(Some(Policy::default()), |n| settings.check("sync", n.parse()))?;
        let sync = Self::new(policy, period, quorum, deadline);
        sync.map_err(|(key, cause)| settings.refuse(key, cause)).ok()
    }

    /// In ticks.
    pub(crate) fn timeout(&self) -> f64 {
        f64::from(Self::TIMEOUT_PERIODS) * f64::from(self.period.get())
    }
}

impl From<Policy> for Syncing {
    fn from(policy: Policy) -> Self {
        let [period, deadline] =
            const { [NonZeroU32::new(25).unwrap(), NonZeroU32::new(4).unwrap()] };
        Self { policy, period, quorum: None, deadline }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Joined => "a learner joined or came back",
            Self::Mistakes => "a learner made mistakes",
            Self::Silence => "a learner had long been silent",
            Self::Frozen => "a learner stopped learning",
            Self::Everyone => "every learner had uploaded",
            Self::Quorum => "a quorum had uploaded",
            Self::Deadline => "the round's deadline came",
            Self::Timeout => "the round timed out",
            Self::NotWorthWaiting => "no straggler was worth the wait",
            Self::Reply => "a learner's period was up",
        })
    }
}
