//! The `jadeflow` command, as a library.

use std::{path::Path, process::ExitCode};

use anstream::eprintln;
use clap::Parser;
use jadeflow_connectors::feed::{FeedSite, FeedType, OpenFeed};
use jadeflow_flow::{BuildOperator, OpenSink, Settings};
use jadeflow_learn::{BuildModel, ModelType};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{Aggregate, Error, Graph, Process, Registry, commands::CommandLine};

/// A binary with every `jadeflow` command, and your own operators and aggregates.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     jadeflow::App::new().main()
/// }
/// ```
#[must_use]
pub struct App {
    registry: Registry,
}

impl Default for App {
    fn default() -> Self {
        Self::new()
    }
}

impl App {
    /// The commands with the built-in operators.
    pub fn new() -> Self {
        Self { registry: crate::registry() }
    }

    /// Adds a type of step.
    pub fn operator<O: BuildOperator>(self) -> Self {
        Self { registry: self.registry.operator::<O>() }
    }

    /// Adds an aggregate.
    pub fn aggregate<A: Aggregate>(self) -> Self {
        Self { registry: self.registry.aggregate::<A>() }
    }

    /// Adds a type of step that has state and timers for each key.
    pub fn process<P: Process>(self) -> Self {
        Self { registry: self.registry.process::<P>() }
    }

    /// Adds a type of model.
    pub fn model<M: BuildModel>(self) -> Self {
        Self { registry: ModelType::of::<M>().add_to(self.registry) }
    }

    /// Adds a type of feed, which sensors can name as their source. `read` checks its settings.
    pub fn feed<F: OpenFeed + 'static>(
        self,
        name: &str,
        read: impl Fn(&mut Settings<'_>, &FeedSite<'_>) -> Option<F> + Send + Sync + 'static,
    ) -> Self {
        Self { registry: FeedType::add(self.registry, name, read) }
    }

    /// Adds a type of sink. `read` checks its settings, whose paths start at the given folder.
    pub fn sink<S: OpenSink + 'static>(
        self,
        name: &str,
        read: impl Fn(&mut Settings<'_>, &Path) -> Option<S> + Send + Sync + 'static,
    ) -> Self {
        let registry = self
            .registry
            .sink(name, move |settings, folder| Some(Box::new(read(settings, folder)?)));
        Self { registry }
    }

    /// Adds a graph's closures and other code, so that hosts can take part in it as a job.
    pub fn graph(self, graph: &Graph) -> Self {
        Self { registry: self.registry.with(graph.draft().own_code) }
    }

    /// Runs the command that the process's arguments name.
    ///
    /// Unlike a [`Host`](crate::Host), this owns the process: it starts a runtime, handles signals,
    /// and sets a logger unless there is one.
    pub fn main(self) -> ExitCode {
        let command_line = CommandLine::parse();
        let outcome = log_to_stderr().and_then(|()| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime =
                runtime.map_err(|cause| Error::Failed(format!("cannot start: {cause}")))?;
            runtime.block_on(command_line.execute(self.registry))
        });
        outcome.unwrap_or_else(|error| {
            error.to_string().lines().for_each(|line| eprintln!("error: {line}"));
            ExitCode::from(if error.is_bad_input() { 2 } else { 1 })
        })
    }
}

fn log_to_stderr() -> Result<(), Error> {
    let filter = std::env::var("JADEFLOW_LOG").unwrap_or_else(|_| "warn,jadeflow=info".to_owned());
    let filter: Targets =
        filter.parse().map_err(|cause| Error::Invalid(format!("JADEFLOW_LOG: {cause}")))?;
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    // The application's own logger, if it has set one, stays.
    _ = tracing_subscriber::registry().with(lines).with(filter).try_init();
    Ok(())
}
