//! Numbers the distinct values of a step's key columns.

use crate::{
    Batch, Column, Schema, Settings, Texts, Timestamp, Type, Value,
    scalar::{from_ordinal, ordinal},
    text::Translator,
};

/// Gives each distinct key a dense slot.
///
/// A key is held as one text that sorts as its parts do. A lone text column stands for itself.
/// Otherwise each part ends with [`END`], and one that is not text is written in hexadecimal.
pub(super) struct Keys {
    pub columns: Vec<usize>,
    types: Vec<Type>,
    translator: Translator,
    /// Each slot's place in the order of keys. Stale once there are more slots.
    ranks: Vec<u32>,
}

const END: char = '\0';
/// In text, `ESCAPE` and `END` are each replaced by `ESCAPE` and a digit.
const ESCAPE: char = '\u{1}';

impl Keys {
    pub fn new(columns: Vec<usize>, input: &Schema) -> Self {
        let types = columns.iter().map(|column| input.fields[*column].value_type).collect();
        Self { columns, types, translator: Translator::default(), ranks: Vec::new() }
    }

    /// The columns that a step names as `by`, or else its input's keys.
    pub fn read(settings: &mut Settings<'_>, input: &Schema) -> Option<Self> {
        let columns = match settings.list("by") {
            Some(names) => settings.check("by", input.find_all(&names))?,
            None => input.keys.clone(),
        };
        Some(Self::new(columns, input))
    }

    /// The same columns, with no key seen yet.
    pub fn emptied(&self) -> Self {
        let (columns, types) = (self.columns.clone(), self.types.clone());
        Self { columns, types, translator: Translator::default(), ranks: Vec::new() }
    }

    /// One more than the highest slot.
    pub fn slot_count(&self) -> usize {
        self.translator.interner.dictionary().size()
    }

    /// Each row's slot.
    pub fn slots(&mut self, batch: &Batch) -> Vec<u32> {
        self.slots_of(&batch.select(&self.columns), batch.len())
    }

    /// Each row's slot, for key columns that come from elsewhere.
    pub fn slots_of(&mut self, parts: &[Column], rows: usize) -> Vec<u32> {
        match parts {
            [] => vec![0; rows],
            [Column::Text(texts)] => self.load(texts),
            _ => self.compose(parts, rows),
        }
    }

    /// The keys in `slots`, each as one text.
    pub fn save(&self, slots: Vec<u32>) -> Texts {
        self.translator.interner.column(slots)
    }

    /// Each row's slot, for keys in the form that [`Self::save`] gives.
    pub fn load(&mut self, keys: &Texts) -> Vec<u32> {
        self.translator.translate(keys.dictionary(), keys.ids())
    }

    /// The slot here of the key that `other` has in `slot`.
    pub fn adopt(&mut self, other: &Self, slot: u32) -> u32 {
        self.translator.interner.intern(other.text(slot))
    }

    /// The key columns for rows in `slots`.
    pub fn to_columns(&self, slots: Vec<u32>) -> Vec<Column> {
        if self.types == [Type::Text] {
            return vec![self.save(slots).into()];
        }
        let (firsts, places) = distinct(slots.len(), |row| slots[row], |a, b| slots[a] == slots[b]);
        let column = |(index, value_type): (usize, &Type)| {
            let parts = firsts.iter().map(|row| self.text(slots[*row]).split(END).nth(index));
            let parts = parts.map(Option::unwrap_or_default);
            match value_type {
                Type::Text => Texts::from_iter(parts.map(unescape)).into(),
                _ => Column::collect(*value_type, parts.map(|part| decode(part, *value_type))),
            }
        };
        self.types
            .iter()
            .enumerate()
            .map(column)
            .map(|column: Column| column.take(&places))
            .collect()
    }

    /// Puts `items` in the order of their keys.
    pub fn sort<T>(&mut self, items: &mut [T], slot_of: impl Fn(&T) -> u32) {
        let count = self.slot_count();
        if self.ranks.len() < count && items.len() * 4 >= count {
            self.rank();
        }
        if self.ranks.len() == count {
            items.sort_unstable_by_key(|item| self.ranks[slot_of(item) as usize]);
        } else {
            items.sort_unstable_by_key(|item| self.text(slot_of(item)));
        }
    }

