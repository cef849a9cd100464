//! Why a cell cannot be read.

/// Each message follows the cell and its column: `"x" in column "kwh" is not a number`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("is not a number")]
    NotNumber,
    #[error("does not have the column's decimal mark; check `decimal`")]
    OtherDecimal,
    #[error("looks like a code, not a number")]
    Code,
    #[error("is neither true nor false")]
    NotBoolean,
    #[error("is not UTF-8; set `encoding`, such as encoding = \"windows-1252\"")]
    NotUtf8,
    #[error("is empty, so the row belongs to no series")]
    NoKey,
    #[error("is not a time, such as 2021-07-01T12:00:00Z")]
    NotTime,
    #[error("does not have the column's order of day and month; check `date_order`")]
    OtherDateOrder,
    #[error(
        "is a number, not a time; if it counts from 1970, set epoch = \"s\" or \"ms\"; \
         if it is a spreadsheet's day number, format the column as dates and save it again"
    )]
    NoEpochUnit,
    #[error("is outside the years 1678 to 2261")]
    OutOfRange,
    #[error("was skipped when the clocks went forward; check `tz`")]
    SkippedTime,
    #[error("comes a third time as the clocks go back; if there are several series, set `key`")]
    ThirdTime,
    #[error("lies too far in the future; if that is right, raise `ahead`")]
    Ahead,
    #[error("is a second value for its series and time; tell the rows apart with `key` or `where`")]
    SecondValue,
    #[error("has a decimal mark or a thousands separator; set decimal = \".\" or \",\"")]
    OpenDecimal,
    #[error(
        "could be more than one date; \
         set date_order = \"day-first\", \"month-first\" or \"year-first\""
    )]
    OpenDateOrder,
}

/// The one of `choices` that `fits`, if the others do not.
pub fn only<T: Copy>(choices: impl IntoIterator<Item = T>, fits: impl Fn(T) -> bool) -> Option<T> {
    let mut fitting = choices.into_iter().filter(|choice| fits(*choice));
    fitting.next().filter(|_| fitting.next().is_none())
}
