//! A source's settings on one line, and then its file: CSV, JSON, JSON Lines or SenML.

#![no_main]

use std::path::Path;

use jadeflow_connectors::{GraphFile, SensorFile};
use jadeflow_flow::{OpenSource, Polled, Rejects, Source, Zone};
use jadeflow_fuzz::{configure, file_with, rows, settings_and_rest};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read(input);
});

fn read(input: &[u8]) -> Option<()> {
    let (mut settings, content) = settings_and_rest(input)?;
    // The key `as` is the target's own, and says which of the three sources reads the file.
    let (reader, folder) = (settings.as_object_mut()?.remove("as"), Path::new(""));
    settings["path"] = file_with(content).to_str().into();
    let source = match reader.as_ref().and_then(|reader| reader.as_str()) {
        Some("graph") => configure(&settings, |it| GraphFile::read(it, folder))?.open(),
        Some("table") => configure(&settings, |it| GraphFile::read_table(it, folder))?.open(),
        _ => {
            let file = configure(&settings, |it| SensorFile::read(it, folder, &Zone::UTC))?;
            file.open_whole().map(|(source, findings)| {
                _ = (findings.source(), findings.layout());
                source
            })
        }
    };
    drain(source.ok()?)
}

fn drain(mut source: Box<dyn Source>) -> Option<()> {
    while let Polled::Rows(batch) = source.poll(&mut Rejects::default()).ok()? {
        assert!(batch.fits(source.schema()));
        rows(&batch).for_each(drop);
    }
    Some(())
}