    fn text(&self, slot: u32) -> &str {
        self.translator.interner.dictionary().get(slot)
    }

    /// Leading bytes stand beside each slot, so that few comparisons have to fetch a text.
    fn rank(&mut self) {
        let leading = |slot| {
            let (text, mut bytes) = (self.text(slot).as_bytes(), [0; 16]);
            let length = text.len().min(bytes.len());
            bytes[..length].copy_from_slice(&text[..length]);
            (u128::from_be_bytes(bytes), slot)
        };
        let mut order: Vec<_> = (0..self.slot_count() as u32).map(leading).collect();
        order.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| self.text(a.1).cmp(self.text(b.1)))
        });
        self.ranks.resize(order.len(), 0);
        order.iter().zip(0..).for_each(|((_, slot), rank)| self.ranks[*slot as usize] = rank);
    }

    fn compose(&mut self, parts: &[Column], rows: usize) -> Vec<u32> {
        let texts = parts.iter().filter(|part| part.value_type() == Type::Text);
        let ids = Vec::from_iter(texts.map(|part| part.texts().ids()));
        let others = Vec::from_iter(parts.iter().filter(|part| part.value_type() != Type::Text));
        let (firsts, places) = distinct(
            rows,
            |row| ids.iter().fold(0, |hash: u32, ids| hash.wrapping_mul(31).wrapping_add(ids[row])),
            |a, b| {
                ids.iter().all(|ids| ids[a] == ids[b])
                    && others.iter().all(|part| part.get(a) == part.get(b))
            },
        );
        let mut key = String::new();
        let slots = Vec::from_iter(firsts.into_iter().map(|row| {
            key.clear();
            parts.iter().for_each(|part| encode(part.get(row), &mut key));
            self.translator.interner.intern(&key)
        }));
        places.into_iter().map(|place| slots[place as usize]).collect()
    }
}

/// Some rows that stand for all, and each row's place among them. Equal rows mostly share one.
fn distinct(
    rows: usize,
    hash: impl Fn(usize) -> u32,
    are_equal: impl Fn(usize, usize) -> bool,
) -> (Vec<usize>, Vec<u32>) {
    let (mut firsts, mut recent) = (Vec::new(), vec![u32::MAX; rows.next_power_of_two()]);
    let mask = recent.len() - 1;
    let places = Vec::from_iter((0..rows).map(|row| {
        let place = &mut recent[hash(row) as usize & mask];
        if !firsts.get(*place as usize).is_some_and(|first| are_equal(*first, row)) {
            *place = firsts.len() as u32;
            firsts.push(row);
        }
        *place
    }));
    (firsts, places)
}

fn encode(value: Value<'_>, key: &mut String) {
    let mut hexadecimal = |bits: u64| {
        let digit =
            |place: u32| char::from(b"0123456789abcdef"[(bits >> (place * 4)) as usize % 16]);
        key.extend((0..16).rev().map(digit));
    };
    match value {
        Value::Null => {}
        Value::Number(number) => hexadecimal(ordinal(number)),
        Value::Boolean(truth) => hexadecimal(truth.into()),
        Value::Time(time) => hexadecimal(time.0.abs_diff(i64::MIN)),
        Value::Text(text) if text.bytes().all(|byte| byte > ESCAPE as u8) => key.push_str(text),
        Value::Text(text) => key.push_str(&text.replace(ESCAPE, "\u{1}1").replace(END, "\u{1}0")),
    }
    key.push(END);
}

fn decode(part: &str, value_type: Type) -> Value<'static> {
    u64::from_str_radix(part, 16).map_or(Value::Null, |bits| match value_type {
        Type::Boolean => Value::Boolean(bits == 1),
        Type::Time => Value::Time(Timestamp(i64::MIN.wrapping_add_unsigned(bits))),
        Type::Number | Type::Text => Value::Number(from_ordinal(bits)),
    })
}

fn unescape(part: &str) -> std::borrow::Cow<'_, str> {
    match part.contains(ESCAPE) {
        true => part.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}").into(),
        false => part.into(),
    }
}
