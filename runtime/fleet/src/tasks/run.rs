//! One run of a task: placed, handed out, and placed again where a node or a link is lost.

use std::{sync::Arc, time::Duration};

use futures_util::{
    FutureExt, StreamExt,
    future::{AbortHandle, LocalBoxFuture, try_join_all},
    stream::{self, LocalBoxStream, SelectAll},
};
use jadeflow_flow::{Table, Timestamp};
use jadeflow_schedule::placement::{Class, Placement, Profile, Task};
use jadeflow_store::Place;
use tokio::time::{Instant, timeout_at};

use super::{
    Errand, Failure, Made, Perform, Scheduler, TaskPlacement, TaskRun,
    atlas::{Atlas, HUB},
    errand::Span,
    explanation,
    porter::{Await, Key, PORTION_BYTES, Pickup, Report, bytes_of},
    profiler::Admitted,
};
use crate::Refusal;

/// A run fails once it has been placed so often.
const MAX_PLACEMENTS: usize = 8;
/// It then fits into one message, however its rows are encoded.
const MAX_ANSWER_BYTES: usize = 48 << 20;

/// Dropping it withdraws its subtasks, and frees all that they have reserved.
pub(super) struct Run<'a> {
    scheduler: &'a Scheduler,
    admitted: &'a Admitted,
    id: u64,
    arrival: Instant,
    span: Span,
    task: Task,
    placement: Placement,
    /// By subtask.
    handed_out: Vec<Option<Handed>>,
    news: SelectAll<LocalBoxStream<'a, (usize, News)>>,
    answer: Vec<Table>,
    setbacks: Vec<String>,
    expired_before: Option<Timestamp>,
    /// How far it has read the log of the sensor that triggered it.
    pub place: Option<Place>,
}

/// A subtask that a node has been given. Dropping this withdraws it.
struct Handed {
    key: Key,
    abort: AbortHandle,
    /// Whether its node has been lost since, together with any result.
    is_lost: bool,
}

enum News {
    Ended(Result<Report, Failure>),
    Answered(Vec<Table>),
    Lost,
}

impl<'a> Run<'a> {
    /// Places a run that was due at `arrival`.
    pub fn place(
        scheduler: &'a Scheduler,
        admitted: &'a Admitted,
        (arrival, span): (Instant, Span),
    ) -> Result<Self, Refusal> {
        let mut atlas = scheduler.atlas.lock();
        let (now, due) = (atlas.seconds(Instant::now()), atlas.seconds(arrival));
        let task = admitted.estimate((&atlas, &scheduler.profiles.lock()), due, Profile::expected);
        let placement = atlas.cluster.place(now, &task, scheduler.rule);
        Ok(Self {
            scheduler,
            admitted,
            id: rand::random(),
            arrival,
            span,
            place: None,
            placement: placement.map_err(|cause| explanation::refusal(&atlas, admitted, &cause))?,
            handed_out: task.subtasks.iter().map(|_| None).collect(),
            task,
            news: SelectAll::new(),
            answer: Vec::new(),
            setbacks: Vec::new(),
            expired_before: None,
        })
    }

    pub fn explain(&self) -> TaskPlacement {
        let known = (&*self.scheduler.atlas.lock(), &*self.scheduler.profiles.lock());
        TaskPlacement::new(known, self.admitted, (&self.task, &self.placement), self.scheduler.rule)
    }

    /// The names of the nodes that it runs on.
    pub fn nodes(&self) -> Vec<String> {
        let atlas = self.scheduler.atlas.lock();
        let is_used =
            |machine: usize| self.placement.subtasks.iter().any(|it| it.machine == machine);
        atlas
            .members()
            .filter(|(machine, _)| is_used(*machine))
            .map(|(_, it)| it.name.clone())
            .collect()
    }

