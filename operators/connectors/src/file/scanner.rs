//! The pieces that dates and times are written with.

/// A run of digits. A month's name stands as one with a count of zero.
#[derive(Clone, Copy)]
pub struct Digits {
    pub value: u64,
    pub count: usize,
}

/// The text not yet read.
#[derive(Clone, Copy)]
pub struct Scanner<'a>(pub &'a [u8]);

impl Scanner<'_> {
    /// A number or a month's name, and the separator after it.
    pub fn date_part(&mut self) -> Option<(Digits, u8)> {
        let part = self.digits(4).or_else(|| self.month())?;
        let separator = self.one_of(b"-/., ")?;
        self.skip_spaces();
        Some((part, separator))
    }

    fn month(&mut self) -> Option<Digits> {
        const NAMES: &str =
            "january february march april may june july august september october november december";
        let length = self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let word = self.0.split_off(..length).filter(|word| word.len() >= 3)?;
        let index = NAMES.split(' ').position(|name| {
            name.as_bytes().get(..length).is_some_and(|start| start.eq_ignore_ascii_case(word))
        })?;
        Some(Digits { value: index as u64 + 1, count: 0 })
    }

    /// An offset that takes up the rest of the text.
    pub fn offset_minutes(mut self) -> Option<i64> {
        match self.0 {
            b"Z" | b"z" | b"UTC" | b"GMT" => return Some(0),
            [b'U', b'T', b'C', rest @ ..] | [b'G', b'M', b'T', rest @ ..] => self.0 = rest,
            _ => {}
        }
        let sign = if self.one_of(b"+-")? == b'-' { -1 } else { 1 };
        let (hours, minutes) = (self.digits(2)?.value as i64, self.sixtieths().unwrap_or(0));
        let has_ended = matches!(self.0, [] | [b'[', .., b']'] | b" UTC");
        (has_ended && hours < 24).then_some(sign * (hours * 60 + minutes))
    }

    /// Minutes or seconds, with or without a colon in front.
    #[inline]
    pub fn sixtieths(&mut self) -> Option<i64> {
        let text = self.0.strip_prefix(b":").unwrap_or(self.0);
        let [tens @ b'0'..=b'6', ones @ b'0'..=b'9', rest @ ..] = text else { return None };
        let value = i64::from((tens - b'0') * 10 + (ones - b'0'));
        (value <= 60).then(|| self.0 = rest).and(Some(value))
    }

    /// A fraction in billionths, or zero if there is none.
    #[inline(always)]
    pub fn fraction(&mut self) -> i64 {
        const BILLIONTHS: [u64; 9] =
            [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
        let [b'.' | b',', b'0'..=b'9', ..] = self.0 else { return 0 };
        self.0 = &self.0[1..];
        let billionths = self.digits(9).map_or(0, |d| d.value * BILLIONTHS[d.count - 1]);
        self.digits(19);
        billionths as i64
    }

    #[inline]
    pub fn digits(&mut self, at_most: usize) -> Option<Digits> {
        let mut digits = Digits { value: 0, count: 0 };
        while let [digit @ b'0'..=b'9', rest @ ..] = self.0
            && digits.count < at_most
        {
            digits.value = digits.value * 10 + u64::from(digit - b'0');
            digits.count += 1;
            self.0 = rest;
        }
        (digits.count > 0).then_some(digits)
    }

    #[inline]
    pub fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(*first)
    }

    /// Also skips no-break spaces, which browsers and phones put before AM and PM.
    #[inline]
    pub fn skip_spaces(&mut self) {
        self.0 = self.0.trim_ascii_start();
        while let [0xc2, 0xa0, rest @ ..] | [0xe2, 0x80, 0xaf, rest @ ..] = self.0 {
            self.0 = rest.trim_ascii_start();
        }
    }
}
