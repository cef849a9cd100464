//! `jadeflow submit`.

use std::{path::PathBuf, time::Duration};

use anstream::eprintln;
use clap::Args;
use jadeflow_topology::GraphFile;

use super::{
    Fleet,
    output::{FormatOption, plural},
    task,
};
use crate::{Client, Error, Graph, Registry, Submitted, Task};

#[derive(Args)]
pub(super) struct Options {
    /// A graph file whose sources name sensors, or one with a [task] table
    #[arg(required_unless_present_any = ["remove", "task"])]
    file: Option<PathBuf>,
    /// Its name on the fleet [default: that of the file]
    #[arg(long)]
    name: Option<String>,
    /// Run the topology's task of this name once, instead
    #[arg(long, value_name = "NAME", conflicts_with_all = ["file", "name"])]
    task: Option<String>,
    /// Run nothing, but say where a task's subtasks would run, when it would end, and why
    #[arg(long)]
    explain: bool,
    /// End the graph or the task of this name instead
    #[arg(long, value_name = "NAME", conflicts_with_all = ["file", "name", "task", "explain"])]
    remove: Option<String>,
    #[command(flatten)]
    fleet: Fleet,
    #[command(flatten)]
    output: FormatOption,
}

pub(super) async fn submit(options: Options, registry: Registry) -> Result<(), Error> {
    let Options { file, name, task: declared, explain, remove, fleet, output } = options;
    if let Some(name) = remove {
        fleet.with_client(async |client| end(client, &name).await).await?;
        eprintln!("Removed {name}.");
        return Ok(());
    }
    let stem = file.as_ref().and_then(|file| Some(file.file_stem()?.to_string_lossy().into()));
    let name = name.or(declared.clone()).or(stem).unwrap_or_default();
    let task = match file.map(GraphFile::load).transpose()? {
        None => Task::declared(&fleet.load()?, &name)?,
        Some(file) if file.is_task() || explain => Task::of_file(&name, file, None)?,
        Some(file) => return keep_running(&name, Graph::from(file).with(registry), &fleet).await,
    };
    let task = (&*name, &task.with(registry));
    let hand_over = async |client: &Client| match (explain, &declared) {
        (true, _) => task::explain(&client.explain_task(task.1).await?, output.format),
        (false, Some(_)) => task::run(client, task, output.format).await,
        (false, None) => task::submit(client, task, output.format).await,
    };
    fleet.with_client(hand_over).await
}

async fn end(client: &Client, name: &str) -> Result<(), Error> {
    if !client.clusters_with_task(name).await.is_empty() {
        return client.remove_task(name).await;
    }
    match client.remove_graph(name).await {
        Err(Error::Invalid(cause)) if cause.starts_with("unknown graph") => client
            .remove_task(name)
            .await
            .map_err(|also| Error::Invalid(format!("{cause}. Also: {also}"))),
        outcome => outcome,
    }
}

async fn keep_running(name: &str, graph: Graph, fleet: &Fleet) -> Result<(), Error> {
    let start = async |client: &Client| {
        let submitted = client.submit(name, &graph).await?;
        watch_start(client, name).await.map(|()| report(&submitted))
    };
    fleet.with_client(start).await
}

fn report(Submitted { kept, begun, never_revised, .. }: &Submitted) {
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
