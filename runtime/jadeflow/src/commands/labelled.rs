//! A file of labelled rows, for `learn` and `drift`.

use std::path::Path;

use anstream::eprintln;
use jadeflow_learn::{Design, Label, Labelled, ModelType, Refused};

use super::{
    mapping::{Dialect, OpenFile},
    output::plural,
};
use crate::{Error, Registry};

const LISTED: usize = 12;

pub(super) struct LabelledFile<'a> {
    /// The default learner for its features.
    pub design: Design,
    file: OpenFile<'a>,
    columns: Labelled,
}

impl<'a> LabelledFile<'a> {
    pub fn open(
        path: &'a Path,
        dialect: &Dialect,
        label: &str,
        ignored: &[String],
        model: &str,
        registry: &Registry,
    ) -> Result<Self, Error> {
        let model = ModelType::find(model, registry).map_err(Error::Invalid)?;
        let file = dialect.open_table(path)?;
        let columns =
            Labelled::new(file.schema(), label, ignored, model).map_err(|e| file.refuse(e))?;
        let design = Design::new(model, columns.features().len()).map_err(|e| file.refuse(e))?;
        Ok(Self { design, file, columns })
    }

    /// Hands each row to `take`. Rows with a missing value are skipped with a warning, and counted.
    pub fn read(
        self,
        mut take: impl FnMut(&[f64], &Label) -> Result<(), Refused>,
    ) -> Result<u64, Error> {
        let (name, columns) = (self.file.path.display(), &self.columns);
        let (mut rows, mut skipped, mut first_gap) = (0, 0, None);
        let rejected = self.file.read(|batch| {
            for (features, label) in columns.rows(&batch) {
                rows += 1;
                let cause = match label.map(|label| take(features.as_ref(), &label)) {
                    Some(Ok(())) => continue,
                    Some(Err(gap @ Refused::Feature(_))) => columns.explain(gap),
                    Some(Err(refused)) => return Err(format!("row {rows} of the data: {refused}")),
                    None => "the label is missing or too large".to_owned(),
                };
                skipped += 1;
                first_gap.get_or_insert_with(|| format!("in row {rows} of the data, {cause}"));
            }
            Ok(())
        })?;
        match first_gap {
            None if rows == 0 => return Err(Error::Invalid(format!("{name} has no rows"))),
            Some(gap) if skipped == rows => {
                return Err(Error::Invalid(format!("{name} has no whole row: {gap}")));
            }
            Some(gap) => eprintln!("warning: skipped {} of {name}: {gap}", plural(skipped, "row")),
            None => {}
        }
        let features = columns.features();
        let (count, listed) =
            (plural(features.len() as u64, "feature"), features.len().min(LISTED));
        eprintln!("Read {} with {count}: {:?}", plural(rows, "row"), &features[..listed]);
        Ok(skipped + rejected)
    }
}
