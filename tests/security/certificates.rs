//! Clients' rights, renewal, revocation, and a cluster's own authority.

use jadeflow::{Timestamp, Zone};

use crate::support::{Outcome, Site, assert_mentions};

#[test]
fn a_reader_asks_but_changes_nothing_and_sees_no_private_sensor() {
    let site =
        Site::with_two_nodes("[nodes.school.sensors.safe]\nshare = false\nsource.type = 'input'\n")
            .rolled_out();
    site.run("bundle --client ann").succeeded();
    site.run("bundle --client bob --admin").succeeded();
    site.until("query power -t ann-client.bundle", |it| it.code == 0);
    let status = |client| {
        site.until(&format!("status -t {client}-client.bundle"), |it| {
            it.stdout.contains("host school")
        })
        .stdout
    };
    assert_eq!((status("ann").contains("safe"), status("bob").contains("safe")), (false, true));

    let graph = "sources.power = { type = 'sensor', sensor = 'power', run_on = 'north' }\n";
    site.write("task.toml", &format!("task.class = 'batch'\n{graph}"));
    site.write("graph.toml", "sources.power = { type = 'sensor', sensor = 'power' }\nsinks.out = { type = 'file', input = 'power', path = 'out.csv' }");
    for change in ["submit graph.toml", "submit task.toml", "undeploy any", "retire school"] {
        site.run(&format!("{change} -t ann-client.bundle"))
            .assert_refused(1, &["our certificate does not allow it"]);
    }
    site.logged("cloud", "refused a message from the client: its certificate does not allow it");
    site.until("submit graph.toml -t bob-client.bundle", |it| it.code == 0);

    site.until("revoke --client ann", |it| it.code == 0);
    site.until("query power -t ann-client.bundle", |it| {
        it.code == 1 && it.stderr.contains("our certificate is revoked")
    });
}

#[test]
fn a_revoked_host_is_cut_off_at_once_and_a_new_bundle_brings_it_back() {
    let mut site = Site::with_two_nodes("").rolled_out();
    site.until("revoke school", |it| it.code == 0);
    site.logged("school", "it says that our certificate is revoked");
    site.logged("north", "failed: its certificate is revoked");
    site.until("query power", |it| it.code == 3 && it.stderr.contains("north/hill"));
    site.run("revoke shcool")
        .assert_refused(2, &["no certificate was issued here for host shcool"]);

    site.kill("north");
    site.roll_out("topology.toml", "north");
    site.run("bundle school").succeeded();
    site.until_sum(36);
}

#[test]
fn certificates_renew_themselves_and_one_that_has_missed_that_is_refused() {
    let mut site = Site::with_two_nodes("");
    site.edit("topology.toml", "name = 'test'", "name = 'test'\ncertificate_lifetime = '2s'");
    site.run("bundle bakery").succeeded();
    site.edit("topology.toml", "'2s'", "'45s'");
    ["cloud", "north", "school"].into_iter().for_each(|host| site.roll_out("topology.toml", host));
    site.run("certs").succeeded();
    std::fs::remove_dir_all(site.path(".jadeflow/authority")).unwrap();

    let expiries = |status: &Outcome| {
        let all =
            (status.code == 0).then(|| status.json()["certificates"].as_array().cloned()).flatten();
        Vec::from_iter(
            all.iter().flatten().map(|it| {
                Timestamp::parse(it["expires"].as_str().unwrap(), &Zone::default()).unwrap()
            }),
        )
    };
    let issued_until = Timestamp::now() + jadeflow::seconds(45);
    site.until("status --format json", |it| {
        expiries(it).iter().filter(|time| **time > issued_until).count() == 4
    });

    site.spawn("bakery", "up --bundle bakery.bundle");
    site.logged("bakery", "it says that our certificate has expired");
    site.logged("north", "failed: its certificate has expired");
}

#[test]
fn a_clusters_owner_cannot_take_the_name_of_one_of_the_fleets_nodes() {
    let mut site = Site::with_two_nodes("").rolled_out();
    site.run("bundle --owner north --out owner.toml").succeeded();
    let twin = "[hosts.school]\n[nodes.school]\nhost = 'school'\ncluster = 'north'\n\
                area = 'north/twin'\nsensors.power = { unit = 'kW', source = { type = 'input' } }\n";
    site.write("owner.toml", &(site.read("owner.toml") + twin));
    site.run("bundle school -t owner.toml --out twin.bundle").succeeded();
    site.spawn("twin", "up --bundle twin.bundle --state twin.state");
    site.logged("twin", "one of the fleet's own hosts has our name");
    site.logged("north", "it is a deputy's host school");
    site.until_sum(36);

    site.kill("school");
    site.logged("twin", "host school is one of the fleet's own");
    site.spawn("school", "up --bundle school.bundle --state school.state");
    site.until_sum(36);
}

#[test]
fn a_clusters_owner_adds_and_revokes_nodes_without_the_fleets_authority() {
    let mut site = Site::with_two_nodes("").rolled_out();
    site.run("bundle --owner north --out owner.toml").succeeded();
    site.write("mill.csv", "ts,kw\n2024-01-01T00:00:00Z,100\n");
    let mill = "[hosts.mill]\n[nodes.mill]\nhost = 'mill'\ncluster = 'north'\narea = 'north/river'\n\
                sensors.power = { unit = 'kW', source = { type = 'file', path = 'mill.csv' } }\n";
    site.write("owner.toml", &(site.read("owner.toml") + mill));
    site.roll_out("owner.toml", "mill");
    site.until_sum(136);
    site.run("bundle north -t owner.toml").assert_refused(2, &["only the hosts of its nodes"]);

    // The owner's certificates do not pass for the Master's host, whatever they are called.
    site.write(
        "owner.toml",
        &(site.read("owner.toml") + &mill.replace("mill]", "cloud]").replace("'mill'", "'cloud'")),
    );
    site.run("bundle cloud -t owner.toml --out false.bundle").succeeded();
    site.spawn("false", "up --bundle false.bundle --state false.state");
    site.logged("false", "grants no role that has business there");

    site.until("revoke mill -t owner.toml", |it| it.code == 0);
    site.logged("mill", "our certificate is revoked");
    site.until("retire mill", |it| it.code == 0);
    site.until_sum(36);

    site.edit(
        "topology.toml",
        "[clusters.north]\nhost = 'north'",
        "[clusters.north]\nhost = 'cloud'",
    );
    assert_mentions(&site.run("bundle --owner north").stderr, &["needs a host to itself"]);
}
