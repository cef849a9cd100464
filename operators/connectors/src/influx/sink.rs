//! The sink `influx`, which writes line protocol to InfluxDB, VictoriaMetrics or another host.

use std::path::Path;

use jadeflow_flow::{Appender, Batch, Error, OpenSink, Position, Schema, Settings, Type, Value};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    display,
    net::{Reply, Web},
    writer::push_number,
};

/// What servers say of lines that they will never take. Any other 400 may be a wrong setting.
const BAD_LINES: [&str; 3] = ["partial write", "parse", "field type"];

pub(crate) struct InfluxSink {
    web: Web,
    /// With its path and query.
    url: String,
    measurement: String,
    /// The value of the tag `node`. An empty one leaves it out.
    node: Option<String>,
    tags: Option<Vec<String>>,
    fields: Option<Vec<String>>,
}

struct LineWriter {
    web: Web,
    url: String,
    measurement: String,
    /// Each column, with its name as a line has it.
    tags: Vec<(usize, String)>,
    fields: Vec<(usize, String)>,
    time: usize,
    schema: Schema,
}

impl InfluxSink {
    pub fn read(settings: &mut Settings<'_>, folder: &Path) -> Option<Self> {
        let encode = |text: String| utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string();
        let path = match ["database", "bucket", "org"].map(|key| settings.optional(key).map(encode))
        {
            [Some(database), None, None] => Some(format!("write?db={database}")),
            [None, Some(bucket), org] => {
                Some(format!("api/v2/write?bucket={bucket}&org={}", org.unwrap_or_default()))
            }
            _ => {
                settings.refuse_table("give a `database`, or else a `bucket` and its `org`");
                None
            }
        };
        let measurement =
            settings.required("measurement").map(|name: String| match name.as_bytes() {
                [] | [b'#', ..] => Err("must not be empty, or begin with #"),
                _ if name.contains('{') => {
                    Err("is one name for all rows; a column can be one of the `tags`")
                }
                _ => escaped(&name, b", "),
            });
        let measurement = measurement.and_then(|name| settings.check("measurement", name));
        let node = settings.optional("node").map(|name: String| escaped(&name, b", ="));
        let node = node.and_then(|name| settings.check("node", name));
        let (tags, fields) = (settings.list("tags"), settings.list("fields"));
        let web = Web::read(settings, folder, "Token")?;
        let base = web.url.trim_end_matches('/');
        if base.contains('?') || base.ends_with("/write") {
            settings.refuse("url", "give only the server, such as http://HOST:8086");
        }
        Some(Self {
            url: format!("{base}/{}", path?),
            web,
            measurement: measurement?,
            node,
            tags,
            fields,
        })
    }
}

impl OpenSink for InfluxSink {
    /// Nodes may share an area and keys, and one's point would then replace another's.
    fn set_node(&mut self, node: &str) {
        self.node.get_or_insert_with(|| node.to_owned());
    }

    fn open_appender(
        &self,
        schema: &Schema,
        _: Option<&Position>,
    ) -> Result<Box<dyn Appender>, Error> {
        let time = schema.timed().map_err(|cause| Error::at(&["input"], cause))?;
        let choose = |key, names: &Option<Vec<String>>, is_usual: &dyn Fn(&usize) -> bool| {
            let usual = || Ok((0..schema.fields.len()).filter(is_usual).collect());
            let columns = names.as_ref().map_or_else(usual, |names| schema.find_all(names));
            let name = |at: usize| Ok((at, escaped(&schema.fields[at].name, b", =")?));
            let named: Result<Vec<_>, String> =
                columns.and_then(|all| all.into_iter().map(name).collect());
            named.map_err(|cause| Error::at(&[key], cause))
        };
        // A sensor's rows are keyed within their area.
        let is_key = |at: &usize| schema.keys.contains(at) || schema.fields[*at].name == "area";
        let tags = choose("tags", &self.tags, &is_key)?;
        let is_value = |at: &usize| {
            schema.fields[*at].value_type != Type::Time && tags.iter().all(|tag| tag.0 != *at)
        };
        let fields = choose("fields", &self.fields, &is_value)?;
        if fields.is_empty() {
            return Err(Error::at(&["fields"], "a line needs at least one field"));
        }
        let node = self.node.iter().filter(|it| !it.is_empty()).map(|it| format!(",node={it}"));
        let measurement = self.measurement.clone() + &String::from_iter(node);
        let (web, url) = (self.web.clone(), self.url.clone());
        Ok(Box::new(LineWriter {
            web,
            url,
            measurement,
            tags,
            fields,
            time,
            schema: schema.clone(),
        }))
    }
}

