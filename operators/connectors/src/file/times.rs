//! Finds the columns that hold a row's time, and what their names say about it.

use jadeflow_flow::{Error, Mistakes, Timestamp, Type, Zone};

use super::{
    flaw::only,
    options::Marks,
    range::{self, is_clock_range},
    sample::Sample,
    stamp::{Stamp, StampParser},
    table::Table,
};
use crate::day::DAY;

/// In the languages of most exports. A word of five letters or more may go on, as `starttime` does.
const START_WORDS: &str = "start begin from anfang von ab van début debut inicio início desde inizio dal fra från od alku";
const END_WORDS: &str = "end ending ends endtime enddate stop to until till til bis ende tot \
    eind einde fin fim hasta fine al do slut slutt loppu";

/// Names for one set of clocks. `CET` alone is written both for those that change and those that
/// do not.
const ZONES: [(&str, &str); 6] = [
    ("CET/CEST", "Europe/Brussels"),
    ("MEZ/MESZ", "Europe/Berlin"),
    ("EET/EEST", "Europe/Athens"),
    ("WET/WEST", "Europe/Lisbon"),
    ("GMT/BST", "Europe/London"),
    ("UTC", "UTC"),
];
const DOUBTFUL_ZONES: &str =
    "CET CEST MEZ MESZ EET EEST BST IST JST EST EDT EPT CST CDT CPT MST MDT PST PDT AEST AEDT";

/// A column of stamps, or one of dates with one of times of day.
#[derive(Clone, Copy, PartialEq)]
struct Time {
    date: usize,
    clock: Option<usize>,
}

/// Gives the table its time: the `given` columns, or else the only ones that could hold it.
pub fn find(table: &mut Table, given: &[String], mistakes: &mut Mistakes) -> Result<(), Error> {
    let candidates = candidates(table);
    let start = stated_start(table, &candidates);
    let names = match start.or(only(candidates, |_| true)) {
        _ if !given.is_empty() => given.to_vec(),
        Some(time) => time.columns().map(|column| table.name_of(column)).collect(),
        None => {
            mistakes.add(&["time"], table.ask_for("the time"));
            return Ok(());
        }
    };
    let sample = |name: &String| table.find(name).ok().and_then(|column| table.sample(column));
    let is_doubtful = |s: &Sample| s.values > 0 && s.dates_with_hours == s.values;
    if sample(&names[0]).is_some_and(is_doubtful) && table.options.epoch.is_none() {
        let message = "these times could be seconds since 1970 or dates with an hour; \
            set epoch = \"s\", or write them as 2021-07-01T12:00";
        mistakes.add(&["time"], message);
    }
    table.has_ranges = match table.spread.as_ref() {
        Some(days) => days.readings.iter().any(|at| is_clock_range(at.label.as_bytes())),
        None => names.iter().filter_map(sample).any(|s| s.holds(s.ranges + s.clock_ranges)),
    };
    table.schema.time = table.declare(&["time"], &names[0], Type::Time, mistakes);
    if let Some(name) = names.get(1) {
        table.clock = table.declare(&["time"], name, Type::Text, mistakes);
    }
    let Some(date) = table.schema.time else { return Ok(()) };
    let time = Time { date, clock: table.clock };
    let is_overruled = !given.is_empty() && table.options.marks == Some(Marks::End);
    table.states_start = table.has_ranges || start == Some(time) && !is_overruled;
    if !table.options.has_own_zone {
        take_zone_from_header(table, time, mistakes)?;
    }
    Ok(())
}

impl Time {
    fn columns(self) -> impl DoubleEndedIterator<Item = usize> {
        [self.date].into_iter().chain(self.clock)
    }

    fn marks(self, table: &Table) -> Option<Marks> {
        self.columns().rev().find_map(|column| marks(&table.schema.fields[column].name))
    }
}

