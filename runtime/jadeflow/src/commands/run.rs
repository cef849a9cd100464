//! `jadeflow run`.

use std::{path::Path, pin::pin, time::Duration};

use anstream::eprintln;
use serde_json::json;

use super::{
    output::{self, Format, Progress, plural},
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

/// Never ends.
async fn show_progress(control: &Control) {
    let progress = Progress::new();
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        progress.show(control.read(), control.share());
    }
}

pub(super) fn print(report: Report, format: Option<Format>) -> Result<(), Error> {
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
