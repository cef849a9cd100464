use jadeflow_flow::{Length, Timestamp, Zone, reading::Kind};
use jadeflow_learn::forecast::{Readings, Request, Trial, Unfit};
use rand::RngExt;

use crate::support::*;

#[test]
fn it_beats_the_baseline_at_any_step_and_horizon() {
    for (step, days, horizon) in
        [(1, 21, "10m"), (7, 28, "24h"), (HOUR, 60, "1h"), (HOUR, 60, "50h"), (DAY, 300, "1d")]
    {
        let trials = trials(&[series(&demand(1, days, step))], request(horizon, 0.9));
        assert!(error_ratio(&trials) < 0.8, "{step}, {horizon}: {}", error_ratio(&trials));
    }
}

#[test]
fn the_baseline_is_the_same_time_on_the_latest_known_day_and_the_first_week_is_not_scored() {
    let points = demand(2, 10, HOUR);
    for (horizon, lag) in [("1h", 24), ("24h", 24), ("25h", 48)] {
        let trials = trials(&[series(&points)], request(horizon, 0.9));
        let found = trials.iter().map(|t| (t.time, t.actual, t.forecast.baseline));
        let expected = (168..240).map(|at| (time(points[at].0), points[at].1, points[at - lag].1));
        assert!(found.eq(expected), "{horizon}");
    }
}

#[test]
fn intervals_hold_the_share_that_was_asked_for() {
    let series = [series(&demand(3, 200, HOUR))];
    for level in [0.5, 0.9, 0.99] {
        let trials = trials(&series, request("24h", level));
        assert_close(score(&trials[60 * 24..]).coverage().unwrap(), level, 0.03);
    }
}

#[test]
fn later_values_of_any_series_leave_earlier_forecasts_unchanged() {
    let off_the_hour = Points::from_iter(demand(6, 14, HOUR).iter().map(|p| (p.0 + 25, p.1)));
    let fleet = [demand(4, 14, HOUR), demand(5, 14, HOUR).split_off(30), off_the_hour];
    let run = |fleet: &[Points; 3]| trials(&fleet.each_ref().map(series), request("5h", 0.9));
    let (original, mut random) = (run(&fleet), random(7));
    for changed in [0, 1, 2, 0, 1, 2] {
        let cut = random.random_range(9 * DAY..12 * DAY);
        let mut fleet = fleet.clone();
        fleet[changed] = mapped(&fleet[changed], |at, x| if at >= cut { -3.0 * x } else { x });
        let altered = run(&fleet);
        let forecasts = |trials: &[Trial], made_before: bool| {
            let chosen = trials.iter().filter(|t| (t.time < time(cut + 5 * HOUR)) == made_before);
            Vec::from_iter(
                chosen.filter(|t| made_before || t.series != changed).map(|t| t.forecast),
            )
        };
        assert_eq!(forecasts(&altered, true), forecasts(&original, true));
        assert_ne!(forecasts(&altered, false), forecasts(&original, false));
    }
}

#[test]
fn a_new_series_gains_from_a_fleet_of_any_size_of_values() {
    let newcomer = demand(8, 70, HOUR).split_off(56 * 24);
    let veteran = mapped(&demand(9, 70, HOUR), |_, value| value * 1e6);
    let together = trials(&[series(&newcomer), series(&veteran)], request("24h", 0.9));
    let helped = error_ratio(together.iter().filter(|trial| trial.series == 0));
    assert!(helped < 0.9 * error_ratio(&day_ahead(&newcomer)), "{helped}");
}

#[test]
fn a_series_that_cannot_be_bettered_gets_the_baseline() {
    for repeat in [|_| 0.0, |_| -5.0, |minute: i64| (minute % DAY) as f64] {
        let trials = day_ahead(&mapped(&demand(0, 14, HOUR), |minute, _| repeat(minute)));
        assert_eq!(trials.len(), 168);
        assert!(trials.iter().all(|t| t.forecast.value == t.actual && !t.forecast.is_modelled));
    }
    let (mut level, mut random) = (1000.0, random(10));
    let walk = mapped(&demand(0, 500, DAY), |_, _| {
        level += random.random_range(-10.0..10.0);
        level
    });
    assert!(error_ratio(&day_ahead(&walk)) < 1.02);
}

