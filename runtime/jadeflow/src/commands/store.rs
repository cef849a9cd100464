//! `jadeflow store`. It only ever reads a store, so the host may be running.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use anstream::eprintln;
use clap::{Args, Subcommand, ValueEnum};
use jadeflow_connectors::is_formula;
use jadeflow_flow::{Batch, Mistakes, Plan, Step, reading, unknown};
use jadeflow_run::{configure_sinks, finish_sinks};
use jadeflow_store::{FORMAT, Holdings, Sensor, Store};
use serde_json::{Value, json};

use super::{
    Fleet,
    output::{self, Format, FormatOption, plural, tabulate},
    up::{GoOn, interruptible},
};
use crate::{Error, Registry, Timestamp, Topology, Zone};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show what each sensor holds, and what retention has deleted
    Info {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        output: FormatOption,
    },
    /// Read all of a store, and list any damage
    Verify {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        output: FormatOption,
    },
    /// Delete the chunks of readings that are damaged, from the store of a stopped host
    Repair(Which),
    /// Copy a store as of one instant
    Backup {
        /// The file to make
        copy: PathBuf,
        #[command(flatten)]
        which: Which,
    },
    /// Write a sensor's readings to a file that `import` reads
    Export(Export),
}

#[derive(Args)]
pub(super) struct Which {
    /// The host [default: each that has a store here]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    #[command(flatten)]
    location: Location,
}

#[derive(Args)]
pub(super) struct Location {
    /// Read this file, such as a backup, instead of a host's store
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
    #[command(flatten)]
    pub fleet: Fleet,
}

/// A node's readings in some range.
#[derive(Args)]
pub(super) struct Stored {
    /// The node that keeps the readings
    #[arg(long)]
    pub node: String,
    /// Only readings from this date or time on
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Only readings before this date or time
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The zone of times that have no offset
    #[arg(long, value_name = "ZONE", default_value = "UTC")]
    tz: Zone,
    #[command(flatten)]
    pub location: Location,
}

