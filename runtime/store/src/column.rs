//! Columns, compressed without loss.

use jadeflow_flow::Timestamp;
use pco::{
    ChunkConfig, DeltaSpec, ModeSpec,
    standalone::{simple_compress, simple_decompress},
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Error;

const POWERS_OF_TEN: [f64; 10] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];

/// How hard to compress. pco's own search for settings takes longer than the work itself.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    /// For the log, which is soon deleted.
    Quick,
    Thorough,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Integers {
    Even {
        first: i64,
        step: i64,
        count: usize,
    },
    /// Of 32 bits, which pco works on faster.
    Narrow(ByteBuf),
    Wide(ByteBuf),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Numbers {
    /// Meters report a few decimal places, which as integers take a fraction of a float's bits.
    Decimal {
        places: u8,
        scaled: Integers,
    },
    Floats(ByteBuf),
}

impl Effort {
    fn pack<T: pco::data_types::Number>(self, all: &[T], mode: ModeSpec) -> Result<ByteBuf, Error> {
        let config = ChunkConfig::default()
            .with_compression_level(if let Self::Quick = self { 0 } else { 4 })
            .with_delta_spec(DeltaSpec::TryConsecutive(1))
            .with_mode_spec(mode);
        simple_compress(all, &config).map(ByteBuf::from).map_err(Error::damaged)
    }
}

impl Integers {
    pub fn of(all: &[i64], effort: Effort) -> Result<Self, Error> {
        if let Some(even) = Self::even(all) {
            return Ok(even);
        }
        let narrow = Vec::from_iter(all.iter().map(|wide| *wide as i32));
        match all.iter().copied().eq(narrow.iter().copied().map(i64::from)) {
            true => effort.pack(&narrow, ModeSpec::Classic).map(Self::Narrow),
            false => effort.pack(all, ModeSpec::Classic).map(Self::Wide),
        }
    }

    /// Few clocks count nanoseconds, so the times are divided by the unit that they share.
    pub fn of_times(times: &[Timestamp], effort: Effort) -> Result<Self, Error> {
        fn share<const UNIT: i64>(all: &[i64]) -> Option<ModeSpec> {
            let is_shared = all.array_windows().all(|[one, next]| one == next || next % UNIT == 0);
            is_shared.then_some(ModeSpec::TryIntMult(UNIT as u64))
        }
        let all = Vec::from_iter(times.iter().map(|time| time.0));
        let pack = || {
            let units = [share::<1_000_000_000>, share::<1_000_000>, share::<1_000>];
            let mode = units.iter().find_map(|share| share(&all)).unwrap_or(ModeSpec::Classic);
            effort.pack(&all, mode).map(Self::Wide)
        };
        Self::even(&all).map_or_else(pack, Ok)
    }

    pub fn unpack<T>(&self, convert: impl Fn(i64) -> T) -> Result<Vec<T>, Error> {
        Ok(match *self {
            Self::Even { first, step, count } => {
                let nth = |place: usize| first.wrapping_add(step.wrapping_mul(place as i64));
                (0..count).map(nth).map(convert).collect()
            }
            Self::Narrow(ref bytes) => {
                let all = simple_decompress::<i32>(bytes).map_err(Error::damaged)?;
                all.into_iter().map(i64::from).map(convert).collect()
            }
            Self::Wide(ref bytes) => {
                simple_decompress(bytes).map_err(Error::damaged)?.into_iter().map(convert).collect()
            }
        })
    }

    fn even(all: &[i64]) -> Option<Self> {
        let mut steps = all.array_windows().map(|[one, next]| next.wrapping_sub(*one));
        let (first, step) = (all.first().copied().unwrap_or(0), steps.next().unwrap_or(0));
        steps.all(|other| other == step).then_some(Self::Even { first, step, count: all.len() })
    }
}

impl Numbers {
    pub fn of(values: &[f64], effort: Effort) -> Result<Self, Error> {
        let mut scaled = Vec::with_capacity(values.len());
        for (places, scale) in (0..).zip(POWERS_OF_TEN) {
            scaled.clear();
            scaled.extend(values.iter().map_while(|value| exactly_scaled(*value, scale)));
            if scaled.len() == values.len() {
                return Ok(Self::Decimal { places, scaled: Integers::of(&scaled, effort)? });
            }
        }
        effort.pack(values, ModeSpec::Auto).map(Self::Floats)
    }

    pub fn unpack(&self) -> Result<Vec<f64>, Error> {
        match self {
            Self::Decimal { places, scaled } => {
                let scale = POWERS_OF_TEN.get(usize::from(*places));
                let scale = *scale.ok_or_else(|| Error::damaged("a column has no scale"))?;
                scaled.unpack(|whole| whole as f64 / scale)
            }
            Self::Floats(bytes) => simple_decompress(bytes).map_err(Error::damaged),
        }
    }
}

/// The integer that gives `value` back, bit for bit.
fn exactly_scaled(value: f64, scale: f64) -> Option<i64> {
    let whole = (value * scale + 0.5_f64.copysign(value)) as i64;
    ((whole as f64 / scale).to_bits() == value.to_bits()).then_some(whole)
}
