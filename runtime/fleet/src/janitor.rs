//! Applies a host's retention to its store.

use std::{sync::Arc, time::Duration};

use jadeflow_actors::{Accepted, Actor, Context};
use jadeflow_flow::Error;
use jadeflow_store::{Expiry, Retention, Sensor};
use jadeflow_topology::Topology;

use crate::{Role, Trouble, home::Home, off_thread};

const PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Janitor {
    retention: Arc<Retention>,
    home: Home,
}

impl Janitor {
    /// None if nothing is ever to be deleted. Sensors that have left the topology, and so are not
    /// `open`, are held to the host's limits too.
    pub fn new(
        (topology, host): (&Topology, &str),
        home @ Home { store, .. }: &Home,
        open: &[Sensor],
    ) -> Result<Option<Self>, Error> {
        let (limits, mut sensors) = (&topology.hosts[host].retention, Vec::new());
        for (node, name) in store.sensors()? {
            let config = topology.nodes.get(&node).and_then(|node| node.sensors.get(&name));
            let age = config.and_then(|config| config.retention_age).or(limits.age);
            if age.is_some() || limits.size.is_some() {
                let open = open.iter().find(|it| it.node() == node && it.name() == name).cloned();
                sensors.push((open.map_or_else(|| Sensor::open(store, &node, &name), Ok)?, age));
            }
        }
        let retention = Arc::new(Retention { store: store.clone(), sensors, size: limits.size });
        Ok((!retention.sensors.is_empty()).then_some(Self { retention, home: home.clone() }))
    }

    async fn run(self) {
        let mut trouble = Trouble::default();
        while let Some(_busy) = self.home.intake.after(PERIOD).await {
            let retention = self.retention.clone();
            let Some(now) = self.home.clock.for_retention() else { continue };
            match off_thread(move || Ok(retention.enforce(now, report)?)).await {
                Ok(()) => _ = trouble.clear(),
                Err(error) => trouble.report(format!("retention will be tried again: {error}")),
            }
        }
    }
}

fn report(Expiry { sensor, before, overtaken }: Expiry<'_>) {
    let (name, node) = (sensor.name(), sensor.node());
    let deed =
        format!("retention deleted the readings of sensor {name} on node {node} before {before}");
    match overtaken {
        0 => tracing::info!("{deed}"),
        _ => {
            tracing::warn!("{deed}, and overtook {overtaken} of the graphs and models that read it")
        }
    }
}

impl Role for Janitor {
    const KIND: &'static str = "janitor";
}

impl Actor for Janitor {
    fn messages(_: &mut Accepted<Self>) {}

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(self.clone().run());
    }
}
