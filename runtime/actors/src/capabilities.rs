//! What a host's binary can do, as it tells its peers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Named things that a host has, such as `operator window`, each with its version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities(BTreeMap<String, u32>);

impl Capabilities {
    /// Each of `needed` that is absent here or has another version, as words that follow a host's
    /// name: `lacks operator smooth`.
    pub fn shortfalls(&self, needed: &Self) -> Vec<String> {
        let shortfall = |(name, wanted): (&String, &u32)| match self.0.get(name) {
            None => Some(format!("lacks {}", name.escape_debug())),
            Some(version) if version == wanted => None,
            Some(version) => {
                Some(format!("has version {version} of {}, not {wanted}", name.escape_debug()))
            }
        };
        needed.0.iter().filter_map(shortfall).collect()
    }
}

impl<N: Into<String>> FromIterator<(N, u32)> for Capabilities {
    fn from_iter<I: IntoIterator<Item = (N, u32)>>(versions: I) -> Self {
        Self(versions.into_iter().map(|(name, version)| (name.into(), version)).collect())
    }
}
