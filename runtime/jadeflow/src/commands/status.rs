//! `jadeflow status`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anstream::eprintln;
use jadeflow_actors::Peer;
use serde_json::{Value, json};

use super::output::{self, Format, milliseconds};
use crate::{
    ClusterStatus, Error, GraphStatus, ModelStatus, NodeStatus, SensorState, SensorStatus,
    ServiceState, ServiceStatus, ShareStatus, Status, TaskStatus, Timestamp,
};

pub(super) fn print(status: &Status, format: Format) -> Result<(), Error> {
    let models = status.models.iter().map(|(name, model)| model_row(name, model.as_ref().ok()));
    let models: Vec<_> = models.collect();
    let services =
        Vec::from_iter(status.services.iter().map(|service| service_row(service, status)));
    let graphs = Vec::from_iter(status.graphs.iter().map(graph_row));
    let tasks = Vec::from_iter(status.tasks().map(task_row));
    let certificates = Vec::from_iter(status.certificates.iter().map(certificate_row));
    if format == Format::Json {
        let clusters: Vec<_> = status.clusters.iter().map(cluster_json).collect();
        output::json(
            &json!({ "clusters": clusters, "services": services, "graphs": graphs, "tasks": tasks, "models": models, "certificates": certificates }),
        )?;
    } else {
        let sensors: Vec<_> = status.clusters.iter().flat_map(sensor_rows).collect();
        output::table(&output::tabulate(&sensors), format)?;
        for rows in [services, graphs, tasks, models, certificates]
            .iter()
            .filter(|rows| format == Format::Table && !rows.is_empty())
        {
            output::print(|out| writeln!(out))?;
            output::table(&output::tabulate(rows), format)?;
        }
    }
    warn_of_troubles(status);
    Ok(())
}

fn warn_of_troubles(status: &Status) {
    let clusters = status.clusters.iter().map(|c| ("cluster", &c.name, c.nodes.as_ref().err()));
    let models = status.models.iter().map(|(name, model)| ("model", name, model.as_ref().err()));
    for (kind, name, error) in clusters.chain(models) {
        error.inspect(|error| eprintln!("warning: no word from {kind} {name}: {error}"));
    }
    for (name, model) in status.models.iter().filter_map(|(name, m)| Some((name, m.as_ref().ok()?)))
    {
        if model.scores.rows == 0 && model.skipped > 0 {
            let causes = "a feature or the label is null, or the stamps lie ahead";
            eprintln!("warning: model {name} has skipped every row so far: {causes}");
        }
    }
    for (name, graph) in &status.graphs {
        graph.trouble.iter().for_each(|trouble| eprintln!("warning: graph {name}: {trouble}"));
    }
    for trouble in status.tasks().filter_map(|(_, task)| task.trouble.as_ref()) {
        eprintln!("warning: {trouble}");
    }
    for service in status.services.iter().filter(|service| service.state != ServiceState::Running) {
        eprintln!("warning: service {} is {}", service.name, service.state);
    }
    for (node, sensor) in
        status.nodes().flat_map(|node| node.sensors.iter().map(move |s| (node, s)))
    {
        let title = format!("sensor {} on node {}", sensor.name, node.name);
        match &sensor.state {
            SensorState::Failed(cause) => eprintln!("warning: {title} has failed: {cause}"),
            SensorState::Ailing(cause) => eprintln!("warning: {title} is failing: {cause}"),
            _ => {}
        }
        if let Some(reject) = sensor.rejected.first.first() {
            let news = format!("{}: {}", reject.place, reject.reason);
            eprintln!("warning: {title} rejected {}", news.replace(char::is_control, "\u{FFFD}"));
        }
    }
}

/// A row for each sensor, and for each node or cluster that cannot list its own.
fn sensor_rows(cluster: &ClusterStatus) -> Vec<Value> {
    let row = |node: Option<&NodeStatus>, sensor: Option<&SensorStatus>| {
        let state = match (node, sensor) {
            _ if !cluster.up && node.is_some() => "cut off",
            (_, Some(sensor)) => state_name(&sensor.state),
            (Some(node), None) => up_or_down(node.up),
            (None, None) => up_or_down(cluster.up),
        };
        let label = |s: &SensorStatus| {
            format!("{}{}", s.name, if s.simulated { " (simulated)" } else { "" })
        };
        json!({
            "cluster": cluster.name,
            "node": node.map(|node| &node.name),
            "area": node.map(|node| &node.area),
            "sensor": sensor.map(label),
            "state": state,
            "read": sensor.map(|sensor| sensor.read),
            "rejected": sensor.map(|sensor| sensor.rejected.count),
            "latest": sensor.and_then(|sensor| Some(sensor.latest?.to_string())),
        })
    };
    let mut rows = Vec::new();
    for node in cluster.nodes.iter().flatten() {
        rows.extend(node.sensors.iter().map(|sensor| row(Some(node), Some(sensor))));
        rows.extend(node.sensors.is_empty().then(|| row(Some(node), None)));
    }
    if rows.is_empty() { vec![row(None, None)] } else { rows }
}

