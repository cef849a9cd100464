//! What operators and functions do to whole columns. Types were checked when compiling.

use std::{cmp::Ordering, fmt, sync::Arc};

use jiff::civil::DateTime;

use crate::{Column, Texts, Timestamp, Value, Zone};

#[derive(Debug, Clone)]
pub(super) enum Kernel {
    Unary(fn(f64) -> f64),
    Binary(fn(&[f64], &[f64]) -> Vec<f64>),
    Compare(Comparison),
    Between,
    /// Against constants that are sorted, with nulls last.
    In(Arc<Column>),
    Like(Vec<char>),
    And,
    Or,
    Not,
    IsNull,
    Presence,
    Coalesce,
    /// Pairs of condition and result, then the fallback.
    Case,
    Clock(fn(DateTime) -> f64, Zone),
    Epoch,
    Recase(fn(&str) -> String),
    Concat,
    SplitPart,
}

/// Each of a chain of steps could otherwise double a text.
const MAX_CONCAT_BYTES: usize = 16 << 10;

/// The orderings for which a comparison is true.
#[derive(Debug, Clone, Copy)]
pub(super) struct Comparison {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
}

impl Comparison {
    pub const AT_MOST: Self = Self { less: true, equal: true, greater: false };

    #[inline]
    fn holds<T: PartialOrd>(self, left: T, right: T) -> bool {
        (self.less & (left < right))
            | (self.equal & (left == right))
            | (self.greater & (left > right))
    }

    fn apply(self, left: &Column, right: &Column) -> Vec<Option<bool>> {
        if let (Column::Number(left), Column::Number(right)) = (left, right) {
            return zip(left, right, |l, r| {
                (!l.is_nan() & !r.is_nan()).then_some(self.holds(l, r))
            });
        }
        let holds = |(l, r)| Some(self.holds(order(l, r)?, Ordering::Equal));
        left.values().zip(right.values()).map(holds).collect()
    }
}

/// How two values of one type compare, unless either is null.
pub(super) fn order(left: Value<'_>, right: Value<'_>) -> Option<Ordering> {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => left.partial_cmp(&right),
        (Value::Boolean(left), Value::Boolean(right)) => Some(left.cmp(&right)),
        (Value::Time(left), Value::Time(right)) => Some(left.cmp(&right)),
        (Value::Text(left), Value::Text(right)) => Some(left.cmp(right)),
        _ => None,
    }
}

/// A kernel that applies a function of two numbers, inlined into its loop.
macro_rules! binary {
    ($function:expr) => {
        Kernel::Binary(|left, right| zip(left, right, |l: f64, r: f64| finite($function(l, r))))
    };
}

/// The kernel of a numeric function or operator that takes `arity` arguments.
pub(super) fn numeric(name: &str, arity: usize) -> Option<Kernel> {
    Some(match (name, arity) {
        ("+", 1) => Kernel::Unary(|x| x),
        ("-", 1) => Kernel::Unary(|x| -x),
        ("abs", 1) => Kernel::Unary(f64::abs),
        ("ceil", 1) => Kernel::Unary(f64::ceil),
        ("cos", 1) => Kernel::Unary(f64::cos),
        ("exp", 1) => Kernel::Unary(f64::exp),
        ("floor", 1) => Kernel::Unary(f64::floor),
        ("ln", 1) => Kernel::Unary(f64::ln),
        ("round", 1) => Kernel::Unary(f64::round),
        ("sin", 1) => Kernel::Unary(f64::sin),
        ("sqrt", 1) => Kernel::Unary(f64::sqrt),
        ("+", 2) => binary!(|l, r| l + r),
        ("-", 2) => binary!(|l, r| l - r),
        ("*", 2) => binary!(|l, r| l * r),
        ("/", 2) => binary!(|l, r| l / r),
        ("%", 2) => binary!(|l, r| l % r),
        ("greatest", 2) => binary!(f64::max),
        ("least", 2) => binary!(f64::min),
        // Floats say that NaN to the power of zero is one; SQL says null.
        ("power", 2) => {
            binary!(|l: f64, r: f64| if (l + r).is_nan() { f64::NAN } else { l.powf(r) })
        }
        ("round", 2) => binary!(|x: f64, digits: f64| {
            let scale = 10_f64.powf(digits.trunc());
            (x * scale).round() / scale
        }),
        _ => return None,
    })
}

/// The function that reads this part off a local clock.
pub(super) fn clock(name: &str) -> Option<fn(DateTime) -> f64> {
    Some(match name {
        "minute" => |local| local.minute().into(),
        "hour" => |local| local.hour().into(),
        "day" => |local| local.day().into(),
        "weekday" => |local| local.weekday().to_monday_one_offset().into(),
        "month" => |local| local.month().into(),
        "year" => |local| local.year().into(),
        _ => return None,
    })
}

pub(super) const NAMES: [&str; 24] = [
    "abs",
    "ceil",
    "coalesce",
    "concat",
    "cos",
    "day",
    "epoch",
    "exp",
    "floor",
    "greatest",
    "hour",
    "least",
    "ln",
    "lower",
    "minute",
    "month",
    "power",
    "round",
    "sin",
    "split_part",
    "sqrt",
    "upper",
    "weekday",
    "year",
];

