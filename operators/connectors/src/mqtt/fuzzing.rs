//! What the fuzz targets check of MQTT.

use mqtt_protocol_core::mqtt::{Connection, Version};

use super::{client::receive, frames::Frames, topic::Filter};

/// Checks that a broker's stream gives the same packets whole as in pieces, and reads them.
pub fn packets(stream: &[u8], piece_bytes: usize) {
    let split = |piece_bytes| {
        let (mut frames, mut found) = (Frames::default(), Vec::new());
        for piece in stream.chunks(piece_bytes) {
            frames.extend(piece);
            while let Ok(Some(frame)) = frames.next() {
                found.push(frame.into_owned());
            }
        }
        found
    };
    let packets = split(usize::MAX);
    assert_eq!(packets, split(piece_bytes));
    assert!(stream.starts_with(&packets.concat()));
    for version in [Version::V5_0, Version::V3_1_1] {
        let mut state = Connection::new(version);
        packets.iter().for_each(|packet| _ = receive(&mut state, packet.into()));
    }
}

/// Checks that a filter which covers another matches a topic whenever that one does.
pub fn filters(wide: &str, narrow: &str, topic: &str) {
    let [Ok(wide), Ok(narrow)] = [wide, narrow].map(|it| Filter::try_from(it.to_owned())) else {
        return;
    };
    let is_covered = wide.covers(&narrow);
    if let Some(labels) = narrow.matches(topic) {
        assert_eq!(labels.len(), narrow.names().len());
        assert!(!is_covered || wide.matches(topic).is_some());
    }
}
