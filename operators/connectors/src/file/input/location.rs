//! What a source's `path` names: a file, the files that match a pattern, or a pipe.

use std::{
    io,
    os::unix::fs::FileTypeExt,
    path::{self, Path, PathBuf},
};

use glob::{MatchOptions, Pattern};

pub const STANDARD_INPUT: &str = "/dev/stdin";

#[derive(Debug, Clone, Default)]
pub struct Location {
    /// As it was written, for messages.
    pub name: String,
    pub path: PathBuf,
    pub is_pipe: bool,
    folder: PathBuf,
}

impl Location {
    /// A relative `name` starts at `folder`.
    pub fn new(name: String, folder: &Path) -> Self {
        let path = if name == "-" { STANDARD_INPUT.into() } else { folder.join(&name) };
        let is_pipe = path == Path::new(STANDARD_INPUT)
            || path.metadata().is_ok_and(|found| found.file_type().is_fifo());
        let name = if name == "-" { "standard input".to_owned() } else { name };
        Self { name, path, is_pipe, folder: folder.into() }
    }

    /// A file that is called `load[1].csv` is not taken for a pattern.
    pub fn is_pattern(&self) -> bool {
        self.name.contains(['*', '?', '[']) && !self.path.exists()
    }

    /// Its files in the order of their names, each with a name for messages.
    pub fn files(&self) -> io::Result<Vec<(String, PathBuf)>> {
        if !self.is_pattern() {
            return Ok(vec![(self.name.clone(), self.path.clone())]);
        }
        // As in a shell. It also leaves out the drafts that sinks write.
        let visible = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let matches = glob::glob_with(&self.pattern_from(&self.folder), visible);
        let mut files = Vec::new();
        for path in matches.map_err(io::Error::other)? {
            let path = path.map_err(io::Error::other)?;
            let name = path.strip_prefix(&self.folder).unwrap_or(&path).display().to_string();
            files.extend((!path.is_dir()).then_some((name, path)));
        }
        if files.is_empty() { Err(io::Error::other("no file matches it")) } else { Ok(files) }
    }

    /// The paths of its files with no links in them, so that a sink can tell them from its own.
    pub fn canonical_paths(&self) -> Vec<PathBuf> {
        let files = self.files().unwrap_or_else(|_| vec![(String::new(), self.path.clone())]);
        files.into_iter().map(|(_, path)| path.canonicalize().unwrap_or(path)).collect()
    }

    /// A `path` setting that means the same in any folder.
    pub fn absolute(&self) -> String {
        let absolute = |path: &Path| path::absolute(path).unwrap_or_else(|_| path.into());
        match self.is_pattern() {
            true => self.pattern_from(&absolute(&Path::new(".").join(&self.folder))),
            false => absolute(&self.path).display().to_string(),
        }
    }

    fn pattern_from(&self, folder: &Path) -> String {
        let folder = Pattern::escape(&folder.to_string_lossy());
        Path::new(&folder).join(&self.name).display().to_string()
    }
}
