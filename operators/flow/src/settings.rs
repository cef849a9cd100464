//! Reads a table of settings, noting every mistake instead of stopping at the first.

use std::fmt::Display;

use bytesize::ByteSize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Mistakes, error::nearest, unknown};

/// One table of a topology, a graph or a step's parameters.
///
/// A getter returns `None` for a wrong setting and notes why. Ask for every key before giving up
/// with `?`: a key that was never asked for is reported as unknown.
pub struct Settings<'a> {
    table: &'a Map<String, Value>,
    path: Vec<String>,
    asked: Vec<&'a str>,
    absent: Vec<&'static str>,
    mistakes: &'a mut Mistakes,
}

impl<'a> Settings<'a> {
    /// Hands `table`, which stands at `path`, to `read`.
    pub fn read<T>(
        table: &'a Value,
        path: &[impl ToString],
        mistakes: &'a mut Mistakes,
        read: impl FnOnce(&mut Settings<'_>) -> Option<T>,
    ) -> Option<T> {
        let Value::Object(table) = table else {
            mistakes.add(path, format!("expected a table, found {table}"));
            return None;
        };
        let path = path.iter().map(ToString::to_string).collect();
        let mut settings = Self { table, path, asked: Vec::new(), absent: Vec::new(), mistakes };
        let result = read(&mut settings);
        settings.report_keys();
        result
    }

    /// A setting that must be there.
    pub fn required<T: DeserializeOwned>(&mut self, key: &'static str) -> Option<T> {
        self.require(key);
        self.optional(key)
    }

    /// A setting that may be left out.
    pub fn optional<T: DeserializeOwned>(&mut self, key: &'static str) -> Option<T> {
        let value = self.ask(key)?;
        // For a bare number such as `size = 15`, what is said of its text is the better advice.
        let as_text = || T::deserialize(Value::String(value.as_number()?.to_string())).err();
        let wants_text = |cause: &serde_json::Error| cause.to_string().ends_with("a string");
        let advice = |cause| if wants_text(&cause) { as_text().unwrap_or(cause) } else { cause };
        self.check(key, T::deserialize(value).map_err(advice))
    }

    /// A number of bytes, written as `200kB` or `8GiB`.
    pub fn size(&mut self, key: &'static str) -> Option<u64> {
        let text: String = self.optional(key)?;
        let advice = |_| format!("{text:?} is not a size, such as 200kB, 500MB or 8GiB");
        self.check(key, text.parse().map(|size: ByteSize| size.as_u64()).map_err(advice))
    }

    /// A setting that is one text or a list of them.
    pub fn list(&mut self, key: &'static str) -> Option<Vec<String>> {
        match self.table.get(key) {
            Some(Value::String(_)) => self.optional(key).map(|one| vec![one]),
            _ => self.optional(key),
        }
    }

    /// A table inside this one, which may be left out.
    pub fn table<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&mut Settings<'_>) -> Option<T>,
    ) -> Option<T> {
        let table = self.ask(key)?;
        Settings::read(table, &self.path_to(&[key]), self.mistakes, read)
    }

    /// Each named table under `key` that could be read, in the order written.
    pub fn tables<T>(
        &mut self,
        key: &'static str,
        mut read: impl FnMut(&str, &mut Settings<'_>) -> Option<T>,
    ) -> Vec<T> {
        let entries = self.entries(key).into_iter().flatten();
        let read_entry = |(name, table): (&String, _)| {
            let path = self.path_to(&[key, name]);
            Settings::read(table, &path, self.mistakes, |settings| read(name, settings))
        };
        entries.filter_map(read_entry).collect()
    }

    /// Each entry of the table `key`, in the order written, if `convert` accepts them all.
    pub fn named<V: DeserializeOwned, T>(
        &mut self,
        key: &'static str,
        mut convert: impl FnMut(&str, V) -> Result<T, String>,
    ) -> Option<Vec<T>> {
        let entries = self.entries(key)?;
        let convert_entry = |(name, value): (&String, &Value)| {
            let value = V::deserialize(value).map_err(|cause| cause.to_string());
            let converted = value.and_then(|value| convert(name, value));
            converted.map_err(|cause| self.mistakes.add(&self.path_to(&[key, name]), cause)).ok()
        };
        let converted: Vec<_> = entries.iter().map(convert_entry).collect();
        converted.into_iter().collect()
    }

    /// The names of the tables under `key`, right or wrong, so that references can be checked.
    pub fn names(&self, key: &str) -> Vec<String> {
        let entries = self.table.get(key).and_then(Value::as_object);
        entries.into_iter().flat_map(Map::keys).cloned().collect()
    }

    /// Whether `key` is set.
    pub fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    /// Whether `key` is set to this text.
    pub fn is(&self, key: &str, text: &str) -> bool {
        self.table.get(key).is_some_and(|value| value == text)
    }

    /// Whether `key` is set to a table.
    pub fn has_table(&self, key: &str) -> bool {
        self.table.get(key).is_some_and(Value::is_object)
    }

    /// Notes a mistake unless `key` is set.
    pub fn require(&mut self, key: &'static str) {
        if !self.has(key) {
            self.absent.push(key);
        }
    }

    /// Takes every key not yet asked for, to be judged elsewhere.
    pub fn rest(&mut self) -> Value {
        let rest = self.table.iter().filter(|(key, _)| !self.asked.contains(&key.as_str()));
        let rest = rest.map(|(key, value)| (key.clone(), value.clone())).collect();
        self.asked.extend(self.table.keys().map(String::as_str));
        Value::Object(rest)
    }

    /// Notes a failed `result` as a mistake in `key`.
    pub fn check<T>(&mut self, key: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|cause| self.refuse(key, cause)).ok()
    }

    /// Notes a failed `result`, whose mistakes have paths within this table.
    pub fn absorb<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        let path = Vec::from_iter(self.path.iter().map(String::as_str));
        result.map_err(|error| self.mistakes.absorb(&path, error)).ok()
    }

    /// Notes a mistake in `key`.
    pub fn refuse(&mut self, key: &str, message: impl Display) {
        self.mistakes.add(&self.path_to(&[key]), message);
    }

    /// Notes a mistake in the table as a whole.
    pub fn refuse_table(&mut self, message: impl Display) {
        self.mistakes.add(&self.path, message);
    }

    fn ask(&mut self, key: &'static str) -> Option<&'a Value> {
        if !self.asked.contains(&key) {
            self.asked.push(key);
        }
        self.table.get(key).filter(|value| !value.is_null())
    }

    fn entries(&mut self, key: &'static str) -> Option<&'a Map<String, Value>> {
        let value = self.ask(key)?;
        self.check(key, value.as_object().ok_or(format!("expected a table, found {value}")))
    }

    fn path_to(&self, keys: &[&str]) -> Vec<String> {
        self.path.iter().map(String::as_str).chain(keys.iter().copied()).map(String::from).collect()
    }

    fn report_keys(mut self) {
        let asked = std::mem::take(&mut self.asked);
        for key in self.table.keys().filter(|key| !asked.contains(&key.as_str())) {
            self.refuse(key, unknown("key", key, &asked));
            // A misspelt key is one mistake, not also a missing one.
            self.absent.retain(|absent| Some(*absent) != nearest(key, &asked));
        }
        for key in std::mem::take(&mut self.absent) {
            self.refuse_table(format!("missing key {key:?}"));
        }
    }
}
