//! Who is at the other end of a connection.

use std::{fmt, sync::Arc};

/// A host's name. It is case-sensitive; [`is_valid_host_name`] gives the other rules.
pub type HostName = Arc<str>;

/// An identity that a certificate can prove.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Peer {
    /// The one host of that name.
    Host(HostName),
    /// Any of the programs that hold a client certificate.
    Client,
}

/// Whether `name` is 1 to 63 ASCII letters, digits, `_` or `-`.
pub fn is_valid_host_name(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

impl Peer {
    /// The host called `name`.
    pub fn host(name: impl Into<HostName>) -> Self {
        Self::Host(name.into())
    }

    /// What refs to this peer's actors give as their host.
    pub(crate) fn ref_host(&self) -> &str {
        match self {
            Self::Host(name) => name,
            Self::Client => CLIENT_REF_HOST,
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(name) => write!(formatter, "host {name}"),
            Self::Client => formatter.write_str("the client"),
        }
    }
}

/// Not a valid host name, so no host can be mistaken for it.
pub(crate) const CLIENT_REF_HOST: &str = "(client)";
