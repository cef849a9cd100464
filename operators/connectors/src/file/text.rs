//! A file's bytes as UTF-8.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::PathBuf,
    sync::Arc,
};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use jadeflow_flow::Error;

use super::options::Options;
use crate::position::digest;

const SAMPLE_BYTES: u64 = 256 << 10;

/// A text file as it stood when it was opened, which can be read any number of times.
#[derive(Clone)]
pub struct TextFile {
    pub name: String,
    /// Changes when the file does.
    pub fingerprint: u64,
    /// In bytes.
    pub length: u64,
    path: PathBuf,
    /// `None` for UTF-8 with no byte-order mark, which needs no decoder.
    encoding: Option<&'static Encoding>,
}

/// A pass over a file's text.
pub struct Text {
    pub decoded: Box<dyn Read + Send>,
    file: Arc<File>,
    length: u64,
}

impl TextFile {
    pub fn open(options: &Options) -> Result<Self, Error> {
        Self::examine(options)
            .map_err(|cause| Error::at(&["path"], cannot_read(&options.name, cause)))
    }

    /// The text from its start. What claims to be UTF-8 is passed on unchecked.
    pub fn read(&self) -> Result<Text, Error> {
        let file = File::open(&self.path).map_err(|cause| cannot_read(&self.name, cause))?;
        let file = Arc::new(file);
        let bytes = file.clone().take(self.length);
        let decoded: Box<dyn Read + Send> = match self.encoding {
            None => Box::new(bytes),
            Some(encoding) => Box::new(
                DecodeReaderBytesBuilder::new()
                    .encoding(Some(encoding).filter(|encoding| *encoding != UTF_8))
                    .bom_override(true)
                    .utf8_passthru(true)
                    .strip_bom(true)
                    .build(bytes),
            ),
        };
        Ok(Text { decoded, file, length: self.length })
    }

    fn examine(options: &Options) -> io::Result<Self> {
        let Options { name, path, .. } = options.clone();
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not an ordinary file"));
        }
        let mut sample = Vec::new();
        File::open(&path)?.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        let length = metadata.len();
        let encoding = options.encoding.unwrap_or_else(|| {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&sample, length <= SAMPLE_BYTES);
            detector.guess(None, Utf8Detection::Allow)
        });
        let encoding =
            (encoding != UTF_8 || Encoding::for_bom(&sample).is_some()).then_some(encoding);
        let fingerprint = digest((length, metadata.modified().ok(), sample));
        Ok(Self { name, fingerprint, path, length, encoding })
    }
}

impl Text {
    /// The share of the file's bytes that has been read.
    pub fn progress(&mut self) -> io::Result<f64> {
        Ok(self.file.stream_position()? as f64 / self.length.max(1) as f64)
    }
}

pub fn cannot_read(name: &str, cause: io::Error) -> Error {
    Error::Failed(format!("cannot read {name}: {cause}"))
}
