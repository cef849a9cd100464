//! Templates, bundles and reloads.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Site, assert_mentions, eventually, free_address};

const FORTY: &str = include_str!("../../topology/examples/forty-sites.toml");

#[test]
fn forty_sites_start_from_their_bundles_and_one_more_joins_with_no_change_above_it() {
    assert!(FORTY.lines().count() < 200);
    let mut site = Site::empty();
    site.write("topology.toml", FORTY);
    (7400..7404)
        .for_each(|port| site.edit("topology.toml", &format!("127.0.0.1:{port}"), &free_address()));
    let (above, houses) =
        (["cloud", "north", "south", "west"], (1..=40).map(|it| format!("house-{it:02}")));
    above
        .map(String::from)
        .into_iter()
        .chain(houses)
        .for_each(|host| site.roll_out("topology.toml", &host));
    site.run("certs").succeeded();
    let until_areas = |site: &Site, count| {
        site.until("query power --by area --format json", |it| {
            it.code == 0 && it.json()["rows"].as_array().unwrap().len() == count
        })
    };
    until_areas(&site, 40);

    let newcomer = "[nodes.house-41]\ntemplate = 'house'\nsite = { region = 'west', number = 41 }";
    site.write("topology.toml", &(site.read("topology.toml") + newcomer));
    site.roll_out("topology.toml", "house-41");
    until_areas(&site, 41);
    assert_eq!(above.map(|host| site.starts(host, host)), [1; 4]);
}

#[test]
fn a_bundle_holds_its_own_part_and_nobody_elses_secrets() {
    let mut site = Site::with_two_nodes(
        "[nodes.bakery.sensors.oven]\nshare = false\n\
         source = { type = 'http', url = 'http://127.0.0.1:9/oven-secret', every = '1h', value = 'x' }\n\
         [graphs.all]\ngraph = 'all.toml'\n",
    );
    site.write(
        "all.toml",
        "sources.power = { type = 'sensor', sensor = 'power', to = '2024-01-02' }\n\
         steps.total = { type = 'aggregate', input = 'power', by = [], aggregate.kw = 'sum(value)' }\n\
         sinks.raw = { type = 'file', input = 'power', path = 'raw.csv' }\n\
         sinks.sum = { type = 'file', input = 'total', path = 'top-secret.csv' }\n",
    );
    site.edit("topology.toml", "[hosts.school]\n", "[hosts.school]\ntoken = '${SCHOOL_TOKEN}'\n");
    site.run_with("bundle school", |command| command.env("SCHOOL_TOKEN", "hunter2")).succeeded();
    assert!(!site.read("school.bundle").contains("hunter2"));
    site.host_variables.push(("SCHOOL_TOKEN", "hunter2".into()));
    let site = site.rolled_out();

    let authority = site.read(".jadeflow/authority/ca.key");
    for (host, secrets) in [
        ("cloud", &["school", "bakery", "oven"][..]),
        ("north", &["oven", "SCHOOL_TOKEN", ".csv"]),
        ("school", &["bakery", "oven", "cloud", "top-secret"]),
        ("bakery", &["school", "top-secret"]),
    ] {
        let bundle = site.read(&format!("{host}.bundle"));
        assert_eq!(secrets.iter().find(|secret| bundle.contains(*secret)), None, "{bundle}");
        assert!(
            !bundle.contains(authority.lines().nth(2).unwrap())
                && bundle.matches("BEGIN PRIVATE").count() == 1
        );
    }
    for file in [
        "school.bundle",
        ".jadeflow/authority/ca.key",
        "school.state/bundles/host/school/hosts/school.key",
    ] {
        assert_eq!(site.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    for (file, end) in [("top-secret.csv", "\n36\n"), ("school/raw.csv", ",3,north/hill\n")] {
        eventually(|| {
            std::fs::read_to_string(site.path(file))
                .ok()
                .filter(|it| it.ends_with(end))
                .ok_or(site.read("school.log"))
        });
    }

    site.run("bundle bakery -t school.bundle").assert_refused(2, &["unknown host"]);
    site.run("status -t north.bundle").assert_refused(2, &["the bundle of host north"]);
    site.run("bundle school --out topology.toml").assert_refused(2, &["exists already"]);
    site.write("newer.bundle", &site.read("cloud.bundle").replace("format = 1", "format = 2"));
    site.run("up --bundle newer.bundle").assert_refused(2, &["needs a newer Jadeflow"]);
}

#[test]
fn a_running_host_follows_its_topology_and_keeps_the_old_one_while_the_new_is_wrong() {
    let mut site = Site::with_two_nodes("");
    site.spawn("all", "up");
    site.until_sum(36);

    let good = site.read("topology.toml");
    site.write("topology.toml", &good.replace("area = 'north/hill'", "aera = 'north/hill'"));
    site.write("good.toml", &good);
    assert_mentions(&site.logged("all", "the topology in use stays"), &["topology.toml:", "aera"]);
    site.until("query power -t good.toml", |it| it.code == 0);

    site.write("more.csv", "ts,kw\n2024-01-01T00:00:00Z,100\n");
    let sensor = "[nodes.school.sensors.heat]\nsource = { type = 'file', path = 'more.csv' }\n";
    let node = "[nodes.mill]\ntemplate = 'plain'\n[templates.plain]\ncluster = 'north'\narea = 'north/${site.name}'\n\
                sensors.power = { unit = 'kW', source = { type = 'file', path = 'more.csv' } }\n";
    site.write("topology.toml", &format!("{good}{sensor}{node}"));
    site.until_sum(136);
    assert_eq!(site.whole_answer("heat")[0]["sum"], 100);
    site.logged("all", "host mill is up");
    assert_eq!(
        ["cloud", "north", "bakery", "school"].map(|host| site.starts("all", host)),
        [1, 1, 1, 2]
    );

    // This passes every check, and fails only as the host starts.
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    site.edit(
        "topology.toml",
        "[hosts.bakery]\n",
        &format!("[hosts.bakery]\nhttp = '{}'\n", taken.local_addr().unwrap()),
    );
    site.logged("all", "cannot serve HTTP");
    site.until_sum(136);
    site.terminate("all");
}
