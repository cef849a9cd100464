//! A file as UTF-8 with a row on each line, whatever its encoding and format.

use std::io::{self, ErrorKind, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use jadeflow_flow::Error;

use super::{
    bytes::{Bytes, Stream, malformed},
    pipe::Pipe,
};
use crate::{
    file::{
        json::{document, senml, sniff},
        options::Options,
    },
    format::Format,
    position::digest,
};

pub const SAMPLE_BYTES: usize = 256 << 10;
const PARQUET_MAGIC: &[u8] = b"PAR1";

/// A file as it stood when it was opened, which can be read any number of times.
#[derive(Clone)]
pub struct TextFile {
    pub name: String,
    /// Changes when the file does.
    pub fingerprint: u64,
    pub format: Format,
    /// `None` for UTF-8 with no byte-order mark, which needs no decoder.
    pub encoding: Option<&'static Encoding>,
    /// Where in a JSON document the records are.
    pub records: String,
    pub bytes: Bytes,
}

impl TextFile {
    /// Each file that `options` name. A pipe is read to its end.
    pub fn open_all(options: &Options) -> Result<Vec<Self>, Error> {
        let location = &options.location;
        let files = location.files().map_err(|cause| cannot_open(&location.name, cause))?;
        let open = |(name, path): (String, std::path::PathBuf)| {
            let bytes = match location.is_pipe {
                true => Pipe::open(&path)
                    .and_then(|pipe| pipe.whole(Self::streaming(&pipe, options)?.is_some())),
                false => Bytes::named(&path),
            };
            Self::open(&name, bytes.map_err(|cause| cannot_open(&name, cause))?, options)
        };
        files.into_iter().map(open).collect()
    }

    pub fn open(name: &str, bytes: Bytes, options: &Options) -> Result<Self, Error> {
        let mut file =
            Self::examine(name, bytes, options).map_err(|cause| cannot_open(name, cause))?;
        if file.format == Format::Json {
            file.records = match &options.records {
                Some(path) => path.clone(),
                None => (file.decode().and_then(|text| document::find_records(text.reader)))
                    .map_err(|cause| cannot_open(name, cause))?,
            };
        }
        Ok(file)
    }

    /// The top of `pipe`, if that shows that it [can stream](Self::can_stream).
    pub fn streaming(pipe: &Pipe, options: &Options) -> io::Result<Option<Self>> {
        let top = pipe.top()?;
        let top = (!top.is_gzip()).then(|| Self::examine(&options.location.name, top, options));
        Ok(top.transpose()?.filter(Self::can_stream))
    }

    /// The text from its start. What claims to be UTF-8 is passed on unchecked.
    pub fn read(&self) -> Result<Stream, Error> {
        let convert = |as_lines: &dyn Fn(Box<dyn Read + Send>) -> Box<dyn Read + Send>| {
            self.decode().map(|text| Stream { reader: as_lines(text.reader), ..text })
        };
        let text = match self.format {
            Format::Csv | Format::Jsonl => self.decode(),
            Format::Json => convert(&|text| document::as_lines(text, self.records.clone())),
            Format::Senml => convert(&senml::as_lines),
            #[cfg(feature = "parquet")]
            Format::Parquet => crate::file::parquet::as_lines(&self.bytes),
            #[cfg(not(feature = "parquet"))]
            Format::Parquet => Err(malformed(crate::format::NO_PARQUET)),
        };
        text.map_err(|cause| cannot_read(&self.name, cause))
    }

    /// Whether any run of its lines can be read with no more than the header.
    pub fn can_stream(&self) -> bool {
        matches!(self.format, Format::Csv | Format::Jsonl)
            && !self.bytes.is_gzip()
            && self.encoding.is_none_or(Encoding::is_ascii_compatible)
    }

    /// Looks only at the top of the file.
    pub fn examine(name: &str, bytes: Bytes, options: &Options) -> io::Result<Self> {
        let mut sample = Vec::new();
        bytes.read()?.reader.take(SAMPLE_BYTES as u64).read_to_end(&mut sample)?;
        if sample.starts_with(b"PK\x03\x04") {
            return Err(malformed("it is a workbook or a zip archive; export or unpack it as CSV"));
        }
        let mark = Encoding::for_bom(&sample).map(|(encoding, _)| encoding);
        let encoding = mark.or(options.encoding).unwrap_or_else(|| {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&sample, sample.len() < SAMPLE_BYTES);
            detector.guess(None, Utf8Detection::Allow)
        });
        let format = options.format.unwrap_or_else(|| match sample.strip_prefix(PARQUET_MAGIC) {
            // A header may start with the same letters, but goes on as text.
            Some([..b'\t' | 0x0e..b' ', ..]) => Format::Parquet,
            _ => sniff::format_of(&encoding.decode(&sample).0),
        });
        Ok(Self {
            name: name.to_owned(),
            fingerprint: digest((bytes.length, bytes.modified, sample)),
            format,
            encoding: (encoding != UTF_8 || mark.is_some()).then_some(encoding),
            records: String::new(),
            bytes,
        })
    }

    fn decode(&self) -> io::Result<Stream> {
        let mut stream = self.bytes.read()?;
        if let Some(encoding) = self.encoding {
            stream.reader = Box::new(
                DecodeReaderBytesBuilder::new()
                    .encoding(Some(encoding).filter(|encoding| *encoding != UTF_8))
                    .bom_override(true)
                    .utf8_passthru(true)
                    .strip_bom(true)
                    .build(stream.reader),
            );
        }
        Ok(stream)
    }
}

pub fn cannot_read(name: &str, cause: io::Error) -> Error {
    let message = format!("cannot read {name}: {cause}");
    match cause.kind() {
        ErrorKind::FileTooLarge => Error::Limit(message),
        ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::UnexpectedEof => {
            Error::Input(message)
        }
        _ => Error::Failed(message),
    }
}

pub fn cannot_open(name: &str, cause: io::Error) -> Error {
    Error::at(&["path"], cannot_read(name, cause))
}