/// The columns of dates, with any of times of day; or else those of epochs.
fn candidates(table: &Table) -> Vec<Time> {
    let mostly = |count: fn(&Sample) -> usize| -> Vec<usize> {
        let holds = |column: &usize| table.sample(*column).is_some_and(|s| s.holds(count(s)));
        table.columns().filter(holds).collect()
    };
    let dates = mostly(|sample| sample.dates + sample.ranges);
    let clocks = match table.clock {
        Some(_) => Vec::new(),
        None => mostly(|sample| sample.clocks + sample.clock_ranges),
    };
    let alone = |date| Time { date, clock: None };
    let joined = |(date, clock)| Time { date, clock: Some(clock) };
    match (&dates[..], &clocks[..]) {
        ([], []) => mostly(|sample| sample.epochs).into_iter().map(alone).collect(),
        (_, []) => dates.into_iter().map(alone).collect(),
        (&[date], _) => clocks.into_iter().map(|clock| joined((date, clock))).collect(),
        _ if dates.len() == clocks.len() => dates.into_iter().zip(clocks).map(joined).collect(),
        _ => Vec::new(),
    }
}

/// The start, in a file whose only times are called a start and an end.
fn stated_start(table: &Table, candidates: &[Time]) -> Option<Time> {
    let &[one, other] = candidates else { return None };
    match (one.marks(table)?, other.marks(table)?) {
        (Marks::Start, Marks::End) => Some(one),
        (Marks::End, Marks::Start) => Some(other),
        _ => None,
    }
}

fn marks(name: &str) -> Option<Marks> {
    let words = words(name);
    let has_any = |known: &str| {
        let is_form =
            |word: &str, stem: &str| word == stem || stem.len() > 4 && word.starts_with(stem);
        known.split(' ').any(|stem| words.split(' ').any(|word| is_form(word, stem)))
    };
    only([Marks::Start, Marks::End], |marks| {
        has_any(if marks == Marks::Start { START_WORDS } else { END_WORDS })
    })
}

/// In lower case with spaces between, whether it was `period_end` or `periodEnd`.
fn words(name: &str) -> String {
    let (mut words, mut previous) = (String::new(), ' ');
    for letter in name.chars() {
        if !letter.is_alphabetic() || letter.is_uppercase() && previous.is_lowercase() {
            words.push(' ');
        }
        words.extend(letter.to_lowercase().filter(|letter| letter.is_alphabetic()));
        previous = letter;
    }
    words
}

/// A header such as `MTU (CET/CEST)` knows better than the site's clock does.
fn take_zone_from_header(
    table: &mut Table,
    time: Time,
    mistakes: &mut Mistakes,
) -> Result<(), Error> {
    let names = Vec::from_iter(time.columns().map(|at| table.schema.fields[at].name.as_str()));
    let (header, usual) = (names.join(" "), &table.options.zone);
    let (words, capitals) = (words(&header), header.to_uppercase().replace(' ', ""));
    let has_word = |word: &str| words.split(' ').any(|own| own.eq_ignore_ascii_case(word));
    let has_offset = ["UTC+", "UTC-", "GMT+", "GMT-"].iter().any(|mark| capitals.contains(mark));
    let stated = ZONES.iter().find(|(label, _)| !has_offset && label.split('/').all(has_word));
    let is_doubtful = has_offset || DOUBTFUL_ZONES.split(' ').any(has_word);
    let stated = stated.and_then(|(_, name)| name.parse::<Zone>().ok());
    if stated.is_none() && !(is_doubtful && *usual == Zone::UTC) || has_offsets(table, time)? {
        return Ok(());
    }
    match stated {
        Some(zone) if keep_the_same_time(&zone, usual) => {}
        Some(zone) => table.options.zone = zone,
        None => mistakes.add(
            &["tz"],
            format!(
                "the header {header:?} does not say whether its clocks change; name the zone, \
                 as in tz = \"America/New_York\", or \"Etc/GMT-1\" for UTC+1 all year"
            ),
        ),
    }
    Ok(())
}

fn keep_the_same_time(one: &Zone, other: &Zone) -> bool {
    /// A day in January 2024, and one in July.
    const DAYS: [i64; 2] = [19_737, 19_919];
    DAYS.map(|day| Timestamp(day * DAY)).iter().all(|time| one.local(*time) == other.local(*time))
}

/// Whether the first rows' stamps need no zone.
fn has_offsets(table: &Table, time: Time) -> Result<bool, Error> {
    let Some(block) = table.scan().next()? else { return Ok(false) };
    let mut stamps = StampParser::new(table.options.date_order, table.options.epoch);
    let first = block.rows().find_map(|row| {
        let clock = time.clock.map(|column| range::start(row.cell(column)));
        let date = row.cell(time.date);
        stamps.parse(if table.has_ranges { range::start(date) } else { date }, clock).ok()
    });
    Ok(matches!(first, Some(Stamp::Instant(_))))
}