fn cluster_json(cluster: &ClusterStatus) -> Value {
    let sensor_json = |sensor: &SensorStatus| {
        json!({
            "name": sensor.name,
            "state": state_name(&sensor.state),
            "error": sensor.state.trouble(),
            "simulated": sensor.simulated,
            "read": sensor.read,
            "rejected": sensor.rejected.count,
            "latest": sensor.latest.map(|time| time.to_string()),
        })
    };
    let node_json = |node: &NodeStatus| {
        let sensors: Vec<_> = node.sensors.iter().map(sensor_json).collect();
        let load = cluster.workload.nodes.get(&node.name);
        json!({ "name": node.name, "host": node.host, "area": node.area, "up": node.up, "sensors": sensors, "load": load })
    };
    let nodes =
        cluster.nodes.as_ref().ok().map(|nodes| Vec::from_iter(nodes.iter().map(node_json)));
    let share_json = |share: &ShareStatus| {
        let fanouts = share.fanouts.iter().map(|fanout| {
            json!({
                "nodes": fanout.nodes,
                "tasks": fanout.tasks,
                "mean_ms": fanout.mean.map(milliseconds),
                "predicted_ms": fanout.predicted.map(|predicted| milliseconds(predicted.latency)),
                "basis": fanout.predicted.map(|predicted| predicted.basis),
            })
        });
        json!({ "service": share.service, "pods": share.pods, "fanouts": Vec::from_iter(fanouts) })
    };
    let services = Vec::from_iter(cluster.services.iter().map(share_json));
    let links = Vec::from_iter(cluster.workload.links.iter().map(|link| {
        let (latency, bandwidth) = (milliseconds(link.latency), link.bandwidth.round());
        json!({ "from": link.from, "to": link.to, "latency_ms": latency, "bytes_per_second": bandwidth })
    }));
    json!({ "name": cluster.name, "up": cluster.up, "offers": cluster.offers, "nodes": nodes, "services": services, "links": links })
}

fn service_row(service: &ServiceStatus, status: &Status) -> Value {
    let ServiceStatus { contract, predicted, .. } = service;
    let [p50, p99, p999] = service.attained.map(|latency| latency.map(milliseconds));
    let percentile = (service.task_percentile * 1e4).floor() / 1e4;
    json!({
        "service": service.name,
        "state": service.state.name(),
        "rate": contract.rate,
        "slo": contract.slo,
        "task_budget": format!("p{percentile}={:?}", contract.slo.latency()),
        "pods": status.pods(&service.name),
        "jobs": service.jobs,
        "misses": service.misses,
        "p50_ms": p50,
        "p99_ms": p99,
        "p999_ms": p999,
        "predicted_ms": predicted.map(|predicted| milliseconds(predicted.latency)),
        "basis": predicted.map(|predicted| predicted.basis),
    })
}

fn graph_row((name, graph): (&String, &GraphStatus)) -> Value {
    let state = match graph {
        GraphStatus { trouble: Some(_), .. } => "failed",
        GraphStatus { silent: 1.., .. } => "waiting",
        GraphStatus { watermark: Timestamp::MAX, .. } => "finished",
        _ => "running",
    };
    let has_time =
        Timestamp::MIN.shifted(i64::MAX / 8) < graph.watermark && graph.watermark < Timestamp::MAX;
    json!({
        "graph": name,
        "state": state,
        "parts": graph.parts,
        "silent_parts": graph.silent,
        "watermark": has_time.then(|| graph.watermark.to_string()),
        "written": graph.written,
        "late": graph.late,
        "revised": graph.revised,
        "rejected": graph.rejected,
        "waiting_bytes": graph.waiting_bytes,
    })
}

fn certificate_row((holder, expires): (&Peer, &SystemTime)) -> Value {
    let seconds = expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let holder =
        if *holder == Peer::Client { "this client".to_owned() } else { holder.to_string() };
    json!({ "certificate": holder, "expires": (Timestamp(0) + Duration::from_secs(seconds)).to_string() })
}

fn task_row((name, task): (&String, &TaskStatus)) -> Value {
    let [p50, p99, p999] = task.attained.map(|time| time.map(milliseconds));
    json!({
        "task": name,
        "class": task.class,
        "state": task.trouble.as_ref().map_or("running", |_| "failing"),
        "deadline_ms": task.deadline.map(milliseconds),
        "runs": task.runs,
        "misses": task.misses,
        "failures": task.failures,
        "late": task.late,
        "p50_ms": p50,
        "p99_ms": p99,
        "p999_ms": p999,
        "nodes": task.nodes.join(" "),
    })
}

fn model_row(name: &str, model: Option<&ModelStatus>) -> Value {
    let rounded = |share: Option<f64>| share.map(|share| (share * 1e4).round() / 1e4);
    let last_sync = model.and_then(|model| model.last_sync);
    json!({
        "model": name,
        "sync": model.map(|model| &model.policy),
        "learners": model.map(|model| model.learners),
        "synced_learners": model.map(|model| model.synced_learners),
        "silent_learners": model.map(|model| model.silent_learners),
        "predictions": model.map(|model| model.scores.rows),
        "skipped": model.map(|model| model.skipped),
        "accuracy": model.and_then(|model| rounded(model.scores.accuracy())),
        "no_change_accuracy": model.and_then(|model| rounded(model.scores.naive_accuracy())),
        "staleness_s": model.and_then(|model| Some(model.staleness?.as_secs_f64())),
        "uploads": model.map(|model| model.uploads),
        "pushes": model.map(|model| model.pushes),
        "bytes": model.map(|model| model.bytes),
        "last_sync": last_sync.map(|(time, _)| Timestamp(time.0 - time.0 % 1_000_000_000).to_string()),
        "because": last_sync.map(|(_, reason)| reason.to_string()),
    })
}

fn state_name(state: &SensorState) -> &'static str {
    match state {
        SensorState::Loading => "loading",
        SensorState::Ready => "ready",
        SensorState::Failed(_) => "failed",
        SensorState::Connecting => "connecting",
        SensorState::Ailing(_) => "failing",
    }
}

fn up_or_down(up: bool) -> &'static str {
    if up { "up" } else { "down" }
}
