//! `jadeflow certs`, `bundle` and `revoke`.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anstream::eprintln;
use clap::Args;

use super::{
    Fleet,
    output::{self, plural},
};
use crate::{Error, Holder, Registry, Topology, issue_certificates, make_bundle};

/// Exactly one of these.
#[derive(Args)]
#[group(required = true, multiple = false)]
struct Whose {
    /// A host
    host: Option<String>,
    /// A client, by any name that you choose
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// The owner of a cluster, who certifies its nodes
    #[arg(long, value_name = "CLUSTER")]
    owner: Option<String>,
}

#[derive(Args)]
pub(super) struct BundleOptions {
    #[command(flatten)]
    whose: Whose,
    /// Let the client change the fleet, and not only read it
    #[arg(long, requires = "client")]
    admin: bool,
    /// The file to write [default: NAME.bundle]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    fleet: Fleet,
}

#[derive(Args)]
pub(super) struct RevokeOptions {
    #[command(flatten)]
    whose: Whose,
    #[command(flatten)]
    fleet: Fleet,
}

pub(super) fn certs(topology: &Topology) -> Result<(), Error> {
    let ((made, kept), folder) = (issue_certificates(topology)?, topology.certificates());
    eprintln!(
        "Made {} and kept {kept}, in {}.",
        plural(made.len() as u64, "certificate"),
        folder.display()
    );
    Ok(())
}

pub(super) fn bundle(options: BundleOptions, registry: &Registry) -> Result<(), Error> {
    let BundleOptions { whose, admin, out, fleet } = options;
    let holder = whose.holder(admin);
    let (suffix, usage) = match holder {
        Holder::Host(_) => ("", "`jadeflow up --bundle FILE` runs it"),
        Holder::Owner(_) => (
            "-owner",
            "Add nodes to it, and make their bundles with `jadeflow bundle HOST -t FILE`",
        ),
        _ => ("-client", "Give it to any command as `-t FILE`"),
    };
    let file = out.unwrap_or_else(|| format!("{}{suffix}.bundle", holder.name()).into());
    let bundle = make_bundle(&fleet.load()?, holder.clone(), registry)?;
    write_secret(&file, &holder, &bundle.text)?;
    eprintln!("Wrote the bundle of {holder}, which holds its private key. {usage}.");
    bundle
        .needs
        .iter()
        .for_each(|path| eprintln!("note: its host also needs a copy of {}", path.display()));
    output::print(|out| writeln!(out, "{}", file.display()))
}

pub(super) async fn revoke(RevokeOptions { whose, fleet }: RevokeOptions) -> Result<(), Error> {
    let holder = whose.holder(false);
    let unheard = crate::revoke(&fleet.load()?, holder.clone()).await?;
    eprintln!("Revoked the certificate of {holder}.");
    unheard
        .iter()
        .for_each(|host| eprintln!("warning: host {host} will hear of it only when it is back"));
    Ok(())
}

impl Whose {
    fn holder(self, is_admin: bool) -> Holder {
        let client = self.client.map(if is_admin { Holder::Admin } else { Holder::Reader });
        client
            .or(self.owner.map(Holder::Owner))
            .unwrap_or(Holder::Host(self.host.unwrap_or_default()))
    }
}

/// It replaces only the same holder's bundle, and no owner's, which has been edited since.
fn write_secret(file: &Path, holder: &Holder, text: &str) -> Result<(), Error> {
    let old = Topology::load(file).ok().and_then(|old| old.bundle).map(|bundle| bundle.holder);
    let is_replaceable = old.is_some_and(|old| {
        old.to_string() == holder.to_string() && !matches!(old, Holder::Owner(_))
    });
    if file.exists() && !is_replaceable {
        return Err(Error::Invalid(format!(
            "{} exists already, and was left as it is",
            file.display()
        )));
    }
    let write = || {
        // Only its owner can read such a file.
        let mut draft =
            tempfile::NamedTempFile::new_in(std::path::absolute(file)?.with_file_name(""))?;
        draft.write_all(text.as_bytes())?;
        draft.persist(file)?.sync_all()
    };
    write().map_err(|cause| Error::Failed(format!("cannot write {}: {cause}", file.display())))
}
