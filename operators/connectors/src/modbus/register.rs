//! Where registers are, and what they hold.

use serde::Deserialize;

/// One of a unit's four tables, with the code of the function that reads it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "each is the specification's table of its name")]
pub enum Table {
    Coil = 1,
    Discrete = 2,
    Holding = 3,
    Input = 4,
}

/// Registers that follow one another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// Their table.
    pub table: Table,
    /// The address of the first, counted from 0.
    pub start: u16,
    /// How many there are.
    pub count: u16,
}

impl Span {
    /// The most that one request asks for. The specification allows 125, but some gateways do not.
    pub const MAX_COUNT: u16 = 120;

    /// The address after the last.
    pub fn end(self) -> u32 {
        u32::from(self.start) + u32::from(self.count)
    }
}

impl Table {
    /// Whether each of its addresses holds one bit.
    pub fn has_bits(self) -> bool {
        self <= Self::Discrete
    }
}

/// The type of a number, which takes one, two or four registers.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "each is the Rust type of its name")]
pub enum Format {
    U16,
    I16,
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
}

/// The order in which a number's bytes come, where A is the most significant.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Order {
    /// The high word first.
    #[serde(alias = "abcd")]
    Abcd,
    /// The low word first.
    #[serde(alias = "cdab")]
    Cdab,
    /// The high word first, with the bytes of each word swapped.
    #[serde(alias = "badc")]
    Badc,
    /// The low byte first.
    #[serde(alias = "dcba")]
    Dcba,
}

impl Order {
    /// All four.
    pub const ALL: [Self; 4] = [Self::Abcd, Self::Cdab, Self::Badc, Self::Dcba];
}

impl Format {
    /// How many registers it takes.
    pub fn width(self) -> u16 {
        match self {
            Self::U16 | Self::I16 => 1,
            Self::U32 | Self::I32 | Self::F32 => 2,
            Self::U64 | Self::I64 | Self::F64 => 4,
        }
    }

    pub(super) fn unsigned(self) -> Self {
        match self.width() {
            1 => Self::U16,
            2 => Self::U32,
            _ => Self::U64,
        }
    }

    /// The number at the start of some registers.
    pub fn decode(self, registers: &[u16], order: Order) -> f64 {
        let mut words = Vec::from_iter(registers.iter().copied().take(self.width().into()));
        if matches!(order, Order::Cdab | Order::Dcba) {
            words.reverse();
        }
        if matches!(order, Order::Badc | Order::Dcba) {
            words.iter_mut().for_each(|word| *word = word.swap_bytes());
        }
        let bits = words.iter().fold(0, |bits, word| bits << 16 | u64::from(*word));
        match self {
            Self::U16 | Self::U32 | Self::U64 => bits as f64,
            Self::I16 => f64::from(bits as i16),
            Self::I32 => f64::from(bits as i32),
            Self::I64 => bits as i64 as f64,
            // By way of its digits, so that 230.1 does not become 230.10000610351562.
            Self::F32 => f32::from_bits(bits as u32).to_string().parse().unwrap_or(f64::NAN),
            Self::F64 => f64::from_bits(bits),
        }
    }
}
