//! `jadeflow learn`.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
};

use anstream::eprintln;
use clap::{Args, builder::RangedU64ValueParser};
use jadeflow_learn::{Design, Network, Outcome, Policy, Replay, Syncing};
use serde_json::{Map, json};

use super::{
    labelled::LabelledFile,
    mapping::Dialect,
    output::{self, Format, FormatOption},
};
use crate::{Error, Registry};

#[derive(Args)]
pub(super) struct Options {
    /// A table whose rows are in order of time
    file: PathBuf,
    /// The column to predict. Every other one that is not a time is a feature
    #[arg(long, value_name = "COL")]
    label: String,
    /// Columns that are no features
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    ignore: Vec<String>,
    /// gaussian, categorical, availability, ridge, or a model of this binary's own
    #[arg(long, value_name = "NAME", default_value = "gaussian")]
    model: String,
    /// Use the model by itself, and not blended over several half-lives
    #[arg(long)]
    plain: bool,
    /// Likewise, and halve a row's weight after so many rows
    #[arg(long, value_name = "ROWS", value_parser = positive)]
    half_life: Option<f64>,
    /// How many learners share the rows, at random
    #[arg(long, value_name = "N", default_value = "1", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1000))]
    learners: usize,
    /// adaptive, fittest, none, static, all, quorum, deadline, bounded or async
    #[arg(long, value_name = "POLICY", default_value_t)]
    sync: Policy,
    /// The rows between two rounds, for policies that have rounds [default: 25]
    #[arg(long, value_name = "ROWS")]
    period: Option<NonZeroU32>,
    /// The uploads that end a round of the policy quorum [default: a majority's]
    #[arg(long, value_name = "N")]
    quorum: Option<NonZeroU32>,
    /// The rows that a round of the policy deadline lasts [default: 4]
    #[arg(long, value_name = "ROWS")]
    deadline: Option<NonZeroU32>,
    /// The median time of each learner's uploads, repeated as needed [default: 1,2,3,6,12]
    #[arg(long, value_name = "ROWS,…", value_delimiter = ',', value_parser = positive)]
    delays: Option<Vec<f64>>,
    /// Have every upload take just its median time, with no jams
    #[arg(long)]
    steady: bool,
    /// Settles who gets each row, and how long each upload takes
    #[arg(long, default_value = "0")]
    seed: u64,
    #[command(flatten)]
    output: FormatOption,
    #[command(flatten)]
    dialect: Dialect,
}

pub(super) fn learn(options: Options, registry: &Registry) -> Result<(), Error> {
    let Options { file, label, ignore, model, dialect, .. } = &options;
    let sync = Syncing::new(options.sync, options.period, options.quorum, options.deadline);
    let sync = sync.map_err(|(flag, cause)| Error::Invalid(format!("--{flag}: {cause}")))?;
    let rows = LabelledFile::open(file, dialect, label, ignore, model, registry)?;
    let half_life = options.half_life.or(options.plain.then_some(f64::INFINITY));
    let design = half_life.into_iter().fold(rows.design.clone(), Design::plain);
    let medians = options.delays.clone().unwrap_or(Network::default().medians);
    let network = Network { medians, is_steady: options.steady };
    let learners = NonZeroUsize::new(options.learners).unwrap_or(NonZeroUsize::MIN);

    let mut replay = Replay::new(&design, sync, learners, &network, options.seed);
    let skipped = rows.read(|features, label| replay.deal(features, label))?;
    print(replay.outcome(), skipped, options.output.format)
}

fn print(outcome: &Outcome, skipped: u64, format: Format) -> Result<(), Error> {
    let Outcome { scores, bytes, uploads, pushes, syncs, .. } = outcome;
    let mut lone = outcome.classes().filter(|(_, rows)| *rows == 1 && scores.rows > 100);
    if let Some((class, _)) = lone.next() {
        let class = class.to_string();
        eprintln!("warning: the class {class:?} has only one row; a misspelt label lowers f1");
    }
    let mut record = json!({
        "accuracy": scores.accuracy(),
        "f1": outcome.f1(),
        "kappa_temporal": scores.kappa_temporal(),
        "no_change_accuracy": scores.naive_accuracy(),
        "rmse": outcome.rmse(),
        "rows": scores.rows,
        "skipped": skipped,
        "bytes": bytes,
        "syncs": syncs.values().sum::<u64>(),
        "uploads": uploads,
        "pushes": pushes,
        "staleness": outcome.mean_staleness(),
    });
    if format == Format::Json {
        let reasons = syncs.iter().map(|(reason, count)| (reason.to_string(), json!(count)));
        let classes = outcome.classes().map(|(class, rows)| (class.to_string(), json!(rows)));
        record["classes"] = Map::from_iter(classes).into();
        record["reasons"] = Map::from_iter(reasons).into();
    }
    output::record(record, format)
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| *number > 0.0).ok_or("expected a positive number")
}
