//! `jadeflow submit`.

use std::{path::PathBuf, time::Duration};

use clap::Args;

use super::{Fleet, output::plural};
use crate::{Client, Error, Graph, Registry, Submitted};

#[derive(Args)]
pub(super) struct Options {
    /// A graph file whose sources name sensors
    #[arg(required_unless_present = "remove")]
    file: Option<PathBuf>,
    /// The graph's name on the fleet [default: that of the file]
    #[arg(long)]
    name: Option<String>,
    /// End the graph of this name instead
    #[arg(long, value_name = "NAME", conflicts_with_all = ["file", "name"])]
    remove: Option<String>,
    #[command(flatten)]
    fleet: Fleet,
}

pub(super) async fn submit(options: Options, registry: Registry) -> Result<(), Error> {
    let Options { file, name, remove, fleet } = options;
    let Some(file) = file else {
        let name = remove.unwrap_or_default();
        fleet.with_client(async |client| client.remove_graph(&name).await).await?;
        eprintln!("Removed {name}.");
        return Ok(());
    };
    let name =
        name.unwrap_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy().into());
    let graph = Graph::load(&file)?.with(registry);
    let start = async |client: &Client| {
        let submitted = client.submit(&name, &graph).await?;
        watch_start(client, &name).await.map(|()| explain(&submitted))
    };
    fleet.with_client(start).await
}

fn explain(Submitted { kept, begun, never_revised, .. }: &Submitted) {
    for (ids, fate) in
        [(kept, "Going on with their state"), (begun, "Beginning from the stored history")]
    {
        if !ids.is_empty() {
            eprintln!("{fate}: {}.", Vec::from_iter(ids.iter().cloned()).join(", "));
        }
    }
    for (sink, cause) in never_revised {
        eprintln!("note: {sink} waits for every site and is never revised, since {cause}");
    }
}

/// Parts begin tier by tier, so it takes a moment to know whether they all can.
async fn watch_start(client: &Client, name: &str) -> Result<(), Error> {
    for last_look in (0..25).rev().map(|left| left == 0) {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let mut lists = client.graphs().await.into_iter();
        let Some(status) = lists.find_map(|(_, mut graphs)| graphs.remove(name)) else { continue };
        if let Some(trouble) = status.trouble {
            return Err(Error::Failed(format!(
                "{name} is submitted, and is tried again and again, but {trouble}"
            )));
        } else if status.silent == 0 || last_look {
            eprintln!("{name} is running, in {}.", plural(status.parts.into(), "part"));
            if status.silent > 0 {
                eprintln!(
                    "warning: it waits for {} that cannot be reached",
                    plural(status.silent.into(), "part")
                );
            }
            break;
        }
    }
    Ok(())
}
