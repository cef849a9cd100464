//! `jadeflow deploy`.

use std::path::Path;

use anstream::eprintln;
use jadeflow_topology::ServiceConfig;

use super::Fleet;
use crate::{Error, Registry, Service};

pub(super) async fn deploy(file: &Path, fleet: &Fleet, registry: &Registry) -> Result<(), Error> {
    for (name, config) in ServiceConfig::load_all(file)? {
        let service = Service::configured(
            &name,
            &config,
            crate::Graph::load(&config.graph)?.with(registry.clone()),
        );
        let outcome = fleet.with_client(async |client| client.deploy(service).await).await;
        outcome.inspect_err(|_| eprintln!("Service {name} was not deployed."))?;
        eprintln!("Deployed {name}. Call it with `jadeflow query --service {name}`.");
    }
    Ok(())
}
