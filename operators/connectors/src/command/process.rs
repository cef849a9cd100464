//! Runs a program, and reads what it prints.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf, absolute, is_separator},
    process::{Child, ChildStdout, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use crossbeam_channel::Receiver;
use jadeflow_flow::Settings;

use crate::feed::MAX_MESSAGE_BYTES;

/// How many runs of lines may wait to be polled.
const WAITING_RUNS: usize = 8;

#[derive(Clone)]
pub(super) struct Program {
    pub name: String,
    /// They may hold secrets, and so may what the program says of them. Neither is shown.
    arguments: Vec<String>,
    folder: PathBuf,
}

/// It is ended, with all that it has started, when this is dropped.
pub(super) struct Process {
    child: Child,
    /// Runs of whole lines.
    pub output: Receiver<Vec<u8>>,
}

impl Program {
    /// Reads `command`.
    pub fn read(settings: &mut Settings<'_>, folder: &Path) -> Option<Self> {
        let words = serde_json::from_value::<Vec<String>>(settings.required("command")?).ok();
        let form = "expected a program and its arguments, such as [\"meter\", \"--json\"]";
        // A whole command line would be shown as the program's name, secrets and all.
        let is_program =
            |name: &String| !name.contains(char::is_whitespace) || folder.join(name).exists();
        let words = words.filter(|words| words.first().is_some_and(is_program)).ok_or(form);
        let mut arguments = settings.check("command", words)?;
        let folder = settings.check("command", absolute(folder.join(".")))?;
        Some(Self { name: arguments.remove(0), arguments, folder })
    }

    pub fn start(&self) -> Result<Process, String> {
        let start = if self.name.contains(is_separator) { &self.folder } else { Path::new("") };
        let mut command = Command::new(start.join(&self.name));
        command.args(&self.arguments).current_dir(&self.folder);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let failed = |cause| format!("cannot run {}: {cause}", self.name);
        let (sender, output) = crossbeam_channel::bounded(WAITING_RUNS);
        let mut process = Process { child: command.spawn().map_err(failed)?, output };
        let printed = process.child.stdout.take();
        let mut printed = printed.map(|printed| BufReader::with_capacity(64 << 10, printed));
        let read = move || {
            while let Some(Ok(lines)) = printed.as_mut().map(next_lines)
                && !lines.is_empty()
                && sender.send(lines).is_ok()
            {}
        };
        thread::Builder::new().name("command".to_owned()).spawn(read).map_err(failed)?;
        Ok(process)
    }
}

/// Waits for one line, and adds those that have come with it. Of a line that is too long it keeps one
/// byte more than the limit.
fn next_lines(printed: &mut BufReader<ChildStdout>) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    printed.take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut lines)?;
    if lines.last() != Some(&b'\n') {
        return printed.skip_until(b'\n').map(|_| lines);
    }
    let whole = memchr::memrchr(b'\n', printed.buffer()).map_or(0, |last| last + 1);
    lines.extend(&printed.buffer()[..whole]);
    printed.consume(whole);
    Ok(lines)
}

impl Process {
    pub fn wait_until(&mut self, deadline: Instant) -> Option<ExitStatus> {
        loop {
            match self.child.try_wait().ok()? {
                None if Instant::now() < deadline => thread::sleep(Duration::from_millis(1)),
                status => return status,
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        #[cfg(unix)]
        {
            use rustix::process::{Pid, Signal, kill_process_group};
            _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        }
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
