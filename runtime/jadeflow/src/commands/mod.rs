//! The commands. Each is a thin caller of the library.

mod backtest;
mod certs;
mod demo;
mod drift;
mod files;
mod forecast;
mod import;
mod inspect;
mod labelled;
mod learn;
mod load;
mod mapping;
mod modbus;
mod output;
mod plan;
mod query;
mod query_file;
mod question;
mod replay;
mod run;
mod services;
mod sim;
mod status;
mod store;
mod submit;
mod svg;
mod tap;
mod task;
mod up;

use std::{path::PathBuf, process::ExitCode};

use anstream::eprintln;
use clap::{Args, Parser, Subcommand, builder::RangedU64ValueParser};

use crate::{Client, Error, Registry, Topology};
use output::{Format, FormatOption};

/// Stream processing for sensor fleets. Readings stay on the node that measured them.
#[derive(Parser)]
#[command(
    name = "jadeflow",
    version,
    after_help = "Start with `jadeflow demo`, or `jadeflow init DIR`.\n\
                  Exit codes: 0 done, 1 failed, 2 bad usage or input, 3 partial answer."
)]
pub(crate) struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a fleet of simulated meters, and show a job and a model at work
    Demo {
        /// Stop afterwards, instead of serving until interrupted
        #[arg(long)]
        exit: bool,
    },
    /// Write a commented starter topology
    Init {
        /// The folder to write topology.toml into
        dir: PathBuf,
    },
    /// Find every mistake in a topology or a graph file
    Check {
        /// The file, instead of --topology
        #[arg(conflicts_with = "topology")]
        file: Option<PathBuf>,
        /// Print it as a Mermaid flowchart
        #[arg(long)]
        mermaid: bool,
        #[command(flatten)]
        fleet: Fleet,
    },
    /// Make the authority, and a certificate for each host and for clients; keep what exists
    Certs(Fleet),
    /// Make one file with the identity of a host, a client or a cluster's owner, and its slice of the topology
    Bundle(certs::BundleOptions),
    /// Have the running fleet refuse a certificate from now on
    Revoke(certs::RevokeOptions),
    /// Run one host or, making certificates as needed, all of them in one process; follow changes to the topology
    Up {
        /// The host to run
        #[arg(long, value_name = "NAME")]
        host: Option<String>,
        /// Run the host whose bundle this is
        #[arg(long, value_name = "FILE", conflicts_with_all = ["host", "topology"])]
        bundle: Option<PathBuf>,
        /// Believe this machine's clock, though it is behind the latest time that it has shown
        #[arg(long)]
        trust_clock: bool,
        #[command(flatten)]
        fleet: Fleet,
    },
    /// Show the fleet's clusters, nodes, sensors, services, graphs, tasks and models
    Status {
        #[command(flatten)]
        fleet: Fleet,
        #[command(flatten)]
        output: FormatOption,
    },
    /// Run a job: aggregate a sensor over an area, or run a graph on the nodes; or ask a file
    Query(Box<query::Options>),
    /// Add a file's readings to a sensor of a running node
    Import(Box<import::Options>),
    /// Show how a file is read, and the `source` table that says so
    Inspect(Box<inspect::Options>),
    /// Forecast a sensor's coming values in each area, with prediction intervals
    Forecast(Box<forecast::Options>),
    /// Score the forecasts that would have been made of the readings in some files
    Backtest(Box<backtest::Options>),
    /// Replay a table of labelled rows through learners that sync over a simulated network
    Learn(Box<learn::Options>),
    /// Measure how fast a model of a table goes stale
    Drift(Box<drift::Options>),
    /// Have the fleet keep a graph running, or run a task graph; or end one
    Submit(submit::Options),
    /// Ask the fleet to promise the services in a file, and keep them running
    Deploy {
        /// A file of [services.NAME] tables
        file: PathBuf,
        #[command(flatten)]
        fleet: Fleet,
    },
    /// End a deployed service, and free its pods
    Undeploy {
        /// The service
        name: String,
        #[command(flatten)]
        fleet: Fleet,
    },
    /// Send jobs at a rate, without waiting for answers, and print their percentiles
    Load(Box<load::Options>),
    /// Take a stopped node or cluster off its roster
    Retire {
        /// The node or cluster
        name: String,
        #[command(flatten)]
        fleet: Fleet,
    },
    /// Run a graph file on this machine
    Run {
        /// The graph file
        graph: PathBuf,
        /// How many threads each source may keep busy [default: one for each core]
        #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=256))]
        threads: Option<usize>,
        /// Print the closing report to standard output, in this format
        #[arg(long)]
        format: Option<Format>,
    },
    /// Run a graph that reads sensors over one node's stored readings, on this machine
    Replay(Box<replay::Options>),
    /// Show a few rows of a sensor, of its rejects, or of any stream in a graph
    Tap(Box<tap::Options>),
    /// Find out how a Modbus device keeps its numbers
    #[command(subcommand)]
    Modbus(modbus::Command),
    /// Look at, check, copy or export a host's store, whether or not it runs
    #[command(subcommand)]
    Store(Box<store::Command>),
    /// Predict a tail latency, derive a task budget, or size a service's pods
    #[command(subcommand)]
    Plan(plan::Question),
    /// Run a seeded simulation of queue orders, scalers, placement or predictions
    #[command(subcommand)]
    Sim(Box<sim::Simulation>),
}

