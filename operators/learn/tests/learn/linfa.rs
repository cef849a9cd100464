//! Models as linfa sees them, with linfa-bayes as the reference.

use jadeflow_learn::{Blended, GaussianNb, Label, LinfaError, Model, Ridge, Smoothing};
use linfa::{Dataset, prelude::*};
use linfa_bayes::NaiveBayes;
use ndarray::{Array1, Array2, Ix1, array};

use crate::support::{Clouds, assert_close};

fn dataset(seed: u64) -> Dataset<f64, usize, Ix1> {
    let rows = Clouds::new(3, seed).rows(300, 0.0);
    let records = Array2::from_shape_fn((300, 6), |(row, feature)| rows[row].0[feature]);
    Dataset::new(records, rows.iter().map(|row| row.1.number().unwrap() as usize).collect())
}

#[track_caller]
fn assert_agree(ours: &GaussianNb, theirs: &linfa_bayes::GaussianNb<f64, usize>) {
    let records = dataset(9).records;
    let (probabilities, classes) = theirs.predict_proba(records.view());
    for (row, wanted) in records.rows().into_iter().zip(probabilities.rows()) {
        let found = Model::predict(ours, &row.to_vec()).unwrap();
        for (class, wanted) in classes.iter().zip(wanted) {
            assert_close(found.probability(&Label::Number(**class as f64)), *wanted, 1e-7);
        }
    }
    let labels: Array1<usize> = Predict::predict(ours, &records);
    assert_eq!(labels, theirs.predict(&records));
}

#[test]
fn fitting_gives_what_linfa_bayes_does() {
    let ours = GaussianNb::new(6).with_smoothing(Smoothing::Largest).fit(&dataset(1)).unwrap();
    assert_agree(&ours, &linfa_bayes::GaussianNb::params().fit(&dataset(1)).unwrap());
}

#[test]
fn an_imported_model_goes_on_learning_and_is_exported_again() {
    let settings = linfa_bayes::GaussianNb::params().check().unwrap();
    let theirs = settings.fit(&dataset(1)).unwrap();
    let imported = GaussianNb::from_linfa(&theirs).unwrap();
    assert_agree(&imported, &theirs);

    let ours = GaussianNb::new(6).fit_with(Some(imported), &dataset(2)).unwrap();
    assert_agree(&ours, &settings.fit_with(Some(theirs), &dataset(2)).unwrap());
    assert_agree(&ours, &ours.to_linfa().unwrap());
}

#[test]
fn a_model_of_constant_features_is_exported_without_a_zero_variance() {
    let rows =
        Dataset::new(array![[1.0], [1.0], [1.0]], array!["on", "off", "on"].map(|s| s.to_string()));
    let exported = GaussianNb::new(1).fit(&rows).unwrap().to_linfa::<String>().unwrap();
    assert_eq!(exported.predict(&array![[2.0]])[0], "on");
}

#[test]
fn other_models_fit_and_predict_too() {
    let labels: Array1<usize> = Predict::predict(
        &Blended::new(GaussianNb::new(6)).fit(&dataset(1)).unwrap(),
        &dataset(2).records,
    );
    assert!(labels.confusion_matrix(dataset(2).targets()).unwrap().accuracy() > 0.65);

    let line = Dataset::new(
        Array2::from_shape_fn((500, 1), |(x, _)| x as f64),
        Array1::range(0.0, 1000.0, 2.0),
    );
    let estimates: Array1<f64> =
        Predict::predict(&Ridge::new(1).fit(&line).unwrap(), &array![[300.0]]);
    assert_close(estimates[0], 600.0, 0.5);
}

#[test]
fn a_bad_row_is_named() {
    let rows = Dataset::new(array![[1.0], [f64::NAN]], array![true, false]);
    std::assert_matches!(GaussianNb::new(1).fit(&rows), Err(LinfaError::Row(1, _)));
}
