//! `jadeflow backtest`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anstream::eprintln;
use clap::Args;
use jadeflow_flow::{
    Interner,
    reading::{self, Kind},
};
use jadeflow_learn::forecast::{self, Readings, Request, Score, Series};
use serde_json::{Value as Json, json};

use super::{
    forecast::Reach,
    mapping::Mapping,
    output::{self, Format, FormatOption, plural},
};
use crate::{Error, Zone};

type Figure = fn(&Score) -> Option<f64>;

const FIGURES: [(&str, Figure); 5] = [
    ("mape", Score::mape),
    ("baseline_mape", Score::baseline_mape),
    ("coverage", Score::coverage),
    ("mae", Score::mae),
    ("baseline_mae", Score::baseline_mae),
];

#[derive(Args)]
pub(super) struct Options {
    /// Files of readings. Their series learn as a fleet.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    reach: Reach,
    /// The clock that sets weekdays and hours: one zone, or one for each file
    #[arg(long, value_name = "ZONE[,ZONE…]", value_delimiter = ',', default_value = "UTC")]
    tz: Vec<Zone>,
    #[command(flatten)]
    output: FormatOption,
    #[command(flatten)]
    mapping: Mapping,
}

pub(super) fn backtest(options: &Options) -> Result<(), Error> {
    let request = Request::new(options.reach.horizon, options.reach.level)?;
    let (names, series): (Vec<_>, Vec<_>) = options.read()?.into_iter().unzip();
    let mut scores = vec![Score::default(); series.len()];
    forecast::backtest(&series, request, |trial| scores[trial.series].add(&trial));

    if scores.iter().all(|score| score.count() == 0) {
        let need = "a backtest needs values over more than a week, and over more than the horizon";
        return Err(Error::Invalid(format!("too little history: {need}")));
    }
    for (name, _) in names.iter().zip(&scores).filter(|(_, score)| score.count() == 0) {
        eprintln!("warning: {name} has too little history to be scored");
    }
    let row = |((name, series), score): ((&String, &Series), &Score)| {
        let mut row = json!({ "name": name, "step": series.step(), "scored": score.count() });
        FIGURES.iter().for_each(|(figure, of)| row[figure] = of(score).into());
        row
    };
    options.print(Vec::from_iter(names.iter().zip(&series).zip(&scores).map(row)), &scores)
}

impl Options {
    /// Each series that can be forecast, with its name.
    fn read(&self) -> Result<Vec<(String, Series)>, Error> {
        let (zones, files) = (self.tz.len(), self.files.len());
        if zones != 1 && zones != files {
            let files = plural(files as u64, "file");
            return Err(Error::Invalid(format!(
                "--tz has {zones} zones for {files}; give one, or one for each file"
            )));
        }
        let (kind, mut all, mut unfit) =
            (self.mapping.kind.unwrap_or_default(), Vec::new(), Vec::new());
        for (file, zone) in self.files.iter().zip(self.tz.iter().cycle()) {
            for (name, readings) in self.read_file(file, zone)? {
                if self.mapping.kind.is_none() && readings.looks_like_a_counter() {
                    eprintln!(
                        "warning: {name} hardly ever falls; if it is a running total, add --kind {}",
                        Kind::Counter
                    );
                }
                match readings.series(kind, self.mapping.interval, zone) {
                    Ok(series) => all.push((name, series)),
                    Err(cause) => unfit.push(format!("{name}: {cause}")),
                }
            }
        }
        if all.is_empty() {
            return Err(Error::Invalid(unfit.join("\n")));
        }
        unfit.iter().for_each(|cause| eprintln!("warning: left out {cause}"));
        Ok(all)
    }

    /// A file's series, in the order in which they first appear.
    fn read_file(&self, file: &Path, zone: &Zone) -> Result<Vec<(String, Readings)>, Error> {
        let (mut keys, mut all) = (Interner::default(), BTreeMap::<u32, Readings>::new());
        self.mapping.open(file, zone)?.read(|batch| {
            let (texts, times, values) = reading::columns(&batch);
            for ((key, time), value) in texts.iter().zip(times).zip(values) {
                all.entry(keys.intern(key)).or_default().push(*time, *value);
            }
            Ok(())
        })?;
        if all.is_empty() {
            return Err(Error::Invalid(format!("{} has no readings", file.display())));
        }
        let label = self.label(file);
        let name = |key: &str| match key {
            "" => label.clone(),
            key if self.files.len() == 1 => key.to_owned(),
            key => format!("{label}/{key}"),
        };
        Ok(all.into_iter().map(|(id, one)| (name(keys.dictionary().get(id)), one)).collect())
    }

    /// A file's name without folder and extension, unless another file has the same.
    fn label(&self, file: &Path) -> String {
        let namesakes = self.files.iter().filter(|other| other.file_stem() == file.file_stem());
        let stem = file.file_stem().filter(|_| namesakes.count() == 1);
        stem.unwrap_or(file.as_os_str()).to_string_lossy().into_owned()
    }

    fn print(&self, rows: Vec<Json>, scores: &[Score]) -> Result<(), Error> {
        let mean = |of: Figure| {
            let figures = Vec::from_iter(scores.iter().filter_map(of));
            (!figures.is_empty()).then(|| figures.iter().sum::<f64>() / figures.len() as f64)
        };
        let Reach { horizon, level } = self.reach;
        if self.output.format == Format::Json {
            let mut report = Json::from_iter(FIGURES.map(|(figure, of)| (figure, mean(of))));
            report["horizon"] = json!(horizon);
            report["level"] = level.into();
            report["unit"] = json!(self.mapping.unit);
            report["series"] = rows.into();
            return output::json(&report);
        }
        output::table(&output::tabulate(&rows), self.output.format)?;
        // Near zero, a percentage says little, so the summary compares absolute errors.
        if let Some(ratio) =
            mean(|score| Some(score.mae()? / score.baseline_mae().filter(|mae| *mae > 0.0)?))
        {
            eprintln!(
                "{horizon} ahead, errors were {ratio:.2} times those of repeating the latest known day."
            );
        }
        if let Some(coverage) = mean(Score::coverage) {
            eprintln!("Intervals at level {level} held {:.1}% of the values.", coverage * 100.0);
        }
        Ok(())
    }
}