/// Which fleet a command is about.
#[derive(Args)]
struct Fleet {
    /// The topology file, or a bundle
    #[arg(short, long, value_name = "FILE", default_value = "topology.toml")]
    topology: PathBuf,
    /// Where state and certificates live [default: .jadeflow beside the topology]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Where the authority's key lives [default: authority in the state folder]
    #[arg(long, value_name = "DIR")]
    authority: Option<PathBuf>,
}

impl CommandLine {
    pub async fn execute(self, registry: Registry) -> Result<ExitCode, Error> {
        match self.command {
            Command::Demo { exit } => demo::demo(exit, registry).await?,
            Command::Init { dir } => files::init(&dir)?,
            Command::Check { file, mermaid, fleet } => {
                files::check(&file.unwrap_or(fleet.topology), mermaid, registry)?
            }
            Command::Certs(fleet) => certs::certs(&fleet.load()?)?,
            Command::Bundle(options) => certs::bundle(options, &registry)?,
            Command::Revoke(options) => certs::revoke(options).await?,
            Command::Up { host, bundle, trust_clock, fleet } => {
                let fleet = Fleet { topology: bundle.unwrap_or(fleet.topology), ..fleet };
                up::up(&fleet, host, trust_clock, registry).await?
            }
            Command::Status { fleet, output } => {
                status::print(&fleet.with_client(Client::status).await?, output.format)?;
            }
            Command::Query(options) => return query::query(*options, registry).await,
            Command::Import(options) => import::import(*options).await?,
            Command::Forecast(options) => return forecast::forecast(*options).await,
            Command::Inspect(options) => inspect::inspect(&options)?,
            Command::Backtest(options) => backtest::backtest(&options)?,
            Command::Learn(options) => learn::learn(*options, &registry)?,
            Command::Drift(options) => drift::drift(&options, &registry)?,
            Command::Submit(options) => submit::submit(options, registry).await?,
            Command::Deploy { file, fleet } => services::deploy(&file, &fleet, &registry).await?,
            Command::Undeploy { name, fleet } => {
                fleet.with_client(async |client| client.undeploy(&name).await).await?;
                eprintln!("Ended {name}.");
            }
            Command::Load(options) => return load::load(*options, registry).await,
            Command::Retire { name, fleet } => {
                fleet.with_client(async |client| client.retire(&name).await).await?;
                eprintln!(
                    "Retired {name}. Remove it from the topology too, or a restart brings it back.\n\
                     Unless you `jadeflow revoke` its host, that can join again."
                );
            }
            Command::Run { graph, threads, format } => {
                run::run(&graph, threads, format, registry).await?
            }
            Command::Replay(options) => replay::replay(*options, registry).await?,
            Command::Tap(options) => tap::tap(*options, registry).await?,
            Command::Modbus(command) => modbus::execute(command)?,
            Command::Store(command) => store::execute(*command, registry).await?,
            Command::Plan(question) => plan::answer(question)?,
            Command::Sim(simulation) => sim::simulate(*simulation)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Fleet {
    fn load(&self) -> Result<Topology, Error> {
        let topology = Topology::load(&self.topology)?;
        let topology = self.state.iter().fold(topology, Topology::with_state);
        Ok(self.authority.iter().fold(topology, Topology::with_authority))
    }

    async fn with_client<T>(
        &self,
        work: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let client = Client::connect(&self.load()?).await?;
        let outcome = work(&client).await;
        client.close().await;
        outcome
    }
}
