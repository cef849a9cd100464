//! Graphs and fleets as Mermaid flowcharts.

use std::collections::BTreeMap;

use jadeflow_flow::Plan;

use crate::Topology;

/// A graph's sources, steps and sinks, from left to right.
pub fn of_plan(plan: &Plan) -> String {
    let mut chart = Chart::new("LR");
    let sections = [(&plan.sources, ROUND), (&plan.steps, BOX), (&plan.sinks, DRUM)];
    let steps =
        sections.into_iter().flat_map(|(steps, shape)| steps.iter().map(move |s| (s, shape)));
    let nodes = Vec::from_iter(
        steps.map(|(step, shape)| (step, chart.node(&step.id, &step.operator, shape))),
    );
    for (step, node) in &nodes {
        for (input, feeder) in step.inputs.iter().zip(step.feeders()) {
            if let Some((_, from)) = nodes.iter().find(|(other, _)| other.id == feeder) {
                chart.edge(*from, *node, input.split_once('.').map(|(_, side_stream)| side_stream));
            }
        }
    }
    chart.text
}

/// A fleet's roles, each below the one that it reports to.
pub fn of_topology(topology: &Topology) -> String {
    let mut chart = Chart::new("BT");
    let master = topology
        .master
        .as_ref()
        .map(|host| chart.node("master", &format!("Master on {host}"), BOX));
    let mut servers = BTreeMap::new();
    for (name, model) in &topology.models {
        servers
            .insert(name, chart.node(name, &format!("ParameterServer on {}", model.server), DRUM));
    }
    for (cluster_name, cluster) in &topology.clusters {
        let jadelet = chart.node(cluster_name, &format!("Jadelet on {}", cluster.host), BOX);
        master.inspect(|master| chart.edge(jadelet, *master, None));
        for (name, node) in topology.nodes.iter().filter(|(_, node)| node.cluster == *cluster_name)
        {
            let edge_node =
                chart.node(name, &format!("EdgeNode on {}, in {}", node.host, node.area), BOX);
            chart.edge(edge_node, jadelet, None);
            for (name, sensor) in &node.sensors {
                let poller = chart.node(name, &sensor.kind.to_string(), ROUND);
                chart.edge(poller, edge_node, None);
            }
            for (model, _) in topology.models_of(name) {
                chart.edge(edge_node, servers[model], Some("learns"));
            }
        }
    }
    chart.text
}

type Shape = [&'static str; 2];
const BOX: Shape = ["[", "]"];
const ROUND: Shape = ["([", "])"];
const DRUM: Shape = ["[(", ")]"];

struct Chart {
    text: String,
    nodes: usize,
}

impl Chart {
    fn new(direction: &str) -> Self {
        Self { text: format!("flowchart {direction}\n"), nodes: 0 }
    }

    fn node(&mut self, name: &str, detail: &str, [open, close]: Shape) -> usize {
        self.nodes += 1;
        let (node, name, detail) = (self.nodes, escape(name), escape(detail));
        self.text += &format!("    n{node}{open}\"<b>{name}</b><br>{detail}\"{close}\n");
        node
    }

    fn edge(&mut self, from: usize, to: usize, label: Option<&str>) {
        let arrow = label.map_or("-->".to_owned(), |label| format!("-.->|\"{}\"|", escape(label)));
        self.text += &format!("    n{from} {arrow} n{to}\n");
    }
}

/// Anything that Mermaid, Markdown or HTML might act on becomes a numeric entity.
fn escape(text: &str) -> String {
    let escape = |symbol: char| match symbol.is_alphanumeric() || " -/,".contains(symbol) {
        true => symbol.to_string(),
        false => format!("#{};", u32::from(symbol)),
    };
    text.chars().map(escape).collect()
}
