//! Checks a submitted graph against the fleet, and settles what its parts must agree on.

use std::{collections::BTreeMap, sync::Arc};

use jadeflow_flow::{
    Error, Plan,
    standing::{Edition, Outlet, Pins, Post},
    unknown,
};

use super::{Declared, Definition, Members, Seat, Site, build_part, sinks};
use crate::{Offer, Refusal, offer};

/// Also returns why its windows cannot be revised, if they cannot.
pub(super) fn admit(
    site: &Site,
    members: &Members,
    name: &str,
    mut plan: Plan,
) -> Result<(Definition, Option<String>), Refusal> {
    if !jadeflow_actors::is_valid_host_name(name) {
        return Err(Refusal::Invalid(
            "a graph's name is 1 to 63 ASCII letters, digits, '_' or '-'".to_owned(),
        ));
    }
    if !site.declared.iter().any(|graph| graph.name == name) {
        plan.sinks.iter().try_for_each(sinks::check_confined)?;
        let (name, sinks) = (name.to_owned(), plan.sinks.clone());
        Declared::check_apart(&[Declared { name, sinks, folder: site.outputs.to_path_buf() }])?;
    }
    site.registry.pin(&mut plan);
    let seats = seats(site, members, &Pins::take(&mut plan.clone())?)?;
    let mut readers: Vec<(Post, Vec<&Offer>)> = Vec::new();
    for name in seats.keys() {
        let offers = members.get(name).into_iter().flat_map(|member| &member.offers);
        readers.push((Post::Pinned(name.clone()), offers.collect()));
    }
    if seats.is_empty() {
        readers.push((Post::Node, members.values().flat_map(|member| &member.offers).collect()));
    }
    let mut units = BTreeMap::new();
    for (post, offers) in readers {
        let (part, _) = build_part(&plan, &site.registry, &post, None)?;
        for at in part.own_selections() {
            let selection = &part.selections()[*at];
            let selected = offer::select(selection, part.exposure(*at).keys, &offers);
            let unit = selected.map_err(Refusal::Invalid)?[0].unit.clone();
            units.insert(part.source_id(*at).to_owned(), selection.unit.clone().or(unit));
        }
    }
    let obstacle = match seats.is_empty() {
        true => obstacle_to_revision(site, &plan)?,
        false => Some("it is pinned".to_owned()),
    };
    let graph = Definition {
        name: name.to_owned(),
        strand: 1,
        revision: rand::random(),
        edition: 0,
        revises: obstacle.is_none(),
        submitted: site.clock.now(),
        plan: Arc::new(plan),
        units,
        seats,
    };
    let has_windows = graph.plan.steps.iter().any(|step| step.operator.contains("window"));
    Ok((graph, obstacle.filter(|_| has_windows)))
}

fn obstacle_to_revision(site: &Site, plan: &Plan) -> Result<Option<String>, Error> {
    let (top, _) = build_part(plan, &site.registry, &Post::Master, None)?;
    let obstacle = top.reach().err();
    for (outlet, schema) in top.windowed_sinks().filter(|_| obstacle.is_none()) {
        if let (Err(clash), Outlet::Sink(sink, _)) =
            (Edition::schema(schema), &top.outlets()[outlet])
        {
            let advice = "a fleet adds `revision` and `status` to each window's row";
            return Err(Error::at(&["sinks", &plan.sinks[*sink].id], format!("{advice}: {clash}")));
        }
    }
    Ok(obstacle)
}

/// A pinned graph goes to a cluster, and may name it and its nodes. Any other goes to the Master.
fn seats(
    site: &Site,
    members: &Members,
    pins: &Pins,
) -> Result<BTreeMap<String, (Seat, String)>, Error> {
    if matches!(site.seat, Seat::Cluster(_)) != pins.names().next().is_some() {
        return Err(Error::Input(
            "a pinned graph goes to its cluster, and any other to the Master".to_owned(),
        ));
    }
    let seat = |(name, path): (&String, [&str; 3])| match members.get(name) {
        Some(member) => Ok((name.clone(), (member.seat.clone(), member.host.clone()))),
        None if name == site.seat.name() => {
            Ok((name.clone(), (site.seat.clone(), site.host.clone())))
        }
        None => {
            let known = members.keys().map(String::as_str).chain([site.seat.name()]);
            Err(Error::at(&path, unknown(&format!("node of {}", site.seat), name, known)))
        }
    };
    pins.names().map(seat).collect()
}