    /// Returns how long it took from its arrival.
    pub async fn see_through(&mut self) -> Result<Duration, Refusal> {
        let (terms, subtasks) = (&self.admitted.task.terms, self.admitted.parts.len());
        let _room = self.scheduler.make_room(terms.class, subtasks)?;
        let Ok(outcome) = timeout_at(self.arrival + terms.timeout(), self.follow()).await else {
            let late = (1..=subtasks).find(|at| !self.placement.subtasks[*at].is_done);
            let what = late.map_or("its answer".to_owned(), |subtask| self.title(subtask));
            self.doubt_links();
            return Err(Refusal::Failed(format!(
                "it timed out after {:?}, waiting for {what}",
                terms.timeout()
            )));
        };
        let latency = self.arrival.elapsed();
        if terms.deadline().is_some_and(|deadline| latency > deadline) {
            self.doubt_links();
        }
        outcome.map(|()| latency)
    }

    pub fn into_outcome(mut self, placement: TaskPlacement, latency: Duration) -> TaskRun {
        let placement = if self.setbacks.is_empty() { placement } else { self.explain() };
        let (tables, setbacks) =
            (std::mem::take(&mut self.answer), std::mem::take(&mut self.setbacks));
        TaskRun { tables, placement, latency, setbacks, expired_before: self.expired_before }
    }

