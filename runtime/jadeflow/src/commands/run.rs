//! `jadeflow run`.

use std::{path::Path, pin::pin, time::Duration};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use serde_json::json;

use super::{
    output::{self, Format, plural},
    up::interruption,
};
use crate::{Control, Error, Graph, Registry, Report};

pub(super) async fn run(
    file: &Path,
    threads: Option<usize>,
    format: Option<Format>,
    registry: Registry,
) -> Result<(), Error> {
    let prepared = Graph::load(file)?.with(registry).prepare()?;
    let prepared =
        threads.into_iter().fold(prepared, |prepared, threads| prepared.threads(threads));
    let (control, interrupted) = (prepared.control(), interruption()?);
    let mut outcome = pin!(prepared.run());
    let report = tokio::select! {
        report = &mut outcome => report,
        () = show_progress(&control) => outcome.await,
        () = interrupted => {
            // The run removes its unfinished files as it ends.
            control.cancel();
            outcome.await
        }
    };
    print(report?, format)
}

/// Never ends. The bar appears after a second, on a terminal only, and goes when this is dropped.
async fn show_progress(control: &Control) {
    const STEPS: f64 = 1000.0;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%  {msg} rows, {eta} left");
    let bar = ProgressBar::new(STEPS as u64).with_style(style.expect("the template is valid"));
    loop {
        bar.set_message(HumanCount(control.read()).to_string());
        bar.set_position((control.share() * STEPS) as u64);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn print(report: Report, format: Option<Format>) -> Result<(), Error> {
    let Report { read, written, late, rejected, .. } = report;
    for reject in &rejected.first {
        eprintln!("warning: rejected {}: {}", reject.place, reject.reason);
    }
    let rejected = rejected.count;
    let counts = json!({ "read": read, "written": written, "late": late, "rejected": rejected });
    match format {
        Some(format) => output::record(counts, format),
        None => {
            eprintln!(
                "Read {} and wrote {written}; {late} late, {rejected} rejected.",
                plural(read, "row")
            );
            Ok(())
        }
    }
}
