//! The secret that a host asks of those who write to it.

use std::fmt;

use jadeflow_flow::Settings;
use serde_json::Value;
use subtle::ConstantTimeEq;

/// It can be compared, and never shown.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// Whether `offer` is it, in a time that does not tell how much of it was right.
    pub fn is(&self, offer: &str) -> bool {
        self.0.as_bytes().ct_eq(offer.as_bytes()).into()
    }

    /// `token = false` asks for none.
    pub(crate) fn read(settings: &mut Settings<'_>) -> Option<Self> {
        match settings.optional("token")? {
            Value::String(text) if !text.is_empty() && text.trim() == text => Some(Self(text)),
            Value::Bool(false) => None,
            _ => settings.check(
                "token",
                Err("expected text with no blank at either end, or false to let anyone write"),
            ),
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