impl Appender for LineWriter {
    fn append(&mut self, batches: &[Batch]) -> Result<Position, Error> {
        let mut lines = Vec::new();
        for batch in batches {
            let written =
                (0..batch.len()).try_for_each(|row| self.push_line(&mut lines, batch, row));
            written.map_err(|cause| Error::Input(format!("a tag {cause}")))?;
        }
        if !lines.is_empty() {
            let headers = self.web.headers.clone();
            let reply = self.web.send(&self.url, &headers, Some(&lines)).map_err(Error::Failed)?;
            self.judge(&reply)?;
        }
        Ok(Position::default())
    }

    fn rows_at_once(&self) -> usize {
        5000
    }
}

impl LineWriter {
    /// The protocol has no null, so those are left out, and so is a row that has nothing else.
    fn push_line(
        &self,
        lines: &mut Vec<u8>,
        batch: &Batch,
        row: usize,
    ) -> Result<(), &'static str> {
        let (start, cell) = (lines.len(), |column: &usize| batch.columns()[*column].get(row));
        lines.extend(self.measurement.as_bytes());
        for (column, name) in &self.tags {
            let value = match cell(column) {
                Value::Text(text) => escaped(text, b", =")?,
                other => display(other, &self.schema.zone).to_string(),
            };
            if !value.is_empty() {
                [",", name, "=", &value].iter().for_each(|piece| lines.extend(piece.as_bytes()));
            }
        }
        let mut separator = " ";
        for (column, name) in &self.fields {
            let value = cell(column);
            if value == Value::Null || value.number().is_some_and(|number| !number.is_finite()) {
                continue;
            }
            let lead = [std::mem::replace(&mut separator, ","), name, "="];
            lead.iter().for_each(|piece| lines.extend(piece.as_bytes()));
            match value {
                Value::Number(number) => push_number(lines, number),
                Value::Boolean(truth) => lines.push(if truth { b't' } else { b'f' }),
                other => {
                    lines.extend(quoted(&display(other, &self.schema.zone).to_string()).bytes())
                }
            }
        }
        match cell(&self.time).time().filter(|_| separator == ",") {
            Some(time) => [" ", itoa::Buffer::new().format(time.0), "\n"]
                .iter()
                .for_each(|piece| lines.extend(piece.as_bytes())),
            None => lines.truncate(start),
        }
        Ok(())
    }

    fn judge(&self, reply: &Reply) -> Result<(), Error> {
        let mut says = self.web.hide(String::from_utf8_lossy(&reply.body).trim());
        says.truncate(says.floor_char_boundary(200));
        let cause =
            format!("{}: {}", self.web.describe(reply), says.replace(char::is_control, " "));
        match reply.status.as_u16() {
            200..300 => Ok(()),
            // It has taken all the lines that it would keep.
            400 | 422 if says.contains("beyond retention policy") => Ok(()),
            400 if BAD_LINES.iter().any(|sign| says.contains(sign)) => Err(Error::Input(cause)),
            413 | 422 => Err(Error::Input(cause)),
            _ => Err(Error::Failed(cause)),
        }
    }
}

/// Servers disagree on a backslash before a separator, and none can escape a line break.
fn escaped(text: &str, separators: &[u8]) -> Result<String, &'static str> {
    let is_separator = |c: char| u8::try_from(c).is_ok_and(|byte| separators.contains(&byte));
    let mut after_backslashes = text.split('\\').skip(1);
    if text.contains(['\n', '\r']) {
        return Err("has a line break, which line protocol cannot hold");
    } else if after_backslashes.any(|rest| rest.is_empty() || rest.starts_with(is_separator)) {
        return Err("has a backslash where line protocol cannot hold one");
    }
    Ok(text.chars().flat_map(|c| is_separator(c).then_some('\\').into_iter().chain([c])).collect())
}

/// Some servers end a line at any line break, so those become `\n`.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\n', "\\n").replace('\\', "\\\\").replace('"', "\\\""))
}
