//! `jadeflow submit`, for a task graph.

use std::collections::BTreeMap;

use anstream::eprintln;
use bytesize::ByteSize;
use serde_json::{Value, json};

use super::output::{self, Format, milliseconds, plural};
use crate::{Client, Error, SubtaskPlace, Task, TaskPlacement, TaskRun, Transfer};

/// Runs it and prints its result, or has it kept running.
pub(super) async fn submit(
    client: &Client,
    (name, task): (&str, &Task),
    format: Format,
) -> Result<(), Error> {
    if task.recurs() {
        client.submit_task(task).await?;
        eprintln!("{name} is running. `jadeflow status` counts its runs and misses.");
        return Ok(());
    }
    run(client, (name, task), format).await
}

pub(super) async fn run(
    client: &Client,
    (name, task): (&str, &Task),
    format: Format,
) -> Result<(), Error> {
    let run = client.run_task(task).await?;
    let TaskRun { tables, placement, latency, setbacks, expired_before, .. } = &run;
    let table = tables.first().filter(|_| !task.has_own_sinks());
    match (format, table) {
        (Format::Json, _) => output::json(&json!({
            "latency_ms": milliseconds(*latency),
            "in_time": run.is_in_time(),
            "placement": placement_json(placement),
            "rows": table.map(output::json_rows),
        }))?,
        (_, Some(table)) => output::table(table, format)?,
        (_, None) => {}
    }
    setbacks.iter().for_each(|cause| eprintln!("note: it was placed again, since {cause}"));
    expired_before
        .inspect(|time| eprintln!("warning: retention has deleted readings before {time}"));
    let places = placement.subtasks.iter().map(|it| format!("{} on {}", it.name, it.node));
    eprintln!("{name} took {latency:.2?}: {}.", Vec::from_iter(places).join(", "));
    if let Some(deadline) = placement.deadline.filter(|_| !run.is_in_time()) {
        eprintln!("warning: it has missed its deadline of {deadline:?}");
    }
    Ok(())
}

/// Fails, after printing, if the deadline is out of reach.
pub(super) fn explain(placement: &TaskPlacement, format: Format) -> Result<(), Error> {
    let TaskPlacement { subtasks, finish, deadline, .. } = placement;
    let rows = Vec::from_iter(subtasks.iter().map(subtask_row));
    match format {
        Format::Json => output::json(&placement_json(placement))?,
        _ => output::table(&output::tabulate(&rows), format)?,
    }
    if format == Format::Table {
        let passed_over = Vec::from_iter(subtasks.iter().flat_map(passed_over_rows));
        if !passed_over.is_empty() {
            output::print(|out| writeln!(out))?;
            output::table(&output::tabulate(&passed_over), format)?;
        }
        let deadline = deadline.map(|deadline| format!(", against a deadline of {deadline:?}"));
        output::print(|out| {
            writeln!(out, "\nExpected to finish in {finish:.2?}{}.", deadline.unwrap_or_default())
        })?;
    }
    Ok(placement.check()?)
}

fn subtask_row(subtask: &SubtaskPlace) -> Value {
    let way = |Transfer { from, relay, bytes, .. }: &Transfer| {
        let via = relay.as_ref().map(|relay| format!(" via {relay}")).unwrap_or_default();
        format!("{} from {from}{via}", ByteSize(*bytes).display().si())
    };
    let arriving = subtask.inputs.iter().filter(|input| input.from != subtask.node);
    json!({
        "subtask": subtask.name,
        "node": subtask.node,
        "start_ms": milliseconds(subtask.start),
        "finish_ms": milliseconds(subtask.finish),
        "due_ms": subtask.due.map(milliseconds),
        "estimate": if subtask.runs == 0 { "hints".to_owned() } else { plural(subtask.runs as u64, "run") },
        "receives": Vec::from_iter(arriving.map(way)).join(", "),
    })
}

/// One row for each reason.
fn passed_over_rows(subtask: &SubtaskPlace) -> Vec<Value> {
    const LISTED: usize = 6;
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    subtask.passed_over.iter().for_each(|(node, why)| by_reason.entry(why).or_default().push(node));
    let row = |(why, nodes): (&str, Vec<&str>)| {
        let nodes = match nodes.len() {
            ..=LISTED => nodes.join(", "),
            count => format!("{} and {} more", nodes[..LISTED].join(", "), count - LISTED),
        };
        json!({ "subtask": subtask.name, "passed_over": nodes, "because": why })
    };
    by_reason.into_iter().map(row).collect()
}

fn placement_json(placement: &TaskPlacement) -> Value {
    let transfers = |transfers: &[Transfer]| {
        Value::from_iter(transfers.iter().map(|it| {
            json!({ "from": it.from, "relay": it.relay, "bytes": it.bytes, "time_ms": milliseconds(it.time) })
        }))
    };
    let subtasks = placement.subtasks.iter().map(|it| {
        json!({
            "subtask": it.name,
            "node": it.node,
            "host": it.host,
            "start_ms": milliseconds(it.start),
            "finish_ms": milliseconds(it.finish),
            "due_ms": it.due.map(milliseconds),
            "memory_bytes": it.memory,
            "runs": it.runs,
            "inputs": transfers(&it.inputs),
            "passed_over": Value::from_iter(it.passed_over.iter().cloned()),
        })
    });
    json!({
        "scheduler": placement.rule,
        "finish_ms": milliseconds(placement.finish),
        "best_ms": milliseconds(placement.best),
        "deadline_ms": placement.deadline.map(milliseconds),
        "subtasks": Value::from_iter(subtasks),
        "answer": transfers(&placement.answer),
    })
}