#[test]
fn zeros_and_negative_values_are_forecast() {
    let net = mapped(&demand(11, 60, HOUR), |_, value| value - 100.0);
    let trials = day_ahead(&net);
    assert!(error_ratio(&trials) < 0.8);
    assert!(trials.iter().any(|trial| trial.forecast.value < -20.0));

    let trials = day_ahead(&mapped(&net, |_, value| value.max(0.0)));
    assert!(error_ratio(&trials) < 0.95);
    assert!(trials.iter().all(|trial| trial.forecast.bounds.is_none_or(|[low, _]| low >= 0.0)));
}

#[test]
fn gaps_missing_values_and_a_wild_reading_do_no_lasting_harm() {
    let mut random = random(12);
    let mut points = mapped(&demand(13, 120, HOUR), |minute, value| match minute {
        _ if minute == 20 * DAY => 9.9e37,
        _ if random.random_bool(0.1) => f64::NAN,
        _ => value,
    });
    points.retain(|(minute, _)| !(40 * DAY..80 * DAY).contains(minute));
    let trials = day_ahead(&points);
    assert!(trials.iter().all(|trial| trial.forecast.value.is_finite()));
    let resumed = Vec::from_iter(trials.iter().filter(|trial| trial.time >= time(80 * DAY)));
    assert!(!resumed[0].forecast.is_modelled && resumed[0].forecast.bounds.is_none());
    assert!(error_ratio(resumed) < 0.8);
}

#[test]
fn jittered_stamps_find_their_slots() {
    let (points, mut random, mut jittered) = (demand(14, 10, 15), random(15), Readings::default());
    for (minute, value) in &points {
        let jitter = random.random_range(-120..120) * 1_000_000_000;
        jittered.push(time(*minute).shifted(jitter), *value);
    }
    let jittered = jittered.series(Kind::Gauge, None, &Zone::UTC).unwrap();
    assert_eq!(trials(&[jittered], request("24h", 0.9)), day_ahead(&points));
}

#[test]
fn a_counter_is_forecast_by_its_growth_whatever_its_resets() {
    let (used, mut total) = (demand(16, 30, HOUR), 0.0);
    let counter = mapped(&used, |minute, value| {
        total = if minute == 20 * DAY { value } else { total + value };
        if minute == 15 * DAY { 0.0 } else { total - value }
    });
    assert!(readings(&counter).looks_like_a_counter() && !readings(&used).looks_like_a_counter());
    let growth = readings(&counter).series(Kind::Counter, None, &Zone::UTC).unwrap();
    let trials = trials(&[growth], request("24h", 0.9));
    assert!(trials.len() > 22 * 24);
    for trial in &trials {
        assert_close(trial.actual, used.iter().find(|p| time(p.0) == trial.time).unwrap().1, 1e-9);
    }
}

#[test]
fn a_counter_that_reports_more_often_under_load_gives_each_hours_growth() {
    let hour = |hour: i64| {
        [(0, 0.0), (1, 4.0), (2, 8.0)]
            .map(|(minute, used)| (hour * HOUR + minute, hour as f64 * 9.0 + used))
    };
    let counter = readings(&(0..200).flat_map(hour).collect());
    let growth = counter.series(Kind::Counter, Some(Length::seconds(3600)), &Zone::UTC).unwrap();
    let trials = trials(&[growth], request("24h", 0.9));
    trials[..31].iter().for_each(|trial| assert_close(trial.actual, 9.0, 1e-9));
}

#[test]
fn stamps_at_the_ends_of_time_cost_nothing() {
    let mut readings = Readings::default();
    for minute in 0..3 {
        readings.push(Timestamp::MIN.shifted(minute * 60_000_000_000), 1.0);
    }
    readings.push(Timestamp::MAX.shifted(-1), 2.0);
    let series = readings.series(Kind::Gauge, None, &Zone::UTC).unwrap();
    let [trial] = trials(&[series], request("366d", 0.9))[..] else { panic!() };
    assert_eq!((trial.forecast.value, trial.actual), (1.0, 2.0));
}

#[test]
fn what_is_past_the_limits_is_refused() {
    let refusal = |points: Points| readings(&points).series(Kind::Gauge, None, &Zone::UTC).err();
    let days = |count: u32| Length::seconds(count * 86_400);
    assert_eq!(refusal(vec![(0, 1.0)]), Some(Unfit::TooFewReadings));
    assert_eq!(refusal(demand(0, 70, 7 * DAY)), Some(Unfit::TooSparse(days(7))));
    assert_eq!(Request::new(days(0), 0.9).err(), Some(Unfit::Horizon));
    assert_eq!(Request::new(days(367), 0.9).err(), Some(Unfit::Horizon));
    assert_eq!(Request::new(days(1), 90.0).err(), Some(Unfit::Level(90.0)));
}
