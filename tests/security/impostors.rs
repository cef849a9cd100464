//! A program that has a node's certificate, and sends what no node would.

use std::assert_matches;

use jadeflow::{
    Topology,
    actors::{
        Accepted, Actor, Context, Handler, Identity, Message, Peer, Reply, SendError, System,
        SystemConfig,
    },
    serde::{Deserialize, Serialize},
};

use crate::support::{Site, free_address};

/// Stands for any of the fleet's actors.
struct Any;

impl Actor for Any {
    fn messages(_: &mut Accepted<Self>) {}
}

impl<M: Message> Handler<M> for Any {
    fn handle(&mut self, _: M, _: Reply<M>, _: &mut Context<Self>) {}
}

/// Messages with the names and the fields of the fleet's own.
macro_rules! lookalikes {
    ($($type:ident($($field:ty),*) = $name:literal;)*) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(crate = "jadeflow::serde")]
        struct $type($($field),*);

        impl Message for $type {
            const NAME: &'static str = $name;
            type Reply = ();
        }
    )*};
}

lookalikes! {
    Register(String, Option<Vec<u8>>) = "roster.register/1";
    Retire(String) = "roster.retire/1";
    ListNodes() = "status.nodes/1";
    ListSensors(bool) = "status.sensors/1";
    Describe(Option<u64>) = "task.describe/1";
    Assign(Vec<u8>, Vec<u8>) = "graph.assign/1";
    Renew(Option<Vec<u8>>) = "actors.renew/1";
}

/// The first outcome that is not the network's fault.
async fn refusal<M: Message>(
    system: &System,
    (host, actor): (&str, &str),
    message: impl Fn() -> M,
) -> SendError {
    for _ in 0..100 {
        match system.actor::<Any>(host, actor).ask(message()).await.map(drop) {
            Err(SendError::Unreachable { .. } | SendError::LinkLost { .. }) => {}
            outcome => return outcome.unwrap_err(),
        }
    }
    panic!("host {host} never answered");
}

#[tokio::test]
async fn a_node_poses_as_nobody_and_reaches_only_its_own_cluster() {
    let south = format!(
        "[hosts.south]\naddress = '{}'\n[clusters.south]\nhost = 'south'\n",
        free_address()
    );
    let mut site = Site::with_two_nodes(&south);
    site.edit(
        "topology.toml",
        "[hosts.bakery]\n",
        &format!("[hosts.bakery]\naddress = '{}'\n", free_address()),
    );
    site.run("certs").succeeded();
    site.start(&["cloud", "north", "south", "bakery"]);
    site.until("query power --area north/port", |it| it.code == 0);
    let topology = Topology::load(site.path("topology.toml")).unwrap();
    let peers = topology
        .hosts
        .iter()
        .filter_map(|(name, it)| Some((name.as_str().into(), it.address.clone()?)));
    let identity = Identity::load(topology.certificates(), &Peer::host("school")).unwrap();
    let school =
        System::start(SystemConfig { peers: peers.collect(), ..SystemConfig::new(identity) })
            .await
            .unwrap();

    let register = |name: &'static str| move || Register(name.to_owned(), Some(Vec::new()));
    for outsider in [("cloud", "master/fleet"), ("south", "cluster/south")] {
        let error = refusal(&school, outsider, register("school")).await;
        assert_matches!(&error, SendError::CertificateRefused { reason, .. } if reason.contains("no role that has business"));
        site.logged(outsider.0, "its certificate grants no role that has business here");
    }
    let (jadelet, neighbour) = (("north", "cluster/north"), ("bakery", "node/bakery"));
    for error in [
        refusal(&school, jadelet, register("bakery")).await,
        refusal(&school, jadelet, register("newcomer")).await,
        refusal(&school, jadelet, || Retire("bakery".to_owned())).await,
        refusal(&school, jadelet, ListNodes).await,
        refusal(&school, ("north", "graphs/cluster north"), || Assign(Vec::new(), Vec::new()))
            .await,
        refusal(&school, ("north", "(warden)"), || Renew(Some(vec![4; 91]))).await,
        refusal(&school, neighbour, || ListSensors(true)).await,
        refusal(&school, neighbour, || Describe(None)).await,
        refusal(&school, ("bakery", "graphs/node bakery"), || Assign(Vec::new(), Vec::new())).await,
    ] {
        assert_matches!(error, SendError::Forbidden { .. });
    }
    for host in ["north", "bakery"] {
        site.logged(host, "refused a message from host school");
    }
    school.shutdown().await;

    // Nor does its own binary start with roles that its certificate lacks.
    site.edit(
        "topology.toml",
        "[clusters.south]\nhost = 'south'",
        "[clusters.south]\nhost = 'school'",
    );
    site.run("up --host school").assert_refused(1, &["lacks the role cluster/south"]);
}
