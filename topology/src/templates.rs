//! `[templates.*]`: what many like sites have in common.

use std::collections::HashMap;

use jadeflow_flow::{Mistakes, unknown};
use serde_json::{Map, Value};

/// The most text that templates may add to a topology.
const MAX_BYTES: usize = 64 << 20;
const PLACEHOLDER: &str = "${site.";

/// Where each key stands in its file.
type Offsets = HashMap<Vec<String>, usize>;

struct Expansion<'a> {
    offsets: &'a mut Offsets,
    mistakes: &'a mut Mistakes,
    room: usize,
}

/// Gives each node that names a template all that this has and it lacks. What it gets keeps its line.
pub(crate) fn apply(root: &mut Value, offsets: &mut Offsets, mistakes: &mut Mistakes) {
    let templates = match root.get("templates") {
        None => Map::new(),
        Some(Value::Object(all)) if all.values().all(Value::is_object) => all.clone(),
        Some(_) => return mistakes.add(&["templates"], "expected [templates.NAME] tables"),
    };
    let (mut expansion, mut hosts) = (Expansion { offsets, mistakes, room: MAX_BYTES }, Vec::new());
    for (name, node) in root.get_mut("nodes").and_then(Value::as_object_mut).into_iter().flatten() {
        let Some(wanted) = node.as_object_mut().and_then(|it| it.shift_remove("template")) else {
            continue;
        };
        let wanted = wanted.as_str().map_or(wanted.to_string(), String::from);
        let outcome =
            templates.get(&wanted).ok_or_else(|| unknown("template", &wanted, templates.keys()));
        match outcome.and_then(|template| expansion.expand((name, node), (&wanted, template))) {
            Ok(host) => hosts.extend(host.map(|host| (name.clone(), host))),
            Err(cause) => expansion.mistakes.add(&["nodes", name, "template"], cause),
        }
    }
    let Some(root) = root.as_object_mut().filter(|_| !hosts.is_empty()) else { return };
    let Value::Object(all) = root.entry("hosts").or_insert(Map::new().into()) else { return };
    for (name, host) in hosts {
        let [own, from] = [vec!["hosts", &name], vec!["nodes", &name, "host"]].map(path);
        expansion.merge((all.entry(&name).or_insert(Map::new().into()), own), (&host, from));
    }
}

impl Expansion<'_> {
    /// Returns the settings of the node's own host, unless it names another.
    fn expand(
        &mut self,
        (name, node): (&str, &mut Value),
        (wanted, template): (&str, &Value),
    ) -> Result<Option<Value>, String> {
        self.spend(template.to_string().len())?;
        let own = path(vec!["nodes", name]);
        self.merge((node, own.clone()), (template, path(vec!["templates", wanted])));
        let Some(settings) = node.as_object_mut() else { return Ok(None) };
        let Value::Object(mut site) = settings.shift_remove("site").unwrap_or(Map::new().into())
        else {
            return Err("`site` is a table of values, such as { meter = 7 }".to_owned());
        };
        site.entry("name").or_insert(name.into());
        self.fill(node, &site)?;
        let host = node.get("host").cloned().unwrap_or(Map::new().into());
        Ok(host.is_object().then_some(host).inspect(|_| node["host"] = name.into()))
    }

    /// Tables are merged key by key. Of anything else, the `own` stays.
    fn merge(
        &mut self,
        (own, at): (&mut Value, Vec<String>),
        (given, from): (&Value, Vec<String>),
    ) {
        let (Some(own), Some(given)) = (own.as_object_mut(), given.as_object()) else { return };
        for (key, value) in given {
            let [at, from] =
                [&at, &from].map(|path| [&path[..], std::slice::from_ref(key)].concat());
            if let Some(&offset) = self.offsets.get(&from) {
                self.offsets.entry(at.clone()).or_insert(offset);
            }
            let start = if value.is_object() { Map::new().into() } else { value.clone() };
            self.merge((own.entry(key).or_insert(start), at), (value, from));
        }
    }

    /// Replaces each `${site.KEY}`. One that is a whole text keeps its value's type.
    fn fill(&mut self, value: &mut Value, site: &Map<String, Value>) -> Result<(), String> {
        match value {
            Value::Object(table) => table.values_mut().try_for_each(|it| self.fill(it, site)),
            Value::Array(items) => items.iter_mut().try_for_each(|it| self.fill(it, site)),
            Value::String(text) => {
                let (mut filled, mut rest) = (String::new(), text.as_str());
                while let Some((before, after)) = rest.split_once(PLACEHOLDER) {
                    let (key, after) = after.split_once('}').ok_or("a ${ is never closed")?;
                    let absent =
                        || format!("its template needs ${{site.{key}}}; give it as site.{key} = …");
                    let given = site.get(key).ok_or_else(absent)?;
                    let shown = given.as_str().map_or(given.to_string(), String::from);
                    self.spend(shown.len())?;
                    if rest.len() == text.len() && before.is_empty() && after.is_empty() {
                        *value = given.clone();
                        return Ok(());
                    }
                    filled.extend([before, &shown]);
                    rest = after;
                }
                *text = filled + rest;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.room = self.room.saturating_sub(bytes);
        (self.room > 0)
            .then_some(())
            .ok_or(format!("templates may add at most {} MiB", MAX_BYTES >> 20))
    }
}

fn path(keys: Vec<&str>) -> Vec<String> {
    keys.into_iter().map(String::from).collect()
}
