//! Parquet, in and out.

use serde_json::json;

use crate::support::{assert_mentions, folder_with, read, run};

#[cfg(not(feature = "parquet"))]
#[test]
fn a_build_without_parquet_names_the_feature() {
    assert_mentions(read(b"PAR1\x15\x04", json!({})).unwrap_err(), &["feature `parquet`"]);
    let folder = folder_with("t,v\n2024-01-13,1\n");
    let refusal = run(folder.path(), json!({}), &[], "out.parquet").unwrap_err();
    assert_mentions(refusal, &["feature `parquet`"]);
}

#[cfg(feature = "parquet")]
mod with_the_feature {
    use std::{env, fs, path::Path, process::Command};

    use super::*;

    const ROWS: &str = "t,meter,kwh,on,until\n\
        2024-01-13T00:00:00.000000001Z,\"Zürich, \"\"1\"\"\",0.1,true,2024-01-14T00:00:00Z\n\
        2024-01-13T00:00:01Z,,,,\n";

    fn as_csv(folder: &Path, source: serde_json::Value) -> String {
        assert_eq!(run(folder, source, &[], "out.csv").unwrap().rejected.count, 0);
        fs::read_to_string(folder.join("out.csv")).unwrap()
    }

    #[test]
    fn what_is_written_reads_back() {
        // Enough for two row groups.
        let file = ROWS.to_owned() + &"2024-01-13T00:00:02Z,a,1,false,\n".repeat(220_000);
        let folder = folder_with(&file);
        run(folder.path(), json!({ "time": "t" }), &[], "rows.parquet").unwrap();
        assert!(as_csv(folder.path(), json!({ "path": "rows.parquet", "time": "t" })) == file);
    }

    #[test]
    fn a_file_that_is_cut_off_is_refused() {
        let folder = folder_with(ROWS);
        run(folder.path(), json!({ "time": "t" }), &[], "rows.parquet").unwrap();
        let whole = fs::read(folder.path().join("rows.parquet")).unwrap();
        assert_eq!(read(&whole, json!({ "time": "t", "value": "kwh" })).unwrap().0.len(), 2);
        assert_mentions(
            read(&whole[..whole.len() - 5], json!({})).unwrap_err(),
            &["cannot read in.csv"],
        );
    }

    #[test]
    #[ignore = "needs JADEFLOW_TEST_PYTHON, a Python that has Polars and DuckDB"]
    fn polars_and_duckdb_exchange_files_with_it() {
        let folder = folder_with(ROWS);
        run(folder.path(), json!({ "time": "t" }), &[], "ours.parquet").unwrap();
        let python = env::var_os("JADEFLOW_TEST_PYTHON").expect("JADEFLOW_TEST_PYTHON is set");
        let mut peers = Command::new(python);
        peers.args(["-c", include_str!("parquet_peers.py")]).current_dir(folder.path());
        assert!(peers.status().unwrap().success());
        for peer in ["polars.parquet", "duckdb.parquet"] {
            assert_eq!(
                as_csv(
                    folder.path(),
                    json!({ "path": peer, "time": "wall", "tz": "Europe/Paris" })
                ),
                "wall,instant,day,clock,single,price,big,count,site.name\n\
                 2024-07-01T12:00:00.5+02:00,2024-07-01T14:00:00+02:00,2024-07-01T00:00:00+02:00,\
                 12:30:00,0.1,-1.25,-1234567.5,4000000000,Genève\n\
                 2024-07-01T13:00:00+02:00,,,,,,,,\n",
                "{peer}"
            );
        }
    }
}
