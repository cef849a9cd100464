//! A bundle: a topology file that also holds an identity, and the graph files that it names.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use jadeflow_actors::{Papers, is_valid_host_name};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Topology;

/// A topology's `[bundle]` table.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bundle {
    format: u32,
    /// Whom it is for.
    pub holder: Holder,
    /// Their identity.
    pub papers: Papers,
    /// The text of each graph file, by its path from the bundle's folder.
    #[serde(default)]
    pub(crate) files: BTreeMap<PathBuf, String>,
}

/// Whom a bundle is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Holder {
    /// A host.
    Host(String),
    /// A client that only reads.
    Reader(String),
    /// A client that may also change the fleet.
    Admin(String),
    /// The owner of this cluster, who certifies its nodes.
    Owner(String),
}

impl Bundle {
    const FORMAT: u32 = 1;

    pub(crate) fn read(table: &Value) -> Result<Self, String> {
        if let Some(format) = table["format"].as_u64().filter(|it| *it > Self::FORMAT.into()) {
            return Err(format!("it has format {format}, and needs a newer Jadeflow"));
        }
        // An error would quote what it cannot read, which may be the key.
        let bundle =
            Self::deserialize(table).ok().filter(|it| is_valid_host_name(it.holder.name()));
        bundle.ok_or_else(|| "this table is damaged; make the bundle again".to_owned())
    }
}

impl Topology {
    /// The text of a bundle, with the graph `files` that its holder is to have, by their paths.
    pub fn bundle_text(
        &self,
        holder: Holder,
        papers: Papers,
        files: BTreeMap<PathBuf, String>,
    ) -> Result<String, String> {
        let mut slice = self.slice(&holder, |file| files.contains_key(file));
        let files =
            files.into_iter().map(|(path, text)| (self.relative(&path).to_owned(), text)).collect();
        let heading = format!("# The Jadeflow bundle of {holder}. It holds a private key.\n\n");
        slice["bundle"] = json!(Bundle { format: Bundle::FORMAT, holder, papers, files });
        toml::to_string_pretty(&slice)
            .map(|text| heading + &text)
            .map_err(|cause| cause.to_string())
    }
}

impl Holder {
    /// That of the host, the client or the cluster.
    pub fn name(&self) -> &str {
        let (Self::Host(name) | Self::Reader(name) | Self::Admin(name) | Self::Owner(name)) = self;
        name
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Host(_) => "host",
            Self::Reader(_) | Self::Admin(_) => "client",
            Self::Owner(_) => "owner",
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Owner(cluster) => write!(f, "the owner of cluster {cluster}"),
            _ => write!(f, "{} {}", self.kind(), self.name()),
        }
    }
}
