//! Where a node's sensors are.

use std::{fmt, str::FromStr};

use crate::codec::serde_as_text;

/// A path of places from large to small, such as `texas/coast`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Area(String);

impl Area {
    const MAX_BYTES: usize = 255;

    /// The whole path.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `other` is this area or lies inside it.
    pub fn includes(&self, other: &Self) -> bool {
        other.0.strip_prefix(&self.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The first `depth` places of the path, and at least one.
    pub fn truncated(&self, depth: usize) -> &str {
        let end = self.0.match_indices('/').nth(depth.saturating_sub(1));
        end.map_or(&self.0, |(end, _)| &self.0[..end])
    }

    /// Every area that includes this one, from the largest down to itself.
    pub fn lineage(&self) -> impl Iterator<Item = &str> {
        (1..=self.0.split('/').count()).map(|depth| self.truncated(depth))
    }
}

impl FromStr for Area {
    type Err = String;

    fn from_str(path: &str) -> Result<Self, String> {
        let is_place = |place: &str| {
            !place.is_empty() && place.trim() == place && !place.contains(char::is_control)
        };
        if path.len() > Self::MAX_BYTES {
            Err(format!("an area is at most {} bytes long", Self::MAX_BYTES))
        } else if path.split('/').all(is_place) {
            Ok(Self(path.to_owned()))
        } else {
            Err(format!("{path:?} is not an area; write a path such as \"texas/coast\""))
        }
    }
}

impl fmt::Display for Area {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Area);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_area_includes_whole_places_only() {
        let area = |path: &str| path.parse::<Area>().unwrap();
        assert!(area("texas").includes(&area("texas/coast")));
        assert!(area("texas").includes(&area("texas")));
        assert!(!area("tex").includes(&area("texas/coast")));
        assert!(!area("texas/coast").includes(&area("texas")));
        assert_eq!(area("a/b/c").lineage().collect::<Vec<_>>(), ["a", "a/b", "a/b/c"]);
    }
}
