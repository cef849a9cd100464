//! Location-transparent actix actors over QUIC.
