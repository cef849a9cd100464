//! Checks a submitted graph against the fleet, and settles what its parts must agree on.

use std::{collections::BTreeMap, sync::Arc};

use jadeflow_flow::{
    Error, Plan,
    standing::{Edition, Outlet, Pins, Post},
    unknown,
};

use super::{Definition, Members, Seat, Site, build_part, sinks};
use crate::{Offer, Refusal, offer};

pub(super) fn admit(
    site: &Site,
    members: &Members,
    name: &str,
    mut plan: Plan,
) -> Result<Definition, Refusal> {
    if !jadeflow_actors::is_valid_host_name(name) {
        return Err(Refusal::Invalid(
            "a graph's name is 1 to 63 ASCII letters, digits, '_' or '-'".to_owned(),
        ));
    }
    sinks::check(site, name, plan.sinks.clone())?;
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
    let (revision, (top, _)) =
        (rand::random(), build_part(&plan, &site.registry, &Post::Master, None)?);
    Ok(Definition {
        name: name.to_owned(),
        strand: 1,
        lineage: revision,
        revision,
        via: String::new(),
        edition: 0,
        revises: top.reach().is_ok(),
        submitted: site.clock.now(),
        plan: Arc::new(plan),
        units,
        seats,
    })
}

/// Why the windows that feed a plan's sinks cannot be revised. With no such windows there is no reason.
pub(super) fn obstacle_to_revision(site: &Site, plan: &Plan) -> Result<Option<String>, Error> {
    if Pins::take(&mut plan.clone())?.names().next().is_some() {
        let has_windows = plan.steps.iter().any(|step| step.operator.ends_with("window"));
        return Ok(has_windows.then(|| "it is pinned".to_owned()));
    }
    let (top, _) = build_part(plan, &site.registry, &Post::Master, None)?;
    for (outlet, schema) in top.windowed_sinks() {
        if let Err(obstacle) = top.reach() {
            return Ok(Some(obstacle));
        } else if let (Err(clash), Outlet::Sink(sink, _)) =
            (Edition::schema(schema), &top.outlets()[outlet])
        {
            let advice = "a fleet adds `revision` and `status` to each window's row";
            return Err(Error::at(&["sinks", &plan.sinks[*sink].id], format!("{advice}: {clash}")));
        }
    }
    Ok(None)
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
