//! No node's name or address reaches the Master or a ParameterServer.

use std::fs;

use crate::support::{Site, assert_mentions, free_address};

#[test]
fn the_masters_host_never_hears_of_a_node_even_when_things_fail() {
    let address = free_address();
    let mut site = Site::with_two_nodes(&format!(
        "[hosts.dairy]\naddress = '{address}'\n\
         [nodes.dairy]\nhost = 'dairy'\ncluster = 'north'\narea = 'north/farm'\n\
         [nodes.dairy.sensors.power]\nunit = 'kW'\nsource = {{ type = 'file', path = 'dairy.csv' }}\n\
         [models.rising]\nserver = 'cloud'\nsensor = 'power'\ntick = '1h'\n\
         label = 'lead(value) > value'\nfeatures = ['value']\n"
    ));
    // The header is fine, so the host starts, and then its sensor fails.
    site.write("dairy.csv", "ts,kw\n2024-01-01T00:00:00Z,1\n2024-01-01T00:00:00Z,2\n");
    site.log_filter = "debug,jadeflow_actors::frames=trace";
    site.run("certs").succeeded();
    site.start(&["cloud", "north", "school", "bakery", "dairy"]);

    site.whole_answer("power --area north/hill");
    site.until("status --format json", |o| o.code == 0 && o.json()["models"][0]["uploads"] != 0);
    site.until("query power", |outcome| outcome.stderr.contains("its sensor has failed"));
    assert_eq!(site.run("query power --area north/nowhere").code, 2);
    site.kill("bakery");
    site.until("query power --timeout 1s", |o| o.stderr.contains("port is missing (unreachable)"));
    site.until("retire bakery", |outcome| outcome.code == 0);
    site.kill("north");
    site.until("query power --timeout 1s", |o| o.stderr.contains("hill is missing"));
    site.kill("cloud");

    // Every frame that the host received, all else that it logged, and all that it stored.
    let known_to = |host: &str| {
        let files = fs::read_dir(site.path(&format!(".jadeflow/hosts/{host}"))).unwrap();
        let stored = files.map(|file| site.read(file.unwrap().path().to_str().unwrap()));
        site.read(&format!("{host}.log")) + &String::from_iter(stored)
    };
    let secrets = ["school", "bakery", "dairy", &address];
    assert_mentions(&known_to("north"), &secrets);
    let known = known_to("cloud");
    assert_mentions(&known, &["received a frame", "north/farm", "rising"]);
    for secret in secrets {
        assert!(!known.contains(secret), "{secret} reached the Master");
    }
}

#[test]
fn keys_stay_on_their_node_unless_its_owner_shares_them() {
    let mut site = Site::with_two_nodes(
        "[nodes.school.sensors.rooms]\nsource = { type = 'simulator', meters = 3, history = '1h' }",
    );
    site.spawn("all", "up");
    site.whole_answer("rooms");
    site.run("query rooms --by key").assert_refused(2, &["private", "share_keys"]);
}
