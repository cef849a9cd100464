//! The example application, whose aggregate is its own.

use crate::support::Site;

const STEPS: &str = "
    [steps.factors]
    type = 'window'
    input = 'power'
    size = '2h'
    by = []
    aggregate = { factor = 'load_factor(value)' }
    [sinks.out]
    type = 'file'
    input = 'factors'
    path = '/dev/stdout'";

#[test]
fn a_job_over_four_processes_gives_the_answer_of_one_file() {
    let mut site = Site::with_two_nodes("");
    site.write(
        "job.toml",
        &format!("sources.power = {{ type = 'sensor', sensor = 'power' }}{STEPS}"),
    );
    site.run("check job.toml").assert_refused(2, &["unknown aggregate \"load_factor\""]);

    site.program = env!("CARGO_BIN_EXE_load-factor");
    site.run("certs").succeeded();
    site.start(&["cloud", "north", "school", "bakery"]);
    let from_the_fleet = site.until("query --graph job.toml", |outcome| outcome.code == 0).stdout;

    let both = site.read("school.csv") + &site.read("bakery.csv").replace("ts,kw\n", "");
    site.write("all.csv", &both.replace("kw", "value"));
    site.write(
        "file.toml",
        &format!("sources.power = {{ type = 'file', path = 'all.csv' }}{STEPS}"),
    );
    assert_eq!(from_the_fleet, site.run("run file.toml").succeeded().stdout);
    assert_eq!(
        from_the_fleet,
        "start,end,factor\n\
         2024-01-01T00:00:00Z,2024-01-01T02:00:00Z,0.45\n\
         2024-01-01T02:00:00Z,2024-01-01T04:00:00Z,0.6\n"
    );
    assert_eq!(site.whole_answer("power --agg load_factor")[0]["load_factor"], 0.4);
}

#[test]
fn a_host_names_what_another_binary_lacks() {
    let mut site = Site::with_two_nodes("");
    site.run("certs").succeeded();
    site.start(&["school"]);
    site.program = env!("CARGO_BIN_EXE_load-factor");
    site.start(&["north"]);
    let warning = site.logged("north", "runs another binary");
    assert!(
        warning.contains("school") && warning.contains("lacks aggregate load_factor"),
        "{warning}"
    );
}
