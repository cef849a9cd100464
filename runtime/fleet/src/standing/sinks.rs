//! Where a graph's sinks may write on this host.

use std::{
    collections::BTreeMap,
    fs,
    path::{Component, Path, PathBuf, absolute},
};

use jadeflow_flow::{Error, Mistakes, OpenSink, Registry, Reject, Step, standing::Pins};

use super::{Site, quota::Capped};

/// A graph or a task that this host's own topology names.
#[derive(Debug, Clone)]
pub struct Declared {
    /// Its name.
    pub name: String,
    /// Its sinks, as this host's copy of its file has them.
    pub sinks: Vec<Step>,
    /// The folder of that file.
    pub folder: PathBuf,
    /// The settings of those sinks that name a variable which is not set here.
    pub unset: Mistakes,
}

impl Declared {
    /// A sink as it is handed down. Any but a file may have secrets among its settings, so each host
    /// that runs it reads those from its own copy.
    pub fn without_secrets(sink: &Step) -> Step {
        match sink.operator == "file" {
            true => sink.clone(),
            false => Step { inputs: sink.inputs.clone(), ..sink.clone().take(&[Pins::KEY]) },
        }
    }

    /// This host's own settings for a sink that was handed down.
    fn settings_of(&self, sink: &Step) -> Option<&Step> {
        self.sinks.iter().find(|own| Self::without_secrets(own) == *sink)
    }

    /// The mistakes of a sink that are for the host that runs it to mind.
    pub fn unset_in(&self, sink: &Step) -> Mistakes {
        Mistakes(self.unset.0.iter().filter(|it| it.path[1] == sink.id).cloned().collect())
    }

    /// Refuses two sinks that would write one file.
    pub fn check_apart(graphs: &[Self]) -> Result<(), Error> {
        let mut writers = BTreeMap::new();
        for (graph, sink) in
            graphs.iter().flat_map(|it| it.sinks.iter().map(move |sink| (it, sink)))
        {
            let Some(path) = path_of(sink) else { continue };
            let (file, writer) =
                (graph.folder.join(&path), format!("{} of {}", sink.id, graph.name));
            if let Some(other) = writers.insert(absolute(&file).unwrap_or(file), writer.clone()) {
                let cause = format!("the sinks {other} and {writer} both write {}", path.display());
                return Err(Error::Input(cause));
            }
        }
        Ok(())
    }
}

fn path_of(sink: &Step) -> Option<PathBuf> {
    sink.text("path").map(PathBuf::from)
}

/// Configures a sink of the graph or task called `name`. If other nodes run it too, this is `node`.
///
/// Only a sink that this host's own file describes may write where it likes. Any other came from the
/// network, and may only write a file inside `outputs`. Nodes that all run one sink each get a folder.
pub(crate) fn configure(
    Site { declared, outputs, registry, limits, .. }: &Site,
    (name, node): (&str, Option<&str>),
    sink: &Step,
) -> Result<Box<dyn OpenSink>, Error> {
    let graph = declared.iter().find(|graph| graph.name == name);
    let own = graph.and_then(|graph| Some((graph, graph.settings_of(sink)?)));
    let (folder, mut step, mut mistakes) = match own {
        Some((graph, step)) => (graph.folder.clone(), step.clone(), graph.unset_in(step)),
        None => check_confined(sink)
            .map(|()| (outputs.join(name), sink.clone(), Mistakes::default()))?,
    };
    let folder = folder.join(node.filter(|_| step.operator == "file").unwrap_or_default());
    if let Some(file) = path_of(&step).map(|path| folder.join(path)) {
        let parent = file.parent().unwrap_or(&folder);
        let unmade = |cause| Error::Failed(format!("cannot make {}: {cause}", parent.display()));
        fs::create_dir_all(parent).map_err(unmade)?;
    }
    step.take(&[Pins::KEY]);
    let mut sink = registry.configure_sink(&step, &folder, &mut mistakes);
    sink.iter_mut().zip(node).for_each(|(sink, node)| sink.set_node(node));
    if own.is_none() {
        sink = sink.map(|sink| Box::new(Capped::new(sink, outputs.clone(), limits.outputs)) as _);
    }
    // These mistakes may name paths, which other tiers are not to learn.
    mistakes.or_ok(sink).map_err(|mistakes| Error::Input(mistakes.to_string()))
}

/// Refuses the sinks of a submitted graph or task that no host would write.
pub(crate) fn check(site: &Site, name: &str, sinks: Vec<Step>) -> Result<(), Error> {
    sinks.iter().try_for_each(|sink| check_format(sink, &site.registry))?;
    if site.declared.iter().any(|graph| graph.name == name) {
        return Ok(());
    }
    sinks.iter().try_for_each(check_confined)?;
    let (name, folder) = (name.to_owned(), site.outputs.to_path_buf());
    Declared::check_apart(&[Declared { name, sinks, folder, unset: Mistakes::default() }])
}

/// Refuses a sink that could write anything but a file inside its folder.
fn check_confined(sink: &Step) -> Result<(), Error> {
    let stays_inside = |path: &PathBuf| {
        path != Path::new("-") && path.components().all(|part| matches!(part, Component::Normal(_)))
    };
    if sink.operator == "file" && path_of(sink).as_ref().is_some_and(stays_inside) {
        return Ok(());
    }
    let rule = "unless its host's own topology names the graph, a sink is a file with a relative path and no \"..\"";
    Err(Error::at(&["sinks", &sink.id], rule))
}

/// Refuses a file that no host could keep writing. Its folder is for its own host to judge.
fn check_format(sink: &Step, registry: &Registry) -> Result<(), Error> {
    let name = path_of(sink).and_then(|path| Some(path.file_name()?.to_str()?.to_owned()));
    let Some(name) = name.filter(|_| sink.operator == "file") else { return Ok(()) };
    let (mut step, mut mistakes) = (sink.clone(), Mistakes::default());
    step.take(&[Pins::KEY]);
    step.set("path", name.into());
    let folder = tempfile::tempdir().map_err(|cause| Error::Failed(cause.to_string()))?;
    let configured = registry.configure_sink(&step, folder.path(), &mut mistakes);
    let opened = mistakes.or_ok(configured)?.open_appender(&Reject::schema(), None);
    opened.map(drop).map_err(|error| error.under(&["sinks", &sink.id]))
}