#[derive(Args)]
pub(super) struct Export {
    /// The file to write, or - for standard output
    #[arg(default_value = "-")]
    file: String,
    /// The sensor's name
    #[arg(long)]
    sensor: String,
    /// How to write them [default: by the file's extension, or else csv]
    #[arg(long)]
    format: Option<Rows>,
    #[command(flatten)]
    stored: Stored,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Rows {
    Csv,
    Jsonl,
}

pub(super) async fn execute(command: Command, registry: Registry) -> Result<(), Error> {
    match command {
        Command::Info { which, output } => info(&which.files()?, output.format),
        Command::Verify { which, output } => verify(&which.files()?, output.format),
        Command::Repair(which) => which.files()?.iter().try_for_each(|file| repair(file)),
        Command::Backup { copy, which } => back_up(&which.files()?, &copy),
        Command::Export(export) => interruptible(move |go_on| export.run(&registry, go_on)).await,
    }
}

fn info(files: &[PathBuf], format: Format) -> Result<(), Error> {
    let (mut stores, mut rows) = (Vec::new(), Vec::new());
    for file in files {
        let store = Store::open_read_only(file)?;
        let describe =
            |(node, name): &(String, String)| describe(&Sensor::open(&store, node, name)?);
        let sensors = store.sensors()?.iter().map(describe).collect::<Result<Vec<_>, _>>()?;
        if format != Format::Json {
            eprintln!("{}: format {FORMAT}, {} bytes", file.display(), store.bytes());
        }
        let (file, bytes) = (file.to_string_lossy(), store.bytes());
        stores.push(json!({ "file": file, "format": FORMAT, "bytes": bytes, "sensors": sensors }));
        rows.extend(sensors);
    }
    match format {
        Format::Json => output::json(&stores.into()),
        _ if rows.is_empty() => Ok(()),
        _ => output::table(&tabulate(&rows), format),
    }
}

fn describe(sensor: &Sensor) -> Result<Value, Error> {
    let Holdings { series, readings, earliest, overtaken } = sensor.holdings()?;
    let text = |time: Option<Timestamp>| time.map(|time| time.to_string());
    Ok(json!({
        "node": sensor.node(),
        "sensor": sensor.name(),
        "series": series,
        "readings": readings,
        "earliest": text(earliest),
        "latest": text(earliest.and(sensor.latest())),
        "expired_before": text(Some(sensor.expired_before()).filter(|it| *it > Timestamp::MIN)),
        "overtaken": overtaken,
    }))
}

fn verify(files: &[PathBuf], format: Format) -> Result<(), Error> {
    let mut rows = Vec::new();
    for file in files {
        let faults = Store::open_read_only(file)
            .map_or_else(|error| vec![error.to_string()], |store| store.verify());
        if faults.is_empty() {
            eprintln!("{} is sound.", file.display());
        }
        rows.extend(
            faults.iter().map(|fault| json!({ "file": file.to_string_lossy(), "fault": fault })),
        );
    }
    if format == Format::Json || !rows.is_empty() {
        output::table(&tabulate(&rows), format)?;
    }
    match rows.len() as u64 {
        0 => Ok(()),
        faults => Err(Error::Failed(format!("found {}", plural(faults, "fault")))),
    }
}

fn repair(file: &Path) -> Result<(), Error> {
    // Opening it to write would make a store where there is none.
    let store = Store::open_read_only(file).map(drop).and_then(|()| Store::open(file))?;
    for (node, name) in store.sensors()? {
        for fault in Sensor::open(&store, &node, &name)?.drop_damaged()? {
            eprintln!("Deleted from {node}/{name}, since {fault}.");
        }
    }
    verify(&[file.to_owned()], Format::Table)
}

fn back_up(files: &[PathBuf], copy: &Path) -> Result<(), Error> {
    let [file] = files else {
        return Err(Error::Invalid("several hosts have a store here; choose with --host".into()));
    };
    let failed = |cause| Error::Failed(format!("cannot back up to {}: {cause}", copy.display()));
    Store::open_read_only(file)?.back_up(copy).map_err(failed)?;
    eprintln!("Copied {} to {}.", file.display(), copy.display());
    Ok(())
}

impl Which {
    fn files(&self) -> Result<Vec<PathBuf>, Error> {
        if let Some(file) = &self.location.store {
            return Ok(vec![file.clone()]);
        }
        let topology = self.location.fleet.load()?;
        let hosts = topology.hosts.keys();
        let here = hosts.clone().map(|host| topology.store(host)).filter(|file| file.exists());
        match (&self.host, Vec::from_iter(here)) {
            (Some(host), _) if topology.hosts.contains_key(host) => Ok(vec![topology.store(host)]),
            (Some(host), _) => Err(Error::Invalid(unknown("host", host, hosts))),
            (None, files) if files.is_empty() => Err(Error::Invalid(
                "no host has a store here; run this on a host's machine, with its --state".into(),
            )),
            (None, files) => Ok(files),
        }
    }
}

impl Stored {
    pub fn all_of(node: String, location: Location) -> Self {
        Self { node, from: None, to: None, tz: Zone::UTC, location }
    }

    /// `--from` and `--to`.
    pub fn bounds(&self) -> Result<[Option<Timestamp>; 2], Error> {
        let parse = |text: &Option<String>| {
            let time = text.as_ref().map(|text| Timestamp::parse(text, &self.tz));
            time.transpose().map_err(Error::Invalid)
        };
        match [parse(&self.from)?, parse(&self.to)?] {
            [Some(from), Some(to)] if from >= to => {
                Err(Error::Invalid(format!("the range from {from} to {to} is empty")))
            }
            bounds => Ok(bounds),
        }
    }

