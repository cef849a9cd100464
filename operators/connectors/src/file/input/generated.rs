//! Text that is made while it is read.

use std::io::{self, Cursor, Read};

/// `generate` adds some text to its argument, and says whether more may follow.
pub fn reader(
    generate: impl FnMut(&mut Vec<u8>) -> io::Result<bool> + Send + 'static,
) -> Box<dyn Read + Send> {
    Box::new(Generated { generate, ready: Cursor::default(), has_more: true })
}

struct Generated<F> {
    generate: F,
    ready: Cursor<Vec<u8>>,
    has_more: bool,
}

impl<F: FnMut(&mut Vec<u8>) -> io::Result<bool>> Read for Generated<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.has_more && self.ready.position() == self.ready.get_ref().len() as u64 {
            self.ready.set_position(0);
            self.ready.get_mut().clear();
            self.has_more = (self.generate)(self.ready.get_mut())?;
        }
        self.ready.read(buffer)
    }
}
