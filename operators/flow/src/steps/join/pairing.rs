//! What all joins share: which columns must agree, and which columns come out.

use serde::Deserialize;

use crate::{Batch, Build, Column, Field, Needs, Placement, Schema, Settings, arena::Arena};

pub(super) struct Pairing {
    /// The left and the right input's columns that must agree.
    pub on: [Vec<usize>; 2],
    /// The right input's other columns, which follow the left one's in the output.
    pub added: Vec<usize>,
    pub keeps_unmatched: bool,
    pub schema: Schema,
    left_width: usize,
    /// Left columns whose names made a right one take another.
    namesakes: Vec<usize>,
    /// Whether rows match only within a series.
    per_key: bool,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum How {
    Left,
    Inner,
}

impl Pairing {
    pub fn read(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let [(_, left), (right_name, right)] = build.inputs[..] else { return None };
        let keeps_unmatched = settings.optional("how") != Some(How::Inner);
        let on = read_on(settings, left, right)?;
        let added = Vec::from_iter((0..right.fields.len()).filter(|c| !on[1].contains(c)));
        let (mut schema, mut namesakes) = (left.clone(), Vec::new());
        for Field { name, value_type, .. } in added.iter().map(|column| &right.fields[*column]) {
            let namesake = left.fields.iter().position(|field| field.name == *name);
            let prefixed = format!("{}_{name}", right_name.replace(['.', '-'], "_"));
            let field = Field::new(namesake.map_or(name, |_| &prefixed), *value_type);
            settings.check("input", schema.add(field))?;
            namesakes.extend(namesake);
        }
        let pairs = || on[0].iter().copied().zip(on[1].iter().copied());
        let mut series = left.keys.iter().copied().zip(right.keys.iter().copied());
        let per_key =
            left.keys.len() == right.keys.len() && series.all(|key| pairs().any(|p| p == key));
        Some(Self {
            on,
            added,
            keeps_unmatched,
            schema,
            left_width: left.fields.len(),
            namesakes,
            per_key,
        })
    }

    /// An empty store for the added columns.
    pub fn arena(&self, build: &Build<'_>) -> Arena {
        Arena::new(build.inputs[1].1.select(&self.added).types()).within(build.limit)
    }

    /// Left rows, each beside a row of `right`.
    pub fn join(left: &Batch, right: &Arena, [lefts, rights]: [&[u32]; 2]) -> Vec<Column> {
        let is_whole = lefts.iter().copied().eq(0..left.len() as u32);
        let mut columns = if is_whole { left.clone() } else { left.take(lefts) }.columns().to_vec();
        columns.extend(right.take(rights));
        columns
    }

    pub fn needs(&self, input: usize, wanted: &Needs) -> Needs {
        let on =
            Needs::NONE.and(self.on[input].iter().copied().filter(|_| !self.is_on_keys_alone()));
        if input == 0 {
            let passed = (0..self.left_width).filter(|column| wanted.includes(*column));
            return on.and(passed).and(self.namesakes.iter().copied());
        }
        let added = self.added.iter().zip(self.left_width..);
        on.and(added.filter(|(_, at)| wanted.includes(*at)).map(|(column, _)| *column))
    }

    pub fn placement(&self) -> Placement {
        Placement::Join { per_key: self.per_key }
    }

    fn is_on_keys_alone(&self) -> bool {
        self.per_key && self.on[0].len() == self.schema.keys.len()
    }
}

/// By default, rows match on the right input's keys.
fn read_on(settings: &mut Settings<'_>, left: &Schema, right: &Schema) -> Option<[Vec<usize>; 2]> {
    let keys = || right.keys.iter().map(|key| right.fields[*key].name.clone()).collect();
    let (on, right_on) = (settings.list("on"), settings.list("right_on"));
    let on = on.unwrap_or_else(keys);
    let in_input = |which: &'static str| {
        move |cause| {
            format!(
                "in the {which} input, {cause}. `on` and `right_on` name the columns that must agree"
            )
        }
    };
    let lefts = settings.check("on", left.find_all(&on).map_err(in_input("first")));
    let rights = right.find_all(right_on.as_ref().unwrap_or(&on)).map_err(in_input("second"));
    let rights = settings.check(if right_on.is_some() { "right_on" } else { "on" }, rights);
    let (lefts, rights) = lefts.zip(rights)?;
    if lefts.len() != rights.len() {
        settings.refuse("right_on", "name as many columns as `on` does");
        return None;
    }
    for (ours, theirs) in
        lefts.iter().zip(&rights).map(|(l, r)| (&left.fields[*l], &right.fields[*r]))
    {
        if ours.value_type != theirs.value_type {
            let message = format!(
                "{:?} is {}, but the second input's {:?} is {}; a source's `types` can make them alike",
                ours.name, ours.value_type, theirs.name, theirs.value_type
            );
            settings.refuse("on", message);
        }
    }
    Some([lefts, rights])
}
