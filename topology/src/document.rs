//! A TOML file as settings, which remembers the line of each.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use jadeflow_flow::{Mistake, Mistakes};
use serde_json::{Map, Number, Value};
use toml::de::{DeTable, DeValue};

use crate::{Problem, Problems, templates};

const MAX_BYTES: u64 = 16 << 20;
/// A data file that is given by mistake has one on every line.
const MAX_SYNTAX_PROBLEMS: usize = 10;

pub(crate) struct Document {
    pub file: PathBuf,
    /// The settings, with templates applied.
    pub written: Value,
    /// The same, with `${VARIABLE}` replaced, and without templates and `[bundle]`.
    pub root: Value,
    /// What is wrong with its templates.
    pub mistakes: Mistakes,
    /// Settings left as written, because they name a variable that is not set.
    pub unset: Mistakes,
    /// The byte offset of each key.
    offsets: HashMap<Vec<String>, usize>,
    line_ends: Vec<usize>,
}

/// Its settings may hold secrets.
impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(f)
    }
}

impl Document {
    pub fn load(file: &Path) -> Result<Self, Problems> {
        let refuse = |line, message| Problems(vec![Problem { file: file.into(), line, message }]);
        let mut bytes = Vec::new();
        File::open(file)
            .and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| refuse(None, format!("cannot read it: {cause}")))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(refuse(None, format!("it is over the limit of {} MiB", MAX_BYTES >> 20)));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER));
            return Err(refuse(line.map(|index| index + 1), "save this file as UTF-8".to_owned()));
        }
        Self::parse(&text, file)
    }

    pub fn parse(text: &str, file: &Path) -> Result<Self, Problems> {
        let mut document = Self {
            file: file.into(),
            written: Value::Null,
            root: Value::Null,
            mistakes: Mistakes::default(),
            unset: Mistakes::default(),
            offsets: HashMap::new(),
            line_ends: text.match_indices('\n').map(|(offset, _)| offset).collect(),
        };
        let (table, errors) = DeTable::parse_recoverable(text);
        if errors.is_empty() {
            let mut settings = document.convert_table(table.get_ref(), &mut Vec::new());
            if settings.get("nodes").or(settings.get("hosts")).is_some() {
                templates::apply(&mut settings, &mut document.offsets, &mut document.mistakes);
                document.written = settings.clone();
                settings.as_object_mut().into_iter().for_each(|all| {
                    all.retain(|key, _| !["templates", "bundle"].contains(&&**key))
                });
            } else {
                document.written = settings.clone();
            }
            expand_all(&mut settings, &mut Vec::new(), &mut document.unset);
            document.root = settings;
            return Ok(document);
        }
        let problem = |error: &toml::de::Error| {
            document.problem(error.span().map(|span| span.start), error.message().to_owned())
        };
        let mut problems: Vec<_> = errors.iter().map(problem).collect();
        problems.sort_by_key(|problem| problem.line);
        problems.dedup_by_key(|problem| problem.line);
        if problems.len() > MAX_SYNTAX_PROBLEMS {
            let summary = format!("{} lines are not TOML; is this the right file?", problems.len());
            problems.truncate(MAX_SYNTAX_PROBLEMS);
            problems.push(document.problem(None, summary));
        }
        let lines: Vec<_> = text.lines().collect();
        for Problem { line, message, .. } in &mut problems {
            if let Some(fix) = line.and_then(|line| syntax_fix(lines.get(line - 1)?, message)) {
                *message = format!("{message}; {fix}");
            }
        }
        Err(Problems(problems))
    }

    /// The folder at which relative paths start.
    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new(""))
    }

    /// Gives each mistake the line of its key or, failing that, of the nearest table around it.
    pub fn place(&self, mistakes: impl IntoIterator<Item = Mistake>) -> Problems {
        // A source that is its own feed has some settings read twice, and a template has them for each node.
        let mut seen = HashSet::new();
        let place = |mistake: Mistake| {
            let mut paths = (1..=mistake.path.len()).rev().map(|length| &mistake.path[..length]);
            let offset = paths.find_map(|path| self.offsets.get(path)).copied();
            let within_node = mistake.path.get(2 * usize::from(offset.is_some())..).map(Vec::from);
            seen.insert((offset, within_node, mistake.message.clone()))
                .then(|| self.problem(offset, mistake.to_string()))
        };
        let mut problems: Vec<_> = mistakes.into_iter().filter_map(place).collect();
        problems.sort_by_key(|problem| problem.line);
        Problems(problems)
    }

    fn problem(&self, offset: Option<usize>, message: String) -> Problem {
        let line = offset.map(|offset| self.line_ends.partition_point(|end| *end < offset) + 1);
        Problem { file: self.file.clone(), line, message }
    }

    fn convert_table(&mut self, table: &DeTable<'_>, path: &mut Vec<String>) -> Value {
        let mut converted = Map::new();
        for (key, value) in table {
            path.push(key.get_ref().to_string());
            self.offsets.insert(path.clone(), key.span().start);
            let value = self.convert(value.get_ref(), path);
            converted.extend(path.pop().map(|key| (key, value)));
        }
        Value::Object(converted)
    }

    /// A number that JSON cannot hold stays text, for its setting to refuse.
    fn convert(&mut self, value: &DeValue<'_>, path: &mut Vec<String>) -> Value {
        match value {
            DeValue::Table(table) => self.convert_table(table, path),
            DeValue::Array(items) => {
                items.iter().map(|item| self.convert(item.get_ref(), path)).collect()
            }
            DeValue::Boolean(truth) => (*truth).into(),
            DeValue::Datetime(time) => time.to_string().into(),
            DeValue::Integer(digits) => i64::from_str_radix(digits.as_str(), digits.radix())
                .map_or_else(|_| digits.as_str().into(), Value::from),
            DeValue::Float(digits) => (digits.as_str().parse().ok().and_then(Number::from_f64))
                .map_or_else(|| digits.as_str().into(), Value::from),
            DeValue::String(text) => text.to_string().into(),
        }
    }
}

/// The likely fix for slips that the parser's `message` does not explain.
fn syntax_fix(line: &str, message: &str) -> Option<&'static str> {
    let code = line.split('#').next()?;
    if code.contains(['“', '”', '‘', '’']) {
        Some("replace the curly quotes with straight ones")
    } else if code.contains('\u{a0}') {
        Some("replace the no-break space with a plain one")
    } else if code.contains('\\') && code.contains('"') {
        Some("text with backslashes goes in single quotes")
    } else if message.starts_with("invalid") && !code.contains(['"', '\'']) {
        Some("text goes in quotes")
    } else {
        None
    }
}

fn expand_all(value: &mut Value, path: &mut Vec<String>, unset: &mut Mistakes) {
    match value {
        Value::Object(table) => {
            for (key, value) in table {
                path.push(key.clone());
                expand_all(value, path, unset);
                path.pop();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| expand_all(item, path, unset)),
        Value::String(text) => match expand(text) {
            Ok(expanded) => *text = expanded,
            Err(cause) => unset.add(path, cause),
        },
        _ => {}
    }
}

/// Only the form with braces counts, so a column such as `Cost ($USD)` stays as written.
fn expand(mut text: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let (name, after) = rest.split_once('}').ok_or("a ${ is never closed")?;
        let value =
            std::env::var(name).map_err(|cause| format!("cannot use ${{{name}}}: {cause}"))?;
        expanded.extend([before, &value]);
        text = after;
    }
    Ok(expanded + text)
}
