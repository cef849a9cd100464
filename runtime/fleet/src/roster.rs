//! The members that a tier expects answers from.
//!
//! Completeness is judged against the roster, so it is durable: a restart cannot hide a dead member.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jadeflow_actors::{ActorRef, Context, Peer, Reply, System};
use jadeflow_flow::{Area, Error, Selection, unknown};
use jadeflow_store::Store;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, timeout_at},
};

use crate::{
    Refusal, Retire, Role, off_thread,
    offer::Offers,
    registration::{PATIENCE, Register},
    standing::{self, Members, Seat},
};

/// After a start, how long jobs wait for members that have not registered yet.
pub(crate) const START_UP_GRACE: Duration = Duration::from_secs(3);
const MAX_MEMBERS: usize = 100_000;

/// An actor that keeps a roster.
pub(crate) trait Tier: Role {
    type Member: Role;

    fn roster(&mut self) -> &mut Roster;

    /// Called when the members' offers have changed.
    fn roster_changed(&mut self) {}
}

pub(crate) struct Roster {
    members: BTreeMap<String, Member>,
    store: Store,
    record_prefix: String,
    /// Taken in order of arrival, so that the last change is the one on the disk.
    disk_turn: Arc<Mutex<()>>,
    started: Instant,
    /// The members, for the Keeper beside this tier.
    published: watch::Sender<Members>,
    seat: fn(String) -> Seat,
    /// What a member's role begins with. Its name follows.
    scope: Vec<String>,
}

pub(crate) struct Member {
    pub record: Record,
    is_saved: bool,
    /// When it last registered, since this tier started.
    heard: watch::Sender<Option<Instant>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub host: String,
    pub offers: Offers,
    /// Stands for the member where its name must not go.
    pub alias: u64,
    /// Whether its cluster's owner has certified it, and not the fleet's authority.
    is_owners: bool,
}

/// A member that a job is about to ask.
pub(crate) struct Target<A> {
    pub name: String,
    pub areas: Vec<Area>,
    pub actor: ActorRef<A>,
    pub is_asked: bool,
    heard: watch::Receiver<Option<Instant>>,
    grace_ends: Instant,
}

impl Roster {
    /// Joins what `owner` has saved with the topology's `seeds` of name, host and offers.
    ///
    /// The topology says where a member runs. What the member last registered says what it offers.
    pub fn open(
        store: &Store,
        (owner, seat): (&str, fn(String) -> Seat),
        scope: &[&str],
        seeds: impl Iterator<Item = (String, String, Offers)>,
    ) -> Result<Self, Error> {
        let record_prefix = format!("roster/1/{owner}/");
        let saved = store.load_all(&record_prefix)?.into_iter();
        let mut members: BTreeMap<_, _> =
            saved.map(|(name, r)| (name, Member::new(r, true))).collect();
        for (name, host, offers) in seeds {
            let seed =
                Record { host: host.clone(), offers, alias: rand::random(), is_owners: false };
            let member = members.entry(name).or_insert(Member::new(seed, false));
            member.is_saved &= member.record.host == host;
            member.record.host = host;
        }
        let (store, disk_turn, started) = (store.clone(), Arc::default(), Instant::now());
        let published = watch::Sender::default();
        let scope = scope.iter().map(|part| (*part).to_owned()).collect();
        let roster =
            Self { members, store, record_prefix, disk_turn, started, published, seat, scope };
        roster.publish();
        Ok(roster)
    }

    pub fn watch(&self) -> watch::Receiver<Members> {
        self.published.subscribe()
    }

    fn publish(&self) {
        let member = |(name, Member { record, .. }): (&String, &Member)| {
            let (seat, Record { host, offers, .. }) = ((self.seat)(name.clone()), record.clone());
            (name.clone(), standing::Member { seat, host, offers })
        };
        self.published.send_replace(self.members.iter().map(member).collect());
    }

    pub fn members(&self) -> &BTreeMap<String, Member> {
        &self.members
    }

    /// The registered member called `name`, if `sender` is its host.
    pub fn registered(&self, name: &str, sender: &Peer) -> Option<&Record> {
        let member = self.members.get(name).filter(|member| member.heard.borrow().is_some())?;
        is_host(sender, &member.record.host).then_some(&member.record)
    }

    /// The members that have readings in any of `selections`, by name.
    pub fn targets<A: Role>(&self, selections: &[Selection], system: &System) -> Vec<Target<A>> {
        let target = |(name, member): (&String, &Member)| {
            let selected = member
                .record
                .offers
                .iter()
                .filter(|offer| selections.iter().any(|s| offer.is_in(s)));
            let areas: Vec<Area> = selected.map(|offer| offer.area.clone()).collect();
            (!areas.is_empty()).then(|| Target {
                name: name.clone(),
                areas,
                actor: A::at(system, &member.record.host, name),
                is_asked: true,
                heard: member.heard.subscribe(),
                grace_ends: self.started + START_UP_GRACE,
            })
        };
        self.members.iter().filter_map(target).collect()
    }

