//! Certificates that expire, renew, are revoked or come from a deputy; and limits on connections.

use std::{
    assert_matches, fs,
    path::Path,
    time::{Duration, SystemTime},
};

use jadeflow_actors::{
    Applicant, Authority, Credentials, Gate, Identity, Limits, Peer, SendError, Subject, System,
    SystemConfig,
};

use crate::support::*;

const NORTH: [&str; 2] = ["member", "north"];

fn authority(dir: &Path) -> Authority {
    Authority::open_or_create(dir, dir).unwrap()
}

fn applicant(subject: Subject, role: &[&str]) -> Applicant {
    Applicant {
        subject,
        roles: vec![role.iter().map(|part| (*part).to_owned()).collect()],
        renews: false,
    }
}

fn host(name: &str) -> Subject {
    Subject::Host(name.into())
}

fn load(dir: &Path, name: &str) -> Identity {
    Identity::load(dir, &Peer::host(name)).unwrap()
}

/// A host that listens, admits the deputy of `north` too, and has this `parent`.
async fn start(fleet: &Fleet, identity: Identity, parent: Option<&System>) -> System {
    let parent = parent
        .map(|it| (it.identity().to_string().replace("host ", "").into(), address(it).to_string()));
    let config = SystemConfig {
        bind: ANY_PORT.parse().ok(),
        parents: parent
            .iter()
            .map(|(name, _): &(jadeflow_actors::HostName, _)| name.clone())
            .collect(),
        peers: Vec::from_iter(parent),
        gate: Gate::new(|peer| !peer.is_delegated() || peer.is_delegated_within(&NORTH)),
        ..SystemConfig::new(identity)
    };
    fleet.start_with(config).await
}

async fn until_refused(dialler: &System, listener: &str, why: &str) {
    eventually(async || match probe(dialler, listener).ask(Notes()).await {
        Err(SendError::CertificateRefused { reason, .. }) => reason.contains(why),
        _ => false,
    })
    .await;
}

#[tokio::test]
async fn an_expired_certificate_loses_its_link_and_both_ends_say_why() {
    let fleet = Fleet::new();
    let hub = fleet.listener("hub", &[]).await;
    authority(fleet.dir())
        .with_lifetime(Duration::from_secs(2))
        .issue(&Peer::host("edge"))
        .unwrap();
    let edge = fleet.start(load(fleet.dir(), "edge"), None, &[("hub", address(&hub))]).await;
    until_refused(&edge, "hub", "it says that our certificate has expired").await;
    fleet.until_logged("failed: its certificate has expired").await;
}

#[tokio::test]
async fn leases_are_renewed_by_way_of_a_voucher_and_saved() {
    let (fleet, lifetime) = (Fleet::new(), Duration::from_hours(1000));
    let long = authority(fleet.dir()).with_lifetime(lifetime);
    long.issue(Applicant { renews: true, ..(&Peer::host("top")).into() }).unwrap();
    long.issue(applicant(host("hub"), &Credentials::VOUCHER)).unwrap();
    authority(fleet.dir())
        .with_lifetime(Duration::from_secs(24))
        .issue(&Peer::host("edge"))
        .unwrap();
    let top = start(&fleet, load(fleet.dir(), "top"), None).await;
    let hub = start(&fleet, load(fleet.dir(), "hub"), Some(&top)).await;
    let edge = start(&fleet, load(fleet.dir(), "edge"), Some(&hub)).await;

    let is_renewed = |expiry: SystemTime| expiry > SystemTime::now() + lifetime / 2;
    eventually(async || is_renewed(load(fleet.dir(), "edge").credentials().expires())).await;
    assert!(is_renewed(hub.expiry_of("edge").await.unwrap()));
    edge.shutdown().await;
    let edge = start(&fleet, load(fleet.dir(), "edge"), Some(&hub)).await;
    assert_eq!(probe(&edge, "hub").ask(WhoAmI()).await.unwrap(), "host edge");
}

#[tokio::test]
async fn a_link_outlasts_the_lease_that_it_began_with() {
    let fleet = Fleet::new();
    let lasting = |seconds| authority(fleet.dir()).with_lifetime(Duration::from_secs(seconds));
    lasting(3600).issue(Applicant { renews: true, ..(&Peer::host("top")).into() }).unwrap();
    let top = start(&fleet, load(fleet.dir(), "top"), None).await;
    lasting(12).issue(&Peer::host("edge")).unwrap();
    let first_ends = load(fleet.dir(), "edge").credentials().expires();
    let edge = start(&fleet, load(fleet.dir(), "edge"), Some(&top)).await;
    eventually(async || SystemTime::now() > first_ends + Duration::from_secs(1)).await;
    probe(&edge, "top").ask(Notes()).await.unwrap();
    assert_eq!(top.stats().links_opened, 1);
}

