//! What the fuzz targets check of parsers that are otherwise reached only through a socket.

use jadeflow_flow::Reject;

pub use crate::{modbus::fuzzing::*, mqtt::fuzzing::*};
use crate::{
    net::Address,
    template::{Place, Template},
};

/// Reads a server's address.
pub fn address(text: &str) {
    if let Ok((address, _)) = Address::parse(text, &[("tcp", 502), ("rtu+tcp", 502)]) {
        assert!(text.contains(&address.host));
    }
}

/// Fills a template for each place, and checks that a cell adds nothing with a meaning there.
pub fn template(text: &str, cell: &str) {
    let row = |cell: &str| Reject { place: cell.into(), reason: "r".into(), text: cell.into() };
    let rows = Reject::batch(&[row(cell), row("")]);
    for (place, marks) in [
        (Place::Plain, ""),
        (Place::Topic, "/+#$\0"),
        (Place::Url, "/?#&@: "),
        (Place::Header, "\r\n\0"),
    ] {
        let Ok(template) = Template::new(text, place, &Reject::schema()) else { return };
        let count = |row| template.fill(&rows, row).matches(|it| marks.contains(it)).count();
        assert_eq!(count(0), count(1));
    }
}
