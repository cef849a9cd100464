//! Resolves the records of SenML packs (RFC 8428, section 4) into plain objects.

use std::io::{self, Read};

use jadeflow_flow::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::document::{convert, write_fault};
use crate::file::input::bytes::malformed;

/// The columns that tell one series from another.
pub const SERIES: [&str; 2] = ["name", "unit"];

const VERSION: u64 = 10;
/// A smaller time counts from whenever the pack was sent, which a file does not say.
const FIRST_ABSOLUTE_SECOND: f64 = (1 << 28) as f64;
const BASE_LABELS: [&str; 6] = ["bn", "bt", "bu", "bv", "bs", "bver"];
const OTHER_LABELS: [&str; 9] = ["n", "u", "v", "vs", "vb", "vd", "s", "t", "ut"];

/// A record as it was written, by the RFC's labels.
#[derive(Deserialize)]
struct Record {
    bn: Option<String>,
    bt: Option<f64>,
    bu: Option<String>,
    bv: Option<f64>,
    bs: Option<f64>,
    bver: Option<u64>,
    n: Option<String>,
    u: Option<String>,
    v: Option<f64>,
    vs: Option<String>,
    vb: Option<bool>,
    vd: Option<String>,
    s: Option<f64>,
    t: Option<f64>,
    #[serde(flatten)]
    extensions: Map<String, Value>,
}

/// What holds from the record that says it to the end of its pack, unless a later one says otherwise.
#[derive(Default)]
struct Base {
    pack: u64,
    name: String,
    time: f64,
    unit: Option<String>,
    value: f64,
    sum: f64,
}

#[derive(Serialize)]
struct Resolved {
    name: String,
    time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<f64>,
    unit: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    sum: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    boolean: Option<bool>,
}

/// Whether a document that starts with this record is SenML. Others have a `t` and a `v` too.
pub fn is_record(record: &[u8]) -> bool {
    let Ok(fields) = serde_json::from_slice::<Map<String, Value>>(record) else {
        return sets_base(record);
    };
    let is_plain = fields.keys().all(|label| OTHER_LABELS.contains(&label.as_str()))
        && fields.get("n").is_some_and(Value::is_string)
        && fields.get("t").is_none_or(Value::is_number);
    is_plain
        || fields.get("bn").is_some_and(Value::is_string)
        || ["bt", "bver"].iter().any(|label| fields.get(*label).is_some_and(Value::is_number))
}

pub fn as_lines(text: Box<dyn Read + Send>) -> Box<dyn Read + Send> {
    let mut base = Base::default();
    convert(text, String::new(), move |written, pack, output| {
        if base.pack != pack {
            base = Base { pack, ..Base::default() };
        }
        match serde_json::from_slice(written) {
            Ok(record) => base.resolve(record, written, output),
            Err(cause) if sets_base(written) => Err(malformed(format!(
                "later records depend on this one's base fields, and it is not valid: {cause}"
            ))),
            Err(cause) => write_fault(&format!("not a SenML record: {cause}"), written, output),
        }
    })
}

impl Base {
    fn resolve(&mut self, record: Record, written: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        let Record { bn, bt, bu, bv, bs, bver, n, u, v, vs, vb, vd, s, t, extensions } = record;
        if let Some(version) = bver.filter(|version| *version > VERSION) {
            return Err(malformed(format!("SenML version {version} is newer than {VERSION}")));
        }
        if let Some(label) = extensions.keys().find(|label| label.ends_with('_')) {
            return Err(malformed(format!("the SenML field {label:?} must be understood")));
        }
        self.name = bn.unwrap_or_else(|| std::mem::take(&mut self.name));
        self.unit = bu.or_else(|| self.unit.take());
        self.time = bt.unwrap_or(self.time);
        self.value = bv.unwrap_or(self.value);
        self.sum = bs.unwrap_or(self.sum);

        let text = vs.or(vd);
        if n.is_none() && text.is_none() && vb.is_none() && v.or(s).or(t).is_none() {
            return Ok(());
        }
        let seconds = self.time + t.unwrap_or(0.0);
        if seconds < FIRST_ABSOLUTE_SECOND {
            let reason = "its time is relative to when it was sent, which the file does not say";
            return write_fault(reason, written, output);
        }
        // A float of this size is exact only to about a microsecond.
        let Some(nanos) = ((seconds * 1e6).round() as i64).checked_mul(1000) else {
            return write_fault("its time is out of range; SenML counts seconds", written, output);
        };
        let resolved = Resolved {
            name: format!("{}{}", self.name, n.unwrap_or_default()),
            time: Timestamp(nanos).to_string(),
            value: v.map(|value| self.value + value),
            unit: u.or_else(|| self.unit.clone()).unwrap_or_default(),
            sum: s.map(|sum| self.sum + sum),
            text,
            boolean: vb,
        };
        Ok(serde_json::to_writer(output, &resolved)?)
    }
}

fn sets_base(record: &[u8]) -> bool {
    let mut quoted = record.split(|byte| *byte == b'"');
    quoted.any(|word| BASE_LABELS.iter().any(|label| label.as_bytes() == word))
}
