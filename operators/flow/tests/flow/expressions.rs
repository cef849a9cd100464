//! Expressions, beside SQLite.

use jadeflow_flow::{Batch, Expression, Field, Schema, Texts, Type};
use proptest::{collection::vec, option, prelude::*, sample::select};
use rusqlite::Connection;

use crate::support::seeded;

fn schema() -> Schema {
    let fields = [("x", Type::Number), ("y", Type::Number), ("name", Type::Text)];
    Schema { fields: fields.map(|(name, t)| Field::new(name, t)).into(), ..Schema::default() }
}

fn number() -> impl Strategy<Value = String> {
    let leaf = select(&["x", "y", "0.0", "1.5", "-2.0", "NULL"]).prop_map(String::from);
    leaf.prop_recursive(3, 12, 2, |inner| {
        (inner.clone(), inner, 0..7).prop_map(|(a, b, form)| match form {
            0..4 => format!("({a} {} {b})", ["+", "-", "*", "/"][form as usize]),
            4 => format!("abs({a})"),
            5 => format!("coalesce({a}, {b})"),
            _ => format!("CASE WHEN {a} > y THEN {b} ELSE x END"),
        })
    })
}

fn condition() -> impl Strategy<Value = String> {
    let comparison = select(&["=", "<>", "<", "<=", ">", ">="]);
    let test = select(&["IS NULL", "IS NOT NULL", "IN (0, 1.5)", "NOT IN (1, NULL)"]);
    let leaf = prop_oneof![
        (number(), comparison, number()).prop_map(|(a, is, b)| format!("{a} {is} {b}")),
        (number(), test).prop_map(|(a, test)| format!("{a} {test}")),
        (number(), number()).prop_map(|(a, b)| format!("x NOT BETWEEN {a} AND {b}")),
        "[ab%_]{1,4}".prop_map(|pattern| format!("name LIKE '{pattern}'")),
        "[ab]{1,2}".prop_map(|text| format!("name >= '{text}'")),
    ];
    leaf.prop_recursive(2, 6, 2, |inner| {
        (inner.clone(), select(&["AND", "OR", "AND NOT"]), inner)
            .prop_map(|(a, join, b)| format!("({a}) {join} ({b})"))
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn conditions_agree_with_sqlite(
        text in condition(),
        rows in vec((option::of(-3..4), option::of(-3..4), option::of("[ab]{1,3}")), 1..20),
    ) {
        let half = |n: &Option<i32>| n.map(|n| f64::from(n) / 2.0);
        let batch = Batch::new(vec![
            Vec::from_iter(rows.iter().map(|row| half(&row.0).unwrap_or(f64::NAN))).into(),
            Vec::from_iter(rows.iter().map(|row| half(&row.1).unwrap_or(f64::NAN))).into(),
            Texts::from_iter(rows.iter().map(|row| row.2.clone().unwrap_or_default())).into(),
        ]);
        let ours = Expression::compile(&text, &schema(), Type::Boolean).unwrap().evaluate(&batch);

        let db = Connection::open_in_memory().unwrap();
        let sql = format!("SELECT {text} FROM (SELECT ? AS x, ? AS y, ? AS name)");
        for ((x, y, name), ours) in rows.iter().zip(ours.booleans()) {
            let theirs: Option<bool> =
                db.query_row(&sql, (half(x), half(y), name), |row| row.get(0)).unwrap();
            prop_assert_eq!(*ours, theirs, "for {:?}", (x, y, name));
        }
    }
}

#[test]
fn mistakes_are_named_with_a_likely_fix() {
    for (text, wanted) in [
        ("nam = 'a'", "did you mean \"name\"?"),
        ("name > 3", "expected text, but `3` is a number"),
        ("x + 1", "expected true or false"),
        ("sqr(x) > 1", "did you mean \"sqrt\"?"),
        ("name <> ''", "IS NULL"),
    ] {
        let message = Expression::compile(text, &schema(), Type::Boolean).unwrap_err();
        assert!(message.contains(wanted), "{message}");
    }
}

/// A test's thread has the same small stack as a pod's.
#[test]
fn depth_is_refused_before_it_can_overflow_the_stack() {
    let compile = |text: String| Expression::compile(&text, &schema(), Type::Number);
    let nested = |depth| format!("{}x{}", "abs(".repeat(depth), ")".repeat(depth));
    assert!(compile(nested(30)).is_ok());
    assert!(compile(nested(100)).unwrap_err().contains("nests at most 32"));
    assert!(compile(format!("x{}", " + 1".repeat(120))).is_ok());
    assert!(compile(format!("x{}", " + 1".repeat(500))).unwrap_err().contains("at most 128"));
    assert!(compile(nested(10_000)).unwrap_err().contains("at most 512"));
}
