//! Paths into JSON, such as `ENERGY.Power`, `emeters[0].total` or `phases.*.watts`.

use jiter::JsonValue;
use serde::Deserialize;

/// Names may hold dots, since a path is matched against the names that are there.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "String")]
pub(super) struct JsonPath(pub String);

impl From<String> for JsonPath {
    fn from(text: String) -> Self {
        Self(text.strip_prefix("$.").unwrap_or(&text).to_owned())
    }
}

impl JsonPath {
    pub fn has_wildcard(&self) -> bool {
        self.0.split(['.', '[', ']']).any(|step| step == "*")
    }

    /// Visits each value that it leads to, with the names and numbers that its wildcards stood for.
    pub fn visit<'a>(
        &self,
        root: &'a JsonValue<'a>,
        mut visit: impl FnMut(&'a JsonValue<'a>, &[String]),
    ) {
        descend(root, &self.0, &mut Vec::new(), &mut visit);
    }

    pub fn find<'a>(&self, root: &'a JsonValue<'a>) -> Option<&'a JsonValue<'a>> {
        let mut found = None;
        self.visit(root, |value, _| found = Some(value));
        found
    }
}

fn descend<'a>(
    value: &'a JsonValue<'a>,
    path: &str,
    matched: &mut Vec<String>,
    visit: &mut impl FnMut(&'a JsonValue<'a>, &[String]),
) {
    if path.is_empty() {
        return visit(value, matched);
    }
    let mut enter = |name: &str, child| {
        if let Some(rest) = after_step(path, "*") {
            matched.push(name.to_owned());
            descend(child, rest, matched, visit);
            matched.pop();
        } else if let Some(rest) = after_step(path, name) {
            descend(child, rest, matched, visit);
        }
    };
    match value {
        JsonValue::Object(members) => members.iter().for_each(|(name, child)| enter(name, child)),
        JsonValue::Array(items) => (items.iter().enumerate())
            .for_each(|(index, child)| enter(itoa::Buffer::new().format(index), child)),
        _ => {}
    }
}

/// The rest of a path that begins with `name` or `[name]`.
fn after_step<'a>(path: &'a str, name: &str) -> Option<&'a str> {
    let in_brackets = || path.strip_prefix('[')?.strip_prefix(name)?.strip_prefix(']');
    let rest = path.strip_prefix(name).filter(|_| !name.is_empty()).or_else(in_brackets)?;
    rest.strip_prefix('.').or((rest.is_empty() || rest.starts_with('[')).then_some(rest))
}