#[tokio::test]
async fn a_revocation_reaches_the_hosts_below_cuts_the_link_and_outlasts_a_restart() {
    let (fleet, apart) = (Fleet::new(), tempfile::tempdir().unwrap());
    let top = start(&fleet, fleet.identity(&Peer::host("top")), None).await;
    fleet.identity(&Peer::host("hub"));
    authority(fleet.dir())
        .papers(&host("hub"))
        .unwrap()
        .install(apart.path(), &Peer::host("hub"))
        .unwrap();
    let hub = start(&fleet, load(apart.path(), "hub"), Some(&top)).await;
    let stolen = fleet.identity(&Peer::host("edge"));
    let edge = start(&fleet, stolen.clone(), Some(&hub)).await;
    probe(&edge, "hub").ask(Notes()).await.unwrap();

    let client = fleet.start(fleet.identity(&Peer::Client), None, &[("top", address(&top))]).await;
    client.announce("top", authority(fleet.dir()).revoke(&host("edge")).unwrap()).await.unwrap();
    until_refused(&edge, "hub", "it says that our certificate is revoked").await;
    fleet.until_logged("failed: its certificate is revoked").await;

    eventually(async || apart.path().join("revoked.pem").exists()).await;
    let hub = start(&fleet, load(apart.path(), "hub"), None).await;
    until_refused(&start(&fleet, stolen, Some(&hub)).await, "hub", "revoked").await;
    let replaced = start(&fleet, fleet.identity(&Peer::host("edge")), Some(&hub)).await;
    probe(&replaced, "hub").ask(Notes()).await.unwrap();
}

#[tokio::test]
async fn a_deputy_grants_and_revokes_only_its_own_and_falls_with_all_of_it() {
    let (fleet, own) = (Fleet::new(), tempfile::tempdir().unwrap());
    let (root, north) = (authority(fleet.dir()), Subject::Deputy("north".into()));
    root.issue(applicant(north.clone(), &NORTH)).unwrap();
    root.papers(&north).unwrap().install_deputy(own.path(), own.path()).unwrap();
    let deputy = authority(own.path());
    for (name, role) in
        [("a", &["member", "north", "a"][..]), ("b", &["member", "south", "b"]), ("c", &["master"])]
    {
        deputy.issue(applicant(host(name), role)).unwrap();
        assert_eq!(Identity::load(&own, &Peer::host(name)).is_ok(), name == "a");
    }
    let hub = start(&fleet, fleet.identity(&Peer::host("hub")), None).await;
    let (a, other) = (
        start(&fleet, load(own.path(), "a"), Some(&hub)).await,
        fleet.listener("other", &[]).await,
    );
    probe(&a, "hub").ask(Notes()).await.unwrap();
    let elsewhere = fleet.start(load(own.path(), "a"), None, &[("other", address(&other))]).await;
    until_refused(&elsewhere, "other", "no role that has business there").await;

    // Even with the files of a host that is not its own, its word does not count.
    let client = fleet.dialler(Peer::Client, address(&hub)).await;
    for file in ["hosts/other.pem", "hosts/other.key"] {
        fs::copy(fleet.dir().join(file), own.path().join(file)).unwrap();
    }
    client.announce("hub", deputy.revoke(&host("other")).unwrap()).await.unwrap();
    let other = start(&fleet, load(fleet.dir(), "other"), Some(&hub)).await;
    probe(&other, "hub").ask(Notes()).await.unwrap();

    client.announce("hub", root.revoke(&north).unwrap()).await.unwrap();
    until_refused(&a, "hub", "revoked").await;
}

#[tokio::test]
async fn a_client_that_signs_its_own_charter_with_a_renewers_key_is_refused() {
    let (fleet, forged) = (Fleet::new(), tempfile::tempdir().unwrap());
    authority(fleet.dir())
        .issue(Applicant { renews: true, ..(&Peer::host("top")).into() })
        .unwrap();
    let hub = fleet.listener("hub", &[]).await;
    let read = |file| fs::read_to_string(fleet.dir().join(file)).unwrap();
    let (key, chain) = (read("hosts/top.key"), pem::parse_many(read("hosts/top.pem")).unwrap());
    let (mut renewer, pair) =
        (rcgen::CertificateParams::default(), rcgen::KeyPair::from_pem(&key).unwrap());
    renewer.distinguished_name.push(rcgen::DnType::CommonName, "Jadeflow renewer");
    let mut charter = rcgen::CertificateParams::new(["client.jadeflow".to_owned()]).unwrap();
    charter.not_before = rcgen::date_time_ymd(1970, 1, 1);
    let charter = charter.signed_by(&pair, &rcgen::Issuer::new(renewer, &pair)).unwrap().pem();
    let [lease, right] = [0, 2].map(|at| pem::encode(&chain[at]));
    fs::write(forged.path().join("client.pem"), [lease, charter, right].concat()).unwrap();
    fs::write(forged.path().join("client.key"), key).unwrap();

    RawPeer::dial(forged.path(), address(&hub)).await.closed().await;
    fleet.until_logged("says more than its authority may").await;
}

#[tokio::test]
async fn connections_past_the_limit_are_refused_until_one_ends() {
    let fleet = Fleet::new();
    let (limits, identity) =
        (Limits { links_per_key: 1, ..Limits::default() }, fleet.identity(&Peer::host("hub")));
    let hub = fleet
        .start_with(SystemConfig {
            bind: ANY_PORT.parse().ok(),
            limits,
            ..SystemConfig::new(identity)
        })
        .await;
    let (first, second) = (
        fleet.dialler(Peer::Client, address(&hub)).await,
        fleet.dialler(Peer::Client, address(&hub)).await,
    );
    probe(&first, "hub").ask(Notes()).await.unwrap();
    let refusal = probe(&second, "hub").ask(Notes()).await;
    assert_matches!(refusal, Err(SendError::Unreachable { .. }));
    fleet.until_logged("there are too many connections").await;
    first.shutdown().await;
    eventually(async || probe(&second, "hub").ask(Notes()).await.is_ok()).await;
}