impl Kernel {
    pub fn apply(&self, arguments: &[Column]) -> Column {
        let (first, last) = (&arguments[0], &arguments[arguments.len() - 1]);
        let rows = 0..first.len();
        let test = |test: &dyn Fn(Value<'_>) -> _| {
            Vec::<Option<bool>>::from_iter(first.values().map(test))
        };
        match self {
            Self::Unary(function) => {
                Vec::from_iter(first.numbers().iter().map(|x| finite(function(*x)))).into()
            }
            Self::Binary(function) => function(first.numbers(), last.numbers()).into(),
            Self::Compare(comparison) => comparison.apply(first, last).into(),
            Self::Between => {
                let at_most = |low, high| Comparison::AT_MOST.apply(low, high);
                zip(&at_most(&arguments[1], first), &at_most(first, last), and).into()
            }
            Self::In(constants) => test(&|value| is_among(value, constants)).into(),
            Self::Like(pattern) => test(&|value| Some(is_like(value.text()?, pattern))).into(),
            Self::And => zip(first.booleans(), last.booleans(), and).into(),
            Self::Or => {
                zip(first.booleans(), last.booleans(), |l, r| not(and(not(l), not(r)))).into()
            }
            Self::Not => Vec::from_iter(first.booleans().iter().copied().map(not)).into(),
            Self::IsNull => test(&|value| Some(value == Value::Null)).into(),
            Self::Presence => {
                let presence = |value| if value == Value::Null { f64::NAN } else { 1.0 };
                Vec::from_iter(first.values().map(presence)).into()
            }
            Self::Coalesce => {
                let known = |row| arguments.iter().map(|c| c.get(row)).find(|v| *v != Value::Null);
                Column::collect(
                    last.value_type(),
                    rows.map(|row| known(row).unwrap_or(Value::Null)),
                )
            }
            Self::Case => {
                let (branches, _) = arguments.as_chunks();
                let chosen = |row: usize| {
                    let taken =
                        branches.iter().find(|[when, _]| when.booleans()[row] == Some(true));
                    taken.map_or(last, |[_, then]| then).get(row)
                };
                Column::collect(last.value_type(), rows.map(chosen))
            }
            Self::Clock(part, zone) => {
                let read = |time: &Timestamp| match *time {
                    Timestamp::NULL => f64::NAN,
                    time => part(zone.local(time)),
                };
                Vec::from_iter(first.times().iter().map(read)).into()
            }
            Self::Epoch => {
                let seconds = |value: Value<'_>| value.time().map_or(f64::NAN, Timestamp::seconds);
                Vec::from_iter(first.values().map(seconds)).into()
            }
            Self::Recase(change) => Texts::from_iter(first.texts().iter().map(change)).into(),
            Self::Concat => {
                let joined = |row| {
                    let length = arguments.iter().filter_map(|c| c.get(row).text()).map(str::len);
                    let fits = length.sum::<usize>() <= MAX_CONCAT_BYTES;
                    let parts = arguments.iter().filter(move |_| fits);
                    fmt::from_fn(move |f| {
                        parts.clone().try_for_each(|c| write!(f, "{}", c.get(row)))
                    })
                    .to_string()
                };
                Texts::from_iter(rows.map(joined)).into()
            }
            Self::SplitPart => {
                let part = |row| {
                    let skipped = (last.numbers()[row] as usize).checked_sub(1)?;
                    first.texts().get(row).split(arguments[1].get(row).text()?).nth(skipped)
                };
                Texts::from_iter(rows.map(part).map(Option::unwrap_or_default)).into()
            }
        }
    }
}

fn zip<T: Copy, R>(left: &[T], right: &[T], function: impl Fn(T, T) -> R) -> Vec<R> {
    left.iter().zip(right).map(|(left, right)| function(*left, *right)).collect()
}

/// Adding zero takes the sign off a negative zero.
fn finite(number: f64) -> f64 {
    if number.is_finite() { number + 0.0 } else { f64::NAN }
}

fn not(truth: Option<bool>) -> Option<bool> {
    truth.map(|truth| !truth)
}

fn and(left: Option<bool>, right: Option<bool>) -> Option<bool> {
    if left == Some(false) || right == Some(false) { Some(false) } else { left.and(right) }
}

fn is_among(value: Value<'_>, constants: &Column) -> Option<bool> {
    let (mut low, mut high) = (0, constants.len());
    while low < high {
        let middle = low.midpoint(high);
        match order(constants.get(middle), value) {
            Some(Ordering::Equal) => return Some(true),
            Some(Ordering::Less) => low = middle + 1,
            Some(Ordering::Greater) | None => high = middle,
        }
    }
    let could_be_a_null = constants.get(constants.len() - 1) == Value::Null;
    (value != Value::Null && !could_be_a_null).then_some(false)
}

/// `%` stands for any text, and `_` for any one character.
fn is_like(text: &str, pattern: &[char]) -> bool {
    let (mut text, mut pattern) = (text.chars(), pattern);
    // Where to resume if the last `%` turns out to need one more character.
    let mut retry = None;
    loop {
        if let ['%', rest @ ..] = pattern {
            (pattern, retry) = (rest, Some((text.clone(), rest)));
            continue;
        }
        match (text.next(), pattern, &mut retry) {
            (None, _, _) => return pattern.is_empty(),
            (Some(found), [wanted, rest @ ..], _) if [found, '_'].contains(wanted) => {
                pattern = rest
            }
            (Some(_), _, Some((from, rest))) => {
                from.next();
                (text, pattern) = (from.clone(), rest);
            }
            (Some(_), _, None) => return false,
        }
    }
}