    async fn follow(&mut self) -> Result<(), Refusal> {
        self.hand_out();
        while self.placement.subtasks.iter().any(|placed| !placed.is_done) {
            let Some((subtask, news)) = self.news.next().await else { break };
            let (machine, title) =
                (self.placement.subtasks[subtask].machine, || self.title(subtask));
            match news {
                News::Ended(Ok(report)) => self.finish(subtask, Some(report)),
                News::Answered(tables)
                    if tables.iter().map(bytes_of).sum::<usize>() > MAX_ANSWER_BYTES =>
                {
                    let advice = "aggregate it, or have a node write it, by a sink with `run_on`";
                    return Err(Refusal::Invalid(format!(
                        "the answer is over {} MiB; {advice}",
                        MAX_ANSWER_BYTES >> 20
                    )));
                }
                News::Answered(tables) => {
                    self.answer = tables;
                    self.finish(subtask, None);
                }
                News::Ended(Err(Failure::Failed(cause))) => {
                    return Err(Refusal::Failed(format!("{} has failed: {cause}", title())));
                }
                News::Ended(Err(Failure::CutOff(input))) => {
                    let Some(maker) =
                        self.task.subtasks[subtask].inputs.get(input).map(|it| it.from)
                    else {
                        continue;
                    };
                    let cause =
                        format!("{} did not get the result of {}", title(), self.title(maker));
                    self.cut_route(subtask, input);
                    // Its maker is likelier to have been lost than a link, and it is better to know.
                    self.scheduler.look_at(self.placement.subtasks[maker].machine).await;
                    self.place_again(subtask, cause)?;
                }
                News::Lost | News::Ended(Err(Failure::Withdrawn)) => {
                    let cause = format!("{} was lost with its node", title());
                    self.scheduler.atlas.lock().lose(machine);
                    self.handed_out[subtask].iter_mut().for_each(|handed| handed.is_lost = true);
                    if !self.placement.subtasks[subtask].is_done {
                        self.place_again(subtask, cause)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self, subtask: usize, report: Option<Report>) {
        let mut atlas = self.scheduler.atlas.lock();
        let now = atlas.seconds(Instant::now());
        atlas.cluster.finish(now, &self.task, &mut self.placement, subtask);
        if let Some(report) = report {
            let speed = atlas.cluster.machines[self.placement.subtasks[subtask].machine].speed;
            self.scheduler.profiles.lock().record(
                &self.admitted.parts[subtask - 1],
                &report,
                speed,
            );
            self.place = report.place.or(self.place);
            self.expired_before = self.expired_before.max(report.expired_before);
        }
        // A result goes as soon as all who need it are done. One that is needed again is made again.
        let Self { task, placement, handed_out, .. } = self;
        for maker in task.subtasks[subtask].inputs.iter().map(|input| input.from) {
            let mut others = task.subtasks.iter().zip(&placement.subtasks);
            if maker > 0
                && placement.subtasks[maker].is_done
                && others.all(|(it, placed)| {
                    placed.is_done || it.inputs.iter().all(|it| it.from != maker)
                })
            {
                handed_out[maker].iter_mut().for_each(Handed::withdraw);
            }
        }
    }

    /// Places a subtask again, with the lost results that it needs and all that still waits for any of these.
    fn place_again(&mut self, first: usize, cause: String) -> Result<(), Refusal> {
        let mut atlas = self.scheduler.atlas.lock();
        let now = atlas.seconds(Instant::now());
        let is_away = |subtask: usize| {
            let machine = self.placement.subtasks[subtask].machine;
            machine != HUB && atlas.spots[machine].vitals.is_none()
        };
        let is_gone =
            |at: usize| is_away(at) || self.handed_out[at].as_ref().is_some_and(|it| it.is_lost);
        let mut again = vec![first];
        for visited in 0.. {
            let Some(&subtask) = again.get(visited) else { break };
            let makers = self.task.subtasks[subtask].inputs.iter().map(|input| input.from);
            let waits = |at: &usize| {
                !self.placement.subtasks[*at].is_done
                    && self.task.subtasks[*at].inputs.iter().any(|input| input.from == subtask)
            };
            let more = makers
                .filter(|maker| is_gone(*maker))
                .chain((0..self.handed_out.len()).filter(waits));
            more.for_each(|at| again.extend(Some(at).filter(|at| !again.contains(at))));
        }
        if let Some(stuck) =
            again.iter().find(|at| is_away(**at) && self.task.subtasks[**at].bound.is_some())
        {
            let what = self.title_in(&atlas, *stuck);
            return Err(Refusal::Failed(format!(
                "{what} was lost with its node, and can run nowhere else"
            )));
        } else if self.setbacks.len() + 1 >= MAX_PLACEMENTS {
            return Err(Refusal::Failed(format!(
                "it was placed {MAX_PLACEMENTS} times, and then {cause}"
            )));
        }
        for (number, (subtask, placed)) in
            self.task.subtasks.iter_mut().zip(&self.placement.subtasks).enumerate()
        {
            subtask.settled = (!again.contains(&number)).then(|| placed.clone());
        }
        for subtask in again {
            atlas.cluster.release(now, &self.placement.subtasks[subtask]);
            self.handed_out[subtask] = None;
        }
        let placement = atlas.cluster.place(now, &self.task, self.scheduler.rule);
        let failure = |why| {
            Refusal::Failed(format!(
                "{cause}, and {}",
                explanation::refusal(&atlas, self.admitted, &why)
            ))
        };
        self.placement = placement.map_err(failure)?;
        self.setbacks.push(cause);
        drop(atlas);
        self.hand_out();
        Ok(())
    }

    /// Gives every subtask that has none to its node at once. Each waits there for its inputs.
    fn hand_out(&mut self) {
        let atlas = self.scheduler.atlas.lock();
        for subtask in 0..self.handed_out.len() {
            if self.handed_out[subtask].is_none() {
                let key = rand::random();
                let (news, abort) = stream::abortable(self.start(&atlas, subtask, key));
                self.news.push(news.map(move |news| (subtask, news)).boxed_local());
                self.handed_out[subtask] = Some(Handed { key, abort, is_lost: false });
            }
        }
    }

    fn start(&self, atlas: &Atlas, subtask: usize, key: Key) -> LocalBoxStream<'a, News> {
        let (Admitted { task, split, parts, .. }, placed) =
            (self.admitted, &self.placement.subtasks[subtask]);
        let pickups = self.pickups(atlas, subtask);
        let Some(number) = subtask.checked_sub(1) else {
            let hold = self.scheduler.results.hold(key);
            hold.fill(Ok(Made::new(task.plan.tables.values().cloned())));
            return stream::pending().inspect(move |_| _ = &hold).boxed_local();
        };
        let Some(fragment) = split.fragments.get(number) else {
            return stream::once(take_answer(pickups)).boxed_local();
        };
        let timeout = task.terms.timeout().saturating_sub(self.arrival.elapsed());
        let order = Perform {
            cluster: self.scheduler.site.seat.name().to_owned(),
            key,
            budget: self.task.budget(placed.due, atlas.seconds(Instant::now()), timeout),
            memory: self.task.subtasks[subtask].memory as u64,
            inputs: fragment.inputs.iter().map(|(id, _)| id.clone()).zip(pickups).collect(),
            errand: Errand {
                task: task.name.clone(),
                run: self.id,
                class: task.terms.class,
                plan: fragment.plan.clone(),
                selections: Arc::clone(&parts[number].selections),
                span: self.span.clone(),
            },
        };
        let (node, porter) =
            (atlas.spots[placed.machine].node.clone(), atlas.spots[placed.machine].porter.clone());
        let lost: LocalBoxFuture<'a, _> =
            async move { node.ask(order).map(|_| News::Lost).await }.boxed_local();
        let ended = async move { porter.ask(Await(key)).await.map_or(News::Lost, News::Ended) };
        stream::select(stream::once(lost), stream::once(ended)).boxed_local()
    }

    fn pickups(&self, atlas: &Atlas, subtask: usize) -> Vec<Pickup> {
        let ways =
            self.task.subtasks[subtask].inputs.iter().zip(&self.placement.subtasks[subtask].routes);
        let pickups =
            self.admitted.origins(subtask).zip(ways).map(|((maker, sink), (input, route))| {
                Pickup {
                    holder: atlas.spots[self.placement.subtasks[maker].machine].porter.clone(),
                    relay: route.relay.map(|relay| atlas.spots[relay].porter.clone()),
                    key: self.handed_out[maker].as_ref().map_or(0, |handed| handed.key),
                    sink,
                    is_bulk: self.task.class == Class::Batch || input.bytes > PORTION_BYTES as f64,
                }
            });
        pickups.collect()
    }

    /// The links on the way of one input.
    fn hops(&self, subtask: usize, input: usize) -> Vec<(usize, usize)> {
        let maker = &self.placement.subtasks[self.task.subtasks[subtask].inputs[input].from];
        let placed = &self.placement.subtasks[subtask];
        let relay = placed.routes.get(input).and_then(|route| route.relay);
        let stops =
            Vec::from_iter([maker.machine].into_iter().chain(relay).chain([placed.machine]));
        stops.windows(2).map(|hop| (hop[0], hop[1])).filter(|(from, to)| from != to).collect()
    }

    fn cut_route(&self, subtask: usize, input: usize) {
        let (hops, mut atlas) = (self.hops(subtask, input), self.scheduler.atlas.lock());
        hops.iter().for_each(|hop| atlas.measured(*hop, None));
        atlas.doubt(|pair| hops.contains(&pair));
    }

    fn doubt_links(&self) {
        let inputs = self.task.subtasks.iter().enumerate();
        let inputs = inputs.flat_map(|(at, it)| (0..it.inputs.len()).map(move |input| (at, input)));
        let hops = Vec::from_iter(inputs.flat_map(|(subtask, input)| self.hops(subtask, input)));
        self.scheduler.atlas.lock().doubt(|pair| hops.contains(&pair));
    }

    fn title(&self, subtask: usize) -> String {
        self.title_in(&self.scheduler.atlas.lock(), subtask)
    }

    fn title_in(&self, atlas: &Atlas, subtask: usize) -> String {
        let place = &atlas.spots[self.placement.subtasks[subtask].machine].name;
        format!("{} on {place}", explanation::title(self.admitted, subtask))
    }
}

async fn take_answer(pickups: Vec<Pickup>) -> News {
    let fetch = async |(number, pickup): (usize, Pickup)| {
        pickup.fetch().await.ok_or(Failure::CutOff(number))
    };
    let tables = try_join_all(pickups.into_iter().enumerate().map(fetch)).await;
    tables.map_or_else(|failure| News::Ended(Err(failure)), News::Answered)
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        let mut atlas = self.scheduler.atlas.lock();
        let now = atlas.seconds(Instant::now());
        self.placement.subtasks.iter().for_each(|placed| atlas.cluster.release(now, placed));
    }
}

impl Handed {
    fn withdraw(&mut self) {
        self.abort.abort();
        self.is_lost = true;
    }
}

impl Drop for Handed {
    fn drop(&mut self) {
        self.withdraw();
    }
}
