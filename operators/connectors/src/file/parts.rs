//! The files that make up one table.

use jadeflow_flow::Error;

use super::{
    input::text::TextFile,
    json::fields,
    layout::{Layout, is_same_name},
    options::Options,
};
use crate::format::Format;

/// One file, and where its rows stand.
#[derive(Clone)]
pub struct Part {
    pub file: TextFile,
    pub layout: Layout,
}

/// Gives at least one part. Each file has its own titles, delimiter and encoding.
pub fn lay_out(mut files: Vec<TextFile>, options: &Options) -> Result<Vec<Part>, Error> {
    if files.iter().any(|file| file.bytes.length > 0) {
        files.retain(|file| file.bytes.length > 0);
    }
    let Some(first) = files.first() else { return Err(Error::Input("no file to read".into())) };
    if let Some(other) = files.iter().find(|file| file.format != first.format) {
        return Err(differs(other, first, "another format"));
    }
    if first.format != Format::Csv {
        let typed = options.types.iter().map(|(name, _)| name);
        let expected = options.expected_names().into_iter().chain(typed);
        let layout = fields::detect(&files, expected.collect())?;
        return Ok(files.into_iter().map(|file| Part { file, layout: layout.clone() }).collect());
    }
    let mut parts: Vec<Part> = Vec::new();
    for file in files {
        let layout = Layout::detect(&file, &options.expected_names(), options.time.is_some())?;
        let part = Part { file, layout };
        parts.first().map_or(Ok(()), |first| part.check_against(first))?;
        parts.push(part);
    }
    Ok(parts)
}

impl Part {
    /// Refuses other columns than `first` has, whose cells would be taken for the wrong ones.
    pub fn check_against(&self, first: &Self) -> Result<(), Error> {
        let (own, usual) = (&self.layout.names, &first.layout.names);
        if own.len() == usual.len() && own.iter().zip(usual).all(|(a, b)| is_same_name(a, b)) {
            return Ok(());
        }
        Err(differs(&self.file, &first.file, &format!("other columns ({})", own.join(", "))))
    }
}

fn differs(file: &TextFile, first: &TextFile, how: &str) -> Error {
    let than = if file.name == first.name { "it had before" } else { &first.name };
    Error::Input(format!("{} has {how} than {than}; read each on its own", file.name))
}
