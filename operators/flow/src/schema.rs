//! The names and types of a stream's columns.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Zone, unknown};

/// What a stream's rows look like.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// The columns, in order.
    pub fields: Vec<Field>,
    /// The column that holds event time. It is never null.
    pub time: Option<usize>,
    /// The columns that tell one series from another.
    pub keys: Vec<usize>,
    /// The clock on which times are shown, and read by functions such as `hour`.
    pub zone: Zone,
}

impl Schema {
    /// Finds a column by its exact name or, where that leaves no doubt, whatever its case.
    pub fn find(&self, name: &str) -> Result<usize, String> {
        let names = || self.fields.iter().map(|field| field.name.as_str());
        let matching = |same: &dyn Fn(&str) -> bool| -> Vec<usize> {
            names().enumerate().filter(|(_, name)| same(name)).map(|(index, _)| index).collect()
        };
        let mut found = matching(&|candidate| candidate == name);
        if found.is_empty() {
            let folded = name.trim().to_lowercase();
            found = matching(&|candidate| candidate.trim().to_lowercase() == folded);
        }
        match found[..] {
            [index] => Ok(index),
            [] => Err(unknown("column", name, names())),
            [first, second, ..] => {
                let (first, second) = (first + 1, second + 1);
                Err(format!("columns {first} and {second} are both called {name:?}; rename one"))
            }
        }
    }

    /// Finds a column, and checks its type.
    pub fn find_of_type(&self, name: &str, wanted: Type) -> Result<usize, String> {
        let column = self.find(name)?;
        match self.fields[column].value_type {
            found if found == wanted => Ok(column),
            found => Err(format!("column {name:?} is {found}, and not {wanted}")),
        }
    }

    /// Finds each of several columns.
    pub fn find_all(&self, names: &[String]) -> Result<Vec<usize>, String> {
        let mut columns = Vec::new();
        for name in names {
            match self.find(name)? {
                column if columns.contains(&column) => {
                    return Err(format!("{name:?} stands twice"));
                }
                column => columns.push(column),
            }
        }
        Ok(columns)
    }

    /// The schema of a stream that is made from this one and has `fields`. Those that keep the name
    /// and type of its time or of a key keep that role.
    pub fn carried_to(&self, fields: Vec<Field>) -> Self {
        let moved = |column: &usize| fields.iter().position(|f| *f == self.fields[*column]);
        let time = self.time.as_ref().and_then(moved);
        let keys = self.keys.iter().filter_map(moved).collect();
        Self { fields, time, keys, zone: self.zone.clone() }
    }

    /// The column that holds event time.
    pub fn timed(&self) -> Result<usize, &'static str> {
        self.time.ok_or("this step needs event time, and its input has none")
    }

    /// Adds a column, unless its name is taken.
    pub fn add(&mut self, field: Field) -> Result<(), String> {
        if self.fields.iter().any(|other| other.name == field.name) {
            return Err(format!("the output already has a column called {:?}", field.name));
        }
        self.fields.push(field);
        Ok(())
    }

    /// The types of the columns.
    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.fields.iter().map(|field| field.value_type)
    }

    /// Only the given columns, in the given order.
    pub fn select(&self, columns: &[usize]) -> Self {
        let moved = |index: &usize| columns.iter().position(|column| column == index);
        Self {
            fields: columns.iter().map(|index| self.fields[*index].clone()).collect(),
            time: self.time.as_ref().and_then(moved),
            keys: self.keys.iter().filter_map(moved).collect(),
            zone: self.zone.clone(),
        }
    }
}

/// One column's name and type.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Field {
    /// What expressions and output files call it.
    pub name: String,
    /// What it holds.
    pub value_type: Type,
    /// Set if it is known to hold only nulls. Its type is then a guess, so expressions take it as any.
    pub is_blank: bool,
}

impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.value_type) == (&other.name, other.value_type)
    }
}

impl Eq for Field {}

impl Field {
    /// A column called `name`.
    pub fn new(name: impl Into<String>, value_type: Type) -> Self {
        Self { name: name.into(), value_type, is_blank: false }
    }
}

/// The type of a column or an expression.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    /// A 64-bit float.
    Number,
    /// True or false.
    Boolean,
    /// An instant.
    Time,
    /// UTF-8 text.
    Text,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Number => "a number",
            Self::Boolean => "true or false",
            Self::Time => "a time",
            Self::Text => "text",
        })
    }
}