    pub fn store(&self) -> Result<Store, Error> {
        let of_node = |Topology { nodes, .. }: &Topology| match nodes.get(&self.node) {
            Some(node) => Ok(node.host.clone()),
            None => Err(Error::Invalid(unknown("node", &self.node, nodes.keys()))),
        };
        let file = match &self.location.store {
            Some(file) => file.clone(),
            None => self.location.fleet.load().and_then(|it| Ok(it.store(&of_node(&it)?)))?,
        };
        Ok(Store::open_read_only(&file)?)
    }

    /// Warns if retention has deleted some of `times`.
    pub fn sensor(
        &self,
        store: &Store,
        name: &str,
        times: &Range<Timestamp>,
    ) -> Result<Sensor, Error> {
        let known =
            Vec::from_iter(store.sensors()?.iter().map(|(node, own)| format!("{node}/{own}")));
        let wanted = format!("{}/{name}", self.node);
        if !known.contains(&wanted) {
            return Err(Error::Invalid(unknown("stored sensor", &wanted, &known)));
        }
        let sensor = Sensor::open(store, &self.node, name)?;
        if times.start < sensor.expired_before() {
            eprintln!("warning: retention has deleted {wanted} before {}", sensor.expired_before());
        }
        Ok(sensor)
    }
}

impl Export {
    fn run(self, registry: &Registry, go_on: GoOn<'_>) -> Result<(), Error> {
        let ([from, to], store) = (self.stored.bounds()?, self.stored.store()?);
        let times = from.unwrap_or(Timestamp::MIN)..to.unwrap_or(Timestamp::MAX);
        let sensor = self.stored.sensor(&store, &self.sensor, &times)?;
        let is_keyless = sensor.sole_key().is_some_and(|key| key.is_empty());
        let columns = &[reading::KEY, reading::TIME, reading::VALUE][usize::from(is_keyless)..];

        let mut step = Step::new("export", "file", &json!({ "path": self.file }));
        if let Some(format) = self.format.as_ref().and_then(Rows::to_possible_value) {
            step.set("format", format.get_name().into());
        }
        let (plan, mut mistakes) =
            (Plan { sinks: vec![step], ..Plan::default() }, Mistakes::default());
        let own = store.path().canonicalize().unwrap_or_default();
        let origins = configure_sinks(&plan, registry, Path::new(""), &[&own], &mut mistakes);
        let origins = mistakes.or_ok(origins).map_err(|mistakes| unwritable(mistakes.into()))?;
        let mut sink = origins[0].open(&reading::schema().select(columns)).map_err(unwritable)?;

        let is_csv = self
            .format
            .map_or(self.file.ends_with(".csv") || self.file == "-", |it| it == Rows::Csv);
        let is_altered = |key: &&str| {
            key.is_empty() != is_keyless || key.trim() != *key || is_csv && is_formula(key)
        };
        let (mut count, mut altered) = (0, None);
        sensor.scan(&times, |batch| {
            count += batch.len() as u64;
            let keys = reading::columns(&batch).0;
            let mut series = keys.ids().chunk_by(u32::eq).map(|run| keys.dictionary().get(run[0]));
            altered = altered.take().or_else(|| series.find(is_altered).map(String::from));
            go_on()?;
            Ok::<_, Error>(sink.write(&Batch::new(batch.select(columns)))?)
        })?;
        finish_sinks(vec![sink])?;
        eprintln!("Wrote {}.", plural(count, "reading"));
        if let Some(key) = altered {
            eprintln!(
                "warning: `import` would not read some keys back as they are, such as {key:?}"
            );
        }
        Ok(())
    }
}

/// A sink's refusal, without the place in a graph that the user never wrote.
fn unwritable(error: jadeflow_flow::Error) -> Error {
    match error {
        jadeflow_flow::Error::Invalid(Mistakes(all)) => {
            Error::Invalid(Vec::from_iter(all.into_iter().map(|it| it.message)).join("\n"))
        }
        other => other.into(),
    }
}
