//! The sink `webhook`, which posts rows as JSON.

use std::{num::NonZeroUsize, path::Path};

use jadeflow_flow::{Appender, Batch, Error, OpenSink, Position, Schema, Settings, Type};
use serde_json::Value;

use crate::{
    net::Web,
    template::{Place, Template},
    writer::json_lines,
};

const MAX_URL_BYTES: usize = 8000;

pub(crate) struct Webhook {
    web: Web,
    body: Option<Value>,
    /// How many rows an array may hold. With none, each request has one object.
    batch: Option<NonZeroUsize>,
}

struct Poster {
    web: Web,
    url: Template,
    headers: Vec<(String, Template)>,
    body: Option<Body>,
    batch: Option<NonZeroUsize>,
    schema: Schema,
}

/// JSON whose texts are templates.
enum Body {
    Constant(Value),
    Text(Template),
    /// A column of numbers or truths, which keeps its type.
    Bare(Template),
    List(Vec<Body>),
    Object(Vec<(String, Body)>),
}

impl Webhook {
    pub fn read(settings: &mut Settings<'_>, folder: &Path) -> Option<Self> {
        let (body, batch) = (settings.optional("body"), settings.optional("batch"));
        if !matches!(body, None | Some(Value::Object(_))) {
            settings.refuse("body", "expected a table, such as { text = \"{key} is at {value}\" }");
        }
        Some(Self { web: Web::read(settings, folder, "Bearer")?, body, batch })
    }
}

impl OpenSink for Webhook {
    fn open_appender(
        &self,
        schema: &Schema,
        _: Option<&Position>,
    ) -> Result<Box<dyn Appender>, Error> {
        let template = |key, text, place| match Template::new(text, place, schema) {
            Ok(template) if self.batch.is_some() && !template.is_constant() => Err(Error::at(
                &[key],
                "with `batch`, a request has no one row to take a column from",
            )),
            outcome => outcome.map_err(|cause| Error::at(&[key], cause)),
        };
        let mut headers = self.web.headers.clone();
        if headers.iter().all(|(name, _)| name != "content-type") {
            headers.push(("content-type".to_owned(), "application/json".to_owned()));
        }
        let headers = headers
            .iter()
            .map(|(name, text)| Ok((name.clone(), template("headers", text, Place::Header)?)));
        let body = self.body.as_ref().map(|body| Body::new(body, schema)).transpose();
        Ok(Box::new(Poster {
            web: self.web.clone(),
            headers: headers.collect::<Result<_, Error>>()?,
            url: template("url", &self.web.url, Place::Url)?,
            body: body.map_err(|cause| Error::at(&["body"], cause))?,
            batch: self.batch,
            schema: schema.clone(),
        }))
    }
}

impl Appender for Poster {
    fn append(&mut self, batches: &[Batch]) -> Result<Position, Error> {
        let Some(first) = batches.iter().find(|batch| !batch.is_empty()) else {
            return Ok(Position::default());
        };
        let mut objects = Vec::new();
        for batch in batches {
            match &self.body {
                Some(body) => {
                    objects.extend((0..batch.len()).map(|row| body.fill(batch, row).to_string()))
                }
                None => objects.extend(json_lines(&self.schema, batch)?),
            }
        }
        let body = objects.join(",");
        let body = if self.batch.is_some() { format!("[{body}]") } else { body };
        let url = self.url.fill(first, 0);
        let fill = |(name, value): &(String, Template)| (name.clone(), value.fill(first, 0));
        let headers = Vec::from_iter(self.headers.iter().map(fill));
        // No escaping keeps a server from reading these as steps through its paths.
        let mut segments = url.split('?').take(1).flat_map(|path| path.split('/'));
        if segments.any(|segment| matches!(segment, "." | "..")) {
            return Err(Error::Input("its URL would have a segment of dots".to_owned()));
        } else if headers.iter().map(|it| &it.1).chain([&url]).any(|it| it.len() > MAX_URL_BYTES) {
            return Err(Error::Input("its URL or a header would be over 8,000 bytes".to_owned()));
        }
        let reply = self.web.send(&url, &headers, Some(body.as_bytes())).map_err(Error::Failed)?;
        match reply.status.as_u16() {
            200..300 => Ok(Position::default()),
            400 | 413 | 422 => Err(Error::Input(self.web.describe(&reply))),
            404 | 410 if !self.url.is_constant() => Err(Error::Input(self.web.describe(&reply))),
            _ => Err(Error::Failed(self.web.describe(&reply))),
        }
    }

    fn rows_at_once(&self) -> usize {
        self.batch.map_or(1, NonZeroUsize::get)
    }
}

impl Body {
    fn new(value: &Value, schema: &Schema) -> Result<Self, String> {
        let new = |value| Self::new(value, schema);
        Ok(match value {
            Value::String(text) => {
                let template = Template::new(text, Place::Plain, schema)?;
                match template.sole_column().map(|column| schema.fields[column].value_type) {
                    Some(Type::Number | Type::Boolean) => Self::Bare(template),
                    _ => Self::Text(template),
                }
            }
            Value::Array(items) => Self::List(items.iter().map(new).collect::<Result<_, _>>()?),
            Value::Object(members) => {
                let members = members.iter().map(|(name, value)| Ok((name.clone(), new(value)?)));
                Self::Object(members.collect::<Result<_, String>>()?)
            }
            other => Self::Constant(other.clone()),
        })
    }

    fn fill(&self, batch: &Batch, row: usize) -> Value {
        match self {
            Self::Constant(value) => value.clone(),
            Self::Text(template) => template.fill(batch, row).into(),
            Self::Bare(template) => template.fill(batch, row).parse().unwrap_or_default(),
            Self::List(items) => items.iter().map(|item| item.fill(batch, row)).collect(),
            Self::Object(members) => {
                members.iter().map(|(name, value)| (name.clone(), value.fill(batch, row))).collect()
            }
        }
    }
}