    /// Saves a member's record, or removes it.
    fn write(
        &self,
        name: &str,
        record: Option<Record>,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        let (store, turn) = (self.store.clone(), self.disk_turn.clone());
        let name = format!("{}{name}", self.record_prefix);
        async move {
            let _turn = turn.lock().await;
            off_thread(move || {
                Ok(record.map_or_else(|| store.remove(&name), |r| store.save(&name, &r))?)
            })
            .await
        }
    }
}

impl Member {
    fn new(record: Record, is_saved: bool) -> Self {
        Self { record, is_saved, heard: watch::Sender::new(None) }
    }

    pub fn is_up(&self) -> bool {
        is_recent(&self.heard.borrow())
    }
}

impl<A> Target<A> {
    /// Its ref, unless it is down. Just after this tier's start, waits for it to register.
    pub async fn reach(&mut self) -> Option<&ActorRef<A>> {
        let heard = timeout_at(self.grace_ends, self.heard.wait_for(is_recent)).await;
        heard.is_ok_and(|heard| heard.is_ok()).then_some(&self.actor)
    }
}

pub(crate) fn is_host(peer: &Peer, host: &str) -> bool {
    matches!(peer, Peer::Host(name) if **name == *host)
}

fn is_recent(heard: &Option<Instant>) -> bool {
    heard.is_some_and(|heard| heard.elapsed() < PATIENCE)
}

/// Takes a member's heartbeat. New offers are acknowledged, and used, only once they are on the disk.
pub(crate) fn register<T: Tier>(
    tier: &mut T,
    message: Register,
    reply: Reply<Register>,
    context: &mut Context<T>,
) {
    let (Register { name, offers }, roster) = (message, tier.roster());
    let role = [&roster.scope[..], std::slice::from_ref(&name)].concat();
    let Some(reply) = reply.only_if(|sender| sender.has(&role)) else { return };
    let is_owners = reply.credentials().is_some_and(jadeflow_actors::Credentials::is_delegated);
    let host = match admit::<T::Member>(roster, &name, reply.sender(), is_owners) {
        Ok(host) => host,
        Err(reason) => return reply.send(Err(Refusal::Invalid(reason))),
    };
    let is_current = |member: &&mut Member| match &offers {
        _ if member.record.is_owners != is_owners => false,
        Some(offers) => member.is_saved && member.record.offers == *offers,
        None => member.heard.borrow().is_some(),
    };
    if let Some(member) = roster.members.get_mut(&name).filter(is_current) {
        member.heard.send_replace(Some(Instant::now()));
        return reply.send(Ok(true));
    }
    let Some(offers) = offers else { return reply.send(Ok(false)) };
    let alias = roster.members.get(&name).map_or_else(rand::random, |member| member.record.alias);
    let record = Record { host, offers, alias, is_owners };
    context.then(roster.write(&name, Some(record.clone())), move |tier, saved, _| {
        if saved.is_ok() {
            let entry = tier.roster().members.entry(name);
            let member = entry.or_insert_with(|| Member::new(record.clone(), true));
            (member.record, member.is_saved) = (record, true);
            member.heard.send_replace(Some(Instant::now()));
            tier.roster().publish();
            tier.roster_changed();
        }
        reply.send(saved.map(|()| true).map_err(Refusal::from));
    });
}

/// The sender's host, if it may register under `name`.
fn admit<A: Role>(
    roster: &Roster,
    name: &str,
    sender: &Peer,
    is_owners: bool,
) -> Result<String, String> {
    let Peer::Host(host) = sender else { return Err(format!("a client cannot be a {}", A::KIND)) };
    let is_fleets = |member: &Member| !member.record.is_owners && member.record.host == **host;
    match roster.members.get(name) {
        known
            if is_owners
                && known.map_or_else(|| roster.members.values().any(is_fleets), is_fleets) =>
        {
            Err(format!("host {host} is one of the fleet's own, so choose another name"))
        }
        Some(member) if member.record.host != **host => Err(format!(
            "{} {name} belongs on host {}; move it in its parent's topology, or retire it first",
            A::KIND,
            member.record.host
        )),
        None if !jadeflow_actors::is_valid_host_name(name) => Err("that is not a name".to_owned()),
        None if roster.members.len() >= MAX_MEMBERS => Err("the roster is full".to_owned()),
        _ => Ok(host.to_string()),
    }
}

pub(crate) fn retire<T: Tier>(
    tier: &mut T,
    message: Retire,
    reply: Reply<Retire>,
    context: &mut Context<T>,
) {
    let Some(reply) = reply.only_if(crate::access::is_admin) else { return };
    let (Retire { name }, roster, kind) = (message, tier.roster(), T::Member::KIND);
    let objection = match roster.members.get(&name) {
        None => unknown(kind, &name, roster.members.keys()),
        Some(member) if member.is_up() => {
            format!("{kind} {name} is running; stop or revoke it, and wait {PATIENCE:?}")
        }
        Some(_) => {
            return context.then(roster.write(&name, None), move |tier, removed, _| {
                if removed.is_ok() {
                    tier.roster().members.remove(&name);
                    tier.roster().publish();
                    tier.roster_changed();
                }
                reply.send(removed.map_err(Refusal::from));
            });
        }
    };
    reply.send(Err(Refusal::Invalid(objection)));
}
