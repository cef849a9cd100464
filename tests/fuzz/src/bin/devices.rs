//! What devices and brokers send, and the settings that address them. The first byte says which.

#![no_main]

use std::sync::Arc;

use jadeflow_connectors::{
    feed::{Inbox, Layout, Message, Moment, Treatment},
    fuzzing,
};
use jadeflow_flow::Zone;
use jadeflow_fuzz::{NOW, configure, first_line, rows, settings_and_rest};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read(input);
});

fn read(input: &[u8]) -> Option<()> {
    match input {
        [b'{', ..] => pick(input)?,
        [b'p', piece, stream @ ..] => fuzzing::packets(stream, usize::from(*piece) + 1),
        [b'r', count, heard @ ..] => fuzzing::reply(heard, *count),
        [b'a', text @ ..] => fuzzing::address(str::from_utf8(text).ok()?),
        [b't', text @ ..] => {
            let (template, cell) = first_line(text)?;
            fuzzing::template(template, str::from_utf8(cell).ok()?);
        }
        [b'f', text @ ..] => {
            let mut lines = str::from_utf8(text).ok()?.lines();
            fuzzing::filters(lines.next()?, lines.next()?, lines.next()?);
        }
        _ => {}
    }
    Some(())
}

/// A sensor's settings on one line, and then a message.
fn pick(input: &[u8]) -> Option<()> {
    let (settings, text) = settings_and_rest(input)?;
    let (mut pick, treatment) = configure(&settings, |it| {
        Some((Layout::read(it, &Zone::UTC).pick(it, &["device"]), Treatment::read(it)))
    })?;
    let now = Moment { time: NOW, doubt: None };
    let mut inbox = Inbox::new(treatment, Arc::new(move || now));
    pick.read(&Message::new("", text, Some(now)), &["plug"], &mut inbox);
    let delivered = inbox.take();
    assert!(delivered.rejects.count <= 1);
    rows(&delivered.readings).for_each(drop);
    Some(())
}
